"""Operations on whole matrices, each a column of fixed length that holds one row after row.

A node's parameter has the sizes, and a vector is a matrix of one row or one column.
"""

from typing import Any, NamedTuple

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import MatrixWork
from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT, Graph
from bootmix._graph.nodes import Node
from bootmix._graph.operations import Operation


class Product(NamedTuple):
    """Of m by k and k by n. The column of a factor that is transposed holds its transpose."""

    m: int
    k: int
    n: int
    a_is_transposed: bool
    b_is_transposed: bool


class System(NamedTuple):
    """Of n unknowns. `is_lower` describes the triangle as it is used, after any transposing."""

    n: int
    n_sides: int
    is_transposed: bool
    is_lower: bool
    is_unit: bool


def _stored(x: Array, m: int, n: int, is_transposed: bool = False) -> Array:
    x = np.asarray(x, FLOAT)
    return x.reshape(n, m).T if is_transposed else x.reshape(m, n)


def _matmul(a: Array, b: Array, length: Any, product: Product) -> Array:
    m, k, n, a_is_transposed, b_is_transposed = product
    return (_stored(a, m, k, a_is_transposed) @ _stored(b, k, n, b_is_transposed)).ravel()


def _triangular_solve(t: Array, b: Array, length: Any, system: System) -> Array:
    from scipy.linalg.blas import dtrsm

    n, n_sides, is_transposed, is_lower, is_unit = system
    t, b = _stored(t, n, n, is_transposed), _stored(b, n, n_sides)
    return dtrsm(1.0, t, b, lower=is_lower, diag=is_unit).ravel()


def _cholesky(a: Array, length: Any, parameter: tuple[int, bool]) -> Array:
    from scipy.linalg.lapack import dpotrf

    n, is_clean = parameter
    factor, failed = dpotrf(_stored(a, n, n), clean=is_clean)
    return np.full(n * n, np.nan) if failed else factor.ravel()


def _cholesky_adjoint(u: Array, adjoint: Array, length: Any, parameter: tuple[int, bool]) -> Array:
    """As in Murray (2016), for a matrix of which only the upper triangle is read."""
    from scipy.linalg.blas import dtrsm

    n, is_clean = parameter
    u, adjoint = np.triu(_stored(u, n, n)), _stored(adjoint, n, n)
    inner = np.triu(np.triu(adjoint) @ u.T)
    both = dtrsm(1.0, u, dtrsm(1.0, u, inner + np.triu(inner, 1).T).T)
    found = np.triu(both) - np.diag(both.diagonal()) / 2
    return (found if is_clean else found + np.tril(adjoint, -1)).ravel()


def order_of_rows(exchanges: Array) -> Array:
    """From LAPACK's pivots, each of which names the row that its own was exchanged with."""
    order = list(range(len(exchanges)))
    for row, other in enumerate(exchanges):
        order[row], order[other] = order[other], order[row]
    return np.array(order, FLOAT)


def _lu(a: Array, length: Any, parameter: tuple[int]) -> Array:
    from scipy.linalg.lapack import dgetrf

    (n,) = parameter
    factors, exchanges, _ = dgetrf(_stored(a, n, n))
    sign = (-1.0) ** np.count_nonzero(exchanges != np.arange(n))
    return np.hstack([factors.ravel(), order_of_rows(exchanges), sign])


MATMUL = Operation("matmul", _matmul, "given", "MATRIX")
TRANSPOSE = Operation("transpose", lambda a, _, m_n: _stored(a, *m_n).T.ravel(), "given", "MATRIX")
TRIANGULAR_SOLVE = Operation("triangular_solve", _triangular_solve, "given", "MATRIX")
# The upper factor, from the upper triangle. It is all NaN if the matrix is not positive definite.
CHOLESKY = Operation("cholesky", _cholesky, "given", "MATRIX")
# From that factor and its adjoint, the adjoint of the matrix.
CHOLESKY_ADJOINT = Operation("cholesky_adjoint", _cholesky_adjoint, "given", "MATRIX")
# Both factors in one matrix, then the order in which it took the rows, then that order's sign.
LU = Operation("lu", _lu, "given", "MATRIX")


def settings(node: Node) -> Node:
    """The constant column that tells the interpreter what to do for this node."""
    column = Node(ops.CONSTANT, (), FLOAT, node.length, None, True)
    column.value = np.array([MatrixWork[node.op.name.upper()], *node.parameter], FLOAT)
    return column


def multiplications(node: Node) -> int:
    """Roughly."""
    m, k, n = [*node.parameter, 1, 1][:3]
    counts = {MATMUL: m * k * n, TRANSPOSE: 0, TRIANGULAR_SOLVE: m * m * k // 2}
    return int(counts.get(node.op, m**3 // 3))


class Flat(NamedTuple):
    """A matrix of m rows and n columns, with methods that make the nodes of its operations."""

    g: Graph
    node: Node
    m: int
    n: int

    def like(self, node: Node) -> "Flat":
        return self._replace(node=node)

    def _made(self, op: Operation, others: list[Node], m: int, n: int, parameter: Any) -> "Flat":
        node = self.g.node(op, (*others, self.g.constant(m * n)), FLOAT, parameter)
        return Flat(self.g, node, m, n)

    def stored(self) -> tuple[Node, bool]:
        """Its column and False, or else that of which it is the transpose, and True."""
        if self.node.op is TRANSPOSE and self.node.parameter == (self.n, self.m):
            return self.node.inputs[0], True
        return self.node, False

    @property
    def T(self) -> "Flat":
        node, is_transposed = self.stored()
        if is_transposed or 1 in (self.m, self.n):
            return Flat(self.g, node, self.n, self.m)
        return self._made(TRANSPOSE, [node], self.n, self.m, (self.m, self.n))

    def __matmul__(self, other: "Flat") -> "Flat":
        (a, a_is_transposed), (b, b_is_transposed) = self.stored(), other.stored()
        product = Product(self.m, self.n, other.n, a_is_transposed, b_is_transposed)
        return self._made(MATMUL, [a, b], self.m, other.n, product)

    def solve_triangular(self, b: "Flat", is_lower: bool, is_unit: bool = False) -> "Flat":
        t, is_transposed = self.stored()
        system = System(self.n, b.n, is_transposed, is_lower, is_unit)
        return self._made(TRIANGULAR_SOLVE, [t, b.node], b.m, b.n, system)

    def cholesky(self, is_clean: bool = True) -> "Flat":
        """Below the diagonal are zeros if it `is_clean`, and otherwise the matrix's own items."""
        return self._made(CHOLESKY, [self.node], self.n, self.n, (self.n, is_clean))

    def lu(self) -> tuple["Flat", Node, Node]:
        """Both factors in one matrix, the order of the rows, and that order's sign."""
        g, n = self.g, self.n
        found = self._made(LU, [self.node], 1, n * n + n + 1, (n,)).node
        factors = self.like(g.slice(found, 0, g.constant(n * n)))
        return factors, g.slice(found, n * n, g.constant(n)), g.take(found, n * n + n)

    def diagonal(self) -> Node:
        """Of a square matrix."""
        return self.g.slice(self.stored()[0], 0, self.g.constant(self.n), self.n + 1)

    def rows(self, order: Node) -> "Flat":
        """The same rows in another order."""
        g = self.g
        if self.n > 1:
            m, n = g.constant(self.m), g.constant(self.n)
            order = g.add(g.each_repeated(g.multiply(order, n), m, n), g.tiled(g.arange(n), m, n))
        return self.like(g.take(self.node, order))
