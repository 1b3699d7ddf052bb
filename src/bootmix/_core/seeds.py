"""From a user's `rng` or `random_state` to the 128 bits that key every random stream."""

from collections.abc import Callable
from functools import wraps
from numbers import Integral
from typing import Any, ParamSpec, TypedDict, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")


class Seed(TypedDict):
    """Cython converts this to the struct of the same name."""

    low: int
    high: int


def draw_seed(rng: Any, random_state: Any = None) -> Seed:
    """Take 16 bytes from `rng`, or else from `random_state`, or else from NumPy's global state."""
    source: Any
    if rng is not None:
        source = rng if isinstance(rng, np.random.RandomState) else generator(rng)
    elif random_state is None or random_state is np.random:
        source = np.random
    elif isinstance(random_state, Integral):
        source = np.random.RandomState(int(random_state))
    elif isinstance(random_state, np.random.RandomState | np.random.Generator):
        source = random_state
    else:
        raise ValueError(
            f"`random_state` must be None, an integer, a RandomState or a Generator, "
            f"not {random_state!r}."
        )
    if isinstance(bits := getattr(source, "bit_generator", None), np.random.PCG64):
        low, high = bits.random_raw(2).tolist()  # `bytes` takes a tenth of a small bootstrap's time
    else:
        high, low = divmod(int.from_bytes(source.bytes(16), "little"), 2**64)
    return Seed(low=low, high=high)


def generator(rng: Any) -> np.random.Generator:
    """`np.random.default_rng`, whose own errors do not name the argument."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"`rng` must be None, a non-negative integer or a NumPy Generator: {error}"
        ) from None


def keyed_generator(seed: Seed, *key: int) -> np.random.Generator:
    """The NumPy stream of one unit of work, such as a chain, which `key` numbers."""
    return np.random.Generator(np.random.PCG64([seed["low"], seed["high"], *key]))


class _FreshEntropy(np.random.Generator):
    """Stands for `rng=None`."""


def is_given(rng: Any, random_state: Any = None) -> bool:
    """Whether the user chose a seed, and so would not want a checkpoint's instead."""
    return (rng is not None and not isinstance(rng, _FreshEntropy)) or random_state is not None


def scipy_seeding(function: Callable[P, R]) -> Callable[P, R]:
    """Tell `rng=None`, which SciPy takes for fresh entropy, from `rng` left out."""

    @wraps(function)
    def seeded(*args: P.args, **kwargs: P.kwargs) -> R:
        if "rng" in kwargs:
            if "random_state" in kwargs:
                raise TypeError(
                    f"{function.__name__}() got multiple values for argument now known as `rng`. "
                    "Specify one of `rng` or `random_state`."
                )
            if kwargs["rng"] is None:
                kwargs["rng"] = _FreshEntropy(np.random.PCG64())
        return function(*args, **kwargs)

    return seeded
