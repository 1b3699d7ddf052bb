"""Interpolation on rectangular grids, as a weighted sum of the rows of a table.

Each axis gives a *stencil*: the first item that a point needs, and the weights from there on.
"""

import math
from functools import partial, reduce
from operator import add, or_
from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import is_computed, rule
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.curves.fitting import by_fitpack, coefficients, knots_and_values
from bootmix._graph.rules.curves.pieces import basis
from bootmix._graph.rules.curves.tables import (
    OUTSIDE,
    Interpolator,
    Table,
    as_result,
    floats,
    known_methods,
    position,
    read_only,
    replaced,
    require_finite,
    require_no_infinity,
    trailing,
)

Stencil = tuple[Any, list[Any]]
DEGREES = {"slinear": 1, "cubic": 3, "quintic": 5}
MOST_CORNERS = 1024
MOST_SPLINE_TERMS = 2**26  # for SciPy to add up when it evaluates a spline on its whole grid


def _weighted_sum(table: Table, sizes: Any, stencils: list[Stencil]) -> Any:
    """The table has the grid's points along its first axis, in C order."""
    if math.prod(len(weights) for _, weights in stencils) > MOST_CORNERS:
        refuse(f"it interpolates between over {MOST_CORNERS:,} points of a grid")
    start, corners = 0.0, [(0, 1.0)]
    for size, (first, weights) in zip(sizes, stencils, strict=True):
        start = start * size + first
        corners = [(at * size + i, held * w) for at, held in corners for i, w in enumerate(weights)]
    extra = table.values.ndim - 1
    return reduce(add, [table[start + at] * trailing(weight, extra) for at, weight in corners])


def _spline_stencil(splines: Any, x: Any, order: int) -> Stencil:
    pieces, firsts = splines
    piece = pieces.find(x)
    weights = (pieces.derivative(order) if order else pieces).at(x, piece)
    return Table(firsts.astype(float))[piece], [weights[..., i] for i in range(weights.shape[-1])]


def coordinates(xi: Any, ndim: int) -> list[Any]:
    """Those in a tuple are left to broadcast, so that the work on a number is done once."""
    xi = xi[0] if isinstance(xi, tuple) and len(xi) == 1 else xi
    if isinstance(xi, tuple):
        return list(map(floats, xi))
    points = floats(xi)
    if points.ndim == 1:
        points = points[:, None] if ndim == 1 else points.reshape(-1, ndim)
    return [points[..., axis] for axis in range(points.shape[-1])]


class Grid(Interpolator):
    """For a `RegularGridInterpolator`."""

    def __init__(
        self,
        points: Any,
        values: Any,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: Any = np.nan,
    ) -> None:
        self._axes, values = list(map(floats, points)), numbers(values)
        self._method, self._raises, self._fill = method, bounds_error, fill_value
        self._sizes, self._splines = [len(axis) for axis in self._axes], list[Any]()
        if tuple(self._sizes) != values.shape[: len(self._sizes)] or min(self._sizes) < 2:
            refuse("its values do not fit its grid, or an axis has one point")
        for place, axis in enumerate(self._axes):
            if not is_computed(axis) and axis[0] > axis[-1]:
                self._axes[place], values = (axis := axis[::-1]), np.flip(values, place)
            require_all(axis[:-1] < axis[1:], "the points of a grid are not in order")
        values = values if values.dtype.kind == "f" else floats(values)
        self._table = Table(values.reshape(-1, *values.shape[len(self._sizes) :]))

    def _stencil(self, place: int, x: Any, method: str) -> Stencil:
        axis = self._axes[place]
        low = position(axis[1:-1], x)
        share = (x - Table(axis[:-1])[low]) / Table(np.diff(axis))[low]
        return (low, [1 - share, share]) if method == "linear" else (low + ~(share <= 0.5), [1.0])

    def __call__(self, xi: Any, method: Any = None, *, nu: Any = None) -> StandIn:
        method, points = method or self._method, coordinates(xi, len(self._axes))
        pairs, extra = list(zip(self._axes, points, strict=True)), self._table.values.ndim - 1
        if self._splines and method == self._method:
            orders = [0] * len(points) if nu is None else list(map(int, nu))
            given = zip(self._splines, points, orders, strict=True)
            stencils = [_spline_stencil(*one) for one in given]
        elif method in ("linear", "nearest") and nu is None and not self._splines:
            stencils = [self._stencil(place, x, method) for place, x in enumerate(points)]
        else:
            refuse(f"it builds a {method} interpolator on a grid as it runs")
        found = _weighted_sum(self._table, self._sizes, stencils)
        if self._raises:
            for axis, x in pairs:
                require_all((axis[0] <= x) & (x <= axis[-1]), OUTSIDE)
        else:
            if self._fill is not None:
                outside = reduce(or_, [(x < axis[0]) | (x > axis[-1]) for axis, x in pairs])
                found = replaced(found, trailing(outside, extra), floats(self._fill))
            elif self._splines:
                require_no_infinity(reduce(np.maximum, map(abs, points)))
            found = replaced(found, trailing(reduce(or_, [x != x for x in points]), extra), np.nan)
        dtype = self._table.values.dtype.newbyteorder("=") if method == "nearest" else float
        return as_result(astype(found, dtype, copy=False))


def _of_regular_grid(known: Any) -> Grid:
    """SciPy fits a spline only roughly. The one that it found passes through its own values."""
    from scipy.interpolate import make_interp_spline

    values, splines = known.values, []
    if known.method not in ("linear", "nearest", *DEGREES):
        refuse(f"it interpolates on a grid by the method {known.method!r}")
    if k := DEGREES.get(known.method):
        if values.size * (k + 1) ** len(known.grid) > MOST_SPLINE_TERMS or values.dtype != float:
            refuse("it evaluates a spline on a grid that is very large, or is not in float64")
        values = known(np.stack(np.meshgrid(*known.grid, indexing="ij"), -1))
        for place, axis in enumerate(known.grid):
            t, c, _ = make_interp_spline(axis, values, k, axis=place).tck
            values = np.moveaxis(c, 0, place)
            splines.append(basis(t, k))
    grid = Grid(known.grid, read_only(values), known.method, known.bounds_error, known.fill_value)
    grid._splines = splines
    return grid


rule("scipy.interpolate.RegularGridInterpolator")(Grid)


@rule("scipy.interpolate.interpn")
def _interpn(points: Any, values: Any, xi: Any, *args: Any, **options: Any) -> StandIn:
    return Grid(points, values, *args, **options)(xi)


@rule("scipy.ndimage.map_coordinates")
def _map_coordinates(
    input: Any,
    coordinates: Any,
    *,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> StandIn:
    values, points = numbers(input), list(floats(coordinates))
    if order != 1 or mode not in ("constant", "nearest") or values.dtype.kind != "f":
        refuse("it is not a linear interpolation of floats, with constant or nearest ends")
    require_finite(values, *points)
    if mode == "nearest":
        points = [np.clip(x, 0, n - 1) for x, n in zip(points, values.shape, strict=True)]
    grid = Grid(map(np.arange, values.shape), values, bounds_error=False, fill_value=cval)
    found = grid(tuple(points) if values.ndim > 1 else points[0][..., None])
    return astype(found, values.dtype.newbyteorder("="), copy=False)


class Surface(Interpolator):
    """For a `BivariateSpline`, which keeps to its values at the edges beyond them."""

    def __init__(self, knots: Any, c: Any, degrees: Any) -> None:
        self._table, self._degrees = Table(c), degrees
        self._splines = list(map(basis, knots, degrees))
        self._sizes = [len(t) - k - 1 for t, k in zip(knots, degrees, strict=True)]

    def __call__(self, x: Any, y: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> StandIn:
        if (dx or dy) and not (dx < self._degrees[0] and dy < self._degrees[1]):
            refuse("it takes a derivative that FITPACK does not define")
        stencils = []
        for place, (given, order) in enumerate([(x, dx), (y, dy)]):
            points, breaks = floats(given), self._splines[place][0].breaks
            if grid:
                if (points := points if points.ndim else points[None]).ndim > 1:
                    refuse("the axes of a grid have several dimensions")
                if len(points) > 1:
                    require_all(points[:-1] <= points[1:], "the points of a grid are not in order")
                points = points[None] if place else points[:, None]
            points = np.minimum(np.maximum(points, breaks[0]), breaks[-1])
            stencils.append(_spline_stencil(self._splines[place], points, order))
        return as_result(_weighted_sum(self._table, self._sizes, stencils))

    def ev(self, xi: Any, yi: Any, dx: int = 0, dy: int = 0) -> StandIn:
        return self(xi, yi, dx, dy, grid=False)


@rule("scipy.interpolate.RectBivariateSpline")
def _rect_bivariate_spline(x: Any, y: Any, z: Any, *, kx: int = 3, ky: int = 3, s: Any = 0) -> Any:
    if is_computed(s) or s or numbers(z).ndim != 2:
        refuse("it smooths computed values, or they are not a table")
    knots, c = list[Any](), z
    for axis, k in [(x, kx), (y, ky)]:
        axis, c = knots_and_values(axis, c, least=k + 1)
        t, c = coefficients(axis, c, partial(by_fitpack, k))
        knots, c = [*knots, t], c.T
    return Surface(knots, c.ravel(), (kx, ky))


def _of_bivariate_spline(known: Any) -> Surface:
    return Surface(known.get_knots(), read_only(known.get_coeffs()), known.degrees)


known_methods("RegularGridInterpolator", _of_regular_grid, "__call__")
known_methods("BivariateSpline", _of_bivariate_spline, "__call__", "ev")
