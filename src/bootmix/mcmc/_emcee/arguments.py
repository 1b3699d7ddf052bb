"""The density that an `EnsembleSampler` is given, with its arguments and its parameters' names."""

from functools import partial
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix.mcmc._driver.target import Target, is_numba, picklable
from bootmix.mcmc._numba.threads import runs_alone


class NamesError(ValueError, AssertionError):
    """Bad `parameter_names`, for which emcee raises an `AssertionError`."""


class LogProbability(StoredPart, kind="log probability"):
    """The user's function with its arguments, under emcee's names for them."""

    _stored = "f args kwargs names"

    def __init__(self, f: Any, args: Any, kwargs: Any, names: Any, ndim: int) -> None:
        self.f, self.args, self.kwargs = f, [] if args is None else list(args), kwargs or {}
        self.names = None if names is None else _positions(names, ndim)

    def __call__(self, x: Any) -> Any:
        if self.names and not isinstance(x, dict):
            x = {name: x[j] for name, j in self.names.items()}
        if callable(self.f) and not (is_numba(self.f) or runs_alone(None)):
            return self.f(x, *self.args, **self.kwargs)
        density = Target(self.f, self.args, False, self.kwargs)
        with density.turn():  # a pool may call this from several threads
            return density(x)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"f": picklable(self.f)}

    def density(self, vectorized: bool) -> Target:
        function = partial(call_by_name, self.f, self.names) if self.names else self.f
        return Target(function, self.args, vectorized, self.kwargs)


def call_by_name(f: Any, names: dict[str, Any], x: Array, /, *args: Any, **kwargs: Any) -> Any:
    return f({name: x[j] for name, j in names.items()}, *args, **kwargs)


def ndarray_to_list_of_dicts(x: Array, key_map: dict[str, Any]) -> list[dict[str, Any]]:
    """Each row of `x` as the dict that a density with `parameter_names` is given."""
    return [{name: row[j] for name, j in key_map.items()} for row in x]


def _positions(names: Any, ndim: int) -> dict[str, Any]:
    """From each name to an index, or to several."""
    positions = names if isinstance(names, dict) else {name: j for j, name in enumerate(names)}
    named = {
        j
        for where in positions.values()
        for j in (range(ndim)[where] if isinstance(where, slice) else np.ravel(where).tolist())
    }
    if named != set(range(ndim)) or len(positions) != len(names):
        raise NamesError(
            f"`parameter_names` must name each of {ndim} parameters, once. Give a list of {ndim} "
            f"different names, or a dict whose indices cover 0 to {ndim - 1}. Got {names!r:.80}."
        )
    return positions
