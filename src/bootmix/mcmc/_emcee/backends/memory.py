"""`Backend`, which keeps an ensemble's steps in memory, and the batches that it takes them in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import Stored, StoredPart
from bootmix._validation.limits import require_memory
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._emcee.state import State, numpy_form, seed_and_step
from bootmix.mcmc.autocorr import integrated_time

PER_STEP = ("chain", "log_prob", "blobs")  # the arrays of a backend that have a row for each step
NOT_RUN = (
    "you must run the sampler with 'store == True' before accessing the results. No steps are "
    "stored yet, so call `run_mcmc` first."
)


@dataclass(slots=True)
class Batch:
    """Every `thin`-th step from `first_step` on. Each array is (kept step, walker, ...)."""

    first_step: int
    thin: int
    chain: Array
    log_prob: Array
    accepted: Array  # booleans, for the last of each `thin` steps
    blobs: Array | None = None
    error: BaseException | None = None  # what cut the batch short

    @property
    def next_step(self) -> int:
        return self.first_step + len(self.chain) * self.thin

    def rows(self, start: int, stop: int | None = None, every: int = 1) -> "Batch":
        rows = slice(start, stop, every)
        arrays = self.chain[rows], self.log_prob[rows], self.accepted[rows]
        blobs = None if self.blobs is None else self.blobs[rows]
        first_step = self.first_step + (start + 1 - every) * self.thin
        return Batch(first_step, self.thin * every, *arrays, blobs)

    def state(self, row: int, random_state: Any) -> State:
        blobs = None if self.blobs is None else self.blobs[row].copy()
        return State(self.chain[row].copy(), self.log_prob[row].copy(), blobs, random_state)


class ChainGetters:
    """emcee's `get_chain` and its like, which both a sampler and its backend have."""

    get_value: Callable[..., Any]

    @with_shared_text
    def get_chain(self, **selection: Any) -> Array:
        """Read the stored positions of the walkers.

        Parameters
        ----------
        {selection_keywords}

        Returns
        -------
        ndarray of shape (step, walker, parameter)
            The positions, with the first two axes joined if `flat` is true.

        Examples
        --------
        {example_run}
        >>> sampler.get_chain().shape
        (50, 16, 2)
        >>> sampler.backend.get_chain(discard=10, thin=4, flat=True).shape
        (160, 2)
        """
        return self.get_value("chain", **selection)

    @with_shared_text
    def get_log_prob(self, **selection: Any) -> Array:
        """Read the log density at each stored position.

        Parameters
        ----------
        {selection_keywords}

        Returns
        -------
        ndarray of shape (step, walker)
            The log densities, as one vector if `flat` is true.

        Examples
        --------
        {example_run}
        >>> sampler.get_log_prob(discard=10).shape
        (40, 16)
        """
        return self.get_value("log_prob", **selection)

    @with_shared_text
    def get_blobs(self, **selection: Any) -> Array | None:
        """Read the extra values that the density returned at each stored position.

        Parameters
        ----------
        {selection_keywords}

        Returns
        -------
        ndarray of shape (step, walker, ...), or None
            The blobs, with the first two axes joined if `flat` is true, or None if there are none.

        Examples
        --------
        {example_sampler}
        >>> sampler = emcee.EnsembleSampler(16, 2, lambda x: (log_prob(x), x.sum()), rng=0)
        >>> state = sampler.run_mcmc(start, 50)
        >>> sampler.get_blobs().shape
        (50, 16)
        """
        return self.get_value("blobs", **selection)

    @with_shared_text
    def get_autocorr_time(self, discard: int = 0, thin: int = 1, **options: Any) -> Array:
        """Estimate how many stored steps make one independent draw of each parameter.

        Parameters
        ----------
        discard : int, default 0
            The number of stored steps to leave out at the beginning.
        thin : int, default 1
            Use one stored step in this many. The result is still in stored steps.
        **options : dict
            Keywords for `autocorr.integrated_time`. The autocorrelations are summed over a window
            of `c` times the estimate (default 5). The chain must be `tol` times as long as the
            estimate (default 50), and ``quiet=True`` logs a warning if it is not, instead of
            raising an error.

        Returns
        -------
        ndarray of shape (ndim,)
            The integrated autocorrelation time of each parameter.

        Raises
        ------
        AutocorrError
            If the chain is too short and `quiet` is false.

        Examples
        --------
        {example_run}
        >>> state = sampler.run_mcmc(state, 5000)
        >>> print(sampler.get_autocorr_time(discard=100) < 60)
        [ True  True]
        """
        return thin * integrated_time(self.get_chain(discard=discard, thin=thin), **options)


@with_shared_text
class Backend(Stored, ChainGetters):
    """A store that keeps a sampler's steps in memory, which is the default.

    A subclass that overrides `save_step` is given each step. Any other takes many at once.

    Parameters
    ----------
    dtype : dtype, optional
        The type of the stored positions and log densities, by default float64.

    Attributes
    ----------
    initialized : bool
        Whether `reset` has been called, as a sampler does. The other attributes exist from then on.
    shape : tuple of int
        The numbers of walkers and of parameters.
    iteration : int
        The number of stored steps.
    accepted : ndarray of shape (nwalkers,)
        The number of stored steps in which each walker moved.
    random_state : tuple or None
        The sampler's random state after the last stored step.

    Examples
    --------
    {example_sampler}
    >>> backend = emcee.backends.Backend(dtype=np.float32)
    >>> state = emcee.EnsembleSampler(16, 2, log_prob, backend=backend, rng=0).run_mcmc(start, 50)
    >>> print(backend.iteration, backend.get_chain().dtype)
    50 float32
    """

    def __init__(self, dtype: Any = None) -> None:
        self.initialized, self.dtype = False, np.float64 if dtype is None else dtype

    @with_shared_text
    def reset(self, nwalkers: int, ndim: int) -> None:
        """Forget all steps, and prepare for an ensemble of this shape.

        Parameters
        ----------
        {ensemble_shape}

        Examples
        --------
        >>> from bootmix.mcmc.backends import Backend
        >>> backend = Backend()
        >>> backend.reset(16, 2)
        >>> backend.shape, backend.iteration
        ((16, 2), 0)
        """
        self.nwalkers, self.ndim, self.iteration = int(nwalkers), int(ndim), 0
        self.accepted = np.zeros(self.nwalkers, np.promote_types(self.dtype, float))
        self.chain = np.empty((0, self.nwalkers, self.ndim), self.dtype)
        self.log_prob = np.empty((0, self.nwalkers), self.dtype)
        self.blobs: Array | None = None
        self.random_state: Any = None
        self.initialized = True

    @property
    def shape(self) -> tuple[int, int]:
        """(nwalkers, ndim)."""
        return self.nwalkers, self.ndim

    @with_shared_text
    def has_blobs(self) -> bool:
        """Tell whether blobs are stored with the steps.

        Returns
        -------
        bool
            Whether the backend has been given blobs since it was reset.

        Examples
        --------
        {example_run}
        >>> sampler.backend.has_blobs()
        False
        """
        return self.blobs is not None

    @with_shared_text
    def grow(self, ngrow: int, blobs: Array | None) -> None:
        """Make room for more steps. A sampler calls this at the start of each run.

        Parameters
        ----------
        {grow}

        Examples
        --------
        {example_run}
        >>> sampler.backend.grow(100, None)
        >>> len(sampler.backend.chain), sampler.backend.iteration
        (150, 50)
        """
        self._check_blobs(blobs)
        needed, (nwalkers, ndim) = self.iteration + ngrow, self.shape
        size = np.dtype(self.dtype).itemsize * nwalkers * (ndim + 1) + getattr(blobs, "nbytes", 0)
        require_memory(needed * size, f"A chain of {needed} steps")
        if blobs is not None:
            if self.blobs is None or not self.iteration:
                self.blobs = np.empty((0, *blobs.shape), blobs.dtype)
            check_blob_shape(self.blobs.shape[2:], blobs)
            if self.blobs.dtype != blobs.dtype:
                self.blobs = self.blobs.astype(np.promote_types(self.blobs.dtype, blobs.dtype))
        for name in PER_STEP:
            if (old := getattr(self, name)) is not None and len(old) < needed:
                setattr(self, name, _lengthened(old, self.iteration, needed))

    @with_shared_text
    def save_step(self, state: State, accepted: Array) -> None:
        """Store one more step.

        Parameters
        ----------
        {save_step}

        Examples
        --------
        {example_run}
        >>> sampler.backend.save_step(state, np.zeros(16, bool))
        >>> sampler.backend.iteration
        51
        """
        save_in_memory(self, self._as_batch(state, accepted), state.random_state)

    @with_shared_text
    def get_value(self, name: str, flat: bool = False, thin: int = 1, discard: int = 0) -> Any:
        """Read the stored positions, log densities or blobs by name.

        Parameters
        ----------
        {value_name}
        {selection}

        {value_returned}

        Examples
        --------
        {example_run}
        >>> sampler.backend.get_value("chain", thin=5).shape
        (10, 16, 2)
        """
        if not getattr(self, "iteration", 0):
            raise AttributeError(NOT_RUN)
        if (values := getattr(self, name)) is None:
            return None
        values = values[: self.iteration][discard + thin - 1 :: thin]
        return joined(values) if flat else values

    @with_shared_text
    def get_last_sample(self) -> State:
        """Read the last stored step, from which a run can go on.

        Returns
        -------
        State
            The positions, log densities, blobs and random state of that step.

        Examples
        --------
        {example_run}
        >>> np.array_equal(sampler.backend.get_last_sample().coords, state.coords)
        True
        """
        if not (self.initialized and (count := self.iteration)):
            raise AttributeError(NOT_RUN)
        rows = [self.get_value(name, discard=count - 1) for name in PER_STEP]
        coords, log_prob, blobs = (None if row is None else row[0].copy() for row in rows)
        return State(coords, log_prob, blobs, self.random_state)

    # Subclasses that were written for emcee call the next two by these names.

    def _check_blobs(self, blobs: Any) -> None:
        if self.has_blobs() != (blobs is not None) and (blobs is None or self.iteration):
            raise ValueError(
                "inconsistent use of blobs: either the stored steps or the new ones have blobs, "
                "but not both. Call `reset()` first, or use a new `backend`."
            )

    def _check(self, state: State, accepted: Array) -> None:
        self._check_blobs(state.blobs)
        shape = tuple(self.shape)
        found = np.shape(state.coords), np.shape(state.log_prob), np.shape(accepted)
        if found != (wanted := (shape, shape[:1], shape[:1])):
            raise ValueError(f"coords, log_prob and accepted need shapes {wanted}, not {found}.")
        if state.blobs is not None and (len(state.blobs) != shape[0] or not self.has_blobs()):
            raise ValueError(
                "`state.blobs` must have a row for each walker, like the blobs that `grow` was "
                "given. Call `grow` with such blobs before `save_step`."
            )

    def _as_batch(self, state: State, accepted: Array) -> Batch:
        self._check(state, accepted)
        parts = state.coords, state.log_prob, accepted, state.blobs
        rows: list[Any] = [None if part is None else np.asarray(part)[None] for part in parts]
        return Batch(0, 1, *rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        filled = [name for name in PER_STEP if isinstance(state.get(name), np.ndarray)]
        return state | {name: state[name][: self.iteration] for name in filled}


class MemoryBackend(Backend, StoredPart, kind="backend"):
    """The `Backend` inside a sampler that 0.1.0 pickled, which held `shape` and had no `dtype`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"dtype": np.float64} | state
        if "shape" in state:
            state["nwalkers"], state["ndim"] = state.pop("shape")
        if state.get("random_state") and state["random_state"][0] == "bootmix":
            state["random_state"] = numpy_form(*seed_and_step(state["random_state"]))
        super().__setstate__(state)


def save_in_memory(backend: Any, batch: Batch, random_state: Any) -> None:
    """Add steps to a `Backend`, ours or emcee's. NumPy skips rows that were computed in place."""
    start, count, blobs = backend.iteration, len(batch.chain), batch.blobs
    if len(backend.chain) < start + count:  # it was reset during the run
        backend.grow(count, None if blobs is None else blobs[0])
    rows = slice(start, start + count)
    backend.chain[rows], backend.log_prob[rows] = batch.chain, batch.log_prob
    if blobs is not None:
        backend.blobs[rows] = blobs
    backend.accepted += batch.accepted[0] if count == 1 else batch.accepted.sum(axis=0)
    backend.iteration, backend.random_state = start + count, random_state


def check_blob_shape(stored: tuple[int, ...], blobs: Array) -> None:
    if stored != blobs.shape[1:]:
        raise ValueError(
            f"The stored blobs have shape {stored}, and these {blobs.shape[1:]}. Make "
            "`log_prob_fn` return blobs of one shape, or use a new `backend`."
        )


def joined(values: Array) -> Array:
    """With the steps and the walkers on one axis."""
    return values.reshape(len(values) * values.shape[1], *values.shape[2:])


def _lengthened(old: Array, filled: int, needed: int) -> Array:
    """The first rows of an array that has some to spare, so that many short runs seldom copy it."""
    whole = old.base
    if not (
        isinstance(whole, np.ndarray)
        and whole[: len(old)].__array_interface__ == old.__array_interface__
        and len(whole) >= needed
    ):
        whole = np.empty((max(needed, len(old) * 3 // 2), *old.shape[1:]), old.dtype)
        whole[:filled] = old[:filled]
    return whole[:needed]
