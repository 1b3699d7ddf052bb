"""What defines a family, and arithmetic for its formulas that leaves the least work to each row."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bootmix._graph import operations as ops
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.recording import require
from bootmix._graph.rules.arrays.terms import Term, node_of, where
from bootmix._graph.rules.arrays.values import possible_values

Formula = Callable[..., Any] | None
LOG_2, LOG_PI, LOG_ROOT_2PI = math.log(2), math.log(math.pi), math.log(2 * math.pi) / 2


class Family(NamedTuple):
    """At a location of 0 and a scale of 1. Each formula takes a point and then the shapes.

    A formula need hold only inside the support, and for valid shapes. It loses digits, overflows
    and underflows where SciPy's does. One that is left out follows from the others if it can.
    """

    logpdf: Formula = None  # or the log of the mass, as a list of terms to be added
    pdf: Formula = None
    cdf: Formula = None
    sf: Formula = None
    logcdf: Formula = None
    logsf: Formula = None
    ppf: Formula = None
    isf: Formula = None
    # These take the shapes alone.
    mean: Formula = None
    support: Any = (-np.inf, np.inf)  # its ends, or a formula for them
    valid: Formula = None  # a list of truths, unless the shapes need only be positive
    is_open: bool = False  # whether the density is 0 at the ends, whatever its formula says
    has_limits: bool = False  # whether the formulas for its tails hold at infinity too


POSITIVE, UNIT = (0, np.inf), (0, 1)


def surely(truth: Any, value: bool = True) -> bool:
    """Whether it is known to have that value in every row."""
    values = possible_values(truth.node)
    return bool(values.all() if value else not values.any())


def pick(truth: Any, a: Any, b: Any) -> Any:
    """`where`, which costs nothing if the data settle it alike for every row."""
    if surely(truth):
        return Term(node_of(a))
    return Term(node_of(b)) if surely(truth, False) else where(truth, a, b)


def never(truth: Any, reason: str) -> None:
    """Leave to the function each point at which this holds in any row."""
    if not surely(truth, False):
        require((truth.sum().equals(0) if truth.node.length else ~truth).node, reason)


def masks(truths: Iterable[Any]) -> tuple[Any, list[Any]]:
    """A number that is NaN unless the numbers among them are true, and the columns in doubt."""
    doubts = [one for one in truths if not surely(one)]
    numbers = [one for one in doubts if not one.node.length]
    offset = where(reduce(and_, numbers), 0, np.nan) if numbers else 0
    return offset, [one for one in doubts if one.node.length]


def _cost(node: Node) -> tuple[bool, bool]:
    return not node.constant, node.length is not None


def _plus(a: Any, b: Any) -> Any:
    if b.node.op is ops.NEGATIVE:
        return a - Term(b.node.inputs[0])
    return b - Term(a.node.inputs[0]) if a.node.op is ops.NEGATIVE else a + b


def total(terms: Iterable[Any]) -> Any:
    """Their sum. What is known is added up once, and the numbers once for each point."""
    groups: dict[tuple[bool, bool], list[Any]] = {}
    for node in map(node_of, terms):
        if not node.constant or possible_values(node).any():
            groups.setdefault(_cost(node), []).append(Term(node))
    if (True, False) in groups:
        groups[True, False] += groups.pop((False, False), [])
    sums = [reduce(_plus, groups[cost]) for cost in sorted(groups)]
    return reduce(_plus, sums) if sums else Term(node_of(0.0))


def _is_scaled_data(x: Any) -> bool:
    """Whether it is a column of known positive values over a computed scale."""
    if x.node.op is not ops.DIVIDE or x.node.constant:
        return False
    top, scale = x.node.inputs
    is_double = top.dtype == scale.dtype == np.float64
    return is_double and top.constant and bool(top.length) and _is_positive(Term(top))


def _is_positive(x: Any) -> bool:
    return surely(x > 0) and surely(x < np.inf)


def log(x: Any) -> Any:
    """The logarithms of known data are taken once, even if they have a computed scale."""
    if _is_scaled_data(x):
        top, scale = map(Term, x.node.inputs)
        return np.log(top) - np.log(scale)
    return np.log(x)


def power(x: Any, exponent: Any) -> Any:
    """For an exponent that is not 0. This is quicker than `np.power`, and shares the logarithm."""
    return np.exp(exponent * log(x))


def times(a: Any, logarithm: Any) -> Any:
    """Their product, which is 0 where `a` is, even if the logarithm is infinite.

    If `a` is computed, the product keeps its slope there.
    """
    if logarithm.node.constant and surely(np.isfinite(logarithm)):
        return a * logarithm
    if a.node.constant:
        return pick(a.equals(0), 0, a * logarithm)
    return a * where(abs(logarithm) >= where(a.equals(0), np.inf, np.nan), 0, logarithm)


def vanishing(zero: Any, x: Any) -> Any:
    """Their product, which is 0 but has a slope."""
    return zero * where(np.isfinite(x), x, 0)


def xlogy(a: Any, x: Any) -> Any:
    if _is_scaled_data(x):
        top, scale = map(Term, x.node.inputs)
        return a * np.log(top) - times(a, np.log(scale))
    return times(a, np.log(x))


def log_of_tail(p: Any, complement: Callable[[Any], Any], x: Any) -> Any:
    """Near 1, from the other tail. Elsewhere that is given NaN, with which it is done at once."""
    is_near_one = p > 0.99
    return where(is_near_one, np.log1p(-complement(where(is_near_one, x, np.nan))), np.log(p))


def above_underflow(exponent: Any) -> Any:
    """For where SciPy takes the logarithm of a density, and so loses it if that underflows."""
    never(exponent < -690, "a density underflows")
    return exponent


def _stirling_rest(x: Any) -> Any:
    """log x! - (x log x - x), by Stirling's series once the difference would cancel."""
    r = 1 / (x * x)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680)))) / x
    small = special.gammaln(x + 1) - xlogy(x, x) + x
    return pick(x < 30, small, series + np.log(x) / 2 + LOG_ROOT_2PI)


def _deviance(count: Any, mean: Any) -> Any:
    ratio = mean / count
    return pick(count.equals(0), mean, count * (ratio - 1 - np.log(ratio)))


def binomial_mass(hits: Any, misses: Any, p: Any) -> Any:
    """Its logarithm, for counts that need not be whole, in a form whose terms are all small.

    So the mass keeps its digits for large counts, which it would not with three log-gammas.
    """
    n = hits + misses
    rests = _stirling_rest(n), -_stirling_rest(hits), -_stirling_rest(misses)
    return total([*rests, -_deviance(hits, n * p), -_deviance(misses, n * (1 - p))])
