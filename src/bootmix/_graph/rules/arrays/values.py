"""What is known beforehand of the values that a column can hold."""

from typing import Any

import numpy as np
from scipy import special

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, is_number
from bootmix._graph.nodes import Node, value_of

SELECTIONS = ops.TAKE, ops.COMPRESS, ops.SLICE, ops.SORT, ops.REPEAT, ops.FULL, ops.EACH, ops.TILED
PROBABILITIES = {special.expit, special.ndtr}
NEVER_NEGATIVE = PROBABILITIES | {np.exp, np.square, np.sqrt, np.absolute}
STRICT = {np.add, np.subtract, np.multiply, np.divide, np.negative, np.log, np.log1p}


def possible_values(x: Node) -> Any:
    """An array that holds every value that the column can, or None if that is not known."""
    if x.constant:
        return np.atleast_1d(value_of(x))
    if x.op in SELECTIONS:
        return possible_values(x.inputs[0])
    if x.dtype == BOOL:
        return np.array([False, True])
    if x.op in (ops.CAST, ops.WHERE, ops.CONCATENATE):
        parts = x.inputs[x.op is ops.WHERE : -1 if x.op is ops.CONCATENATE else None]
        found = list(map(possible_values, parts))
        if all(one is not None for one in found):
            return np.concatenate(found).astype(x.dtype, copy=False)
    return None


def may_be_nan(x: Node) -> bool:
    if x.dtype.kind != "f":
        return False
    values = possible_values(x)
    return values is None or bool(np.isnan(values.min(initial=0)))


def holds_unless_nan(truth: Node) -> Node | None:
    """For `0 <= x` or `x <= 1`, that x, if the function that gives it cannot leave that range."""
    if truth.op.meaning is not np.less_equal:
        return None
    low, high = truth.inputs
    if is_number(low, 0) and high.op.meaning in NEVER_NEGATIVE:
        return high
    return low if is_number(high, 1) and low.op.meaning in PROBABILITIES else None


def passes_on_nan(x: Node, source: Node, depth: int = 8) -> bool:
    """Whether it is sure to be NaN in each row where the source is."""
    if x is source or x.constant or not depth:
        return x is source
    if x.op is ops.WHERE:
        return all(passes_on_nan(one, source, depth - 1) for one in x.inputs[1:])
    return x.op.meaning in STRICT and any(passes_on_nan(y, source, depth - 1) for y in x.inputs)
