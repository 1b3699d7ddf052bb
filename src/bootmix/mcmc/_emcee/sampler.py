"""`EnsembleSampler`."""

import sys
from collections.abc import Iterator, Sized
from itertools import count
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed, draw_seed
from bootmix._core.storage import Stored
from bootmix._execution.batches import KernelPace, run_batches
from bootmix._validation.settings import whole_number
from bootmix.mcmc._emcee.arguments import LogProbability, refuse_arguments, weighted_moves
from bootmix.mcmc._emcee.backend import ChainGetters, MemoryBackend, State, from_numpy_form
from bootmix.mcmc._emcee.steps import EnsembleRun, split_blobs


class EnsembleSampler(Stored, ChainGetters):
    """The affine-invariant ensemble sampler. A drop-in for emcee 3's.

    It takes emcee's arguments, and `rng`; without that, ``np.random.seed`` governs. A Numba
    ``@njit`` function or a `scipy.LowLevelCallable` runs without the GIL, and on all threads if
    it is slow enough to gain. After Ctrl-C the finished steps are kept, and
    ``run_mcmc(None, n)`` goes on from them.

    Examples
    --------
    >>> import numpy as np
    >>> import bootmix.mcmc as emcee
    >>> sampler = emcee.EnsembleSampler(16, 2, lambda x: -x @ x / 2, rng=0)
    >>> state = sampler.run_mcmc(np.random.default_rng(0).normal(size=(16, 2)), 3000)
    >>> print(sampler.get_chain(discard=100, flat=True).std().round(1))
    1.0
    """

    _stored = "names function moves backend previous_state seed step"

    _has_called = False  # whether a pool has called the density
    _code_version: int | None = None  # of the density, when it last ran in this process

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
        *,
        rng: Any = None,
        **retired: Any,
    ) -> None:
        refuse_arguments(retired)
        self.nwalkers = whole_number(nwalkers, 2, "`nwalkers` must be an integer of 2 or more.")
        self.ndim = whole_number(ndim, 1, "`ndim` must be a positive integer.")
        if vectorize and parameter_names is not None:
            raise ValueError("`parameter_names` cannot be combined with `vectorize`.")
        self._names = parameter_names
        self._function = LogProbability(log_prob_fn, args, kwargs, parameter_names, self.ndim)
        self.pool, self.vectorize, self.blobs_dtype = pool, vectorize, blobs_dtype
        self._moves = weighted_moves(moves)
        self._backend = MemoryBackend() if backend is None else backend
        self._previous_state: Any = None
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
    def random_state(self) -> tuple[str, int, int, int]:
        """The seed and the number of the next step. It can be set to this, or to emcee's."""
        return "bootmix", self._seed["low"], self._seed["high"], self._step

    @random_state.setter
    def random_state(self, state: Any) -> None:
        if state is not None and (state := from_numpy_form(state))[0] == "bootmix":
            self._seed, self._step = Seed(low=int(state[1]), high=int(state[2])), int(state[3])
        elif state is not None:
            source = np.random.RandomState()
            source.set_state(tuple(state))
            self._seed, self._step = draw_seed(source), 0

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
        run = EnsembleRun(self, start, nsteps, **options)
        with run.bar:
            largest = 1 if run.state.blobs is not None else max(1, 2**22 // run.state.coords.size)
            pace = KernelPace(run.density.seconds * self.nwalkers * run.thin, largest)
            run_batches(lambda start, stop: run.take_steps(stop - start), range(nsteps), pace)
        run.warn_of_poor_mixing()
        return run.state if nsteps else None

    def sample(
        self, initial_state: Any, *, iterations: int | None = 1, **options: Any
    ) -> Iterator[State]:
        """Yield the `State` after each of `iterations` steps, or without end if that is None.

        The options are `thin_by`, `store`, `progress`, `progress_kwargs`,
        `skip_initial_state_check` and `tune`, as in emcee.
        """
        if iterations is not None:
            iterations = whole_number(iterations, 0, "`iterations` must be a non-negative integer.")
        run = EnsembleRun(self, initial_state, iterations, **options)
        with run.bar:
            for _ in count() if iterations is None else range(iterations):
                run.take_steps(1)
                if run.taken == iterations or run.taken % 1000 == 0:  # a loop may end by `break`
                    run.warn_of_poor_mixing()
                yield run.state

    def compute_log_prob(self, coords: Array) -> tuple[Array, Array | None]:
        """The log density at each row of `coords`, and the blobs or None."""
        if self.pool is None or self.vectorize:
            density = self.log_prob_fn.density(self.vectorize)
            with density.turn():
                results = density(coords) if self.vectorize else density.on_rows(coords)
        else:
            # Only a first call shows whether the density starts Numba's threads, so it goes alone.
            alone = "numba" in sys.modules and not self._has_called
            parts = [coords[:1], coords[1:]] if alone else [coords]
            results = [value for part in parts for value in self.pool.map(self.log_prob_fn, part)]
            self._has_called = True
        if not isinstance(results, Sized) or len(results) != len(coords):
            raise ValueError(f"log_prob_fn must return a value for each of {len(coords)} rows.")
        if isinstance(results, np.ndarray) and results.ndim == 1 and results.dtype.kind == "f":
            return results.astype(np.float64), None
        return split_blobs(results, self.blobs_dtype)

    def get_value(self, name: str, **selection: Any) -> Any:
        """The stored steps, chosen by `discard` and `thin`; `flat` joins the walkers."""
        return self.backend.get_value(name, **selection)

    def get_last_sample(self) -> Any:
        """The last stored `State`."""
        return self.backend.get_last_sample()

    iteration = property(lambda self: self.backend.iteration)
    acceptance_fraction = property(lambda self: self.backend.accepted / self.backend.iteration)
    chain = property(lambda self: self.get_chain().swapaxes(0, 1))
    flatchain = property(lambda self: self.get_chain(flat=True))
    lnprobability = property(lambda self: self.get_log_prob().T)
    flatlnprobability = property(lambda self: self.get_log_prob(flat=True))
    blobs = property(lambda self: self.get_blobs())
    flatblobs = property(lambda self: self.get_blobs(flat=True))
    acor = property(lambda self: self.get_autocorr_time())

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | {"pool": None}
        return {name: state[name] for name in state.keys() - {"_has_called", "_code_version"}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "backend" in state:  # as 0.1.0 stored it
            self._backend = vars(self).pop("backend")
