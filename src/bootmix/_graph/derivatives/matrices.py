"""How an adjoint passes back through products, triangular solves and factorisations."""

import numpy as np

from bootmix._graph import matrices
from bootmix._graph import operations as ops
from bootmix._graph.derivatives.adjoints import Adjoint, without_nan
from bootmix._graph.derivatives.columns import Rule
from bootmix._graph.derivatives.ledger import Ledger
from bootmix._graph.graph import FLOAT, Graph
from bootmix._graph.matrices import Flat
from bootmix._graph.nodes import Node, value_of


def _as_used(g: Graph, x: Node, m: int, n: int, is_transposed: bool) -> Flat:
    return Flat(g, x, n, m).T if is_transposed else Flat(g, x, m, n)


def _triangle(a: Flat, is_lower: bool, diagonal: float) -> Flat:
    """The rest is zero, and the diagonal is multiplied by that number."""
    below = np.tri(a.n, k=-1)
    weights = (below if is_lower else below.T) + diagonal * np.eye(a.n)
    return a.like(a.g.multiply(a.node, a.g.column(weights.ravel())))


def _factor(g: Graph, x: Node, adjoint: Adjoint) -> Node:
    """Rows of the product that are not used may come from items that are missing."""
    is_sound = not (adjoint.used and adjoint.used.length)
    return x if is_sound or (x.constant and np.isfinite(value_of(x)).all()) else without_nan(g, x)


def _matmul(ledger: Ledger, node: Node, adjoint: Adjoint, a: Node, b: Node, size: Node) -> None:
    g, (m, k, n, a_is_transposed, b_is_transposed) = ledger.g, node.parameter

    def for_left(rows: Node) -> Node:
        c, right = Flat(g, rows, m, n), _as_used(g, _factor(g, b, adjoint), k, n, b_is_transposed)
        return (right @ c.T if a_is_transposed else c @ right.T).node

    def for_right(rows: Node) -> Node:
        c, left = Flat(g, rows, m, n), _as_used(g, _factor(g, a, adjoint), m, k, a_is_transposed)
        return (c.T @ left if b_is_transposed else left.T @ c).node

    for x, move in ((a, for_left), (b, for_right)):
        if x in ledger:
            ledger.add(x, adjoint.moved(size, move, False))


def _transpose(ledger: Ledger, node: Node, adjoint: Adjoint, a: Node, size: Node) -> None:
    m, n = node.parameter
    ledger.add(a, adjoint.moved(size, lambda rows: Flat(ledger.g, rows, n, m).T.node, False))


def _triangular_solve(
    ledger: Ledger, node: Node, adjoint: Adjoint, t: Node, b: Node, size: Node
) -> None:
    g, (n, n_sides, is_transposed, is_lower, is_unit) = ledger.g, node.parameter
    triangle, x = _as_used(g, t, n, n, is_transposed), Flat(g, node, n, n_sides)

    def for_sides(rows: Node) -> Node:
        return triangle.T.solve_triangular(x.like(rows), not is_lower, is_unit).node

    def for_triangle(rows: Node) -> Node:
        sides = x.like(for_sides(rows))
        product = x @ sides.T if is_transposed else sides @ x.T
        return _triangle(product, is_lower != is_transposed, not is_unit).node

    if b in ledger:
        ledger.add(b, adjoint.moved(size, for_sides, False))
    if t in ledger:
        ledger.add(t, adjoint.moved(size, for_triangle, False).times(g.constant(-1)))


def _cholesky(ledger: Ledger, node: Node, adjoint: Adjoint, a: Node, size: Node) -> None:
    def for_matrix(rows: Node) -> Node:
        return ledger.g.node(matrices.CHOLESKY_ADJOINT, (node, rows, size), FLOAT, node.parameter)

    ledger.add(a, adjoint.moved(size, for_matrix, False))


def _lu(ledger: Ledger, node: Node, adjoint: Adjoint, a: Node, size: Node) -> None:
    g, (n,) = ledger.g, node.parameter
    both, order, _ = Flat(g, a, n, n).lu()
    lower = both.like(g.add(_triangle(both, True, 0).node, g.column(np.eye(n).ravel())))

    def for_matrix(rows: Node) -> Node:
        given = both.like(g.slice(rows, 0, both.node.length))
        below = _triangle(lower.T @ _triangle(given, True, 0), True, 0)
        above = _triangle(_triangle(given, False, 1) @ _triangle(both, False, 1).T, False, 1)
        half = both.T.solve_triangular(both.like(g.add(below.node, above.node)), False, True)
        places = g.node(ops.SUM_BY, (g.arange(order.length), order, order.length), FLOAT)
        return both.solve_triangular(half.T, is_lower=False).T.rows(places).node

    ledger.add(a, adjoint.moved(size, for_matrix, False))


RULES: dict[ops.Operation, Rule] = {
    matrices.MATMUL: (_matmul, [0, 1]),
    matrices.TRANSPOSE: (_transpose, [0]),
    matrices.TRIANGULAR_SOLVE: (_triangular_solve, [0, 1]),
    matrices.CHOLESKY: (_cholesky, [0]),
    matrices.LU: (_lu, [0]),
}
