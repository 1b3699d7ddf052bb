"""`np.interp` and SciPy's `interp1d`."""

import sys
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT, INTEGER
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.recording import real_value, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.axes import on_data, require_all
from bootmix._graph.rules.arrays.creation import columns
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.curves.fitting import knots_and_values
from bootmix._graph.rules.curves.knots import Knots
from bootmix._graph.rules.curves.pieces import Pieces
from bootmix._graph.rules.curves.splines import interpolating_pieces
from bootmix._graph.rules.curves.tables import (
    OUTSIDE,
    Interpolator,
    Table,
    as_result,
    floats,
    known_methods,
    moved_first,
    position,
    read_only,
    replaced,
    require_no_infinity,
    trailing,
)

DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}
STEPS = "nearest", "nearest-up", "previous", "next", 0
KINDS = "linear", 3, *STEPS, 1, 2, 4, 5  # the most usual first


def _on_lines(x: Any, knots: Knots, values: Any) -> Any:
    """As `np.interp`, which keeps to the first and last values beyond the knots."""
    if not is_computed((knots.values, values)):
        slopes = np.diff(unwrap(values)) / np.diff(unwrap(knots.values))
        if np.isfinite(slopes).all():
            x = np.minimum(np.maximum(x, knots.first), knots.final)
            low = knots.find(x)
            return Table(np.append(slopes, 0))[low] * (x - knots[low]) + Table(values)[low]
    low, table = knots.find(x), Table(values)
    high = np.minimum(low + 1, values.shape[0] - 1)
    start, first, second, is_last = knots[low], table[low], table[high], high == low
    offset, width = x - start, np.where(is_last, 1.0, knots[high] - start)
    found = (second - first) * (offset / width) + first
    # Next to an infinite value the line is infinite too, unless there are two that differ.
    found = np.where(found == found, found, first + second + offset)
    return replaced(found, (offset <= 0) | (is_last & (x == x)), first)


@rule(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> StandIn:
    x, knots, values = floats(x), floats(xp), floats(fp)
    if knots.ndim != 1 or values.ndim != 1 or np.ndim(left) or np.ndim(right):
        refuse("its knots, values or ends have too many dimensions")
    if is_computed((knots.shape, values.shape)):
        knots, values = map(StandIn, columns(knots, values))
    require_all(knots.shape[0] == values.shape[0], "the knots and values differ in length")
    if period is not None:
        require_all(period != 0, "a period is zero")
        period, left, right = abs(period), None, None
        x, order = x % period, np.argsort(knots := knots % period)
        knots, values = Table(knots)[order], Table(values)[order]
        knots = np.concatenate([knots[-1:] - period, knots, knots[:1] + period])
        values = np.concatenate([values[-1:], values, values[:1]])
    require_all(knots.shape[0] > 1, "it interpolates between fewer than two knots")
    ordered = Knots(knots)
    if (found := on_data(np.interp, lift(x), knots, values, left, right)) is not None:
        return found
    found = _on_lines(x, ordered, values)
    for given, is_beyond in [(left, x < ordered.first), (right, x > ordered.final)]:
        found = found if given is None else replaced(found, is_beyond, floats(given))
    return StandIn(as_result(found).value)


def _sorted_by_knots(x: Any, y: Any) -> tuple[Any, Any]:
    """A long computed curve that rises or falls at one point is expected to do so at all."""
    if is_computed(x) and x.node_array.long_axes:
        steps = np.diff(real_value(x.node))
        for way in (1, -1):
            if (way * steps > 0).all():
                if way < 0:  # equal knots would keep their order in a sort
                    require_all(x[:-1] > x[1:], "the knots do not keep their order")
                return (x, y) if way > 0 else (x[::-1], y[::-1])
    elif not is_computed(x) and (x[:-1] <= x[1:]).all():
        return x, y
    order = np.argsort(x, kind="stable")
    return Table(x)[order], Table(y)[order]


@cache
def _weighs_both_ends() -> bool:
    """Whether `interp1d` does, as from SciPy 1.18, or else follows a slope from the lower end.

    The two differ in the rounding of float32, and at infinity.
    """
    line = sys.modules["scipy.interpolate"].interp1d([0, 1], [np.inf, 0], fill_value="extrapolate")
    with np.errstate(all="ignore"):
        return bool(line(0.5) == np.inf)


class Line(Interpolator):
    """For an `interp1d`. A `kind` that is a spline is held as its degree."""

    def __init__(
        self,
        x: Any,
        y: Any,
        kind: Any = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: Any = None,
        fill_value: Any = np.nan,
        assume_sorted: bool = False,
    ) -> None:
        x, y, kind = numbers(x), numbers(y), DEGREES.get(kind, kind)
        self._kind, self._axis = kind, axis % y.ndim
        self._extrapolates = isinstance(fill_value, str) and fill_value == "extrapolate"
        self._raises = not self._extrapolates if bounds_error is None else bounds_error
        if kind not in KINDS or (self._extrapolates and self._raises):
            refuse("its options are not valid")
        self._shared = [(one, one.copy()) for one in (x, y)] if assume_sorted and not copy else []
        # SciPy works in the types that it is given, so float32 stays.
        x, y = (
            astype(one, one.dtype.newbyteorder("="), copy=False)
            for one in (x.copy(), y.copy() if y.dtype.kind == "f" else floats(y))
        )
        y = moved_first(y, axis)
        if x.ndim != 1 or not len(x) == len(y) > 1:
            refuse("it has too few knots, or not one value for each")
        self._x, self._y = x, y = (x, y) if assume_sorted else _sorted_by_knots(x, y)
        self._knots = Knots(floats(x))
        if self._extrapolates and kind in ("previous", "next"):
            fill_value = (np.nan, y[-1]) if kind == "previous" else (y[0], np.nan)
            self._extrapolates = False
        is_pair = isinstance(fill_value, tuple) and len(fill_value) == 2
        ends = () if self._extrapolates else fill_value if is_pair else [fill_value] * 2
        self._fills = [floats(np.nan if one is None else one) for one in ends]
        if any(one.ndim >= y.ndim for one in self._fills):
            refuse("its `fill_value` has too many dimensions")
        self._is_numpys = y.ndim == 1 and bool(ends) and {x.dtype, y.dtype} <= {FLOAT, INTEGER}
        if kind == 0:
            require_all(x[:-1] < x[1:], "the knots of a spline do not rise")
        elif isinstance(kind, int):
            self._pieces = interpolating_pieces(*knots_and_values(x, y, least=kind + 1), kind)
        elif kind == "linear" and not self._is_numpys:
            slopes = np.diff(y, axis=0) / trailing(np.diff(x), y.ndim - 1)
            self._pieces = Pieces(floats(x), [floats(slopes), floats(y)[:-1]])

    def _step(self, x: Any) -> Any:
        kind, knots = self._kind, self._x
        if kind in ("nearest", "nearest-up"):
            cuts, side = (
                knots[1:] / 2.0 + knots[:-1] / 2.0,
                "left" if kind == "nearest" else "right",
            )
        else:
            cuts, side = (knots[:-1], "left") if kind == "next" else (knots[1:], "right")
        found = Table(self._y)[position(floats(cuts), x, side)]
        if kind != 0:
            return found
        return replaced(floats(found), trailing(x != x, self._y.ndim - 1), np.nan)

    def _between_ends(self, x: Any) -> Any:
        low, values, extra = self._pieces.find(x, "left"), Table(floats(self._y)), self._y.ndim - 1
        width = Table(floats(np.diff(self._x)))[low]
        upper = trailing((x - self._knots[low]) / width, extra) * values[low + 1]
        return upper + trailing((self._knots[low + 1] - x) / width, extra) * values[low]

    def __call__(self, x: Any) -> StandIn:
        if max(numbers(x).dtype.itemsize, self._x.dtype.itemsize) < 8:
            refuse("both its knots and its points are of a narrow type")
        for shared, held in self._shared:
            require_all(shared == held, "an array that an interpolator shares has changed")
        x, knots = floats(x), self._knots
        if self._kind in STEPS:
            found = self._step(x)
        elif self._kind != "linear":
            if self._extrapolates:
                require_no_infinity(x)
            found = self._pieces.at(x)
        elif self._is_numpys:
            found = _on_lines(x, knots, floats(self._y))
        elif _weighs_both_ends():
            found = self._between_ends(x)
        else:
            found = self._pieces.at(x, self._pieces.find(x, "left"))
        beyond = x < knots.first, x > knots.final
        if self._raises:
            require_all(~(beyond[0] | beyond[1]), OUTSIDE)
        for is_beyond, fill in zip(beyond, () if self._raises else self._fills, strict=False):
            fill = astype(fill, found.dtype, copy=False)
            found = replaced(found, trailing(is_beyond, self._y.ndim - 1), fill)
        return as_result(found, x.ndim, self._axis)


def _of_interp1d(known: Any) -> Line:
    """Its kind is not public. It is the one that gives the same bits at, between and past knots."""
    x = known.x.astype(FLOAT)
    beyond = [] if known.bounds_error else [2 * x[0] - x[-1], 2 * x[-1] - x[0]]
    between = [x[:-1] * (1 - share) + x[1:] * share for share in (0.29, 0.5, 0.83)]
    points = np.concatenate([np.clip(np.concatenate([x, *between]), x[0], x[-1]), beyond])
    values, options = known(points), (known.axis, True, known.bounds_error, known.fill_value, True)
    for kind in KINDS:
        with suppress(ValueError, np.linalg.LinAlgError):  # if the knots do not suit this kind
            twin = type(known)(known.x, known.y, kind, *options)
            if np.array_equal(twin(points), values, equal_nan=True):
                break
    else:
        refuse("it calls an `interp1d` of an unknown kind")
    return Line(read_only(known.x), read_only(known.y), kind, *options)


rule("scipy.interpolate.interp1d")(Line)
known_methods("interp1d", _of_interp1d, "__call__")
