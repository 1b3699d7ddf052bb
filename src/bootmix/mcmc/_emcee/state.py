"""An ensemble's `State`, and its random state in the form that emcee and NumPy take."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from bootmix._core.seeds import Seed, draw_seed
from bootmix._core.storage import Stored
from bootmix.mcmc._docstrings import with_shared_text


@with_shared_text
class State(Stored):
    """The positions of an ensemble's walkers at one step, with what is known about them.

    It unpacks as ``coords, log_prob, random_state``, followed by `blobs` if there are any.

    Parameters
    ----------
    coords : array_like of shape (nwalkers, ndim), or State
        The positions. If this is a `State`, the next three arguments are taken from it too.
    log_prob : ndarray of shape (nwalkers,), optional
        The log density at each position. If it is None, a sampler computes it.
    blobs : ndarray of shape (nwalkers, ...), optional
        The extra values that the density returned at each position.
    random_state : tuple, optional
        The random state from which a sampler goes on, as `EnsembleSampler.random_state` gives it.
    copy : bool, default False
        Whether to copy the parts, instead of sharing them with the caller.

    Attributes
    ----------
    coords : ndarray of shape (nwalkers, ndim)
        The positions.
    log_prob, blobs, random_state : object
        The other parts as given, or None.

    Examples
    --------
    {example_run}
    >>> coords, log_probs, random_state = state
    >>> coords.shape, state.log_prob.shape
    ((16, 2), (16,))
    """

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
        if type(coords) is not np.ndarray or coords.ndim < 2:
            coords = np.atleast_2d(coords)
        parts = coords, log_prob, blobs, random_state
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
_WORD = np.dtype("<u4")
_MARKED_KEY = np.random.SeedSequence(0).generate_state(624).astype(_WORD)
_MARKED_PAIRS = _MARKED_KEY.view("<u8")


def numpy_form(seed: Seed, step: int) -> tuple[Any, ...]:
    """The seed and the next step's number inside a Mersenne Twister's state."""
    key = _MARKED_PAIRS.copy()
    key[1], key[2], key[3] = seed["low"], seed["high"], step
    return "MT19937", key.view(_WORD), 624, 0, 0.0


def seed_and_step(random_state: Any) -> tuple[Seed, int]:
    """Undo `numpy_form`. Any other state of a `RandomState` gives a seed, and step 0."""
    if isinstance(random_state, dict):
        pass
    elif random_state[0] == "bootmix":  # as 0.1.0 gave it
        low, high, step = map(int, random_state[1:])
        return Seed(low=low, high=high), step
    elif np.array_equal(random_state[1][8:], _MARKED_KEY[8:]):
        low, high, step = np.array(random_state[1][2:8], _WORD).view("<u8").tolist()
        return Seed(low=low, high=high), step
    source = np.random.RandomState(0)
    source.set_state(random_state)
    return draw_seed(source), 0
