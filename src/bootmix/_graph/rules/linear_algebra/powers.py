"""Powers of a square matrix, and its exponential."""

import math
import operator
from functools import reduce
from typing import Any

import numpy as np

from bootmix._graph.matrices import Flat
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.terms import Term, expect, where
from bootmix._graph.rules.linear_algebra.layouts import as_matrix, flat, of_parameters
from bootmix._graph.rules.linear_algebra.products import matmul
from bootmix._graph.rules.linear_algebra.solvers import (
    in_double,
    n_unknowns,
    one_by_one,
    solve_factored,
)

# Up to this norm, the error of the Padé approximant of degree 13 is below the rounding of a double.
GREATEST_NORM = 5.37
PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]
MOST_SQUARINGS = 12


@rule(np.linalg.matrix_power)
def _matrix_power(a: Any, n: Any) -> Any:
    a, n = numbers(a), operator.index(n)
    if (size := n_unknowns(a)) and n == 0:
        return np.zeros_like(a) + np.eye(size, dtype=a.dtype)
    squares = [a if n > 0 else np.linalg.inv(a)]
    while len(squares) < abs(n).bit_length():
        squares.append(matmul(squares[-1], squares[-1]))
    return reduce(matmul, [x for bit, x in enumerate(squares) if abs(n) >> bit & 1])


def _pade(a: Flat) -> Flat:
    """(even - odd)^-1 (even + odd), where those are the parts of the approximant's numerator."""
    second = a @ a
    fourth = second @ second
    sixth = fourth @ second
    powers = [Term(x.node) for x in (flat(lift(np.eye(a.n))), second, fourth, sixth)]

    def polynomial(weights: list[float]) -> Any:
        low = reduce(operator.add, map(operator.mul, powers, weights[:4]))
        high = reduce(operator.add, map(operator.mul, powers[1:], weights[4:]))
        return low + Term((sixth @ a.like(high.node)).node)

    even, odd = polynomial(PADE[::2]), Term((a @ a.like(polynomial(PADE[1::2]).node)).node)
    factors, order, _ = a.like((even - odd).node).lu()
    return solve_factored(factors, order, a.like((even + odd).node))


@rule("scipy.linalg.expm")
def _expm(A: Any) -> StandIn:
    """The matrix is halved until it is small, and its exponential is then squared as often."""
    (A,) = in_double(A)
    if not (n := n_unknowns(A)) or not of_parameters():
        refuse("it takes the exponential of a matrix in a statistic")
    if A.ndim > 2:
        return one_by_one(_expm, A)
    a = flat(A)
    sums = flat(lift(np.ones((1, n)))) @ a.like(abs(Term(a.node)).node)
    norm, scale = Term(sums.node).max(), Term(graph().constant(1))
    expect(norm <= GREATEST_NORM * 2**MOST_SQUARINGS, "the exponent of a matrix is very large")
    halvings = [norm > GREATEST_NORM * 2**k for k in range(MOST_SQUARINGS)]
    for k, is_halved in enumerate(halvings):
        scale = where(is_halved, 0.5 ** (k + 1), scale)
    found = _pade(a.like((Term(a.node) * scale).node))
    for is_halved in halvings:
        found = a.like(where(is_halved, Term((found @ found).node), Term(found.node)).node)
    return as_matrix(found)
