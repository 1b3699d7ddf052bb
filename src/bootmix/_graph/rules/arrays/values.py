"""What is known beforehand of the values that a column can hold."""

from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL
from bootmix._graph.nodes import Node, value_of

SELECTIONS = ops.TAKE, ops.COMPRESS, ops.SLICE, ops.SORT, ops.REPEAT, ops.FULL, ops.EACH, ops.TILED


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
