"""The eigenvalues of small symmetric matrices, by Jacobi's rotations, and singular values."""

from functools import partial
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.recording import graph, real_value, refuse
from bootmix._graph.rules.arrays.results import Result
from bootmix._graph.rules.arrays.terms import Term, as_array, expect
from bootmix._graph.rules.linear_algebra.dominant import Spectrum
from bootmix._graph.rules.linear_algebra.solvers import in_double
from bootmix._graph.rules.linear_algebra.spelled_out import SINGULAR, Matrix, square
from bootmix._graph.rules.numpy.sorting import sorted_across
from bootmix._graph.rules.numpy.unordered import Unordered

SWEEPS = {1: 0, 2: 1, 3: 4, 4: 5, 5: 5, 6: 6, 7: 6, 8: 6, 9: 7, 10: 7}  # by the number of rows


def _rising(values: list[Any]) -> list[Any]:
    return list(map(Term, sorted_across([x.node for x in values])))


def _eigenvalues(matrix: Matrix) -> list[Any]:
    """In rising order, from its lower half. If the sweeps fall short, the function takes over."""
    if (n := len(matrix)) not in SWEEPS:
        refuse(f"its matrix has over {max(SWEEPS)} rows")
    a = [[matrix[max(i, j)][min(i, j)] for j in range(n)] for i in range(n)]
    pairs = list(combinations(range(n), 2))
    zero = Term(graph().constant(0))
    for p, q in pairs * SWEEPS[n]:
        off, gap = a[p][q], (a[q][q] - a[p][p]) * 0.5
        tangent = off / (gap + np.copysign(np.sqrt(gap * gap + off * off) + 1e-150, gap))
        cosine = 1 / np.sqrt(1 + tangent * tangent)
        sine = tangent * cosine
        a[p][p], a[q][q] = a[p][p] - tangent * off, a[q][q] + tangent * off
        a[p][q] = a[q][p] = zero
        for k in set(range(n)) - {p, q}:
            x, y = a[k][p], a[k][q]
            if x is zero or y is zero:
                x, y = (-(sine * y), cosine * y) if x is zero else (cosine * x, sine * x)
            else:
                x, y = cosine * x - sine * y, sine * x + cosine * y
            a[k][p] = a[p][k] = x
            a[k][q] = a[q][k] = y
    size, left = sum(abs(a[k][k]) for k in range(n)), sum(abs(a[p][q]) for p, q in pairs)
    is_sound = (size > 1e-100) & (size < 1e100) & (size * 1e-14 >= left)
    expect(is_sound, "a matrix is extreme, or its eigenvalues have not settled")
    return _rising([a[k][k] for k in range(n)])


def _is_symmetric(matrix: Matrix) -> Any:
    pairs = combinations(range(len(matrix)), 2)
    size = sum(abs(row[k]) for k, row in enumerate(matrix))
    return size * 1e-15 >= sum(abs(matrix[p][q] - matrix[q][p]) for p, q in pairs)


@rule(np.linalg.eigvalsh)
def _eigvalsh(a: Any, UPLO: str = "L") -> Any:
    (a,) = in_double(a)
    values = _eigenvalues(square({"L": a, "U": a.T}[UPLO.upper()]))
    return as_array(values, [len(values)])


@rule(np.linalg.eigvals)
def _eigvals(a: Any) -> Unordered | Spectrum:
    (a,) = in_double(a)
    if a.fixed_shape and a.ndim == 2 and len(a) == a.shape[1]:
        is_skew = (abs(a - a.T) > 1e-12 * abs(a)).any()
        if real_value(is_skew.node) and real_value((a >= 0).all().node):
            return Spectrum(a.copy())
    expect(_is_symmetric(matrix := square(a)), "a matrix is not symmetric")
    values = _eigenvalues(matrix)
    for low, high in pairwise(values):  # or else rounding could make a complex pair of them
        expect(high - low > 1e-12 * (abs(values[0]) + abs(values[-1])), "two eigenvalues are equal")
    return Unordered(lambda: as_array(values, [len(values)]))


def _result(fields: str, name: str, values: Any) -> Result:
    """The signs of the vectors are LAPACK's own choice, so only the values are given."""
    vectors = partial(refuse, "it uses eigenvectors or singular vectors, which do not compile")
    parts: dict[str, Any] = dict.fromkeys(fields.split(), vectors) | {name: lambda: values}
    return Result(fields, parts, " ".join(set(parts) - {name}))


EIGEN = "eigenvalues eigenvectors", "eigenvalues"
rule(np.linalg.eig)(lambda a: _result(*EIGEN, _eigvals(a)))
rule(np.linalg.eigh)(lambda a, UPLO="L": _result(*EIGEN, _eigvalsh(a, UPLO)))
rule("scipy.linalg.eigvalsh")(lambda a: _eigvalsh(a))


def _singular_values(a: Any, least_ratio: float = 1e-7) -> Any:
    """In falling order. Rounding would show in the least, if it were far below the greatest."""
    (a,) = in_double(a)
    if a.ndim != 2:
        refuse("its argument is not a matrix")
    node_array = a.node_array
    is_square = not node_array.long_axes and len(set(node_array.nodes.shape)) == 1
    if is_square and real_value((symmetry := _is_symmetric(square(a))).node):
        expect(symmetry, "a matrix is not symmetric")
        values = squares = _rising(list(map(abs, _eigenvalues(square(a)))))
    else:
        is_tall = node_array.lengths[0] or (not node_array.lengths[1] and len(a) >= a.shape[1])
        a = a.astype(float) if is_tall else a.astype(float).T
        squares = _eigenvalues(square(a.T @ a))
        values = list(map(np.sqrt, squares))
    expect(squares[0] > least_ratio * squares[-1], SINGULAR)
    return as_array(values[::-1], [len(values)])


@rule(np.linalg.svd, "scipy.linalg.svd")
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return _result("U S Vh", "S", _singular_values(a)) if compute_uv else _singular_values(a)


@rule(np.linalg.cond)
def _cond(x: Any) -> Any:
    values = _singular_values(x)
    return values[0] / values[-1]


rule(np.linalg.svdvals, "scipy.linalg.svdvals")(lambda a: _singular_values(a))
rule(np.linalg.matrix_rank)(lambda a: np.intp(len(_singular_values(a, 1e-11))))
