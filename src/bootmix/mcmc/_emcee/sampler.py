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
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._emcee.arguments import LogProbability, NamesError
from bootmix.mcmc._emcee.backends.memory import Backend
from bootmix.mcmc._emcee.evaluation import Evaluator
from bootmix.mcmc._emcee.moves.table import weighted_moves
from bootmix.mcmc._emcee.recorded import RecordedBlobs
from bootmix.mcmc._emcee.run import EnsembleRun
from bootmix.mcmc._emcee.state import State, numpy_form, seed_and_step
from bootmix.mcmc._emcee.stored_steps import StoredSteps
from bootmix.mcmc.utils import deprecation_warning


@with_shared_text
class EnsembleSampler(Stored, StoredSteps):
    """The affine-invariant ensemble sampler, as a drop-in for emcee 3's.

    A set of points, called walkers, explores the density together. Each proposal is made from the
    positions of other walkers, so the sampler needs no gradient and little tuning.

    A density in plain NumPy and SciPy is compiled. It runs without the GIL, and on all threads if
    it is slow enough to gain, as does a Numba ``@njit`` function or a `scipy.LowLevelCallable`.
    After Ctrl-C the finished steps are kept, and ``run_mcmc(None, n)`` goes on from them.

    Parameters
    ----------
    nwalkers : int
        The number of walkers. Most moves need at least twice `ndim`.
    ndim : int
        The number of parameters.
    log_prob_fn : callable
        ``log_prob_fn(x, *args, **kwargs)`` returns the log density at the vector x, up to a
        constant, or ``-np.inf`` outside the support. It may return a tuple of that and some extra
        values, called blobs, which are stored with the chain.
    pool : object, optional
        An object whose `map` method calls the density for a set of walkers, such as a
        `multiprocessing.Pool`. A compiled or vectorized density does not use it.
    moves : Move, or list of Move or of (Move, weight), optional
        How walkers are moved. Each step uses one move, chosen at random by weight. The default is
        `moves.StretchMove`.
    {function_arguments}
    backend : backends.Backend, optional
        Where the steps are kept, by default in memory. The sampler can go on from any that it
        holds.
    vectorize : bool, default False
        Whether `log_prob_fn` takes a row for each of many walkers, and returns a result for each.
    blobs_dtype : dtype, optional
        The type in which blobs are stored. By default it is that of the first blobs.
    parameter_names : list or dict, optional
        If given, `log_prob_fn` takes a dict in place of x. A list names each parameter, and a dict
        maps each name to an index or a list of them. It cannot be combined with `vectorize`.
    a, postargs, threads, live_dangerously, runtime_sortingfn : object, optional
        Arguments of emcee 2, which have no effect. Give `a` and `live_dangerously` to the move.
    rng : int or Generator, optional
        The seed. If you leave it out, ``np.random.seed`` governs.
    checkpoint : str or path, optional
        A file in which `run_mcmc` and `sample` save their steps. When the script is run again, the
        saved steps are read instead of computed.
    engine : {"auto", "compiled", "python"}, default "auto"
        Where `log_prob_fn` runs. "auto" compiles it if it can, and "compiled" raises an error if it
        cannot.

    Attributes
    ----------
    iteration : int
        The number of stored steps.
    acceptance_fraction : ndarray of shape (nwalkers,)
        The share of the stored steps in which each walker moved.
    engine : {"compiled", "python"} or None
        Where the density last ran, or None before the first run. Set it to choose another engine.
    engine_reason : str or None
        Why the density last ran in Python, if it did.

    Examples
    --------
    {example_sampler}
    >>> sampler = emcee.EnsembleSampler(16, 2, log_prob, rng=0)
    >>> state = sampler.run_mcmc(start, 3000)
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
            raise NamesError(
                "`parameter_names` cannot be combined with `vectorize`. Leave out one of them."
            )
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
                f"of the sampler ({(self.nwalkers, self.ndim)}): `backend` was made for another "
                "`nwalkers` or `ndim`. Give a new backend, or erase this one with "
                "`backend.reset(nwalkers, ndim)`."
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

    @with_shared_text
    def run_mcmc(self, initial_state: Any, nsteps: int, **options: Any) -> Any:
        """Advance the walkers, and store their steps.

        Parameters
        ----------
        initial_state : State, array_like of shape (nwalkers, ndim), or None
            Where the walkers start. None goes on from the last run.
        nsteps : int
            The number of iterations, each of `thin_by` steps.
        **options : dict
            Any of these keywords.

            {run_options}
            {older_start}

        Returns
        -------
        State or None
            The walkers after the last step, or None if `nsteps` is 0.

        {mixing_warning}

        Examples
        --------
        {example_run}
        >>> state = sampler.run_mcmc(None, 30)
        >>> sampler.get_chain().shape
        (80, 16, 2)
        """
        if initial_state is None and self._previous_state is None:
            raise ValueError(
                "Cannot have `initial_state=None` if run_mcmc has never been called. Give the "
                "starting positions of the walkers, as an array of shape (nwalkers, ndim)."
            )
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

    @with_shared_text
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
        """Advance the walkers one iteration at a time, so that a loop can watch or stop them.

        It returns to Python after each iteration, and so is slower than `run_mcmc`.

        Parameters
        ----------
        initial_state : State or array_like of shape (nwalkers, ndim)
            Where the walkers start.
        {older_start}
        iterations : int or None, default 1
            The number of iterations. None goes on without end, and needs ``store=False``.
        {run_options}

        Yields
        ------
        State
            The walkers after each iteration.

        {mixing_warning}

        Examples
        --------
        {example_run}
        >>> for state in sampler.sample(state, iterations=1000):
        ...     if sampler.iteration == 60:
        ...         break
        >>> sampler.get_chain().shape
        (60, 16, 2)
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

    @with_shared_text
    def compute_log_prob(self, coords: Array) -> tuple[Array, Array | None]:
        """Evaluate the density at several points.

        Parameters
        ----------
        coords : array_like of shape (n, ndim)
            The points, which must be finite.

        Returns
        -------
        log_prob : ndarray of shape (n,)
            The log density at each point.
        blobs : ndarray of shape (n, ...), or None
            The blobs at each point, if the density returns any.

        Examples
        --------
        {example_run}
        >>> sampler.compute_log_prob([[1.0, 1.0], [2.0, 0.0]])
        (array([-1., -2.]), None)
        """
        return Evaluator(self).checked(coords)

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
