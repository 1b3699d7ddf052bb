"""The names, shapes and bounds of a model's parameters, and how its function is called with them.

On the user's scale, a point is a vector of all the blocks' items in order. On the free scale, it is
a vector of numbers without bounds, which may be shorter.
"""

import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from bootmix._core.arrays import Array
from bootmix._core.results import indexed
from bootmix._graph.functions.constraints import Box, Constraint, Ordered, Simplex
from bootmix._graph.functions.recording import as_array, one_number
from bootmix._validation.arrays import finite_array

Blocks = dict[str, tuple[int, ...]]
SHAPED: dict[str, type[Simplex | Ordered]] = {"simplex": Simplex, "ordered": Ordered}
DICT_START = (
    "The start is a dict, so the function is given any data and `args` first, and then {} as "
    "keywords. If it takes its parameters as one vector, start from a vector."
)
VECTOR_START = (
    "The start is a vector, so the function is given that one vector first, and then any data and "
    "`args`. If it takes its parameters by name, start from a dict of them."
)


class Parameters:
    """If they are named, the function takes each block as a keyword, and otherwise one vector."""

    def __init__(self, blocks: Blocks, is_named: bool, bounds: Any = None) -> None:
        self.blocks, self.is_named = blocks, is_named
        self.constraints = _constraints(blocks, is_named, bounds)  # of the blocks that have any
        sizes = {name: math.prod(shape) for name, shape in blocks.items()}
        free = sizes | {name: one.n_free for name, one in self.constraints.items()}
        self.places, self._free_places = _places(sizes), _places(free)
        self.size, self.n_free = sum(sizes.values()), sum(free.values())

    @property
    def names(self) -> list[str]:
        return [term for name, shape in self.blocks.items() for term in indexed(name, shape)]

    @property
    def keywords(self) -> tuple[str, ...]:
        return tuple(self.blocks) * self.is_named

    @property
    def is_plain(self) -> bool:
        """Whether the function takes a free point just as it is."""
        return not (self.is_named or self.constraints)

    @property
    def is_fixed(self) -> Array:
        """For each item, whether its bounds are equal."""
        found = np.zeros(self.size, bool)
        for name, one in self.constraints.items():
            found[self.places[name]] = isinstance(one, Box) and ~one.is_free
        return found

    @property
    def declared(self) -> dict[str, Any]:
        """The bounds in plain values, from which the same parameters can be made again."""
        found = {name: one.declared for name, one in self.constraints.items()}
        for name, one in self.constraints.items():
            if isinstance(one, Box):
                found[name] = tuple(end.reshape(self.blocks[name]) for end in one.declared)
        return found

    def require_valid(self, x: Array, noun: str, may_touch: bool) -> None:
        """`may_touch` allows a start on a bound, which no free point maps to."""
        for name, constraint in self.constraints.items():
            if fault := constraint.fault(x[..., self.places[name]], may_touch):
                raise ValueError(f"`{noun}{f'[{name!r}]' * self.is_named}` {fault}.")

    def require_distinct(self, function: Any, n_args: int, kwargs: Mapping[str, Any]) -> None:
        """No parameter may be given a second time, by position or by keyword."""
        code = (
            function.__code__
            if inspect.isroutine(function) and hasattr(function, "__code__")
            else None
        )
        first = (
            code.co_varnames[inspect.ismethod(function) : code.co_argcount][:n_args] if code else ()
        )
        if both := [name for name in self.keywords if name in first]:
            raise TypeError(
                f"With a dict of parameters, the data and `args` come first, and so they take the "
                f"place of {both}. Put them first in the function, or pass them in `kwargs`."
            )
        if both := [name for name in self.keywords if name in kwargs]:
            raise ValueError(f"`kwargs` has {both}, which are also the names of parameters.")

    def split(self, x: Any) -> dict[str, Any]:
        """The blocks of a point on the user's scale, or of many along the leading axes."""
        return {name: self._shaped(name, x[..., place]) for name, place in self.places.items()}

    @np.errstate(all="ignore")
    def constrained(self, free: Array) -> tuple[Array, Array]:
        """Points on the user's scale, and their log Jacobians."""
        x, log_jacobian = np.empty((*free.shape[:-1], self.size)), np.zeros(free.shape[:-1])
        for name, block, term in self._mapped(np.ascontiguousarray(free)):
            x[..., self.places[name]] = block
            log_jacobian += term
        return x, log_jacobian

    @np.errstate(all="ignore")
    def freed(self, x: Array) -> Array:
        blocks = {name: x[..., place] for name, place in self.places.items()}
        blocks |= {name: one.freed(blocks[name]) for name, one in self.constraints.items()}
        return np.concatenate(list(blocks.values()), axis=-1)

    def free_gradient(self, free: Array, x: Array, slopes: Array) -> Array:
        """That of a log density on the free scale, from its slopes on the user's."""
        if not self.constraints:
            return slopes
        found = {name: slopes[place] for name, place in self.places.items()}
        for name, one in self.constraints.items():
            own = free[self._free_places[name]], x[self.places[name]]
            found[name] = one.free_gradient(*own, found[name])
        return np.concatenate(list(found.values()))

    def describe(self, free: Array) -> str:
        """A free point as the user knows it, for a message."""
        x = self.constrained(free)[0]
        parts = (f"{name}={block}" for name, block in self.split(x).items())
        return ", ".join(parts) if self.is_named else str(x)

    def call(self, function: Any, x: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """At a point on the user's scale."""
        try:
            if self.is_named:
                return function(*args, **self.split(x), **kwargs)
            return function(x, *args, **kwargs)
        except TypeError as error:
            self.explain_call(error, function, args, kwargs)
            raise

    def explain_call(self, error: TypeError, function: Any, args: Any, kwargs: Any) -> None:
        """Add a note on the two kinds of start, if the function's signature refuses this one."""
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):  # it has none
            return
        names = dict.fromkeys(self.keywords)
        try:
            signature.bind(*[0] * (not self.is_named), *args, **names, **kwargs)
        except TypeError:
            note = DICT_START.format(list(self.blocks)) if self.is_named else VECTOR_START
            if note not in getattr(error, "__notes__", ()):
                error.add_note(note)

    def call_free(self, function: Any, free: Any, args: Sequence[Any], kwargs: Any) -> Any:
        """A log density on the free scale, at one point or at a row for each."""
        if not self.constraints:
            return self.call(function, free, args, kwargs)
        blocks, log_jacobian = {}, 0.0
        for name, block, term in self._mapped(free):
            blocks[name], log_jacobian = self._shaped(name, block), log_jacobian + term
        if self.is_named:
            found = function(*args, **blocks, **kwargs)
        else:
            found = function(*blocks.values(), *args, **kwargs)
        if free.ndim == 1:
            return one_number(found) + log_jacobian
        found = as_array(found).reshape(-1)  # if its size is wrong, the caller says so
        return found + log_jacobian if len(found) == len(free) else found

    def _mapped(self, free: Any) -> Iterator[tuple[str, Any, Any]]:
        for name, place in self._free_places.items():
            is_number = place.stop == place.start + 1  # which is recorded best as a list of one
            own = free[..., [place.start]] if is_number else free[..., place]
            constraint = self.constraints.get(name)
            block, log_jacobian = constraint.constrained(own) if constraint else (own, 0.0)
            yield name, block, log_jacobian

    def _shaped(self, name: str, flat: Any) -> Any:
        if len(shape := self.blocks[name]) == 1:
            return flat
        return flat.reshape(flat.shape[:-1] + shape) if shape or flat.ndim > 1 else flat[0]


def named_point(start: Mapping[Any, Any], noun: str) -> tuple[Blocks, Array]:
    """The blocks of a dict of numbers and arrays, and their items as one vector."""
    if not start or not all(isinstance(name, str) for name in start):
        raise ValueError(f"`{noun}` must have at least one entry, and its keys must be strings.")
    arrays = {name: finite_array(value, f"`{noun}[{name!r}]`") for name, value in start.items()}
    if empty := [name for name, array in arrays.items() if not array.size]:
        raise ValueError(f"The entries {empty} of `{noun}` are empty.")
    vector = np.concatenate([array.ravel() for array in arrays.values()], dtype=np.float64)
    return {name: array.shape for name, array in arrays.items()}, vector


def _places(sizes: dict[str, int]) -> dict[str, slice]:
    edges = pairwise(accumulate(sizes.values(), initial=0))
    return {name: slice(*ends) for name, ends in zip(sizes, edges, strict=True)}


def _constraints(blocks: Blocks, is_named: bool, bounds: Any) -> dict[str, Constraint]:
    if bounds is None:
        return {}
    if not isinstance(bounds, Mapping):
        if is_named:
            raise TypeError(
                "With a dict of parameters, `bounds` must be a dict of their names too."
            )
        ((name, (size,)),) = blocks.items()
        bounds = {name: bounds if isinstance(bounds, str | Bounds) else _pairs(bounds, size)}
    if unknown := [name for name in bounds if name not in blocks]:
        hint = "" if is_named else " To name them, start from a dict."
        raise ValueError(f"`bounds` names {unknown}, but the parameters are {list(blocks)}.{hint}")
    found = {
        name: _constraint(bounds[name], shape, f"`bounds{f'[{name!r}]' * is_named}`")
        for name, shape in blocks.items()
        if bounds.get(name) is not None
    }
    return {name: one for name, one in found.items() if one}


def _pairs(bounds: Any, size: int) -> tuple[Array, Array]:
    """The lows and the highs, from a pair for each item or one pair for all."""
    try:
        ends = np.array(bounds, float)
    except (TypeError, ValueError):
        ends = np.empty(0)
    if ends.shape not in ((size, 2), (2,)):
        raise ValueError(
            f"`bounds` must hold a pair (low, high) for each of {size} parameters, or be one pair "
            "for all of them, 'simplex' or 'ordered'."
        )
    return ends[..., 0], ends[..., 1]


def _has_pairs(given: Any, shape: tuple[int, ...], noun: str) -> bool:
    """Whether it has a pair for each item, and not the lows and then the highs."""
    if len(shape) != 1 or not isinstance(given, list | tuple | np.ndarray):
        return False
    if not (np.iterable(given) and all(np.iterable(x) and len(list(x)) == 2 for x in given)):
        return False
    if shape != (2,):
        return len(given) == shape[0]
    are_tuples = [isinstance(one, tuple) for one in given]
    if not (
        all(are_tuples) if isinstance(given, list) else type(given) is tuple and not any(are_tuples)
    ):
        raise ValueError(
            f"{noun} could be read in two ways. Give a list with a tuple for each item, as in "
            "`[(low, high), (low, high)]`, or a tuple of two lists, as in "
            "`([low, low], [high, high])`."
        )
    return isinstance(given, list)


def _constraint(given: Any, shape: tuple[int, ...], noun: str) -> Constraint | None:
    if isinstance(given, str) and given in SHAPED:
        if not shape or shape[-1] < 2:
            raise ValueError(f"{noun} is {given!r}, which needs two or more values in a vector.")
        return SHAPED[given](shape)
    if isinstance(given, Bounds):
        given = np.squeeze(given.lb), np.squeeze(given.ub)
    has_pairs = _has_pairs(given, shape, noun)
    try:
        ends = np.array(given, float).T if has_pairs else given
        low, high = (np.broadcast_to(np.array(end, float), shape).ravel() for end in ends)
    except (TypeError, ValueError):
        raise ValueError(
            f"{noun} must be 'simplex', 'ordered', or a pair (low, high) in which each is None, a "
            f"number or an array of shape {shape}. Got {given!r:.60}."
        ) from None
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    if (low > high).any():
        raise ValueError(f"{noun} has a low end above its high end.")
    return Box(low, high) if np.isfinite([low, high]).any() else None
