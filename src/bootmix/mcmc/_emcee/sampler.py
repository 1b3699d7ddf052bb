"""`EnsembleSampler`."""

import warnings
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import draw_seed
from bootmix._core.storage import Stored
from bootmix._graph.functions.engine import Engine
from bootmix._validation.settings import engine_choice, whole_number
from bootmix.mcmc._emcee.arguments import LogProbability, NamesError
from bootmix.mcmc._emcee.backends.memory import Backend, ChainGetters
from bootmix.mcmc._emcee.evaluation import Evaluator
from bootmix.mcmc._emcee.moves.table import weighted_moves
from bootmix.mcmc._emcee.recorded import RecordedBlobs
from bootmix.mcmc._emcee.run import EnsembleRun
from bootmix.mcmc._emcee.state import State, numpy_form, seed_and_step
from bootmix.mcmc.utils import deprecated, deprecation_warning


def _older(name: str, instead: str, getter: Any) -> Any:
    """An attribute of emcee 2, which warns."""
    getter.__name__, getter.__doc__ = name, f"Deprecated. Use `{instead}`."
    return property(deprecated(instead)(getter))


class EnsembleSampler(Stored, ChainGetters):
    """The affine-invariant ensemble sampler. A drop-in for emcee 3's.

    A density in plain NumPy and SciPy is compiled. It runs without the GIL, and on all threads if
    it is slow enough to gain, as does a Numba ``@njit`` function or a `scipy.LowLevelCallable`.
    After Ctrl-C the finished steps are kept, and ``run_mcmc(None, n)`` goes on from them.

    Parameters
    ----------
    nwalkers, ndim : int
    log_prob_fn : callable
        From a vector, `args` and `kwargs` to the log density, or to a tuple of it and some blobs.
    pool : optional
        An object whose `map` makes the calls of a set of walkers.
    moves : Move, or list of Move or of (Move, weight), optional
        Each step uses one at random. The default is `moves.StretchMove`.
    args : sequence, optional
    kwargs : dict, optional
    backend : backends.Backend, optional
        Where the steps are kept. If it has some, the sampler can go on from them.
    vectorize : bool, default False
        Whether `log_prob_fn` takes the rows of many walkers at once.
    blobs_dtype : dtype, optional
    parameter_names : list or dict, optional
        `log_prob_fn` is then given a dict. A dict maps each name to an index, or to a list of them.
    a, postargs, threads, live_dangerously, runtime_sortingfn
        Arguments of emcee 2. As in emcee 3, they have no effect.
    rng : int or Generator, optional
        Without it, ``np.random.seed`` governs.
    checkpoint : path, optional
        The default of the option of that name in `run_mcmc` and `sample`.
    engine : {"auto", "compiled", "python"}, default "auto"
        Where `log_prob_fn` runs. With "compiled", a run raises an error if it cannot be compiled.

    Examples
    --------
    >>> import numpy as np
    >>> import bootmix.mcmc as emcee
    >>> sampler = emcee.EnsembleSampler(16, 2, lambda x: -x @ x / 2, rng=0)
    >>> state = sampler.run_mcmc(np.random.default_rng(0).normal(size=(16, 2)), 3000)
    >>> print(sampler.get_chain(discard=100, flat=True).std().round(1))
    1.0
    """

    _stored = "names function moves backend previous_state seed step wanted_engine engine_used"

    checkpoint: Any = None
    _has_own_seed = False  # whether `rng` was given
    _has_called = False  # whether a pool has called the density
    _code_version: int | None = None  # of the density, when it last ran in this process
    _last_coords: bytes | None = None  # where `run_mcmc` last ended
    _lent: Any = None  # the generator that `_random` gave out
    _wanted_engine = "auto"
    _engine_used: tuple[str | None, str | None] = None, None  # its name, and the reason for it
    _engine: Engine | None = None  # which keeps the density's recording between runs
    _blobs: RecordedBlobs | None = None
    _has_told_of_pool = False

    def __init__(
        self,
        nwalkers: int,
        ndim: int,
        log_prob_fn: Any,
        pool: Any = None,
        moves: Any = None,
        args: Any = None,
        kwargs: Any = None,
        backend: Any = None,
        vectorize: bool = False,
        blobs_dtype: Any = None,
        parameter_names: Any = None,
        a: Any = None,
        postargs: Any = None,
        threads: Any = None,
        live_dangerously: Any = None,
        runtime_sortingfn: Any = None,
        *,
        rng: Any = None,
        checkpoint: Any = None,
        engine: str = "auto",
    ) -> None:
        self.engine = engine
        for name, value, advice in [
            ("a", a, " Use `moves=StretchMove(a)`."),
            ("threads", threads, " Use `pool`."),
            ("live_dangerously", live_dangerously, " Give it to the move."),
            ("runtime_sortingfn", runtime_sortingfn, ""),
        ]:
            if value is not None:
                deprecation_warning(f"The '{name}' argument is deprecated, and ignored.{advice}")
        self.nwalkers = whole_number(nwalkers, 1, "`nwalkers` must be a positive integer.")
        self.ndim = whole_number(ndim, 1, "`ndim` must be a positive integer.")
        if vectorize and parameter_names is not None:
            raise NamesError("`parameter_names` cannot be combined with `vectorize`.")
        self._names = parameter_names
        self._function = LogProbability(log_prob_fn, args, kwargs, parameter_names, self.ndim)
        self.pool, self.vectorize, self.blobs_dtype = pool, vectorize, blobs_dtype
        self._moves = weighted_moves(moves)
        self._backend = Backend() if backend is None else backend
        self._previous_state: Any = None
        self.checkpoint, self._has_own_seed = checkpoint, rng is not None
        if rng is None:  # like emcee, read NumPy's global state without moving it
            self.random_state = np.random.get_state()
        else:
            self._seed, self._step = draw_seed(rng), 0
        if not self.backend.initialized:
            self.reset()
        elif tuple(self.backend.shape) != (self.nwalkers, self.ndim):
            raise ValueError(
                f"the shape of the backend ({self.backend.shape}) is incompatible with the shape "
                f"of the sampler ({(self.nwalkers, self.ndim)})"
            )
        elif self.backend.iteration:
            self._previous_state = self.get_last_sample()
            self.random_state = self.backend.random_state

    @property
    def backend(self) -> Any:
        """Where the steps are kept."""
        return self._backend

    @backend.setter
    def backend(self, backend: Any) -> None:
        self._backend = backend

    @property
    def log_prob_fn(self) -> LogProbability:
        """The density with its arguments."""
        return self._function

    @log_prob_fn.setter
    def log_prob_fn(self, function: Any) -> None:
        if not isinstance(function, LogProbability):
            function = LogProbability(function, None, None, self._names, self.ndim)
        self._function, self._has_called = function, False

    @property
    def engine(self) -> str | None:
        """Where the density last ran: "compiled" or "python", or None before the first run.

        It can be set to any value of the argument `engine`.
        """
        return self._engine_used[0]

    @engine.setter
    def engine(self, engine: str) -> None:
        self._wanted_engine, self._engine = engine_choice(engine), None

    @property
    def engine_reason(self) -> str | None:
        """Why the density last ran in Python."""
        return self._engine_used[1]

    @property
    def params_are_named(self) -> bool:
        """Whether the density is given a dict."""
        return self._names is not None

    @property
    def parameter_names(self) -> dict[str, Any] | None:
        """From each name to its index, or to its indices."""
        return self._function.names

    @property
    def random_state(self) -> tuple[Any, ...]:
        """The seed and the next step's number, as the state of a `np.random.RandomState`.

        It can be set to any such state.
        """
        self.random_state = None
        return numpy_form(self._seed, self._step)

    @random_state.setter
    def random_state(self, state: Any) -> None:
        if (lent := vars(self).pop("_lent", None)) and state is None:
            state = lent.get_state(legacy=False)
        try:
            if state is not None:
                self._seed, self._step = seed_and_step(state)
        except (TypeError, ValueError, LookupError):
            warnings.warn(
                f"`random_state` ignores {state!r:.40}, as emcee's does, because that is not the "
                "result of `RandomState.get_state()`. To seed the sampler, give it `rng`.",
                RuntimeWarning,
                stacklevel=2,
            )

    @property
    def _random(self) -> Any:
        """emcee's generator, which scripts seed or replace. The next run takes its state."""
        if self._lent is None:
            generator = np.random.RandomState(0)
            generator.set_state(self.random_state)
            self._lent = generator
        return self._lent

    @_random.setter
    def _random(self, generator: Any) -> None:
        self._lent = generator

    @cached_property
    def _moves_generator(self) -> np.random.RandomState:
        """For moves that run from Python. Each step seeds it, which is quicker than making one."""
        return np.random.RandomState(0)

    def _overridden(self, name: str) -> Any:
        """The method, if it is a subclass's or the user's own."""
        method = getattr(self, name)
        return None if getattr(method, "__func__", None) is vars(EnsembleSampler)[name] else method

    def reset(self) -> None:
        """Forget the stored steps."""
        self.backend.reset(self.nwalkers, self.ndim)

    def run_mcmc(self, initial_state: Any, nsteps: int, **options: Any) -> Any:
        """Take `nsteps` and return the last `State`. None goes on from the last run.

        The options are those of `sample`.
        """
        if initial_state is None and self._previous_state is None:
            raise ValueError("Cannot have `initial_state=None` if run_mcmc has never been called.")
        nsteps = whole_number(nsteps, 0, "`nsteps` must be a non-negative integer.")
        start = self._previous_state if initial_state is None else initial_state
        if sample := self._overridden("sample"):
            state = None
            for state in sample(start, iterations=nsteps, **options):
                self._previous_state = state
            return state
        run = EnsembleRun(self, nsteps, start, **options)
        with run.begin():
            run.finish(nsteps)
        run.warn_of_poor_mixing()
        if not nsteps:
            return None
        self._last_coords = run.state.coords.tobytes()
        return run.state

    def sample(
        self,
        initial_state: Any,
        log_prob0: Any = None,
        rstate0: Any = None,
        blobs0: Any = None,
        iterations: int | None = 1,
        tune: bool = False,
        skip_initial_state_check: bool = False,
        thin_by: int = 1,
        thin: int | None = None,
        store: bool = True,
        progress: bool | str = False,
        progress_kwargs: dict[str, Any] | None = None,
        *,
        checkpoint: Any = None,
    ) -> Iterator[State]:
        """Yield the `State` after each of `iterations` iterations.

        Parameters
        ----------
        initial_state : State or (nwalkers, ndim) array
        log_prob0, rstate0, blobs0 : optional
            Deprecated. They replace the parts of `initial_state`.
        iterations : int or None, default 1
            None goes on without end, and needs ``store=False``.
        tune : bool, default False
            Whether to call each move's `tune` after its steps.
        skip_initial_state_check : bool, default False
            Whether to accept walkers that are linearly dependent.
        thin_by : int, default 1
            The steps in an iteration. Only the last is stored.
        thin : int, optional
            Deprecated. An iteration is then one step, and every `thin`-th is stored.
        store : bool, default True
            Whether the backend keeps the steps.
        progress : bool or str, default False
            Whether to show a bar, or the kind of tqdm's to show, such as "notebook".
        progress_kwargs : dict, optional
            For tqdm.
        checkpoint : path, optional
            Steps that this file holds are read instead of computed, and others are added to it.
        """
        if iterations is not None:
            iterations = whole_number(iterations, 0, "`iterations` must be a non-negative integer.")
        run = EnsembleRun(
            *(self, iterations, initial_state, log_prob0, rstate0, blobs0, tune),
            *(
                skip_initial_state_check,
                thin_by,
                thin,
                store,
                progress,
                progress_kwargs,
                checkpoint,
            ),
        )
        with run.begin():
            for _ in count() if iterations is None else range(iterations):
                run.take_next()
                if run.taken == iterations or run.taken % 1000 == 0:  # a loop may end by `break`
                    run.warn_of_poor_mixing()
                yield run.state

    def compute_log_prob(self, coords: Array) -> tuple[Array, Array | None]:
        """The log density at each row of `coords`, and the blobs or None."""
        return Evaluator(self).checked(coords)

    def get_value(self, name: str, **selection: Any) -> Any:
        """The stored steps, chosen by `discard` and `thin`; `flat` joins the walkers."""
        return self.backend.get_value(name, **selection)

    def get_last_sample(self, **unused: Any) -> Any:
        """The last stored `State`."""
        return self.backend.get_last_sample()

    iteration = property(lambda self: self.backend.iteration)
    acceptance_fraction = property(lambda self: self.backend.accepted / self.backend.iteration)
    chain = _older("chain", "get_chain()", lambda self: self.get_chain().swapaxes(0, 1))
    flatchain = _older("flatchain", "get_chain(flat=True)", lambda self: self.get_chain(flat=True))
    lnprobability = _older("lnprobability", "get_log_prob()", lambda self: self.get_log_prob().T)
    flatlnprobability = _older(
        "flatlnprobability", "get_log_prob(flat=True)", lambda self: self.get_log_prob(flat=True)
    )
    blobs = _older("blobs", "get_blobs()", lambda self: self.get_blobs())
    flatblobs = _older("flatblobs", "get_blobs(flat=True)", lambda self: self.get_blobs(flat=True))
    acor = _older("acor", "get_autocorr_time()", lambda self: self.get_autocorr_time())

    def __getstate__(self) -> dict[str, Any]:
        self.random_state = None
        state = super().__getstate__() | {"pool": None}
        passing = {"_has_own_seed", "_has_called", "_code_version", "_last_coords"}
        passing |= {"_engine", "_blobs", "_has_told_of_pool"}
        return {name: value for name, value in state.items() if name not in passing}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "backend" in state:  # as 0.1.0 stored it
            self._backend = vars(self).pop("backend")
