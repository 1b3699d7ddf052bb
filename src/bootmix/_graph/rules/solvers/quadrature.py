"""SciPy's `quad`, which is QUADPACK's QAGS, for as long as extrapolation cannot decide it.

QAGS bisects intervals until their errors add up to little enough. It also extrapolates from its
totals, but trusts neither of its first two extrapolations unless those totals are all but equal.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.results import unavailable
from bootmix._graph.rules.arrays.terms import Term, node_of, where
from bootmix._graph.rules.solvers.callbacks import (
    Callback,
    number,
    of_number,
    on_column,
    scope,
    typical,
)
from bootmix._graph.rules.solvers.searches import Search

EPS = float(np.finfo(float).eps)
MOST_INTERVALS = 16
MARGIN = 1000  # a typical error that is within this factor of the tolerance earns spare steps
TOO_HARD = "an integrand is not finite, or is too rough to integrate in a few bisections"

# Each abscissa from the end to the middle, with its weights in Kronrod's rule and in Gauss's.
_HALF = np.array(
    [
        (0.9956571630258081, 0.011694638867371874, 0),
        (0.9739065285171717, 0.032558162307964725, 0.06667134430868814),
        (0.9301574913557082, 0.054755896574351995, 0),
        (0.8650633666889845, 0.07503967481091996, 0.1494513491505806),
        (0.7808177265864169, 0.0931254545836976, 0),
        (0.6794095682990244, 0.10938715880229764, 0.21908636251598204),
        (0.5627571346686047, 0.12349197626206584, 0),
        (0.4333953941292472, 0.13470921731147334, 0.26926671930999635),
        (0.2943928627014602, 0.14277593857706009, 0),
        (0.14887433898163122, 0.14773910490133849, 0.29552422471475287),
        (0, 0.1494455540029169, 0),
    ]
)
ABSCISSAE, KRONROD, GAUSS = np.vstack([_HALF[:-1] * [-1, 1, 1], _HALF[::-1]]).T.copy()
GAP = 200 * (KRONROD - GAUSS)


class Interval(NamedTuple):
    start: Any
    end: Any
    area: Any
    error: Any

    @property
    def width(self) -> Any:
        return abs(self.end - self.start)


def _rule(f: Callback, start: Any, end: Any, unless: Any = None) -> tuple[Interval, Any, Any]:
    """The 21-point rule. It also gives the integrand's spread, and the least error it admits."""
    abscissae, weights, gap = (Term(graph().column(x)) for x in (ABSCISSAE, KRONROD, GAP))
    half = 0.5 * (end - start)
    values = on_column(f, 0.5 * (start + end) + half * abscissae, unless) * half
    area = (terms := weights * values).sum()
    spread = (weights * abs(values - 0.5 * area)).sum()
    ratio = np.minimum(abs((gap * values).sum()) / (spread + 5e-324), 1)
    least = 50 * EPS * abs(terms).sum()
    error = np.maximum(spread * ratio * np.sqrt(ratio), least)
    return Interval(start, end, area, error), spread, least


def _either(truth: Any, a: Interval, b: Interval) -> Interval:
    return Interval(*(where(truth, x, y) for x, y in zip(a, b, strict=True)))


def _worst(intervals: list[Interval], wider_than: Any = None) -> tuple[Any, Interval]:
    """The place of the one with the greatest error, or -1 if none is wide enough, and itself."""
    errors = [
        x.error if wider_than is None else where(x.width > wider_than, x.error, -1)
        for x in intervals
    ]
    place, best, worst = where(errors[0] < 0, -1, 0), errors[0], intervals[0]
    for other, (error, interval) in enumerate(zip(errors[1:], intervals[1:], strict=True), 1):
        is_worse = error > best
        place, best = where(is_worse, other, place), np.maximum(error, best)
        worst = _either(is_worse, interval, worst)
    return place, worst


class _Extrapolation:
    """It steers the bisections: wide intervals go first, until their errors are small enough."""

    def __init__(self, width: Any, areas: tuple[Any, Any], error: Any, bound: Any) -> None:
        self.narrow, self.areas, self.wide_error, self.bound = 0.375 * width, areas, error, bound
        self.count: Any = 0
        self.is_due = bound < 0

    def note(self, old: Interval, left: Interval, right: Interval) -> None:
        gained = where(left.width > self.narrow, left.error + right.error, 0)
        self.wide_error = self.wide_error - old.error + gained

    def choose(
        self, search: Search, intervals: list[Interval], area: Any, error: Any
    ) -> tuple[Any, Interval]:
        """The interval to bisect next."""
        place, worst = _worst(intervals)
        wide_place, wide = _worst(intervals, self.narrow)
        is_due = self.is_due | (worst.width <= self.narrow)
        happens = is_due & ((self.wide_error <= self.bound) | (wide_place < 0))
        first, second = self.areas
        before, after = second - first, area - second
        differ = np.minimum(abs(before), abs(after)) > 8 * EPS * abs(area)
        is_regular = abs((1 / after - 1 / before) * second) > 2e-4
        self.count = self.count + happens.astype()
        search.expect(~happens | (differ & is_regular & (self.count <= 2)))
        self.areas = where(happens, second, first), where(happens, area, second)
        self.narrow = where(happens, 0.5 * self.narrow, self.narrow)
        self.wide_error = where(happens, error, self.wide_error)
        self.is_due = is_due & ~happens
        return where(happens, place, wide_place), _either(happens, worst, wide)


def _bisections(
    search: Search, f: Callback, a: Any, b: Any, tolerance: Any, limit: int
) -> Iterator[int]:
    whole, spread, least = _rule(f, a, b)
    area, error, bound = whole.area, whole.error, tolerance(whole.area)
    search.finish(((error <= bound) & ~error.equals(spread)) | error.equals(0), area)
    is_unsure = typical(error) * MARGIN > typical(bound)
    if not np.isfinite(typical(error)):
        return
    yield int(is_unsure)
    # QAGS stops with a warning if rounding is what limits it.
    search.expect((error > 2 * least) & (whole.width > 1e-10 * np.maximum(abs(a), abs(b))))
    intervals, place, old, n_stalls = [whole], Term(node_of(0)), whole, 0
    for size in range(2, min(limit // 2, MOST_INTERVALS) + 1):
        middle = 0.5 * (old.start + old.end)
        left = _rule(f, old.start, middle, search.done)[0]
        right = _rule(f, middle, old.end, search.done)[0]
        new_area, new_error = left.area + right.area, left.error + right.error
        area, error = area + new_area - old.area, error + new_error - old.error
        is_same = abs(old.area - new_area) <= 1e-5 * abs(new_area)
        n_stalls = n_stalls + (is_same & (new_error >= 0.99 * old.error)).astype()
        search.expect((n_stalls < 5) & (error < np.inf))
        search.finish(error <= (bound := tolerance(area)), area)
        yield 2 * int(typical(error) * MARGIN > typical(bound))
        intervals = [_either(place.equals(j), left, x) for j, x in enumerate(intervals)] + [right]
        if size == 2:
            steering = _Extrapolation(whole.width, (whole.area, area), error, bound)
            place, old = _worst(intervals)
        else:
            steering.note(old, left, right)
            place, old = steering.choose(search, intervals, area, error)


def _tolerance(absolute: float, relative: float, area: Any) -> Any:
    return np.maximum(relative * abs(area), absolute)


@rule("scipy.integrate.quad")
def _quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    full_output: Any = 0,
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
    limit: Any = 50,
) -> tuple[Any, Any]:
    scope()
    if is_computed(settings := (epsabs, epsrel, limit, full_output)):
        refuse("its settings are computed")
    epsabs, epsrel, limit, full_output = unwrap(settings)
    if full_output:
        refuse("it asks for `full_output`")
    if limit < 2 or (epsabs <= 0 and epsrel < 50 * EPS):
        refuse("its settings cannot be met")
    a, b = number(a, "a limit"), number(b, "a limit")
    if any(x.node.constant and not math.isfinite(x.node.value) for x in (a, b)):
        refuse("it integrates over an infinite range")
    f = of_number(func, args if isinstance(args, tuple) else (args,), 0.5 * (a + b))
    search, tolerance = Search(), partial(_tolerance, float(epsabs), float(epsrel))
    area = search.run(_bisections(search, f, a, b, tolerance, limit), TOO_HARD)
    # The estimate is a difference of nearly equal sums, so most of its digits are rounding.
    return StandIn(area.node, float), unavailable("the error estimate of `quad`")
