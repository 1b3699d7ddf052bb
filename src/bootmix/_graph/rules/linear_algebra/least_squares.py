"""Least squares and polynomials."""

from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import unavailable
from bootmix._graph.rules.arrays.slices import Slices
from bootmix._graph.rules.arrays.terms import Term, as_array, floating, paired
from bootmix._graph.rules.linear_algebra.designs import DEFICIENT, design_of
from bootmix._graph.rules.linear_algebra.layouts import is_fixed, of_parameters
from bootmix._graph.rules.linear_algebra.products import matmul
from bootmix._graph.rules.linear_algebra.solvers import (
    expect_finite,
    in_double,
    inverse,
    solver_type,
)

EPSILON = float(np.finfo(float).eps)


def paired_columns(*arrays: StandIn) -> list[list[Any]]:
    """Of each array, all equally long."""
    if any(x.ndim > 2 for x in arrays):
        refuse("it fits arrays of over two dimensions")
    groups = [[x.astype() for (x,) in Slices([array], 0).columns] for array in arrays]
    found = iter(paired([x for group in groups for x in group]))
    return [[next(found) for _ in group] for group in groups]


def _coefficients(rows: list[list[Any]], y: StandIn, dtype: np.dtype[Any]) -> StandIn:
    return as_array([x for row in rows for x in row], [len(rows), len(rows[0])][: y.ndim], dtype)


def _with_known_design(a: StandIn, b: StandIn, rcond: Any) -> tuple[Any, ...]:
    """Of any size and rank, by its singular vectors."""
    design = unwrap(a).astype(FLOAT)
    _, _, rank, values = np.linalg.lstsq(design, np.zeros(len(design)), rcond)
    left, _, right = np.linalg.svd(design, full_matrices=False)
    expect_finite(b)
    x = matmul(right[:rank].T / values[:rank], matmul(left[:, :rank].T, b))
    if not rank == design.shape[1] < len(design):
        return x, lift(np.empty(0)), rank, lift(values)
    residuals = b - matmul(design, x)
    return x, (residuals * residuals).sum(0, keepdims=b.ndim == 1), rank, lift(values)


@rule(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    a, b = numbers(a), numbers(b)
    if a.ndim != 2:
        refuse("its design is not a matrix")
    if of_parameters() and not is_computed(a) and b.ndim <= 2 and solver_type(a, b) == FLOAT:
        return _with_known_design(a, b, rcond)
    (columns, targets), dtype = paired_columns(a, b), solver_type(a, b)
    cutoff = columns[0].size * EPSILON if rcond is None else max(float(rcond), EPSILON)
    rows, squares = design_of(columns, targets, cutoff).fit()
    squares = as_array(squares, [len(squares)], dtype)  # type: ignore[assignment]
    rank = np.int32(len(rows))
    return _coefficients(rows, b, dtype), squares, rank, unavailable("a design's singular values")


@rule("scipy.linalg.lstsq")
def _scipy_lstsq(a: Any, b: Any, cond: Any = None, *, check_finite: bool = True) -> tuple[Any, ...]:
    a, b = in_double(a, b)
    coefficients, squares, rank, values = _lstsq(a, b, cond or EPSILON)
    return coefficients, squares[0] if b.ndim == 1 and len(squares) else squares, int(rank), values


@rule(np.linalg.pinv)
def _pinv(a: Any, rcond: Any = None) -> StandIn:
    (a,), cutoff = in_double(a), 1e-15 if rcond is None else float(rcond)
    if a.ndim != 2:
        refuse("it inverts a stack of matrices")
    if a.value.shape[0] == a.value.shape[1] or (is_fixed(a) and a.shape[0] == a.shape[1]):
        found, a = inverse(a), a.astype(FLOAT)
        require_all((found * found).sum() * (a * a).sum() * (2 * cutoff) ** 2 < 1, DEFICIENT)
        return found
    design = design_of(paired_columns(a)[0], [], cutoff)
    return as_array(design.pseudoinverse(), [len(design.columns), 1])


def _polynomial_design(x: StandIn, y: StandIn, deg: Any, rcond: Any, w: Any) -> Any:
    """With the powers in rising order, which keeps the whitened columns' cancellation least."""
    weights = [] if w is None else [numbers(w)]
    if any(one.ndim != 1 for one in (x, *weights)) or deg < 0:
        refuse("its arguments are not valid")
    (values,), targets, *found = paired_columns(x, y, *weights)
    columns = [found[0][0] if found else Term(graph().full(1, values.node.length))]
    for _ in range(int(deg)):
        columns.append(columns[-1] * values)
    targets = [one * columns[0] for one in targets] if found else targets
    cutoff = values.size * float(np.finfo(floating(x)).eps) if rcond is None else float(rcond)
    return design_of(columns, targets, cutoff, equilibrates=True)


@rule(np.polyfit)
def _polyfit(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    x, y = numbers(x), numbers(y)
    design = _polynomial_design(x, y, deg, rcond, w)
    (rows, squares), n = design.fit(), design.columns[0].size
    coefficients, p = _coefficients(rows[::-1], y, FLOAT), len(rows)
    if full:
        others = map(unavailable, ["a design's singular values", "the cutoff of `polyfit`"])
        return coefficients, as_array(squares, [len(squares)]), np.int32(p), *others
    if not cov:
        return coefficients
    if y.ndim > 1:
        refuse("it takes the covariances of several fits")
    variance = 1 if cov == "unscaled" else squares[0] / (n - p)
    return coefficients, as_array([one * variance for one in design.inverse_gram()[::-1]], [p, p])


@rule("numpy.polynomial.polynomial.polyfit")
def _rising_polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> StandIn:
    x, y = numbers(x), numbers(y)
    rows, _ = _polynomial_design(x, y, deg.__index__(), rcond, w).fit()
    return _coefficients(rows, y, solver_type(x, y))
