"""An ensemble's state, and the backend that keeps its steps when none of emcee's is given."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import Stored, StoredPart
from bootmix._validation.limits import require_memory
from bootmix.mcmc.autocorr import integrated_time

PER_STEP = ("chain", "log_prob", "blobs")  # the arrays of a backend that have a row for each step


class State(Stored):
    """The walkers at one step. It unpacks as ``coords, log_prob, random_state[, blobs]``."""

    def __init__(
        self,
        coords: Any,
        log_prob: Any = None,
        blobs: Any = None,
        random_state: Any = None,
        copy: bool = False,
    ) -> None:
        if hasattr(coords, "random_state"):
            log_prob, blobs, random_state = coords.log_prob, coords.blobs, coords.random_state
            coords = coords.coords
        parts = np.atleast_2d(coords), log_prob, blobs, random_state
        parts = deepcopy(parts) if copy else parts
        self.coords, self.log_prob, self.blobs, self.random_state = parts

    def __iter__(self) -> Iterator[Any]:
        return iter([self.coords, self.log_prob, self.random_state, self.blobs][: len(self)])

    def __len__(self) -> int:
        return 3 if self.blobs is None else 4

    def __getitem__(self, index: int) -> Any:
        return list(self)[index]

    def __repr__(self) -> str:
        return f"State({self.coords}, log_prob={self.log_prob}, blobs={self.blobs})"


# Words 2 to 7 of a Mersenne Twister's key hold the seed and step. The rest mark it as bootmix's.
_MARKED_KEY = np.random.SeedSequence(0).generate_state(624)


def numpy_form(random_state: tuple[str, int, int, int]) -> tuple[Any, ...]:
    """Our random state inside a Mersenne Twister's, so that emcee can resume a backend of ours."""
    key = _MARKED_KEY.copy()
    key[2:8] = np.array(random_state[1:], "<u8").view("<u4")
    return "MT19937", key, 624, 0, 0.0


def from_numpy_form(random_state: Any) -> Any:
    """Undo `numpy_form`. Any other state is returned as it is."""
    if random_state[0] != "MT19937" or not np.array_equal(random_state[1][8:], _MARKED_KEY[8:]):
        return random_state
    return "bootmix", *np.array(random_state[1][2:8], "<u4").view("<u8").tolist()


class ChainGetters:
    """emcee's `get_chain` and its like, which both a sampler and its backend have."""

    get_value: Callable[..., Any]

    def get_chain(self, **selection: Any) -> Array:
        """(step, walker, parameter). See `get_value`."""
        return self.get_value("chain", **selection)

    def get_log_prob(self, **selection: Any) -> Array:
        """(step, walker). See `get_value`."""
        return self.get_value("log_prob", **selection)

    def get_blobs(self, **selection: Any) -> Array | None:
        """(step, walker, ...), or None. See `get_value`."""
        return self.get_value("blobs", **selection)

    def get_autocorr_time(self, discard: int = 0, thin: int = 1, **options: Any) -> Array:
        """For each parameter, in steps. The options are those of `autocorr.integrated_time`."""
        return thin * integrated_time(self.get_chain(discard=discard, thin=thin), **options)


class MemoryBackend(StoredPart, ChainGetters, kind="backend"):
    """Keeps the steps in memory, behind the methods that the sampler uses of an emcee backend."""

    initialized = False

    def reset(self, nwalkers: int, ndim: int) -> None:
        self.shape, self.iteration, self.initialized = (nwalkers, ndim), 0, True
        self.accepted = np.zeros(nwalkers)
        self.chain, self.log_prob = np.empty((0, nwalkers, ndim)), np.empty((0, nwalkers))
        self.blobs: Array | None = None
        self.random_state: Any = None

    def grow(self, count: int, blobs: Array | None) -> None:
        """Make room for `count` more steps, and half as many again if it has run out before."""
        if self.iteration and (blobs is None) != (self.blobs is None):
            raise ValueError("inconsistent use of blobs")
        if not self.iteration:
            self.blobs = None if blobs is None else np.empty((0, *blobs.shape), blobs.dtype)
        needed = self.iteration + count
        nwalkers, ndim = self.shape
        require_memory(8 * needed * nwalkers * (ndim + 1), f"A chain of {needed} steps")
        for name in PER_STEP:
            if (old := getattr(self, name)) is not None and len(old) < needed:
                new = np.empty((max(needed, len(old) * 3 // 2), *old.shape[1:]), old.dtype)
                new[: self.iteration] = old[: self.iteration]
                setattr(self, name, new)

    def record_steps(self, count: int, n_accepted: Array, last: State) -> None:
        """Take in `count` steps that the kernel wrote in place. With blobs, there is only one."""
        if self.blobs is not None:
            self.blobs[self.iteration] = last.blobs
        self.accepted += n_accepted
        self.iteration, self.random_state = self.iteration + count, last.random_state

    def get_value(self, name: str, flat: bool = False, thin: int = 1, discard: int = 0) -> Any:
        if not self.iteration:
            raise AttributeError(
                "you must run the sampler with 'store == True' before accessing the results"
            )
        if (values := getattr(self, name)) is None:
            return None
        values = values[: self.iteration][discard + thin - 1 :: thin]
        return values.reshape(-1, *values.shape[2:]) if flat else values

    def get_last_sample(self) -> State:
        coords, log_prob, blobs = map(self.get_value, PER_STEP)
        last_blobs = None if blobs is None else blobs[-1]
        return State(coords[-1], log_prob[-1], last_blobs, self.random_state, copy=True)

    def __getstate__(self) -> dict[str, Any]:
        """All its attributes are public, under emcee's names."""
        state = vars(self)
        filled = [name for name in PER_STEP if state.get(name) is not None]
        return state | {name: state[name][: self.iteration] for name in filled}
