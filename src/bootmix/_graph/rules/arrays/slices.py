"""SciPy's `axis`, `keepdims` and `nan_policy`, so that a rule need only handle single columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy import special

from bootmix._graph.recorder.node_arrays import NodeArray, Value, fixed_shape, lengthened, with_ndim
from bootmix._graph.recorder.recording import graph, refuse, require_rows
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.creation import ravel
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Result
from bootmix._graph.rules.arrays.terms import Term, as_array, expect_no_nan, floating, paired
from bootmix._graph.rules.arrays.values import may_be_nan

MOST_SLICES = 200
Parts = dict[str, Callable[[], Any]]


def runs_along(value: Value, axis: int) -> NodeArray:
    """With that axis long. Another that is long must be fixed, or short enough to take apart."""
    for other, size in enumerate(() if fixed_shape(value) else value.shape):
        is_long = other != axis and not isinstance(size, int)
        if is_long and not (size.constant and size.value <= MOST_SLICES):  # type: ignore[union-attr]
            refuse("it takes a statistic of each row")
    return lengthened(value, axis)


def _without_nan(samples: list[Any]) -> list[Any]:
    """The rows in which none of the samples has NaN."""
    if not (masks := [x.equals(x) for x in samples if may_be_nan(x.node)]):
        return samples
    kept = masks.pop()
    for mask in masks:
        kept = kept & mask
    return [Term(graph().compress(x.node, kept.node)) for x in samples]


class Slices:
    """The columns of samples along an axis. A result has an item for each set of columns.

    A point at which a column has fewer than `least` rows is left to the function.
    """

    def __init__(
        self,
        samples: Sequence[Any],
        axis: Any,
        nan_policy: str = "propagate",
        keepdims: bool = False,
        *,
        are_paired: bool = False,
        least: int = 1,
    ) -> None:
        arrays = list(map(numbers, samples))
        self.dtype, ndim = floating(*arrays), max(x.ndim for x in arrays)
        if axis is None and ndim > 1:
            if len(arrays) > 1 and len({x.value.shape for x in arrays}) > 1:
                refuse("it flattens samples that differ in shape")
            arrays = list(map(ravel, arrays))
        own = max(x.ndim for x in arrays)
        self.axis = normalize_axis_index(axis or 0, own)
        nodes = [runs_along(with_ndim(x.value, own), self.axis).nodes for x in arrays]
        nodes = nodes if own == 1 else list(np.broadcast_arrays(*nodes))
        self.shape = list(nodes[0].shape) if own == ndim else [1] * ndim
        if not keepdims:
            self.shape = [n for one, n in enumerate(nodes[0].shape) if one != self.axis]
        if nan_policy not in ("propagate", "omit", "raise"):
            refuse("its `nan_policy` is not valid")
        self.columns: list[list[Any]] = []
        for group in zip(*(array.flat for array in nodes), strict=True):
            terms = paired(list(map(Term, group))) if are_paired else list(map(Term, group))
            if nan_policy == "raise":
                expect_no_nan(*terms)
            elif nan_policy == "omit":
                sets = [terms] if are_paired else [[x] for x in terms]
                terms = [x for one in sets for x in _without_nan(one)]
            for x in terms:
                require_rows(x.size.node, least)
            self.columns.append(terms)

    def each(self, function: Callable[..., Any], dtype: Any = None) -> StandIn:
        found = [function(*terms) for terms in self.columns]
        return as_array(found, self.shape, dtype or self.dtype, self.axis)

    def result(
        self, function: Callable[..., Parts], fields: str = "statistic pvalue", costly: str = ""
    ) -> Result:
        """The function gives, for each part of the result, a function that makes it."""
        found = [function(*terms) for terms in self.columns]

        def reader(name: str) -> Callable[[], StandIn]:
            return lambda: as_array([one[name]() for one in found], self.shape, self.dtype)

        return Result(fields, {name: reader(name) for name in found[0]}, costly)


def check_alternative(alternative: str) -> None:
    if alternative not in ("two-sided", "less", "greater"):
        refuse("its `alternative` is not valid")


def p_value(statistic: Any, alternative: str, freedom: Any = None) -> Any:
    """By Student's distribution with those degrees of freedom, or else by the normal."""
    sides = {"two-sided": -abs(statistic), "less": statistic, "greater": -statistic}
    tail = sides[alternative]
    tail = special.ndtr(tail) if freedom is None else special.stdtr(freedom, tail)
    return 2 * tail if alternative == "two-sided" else tail
