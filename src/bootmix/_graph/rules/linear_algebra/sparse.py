"""Products of SciPy's sparse matrices, when they are known, with computed arrays."""

from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.creation import along_axis, asarray
from bootmix._graph.rules.arrays.reductions import numbers


def _product(is_left: bool, matrix: Any, other: Any) -> StandIn:
    """Only the items that the matrix stores count, even against values that are not finite."""
    g, x, axis = graph(), numbers(other), 0 if is_left else -1
    stored = (matrix if is_left else matrix.T).tocoo(copy=True)
    if not x.fixed_shape or x.ndim > 2 or stored.ndim != 2 or x.shape[axis] != stored.shape[1]:
        refuse("it multiplies a sparse matrix by other than a vector or a matrix that fits")
    if np.result_type(stored.dtype, x.dtype) != FLOAT or not stored.nnz:
        refuse("its sparse matrix is empty, or the product is not in float64")
    rows, columns, items = (g.column(a.astype(FLOAT)) for a in (*stored.coords, stored.data))
    return along_axis(
        asarray(x, FLOAT),
        axis,
        lambda x: g.bincount(rows, g.multiply(items, g.take(x, columns)), stored.shape[0]),
    )


for _format in ("csr", "csc", "coo", "dia"):
    for _kind, _names in [("array", ["matmul"]), ("matrix", ["matmul", "mul"])]:
        _class = f"scipy.sparse.{_format}_{_kind}"
        rule(f"{_class}.dot", *[f"{_class}.__{x}__" for x in _names])(partial(_product, True))
        rule(*[f"{_class}.__r{x}__" for x in _names])(partial(_product, False))
