"""`r @ C @ r` for a large known C, whose time is that of reading C, from half of its items."""

from itertools import pairwise
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT
from bootmix._graph.matrices import MATMUL, Flat
from bootmix._graph.nodes import Node, value_of
from bootmix._graph.recorder.recording import graph
from bootmix._graph.rules.arrays.terms import Term, expect

LEAST_ROWS = 192
BAND = 64  # the rows of the triangle that are kept as one rectangle


def _multiple(x: Node) -> tuple[Any, Node]:
    """A number, and the column that it multiplies to give this one."""
    if x.op is ops.NEGATIVE:
        factor, column = _multiple(x.inputs[0])
        return -factor, column
    if x.op is ops.MULTIPLY and all(one.dtype == FLOAT for one in x.inputs):
        for number, column in (x.inputs, x.inputs[::-1]):
            if not number.length:
                return Term(number), column
    return 1.0, x


def quadratic_form(product: Node, vector: Node) -> Node | None:
    """Their dot product, or None unless `product` is a known matrix times the same vector."""
    if product.op is not MATMUL or sum(x.constant for x in product.inputs[:2]) != 1:
        return None
    other, matrix = sorted(product.inputs[:2], key=lambda x: x.constant)
    (first, r), (second, same) = _multiple(other), _multiple(vector)
    g, n = graph(), product.parameter.k
    if r is not same or n < LEAST_ROWS or sorted(product.parameter[:3]) != [1, n, n]:
        return None
    items, terms = value_of(matrix).reshape(n, n), []
    for top, end in pairwise([*range(0, n, BAND), n]):
        band = items[top:end, top:].copy()
        band[:, end - top :] += items[end:, top:end].T
        rest = Flat(g, g.slice(r, top, g.constant(n - top)), n - top, 1)
        terms.append((Flat(g, g.column(band.ravel()), *band.shape) @ rest).node)
    total = (Term(g.concatenate(terms)) * Term(r)).sum() * first * second
    # Whether it is then NaN or infinite depends on the order of the sum.
    expect(np.isfinite(total), "a quadratic form is not finite")
    return total.node
