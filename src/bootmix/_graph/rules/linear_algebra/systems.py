"""NumPy's and SciPy's functions for square systems: solutions, inverses, determinants, factors."""

import sys
from copy import copy
from typing import Any

import numpy as np

from bootmix._graph.matrices import order_of_rows
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Opaque, Result
from bootmix._graph.rules.arrays.terms import as_array
from bootmix._graph.rules.linear_algebra import solvers
from bootmix._graph.rules.linear_algebra.layouts import (
    as_matrix,
    flat,
    of_parameters,
    rearranged,
    shaped_like,
    transposed,
)
from bootmix._graph.rules.linear_algebra.solvers import (
    expect_finite,
    in_double,
    n_unknowns,
    solver_type,
)
from bootmix._graph.rules.linear_algebra.spelled_out import square

TRANSPOSES = {0: False, "N": False, 1: True, "T": True, 2: True, "C": True}


def _as_numpy(solver: Any, *arrays: Any, **options: Any) -> StandIn:
    given = list(map(numbers, arrays))
    return astype(solver(*given, **options), solver_type(*given), copy=False)


rule(np.linalg.solve)(lambda a, b: _as_numpy(solvers.solve, a, b))
rule(np.linalg.inv)(lambda a: _as_numpy(solvers.inverse, a))
rule(np.linalg.det)(lambda a: _as_numpy(solvers.determinant, a))


@rule(np.linalg.cholesky)
def _cholesky(a: Any, /, *, upper: bool = False) -> StandIn:
    return _as_numpy(solvers.cholesky, a, is_lower=not upper)


@rule(np.linalg.slogdet)
def _slogdet(a: Any) -> Result:
    dtype = solver_type(a := numbers(a))
    sign, size = (astype(x, dtype, copy=False) for x in solvers.log_determinant(a))
    return Result("sign logabsdet", {"sign": lambda: sign, "logabsdet": lambda: size})


def _operands(check_finite: bool, *pairs: tuple[Any, bool]) -> list[StandIn]:
    """SciPy's, each given with whether it may be overwritten. If so, it cannot be read again."""
    arrays = in_double(*(x for x, _ in pairs))
    if check_finite:
        expect_finite(*arrays)
    for k, (given, overwrites) in enumerate(pairs):
        if overwrites and not isinstance(given, list | tuple):
            arrays[k] = copy(arrays[k])
            _spoil(given)
    return arrays


def _spoil(x: Any) -> None:
    """Make it a view of an array that has changed."""
    is_own = type(x) is StandIn and (is_computed(x) or unwrap(x).flags.writeable)
    if not is_own or x.is_view:
        refuse("it lets SciPy overwrite a view, or an array that is not its own")
    x._value, changed = x.value, StandIn(graph().constant(0))  # a draft would not follow a base
    x.as_view_of(changed)
    changed.overwrite(changed.value)


def _mirrored(a: StandIn, lower: bool) -> StandIn:
    """The symmetric matrix of which one triangle is given."""
    if a.ndim != 2:
        refuse("it assumes that the matrices of a stack are symmetric")
    i, j = np.indices([n := n_unknowns(a), n])
    rows, columns = (np.minimum(i, j), np.maximum(i, j))[:: -1 if lower else 1]
    if of_parameters():
        return rearranged(lambda codes: codes[rows, columns], a)
    return as_array(list(np.array(square(a), object)[rows, columns].flat), [n, n])


def _assuming(assume_a: Any, a: StandIn, b: StandIn, lower: bool) -> StandIn:
    if assume_a in (None, "gen", "general"):
        return solvers.solve(a, b)
    if assume_a in ("pos", "positive definite"):
        factor = solvers.cholesky(a, is_lower=lower)
        if of_parameters():
            return solvers.cholesky_solve(factor, b, lower)
    elif assume_a in ("lower triangular", "upper triangular"):
        steps = [(False, assume_a.startswith("lower"), False)]
        return solvers.solve_triangular(a, b, steps=steps, checks=True)
    elif assume_a not in ("sym", "symmetric", "her", "hermitian"):
        refuse(f"it assumes that a matrix is {assume_a!r}")
    return solvers.solve(_mirrored(a, lower), b)


@rule("scipy.linalg.solve")
def _solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: Any = None,
    transposed: bool = False,
) -> StandIn:
    a, b = _operands(check_finite and of_parameters(), (a, overwrite_a), (b, overwrite_b))
    if check_finite and not of_parameters():  # the elimination checks the matrix
        expect_finite(b)
    if transposed and assume_a not in (None, "gen", "general"):
        refuse("it transposes a matrix that has an assumed form")
    return _assuming(assume_a, _transposed_if(transposed, a), b, lower)


def _transposed_if(transposes: bool, a: StandIn) -> StandIn:
    return transposed(a) if transposes else a


@rule("scipy.linalg.inv")
def _inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> StandIn:
    return solvers.inverse(*_operands(check_finite and of_parameters(), (a, overwrite_a)))


@rule("scipy.linalg.det")
def _det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> StandIn:
    return solvers.determinant(*_operands(check_finite and of_parameters(), (a, overwrite_a)))


@rule("scipy.linalg.cholesky")
def _scipy_cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> StandIn:
    return solvers.cholesky(*_operands(check_finite, (a, overwrite_a)), is_lower=bool(lower))


@rule("scipy.linalg.cho_factor")
def _cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[StandIn, Any]:
    # What is left in the other triangle, and the type of the flag, depend on SciPy's version.
    example = np.array([[1, 1], [1, 2]], numbers(a).dtype if type(a) is StandIn else float)
    (a,) = _operands(check_finite, (a, overwrite_a))
    if a.ndim > 2:
        refuse("it takes `cho_factor` of a stack")
    factor, flag = sys.modules["scipy.linalg"].cho_factor(example, bool(lower), bool(overwrite_a))
    found = solvers.cholesky(a, is_lower=bool(lower), is_clean=not factor.all())
    return found, flag if isinstance(flag, np.ndarray) else lower


@rule("scipy.linalg.cho_solve")
def _cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> StandIn:
    factor, lower = c_and_lower
    factor, b = _operands(check_finite, (factor, False), (b, overwrite_b))
    return solvers.cholesky_solve(factor, b, bool(lower))


@rule("scipy.linalg.solve_triangular")
def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> StandIn:
    a, b = _operands(check_finite, (a, False), (b, overwrite_b))
    step = TRANSPOSES[trans], bool(lower) != TRANSPOSES[trans], bool(unit_diagonal)
    return solvers.solve_triangular(a, b, steps=[step], checks=not unit_diagonal)


class Pivots(Opaque):
    """Of `lu_factor`, as the order of the rows. Only `lu_solve` can read them."""

    def __init__(self, order: Node) -> None:
        self._order = order


@rule("scipy.linalg.lu_factor")
def _lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, Any]:
    (a,) = _operands(check_finite, (a, overwrite_a))
    if not (n_unknowns(a) and a.ndim == 2 and of_parameters()):
        refuse("it takes `lu_factor` of a stack, or in a statistic")
    factors, order, _ = solvers.lu(flat(a))
    return as_matrix(factors), Pivots(order)


@rule("scipy.linalg.lu_solve")
def _lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> StandIn:
    g, (factors, pivots) = graph(), lu_and_piv
    factors, b = _operands(False, (factors, False), (b, overwrite_b))
    if not (n_unknowns(factors, b) and max(factors.ndim, b.ndim) == 2 and of_parameters()):
        refuse("it takes `lu_solve` of a stack, or in a statistic")
    if check_finite:
        expect_finite(b)
    is_own = type(pivots) is Pivots
    order = pivots._order if is_own else g.column(order_of_rows(unwrap(lift(pivots))))
    both, x = flat(factors), flat(b)
    if not [False, True, True][trans]:
        return shaped_like(solvers.solve_factored(both, order, x), b)
    x = both.T.solve_triangular(both.T.solve_triangular(x, True), False, True)
    places = g.arange(order.length)
    return shaped_like(x.rows(g.put(places, order, places)), b)
