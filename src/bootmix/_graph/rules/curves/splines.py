"""SciPy's splines of one variable, whether they are known or are built from computed values."""

from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.curves import fitting
from bootmix._graph.rules.curves.fitting import knots_and_values
from bootmix._graph.rules.curves.pieces import Pieces, hermite, of_b_spline
from bootmix._graph.rules.curves.tables import (
    OUTSIDE,
    Interpolator,
    as_result,
    floats,
    known_methods,
    moved_first,
    read_only,
    require_finite,
    require_no_infinity,
)

BEYOND = "extrapolate", "zeros", "raise", "const"  # the meanings of FITPACK's `ext`


class Spline(Interpolator):
    """For a `PPoly`, such as a `CubicSpline`."""

    def __init__(self, pieces: Pieces, axis: int = 0, extrapolate: Any = True) -> None:
        self._pieces, self._axis = pieces, axis % (pieces.n_trailing + 1)
        self._extrapolate = True if extrapolate is None else extrapolate

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> StandIn:
        x, pieces = floats(x), self._pieces.derivative(nu) if nu else self._pieces
        extrapolate = self._extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            first = pieces.breaks[0]
            x, extrapolate = first + (x - first) % (pieces.breaks[-1] - first), False
        if extrapolate:
            require_no_infinity(x)
        found = pieces.at(x) if extrapolate else pieces.within(x, np.nan)
        return as_result(found, np.ndim(x), self._axis)

    def derivative(self, nu: int = 1) -> "Spline":
        return type(self)(self._pieces.derivative(nu), self._axis, self._extrapolate)

    def antiderivative(self, nu: int = 1) -> "Spline":
        if self._extrapolate == "periodic":
            refuse("it integrates a periodic spline")
        return type(self)(self._pieces.antiderivative(nu), self._axis, self._extrapolate)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> StandIn:
        a, b, pieces = floats(a), floats(b), self._pieces
        extrapolate = self._extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            refuse("it integrates a periodic spline")
        require_finite(a, b)
        if not extrapolate:
            require_all(~(pieces.is_outside(a) | pieces.is_outside(b)), OUTSIDE)
        return as_result(pieces.integral(a, b))


class BasisSpline(Spline):
    """For a `BSpline`."""

    def derivative(self, nu: int = 1) -> Spline:
        if nu >= len(self._pieces.coefficients):
            refuse("it takes a derivative above the degree of a spline")
        return super().derivative(nu)

    def antiderivative(self, nu: int = 1) -> Spline:
        refuse("it takes the antiderivative of a computed B-spline")


class FitpackSpline(Interpolator):
    """For a `UnivariateSpline`, and for the tuple that `splrep` gives."""

    def __init__(self, pieces: Pieces, ext: Any = 0) -> None:
        self._pieces, self._ext = pieces, ext if ext in BEYOND else BEYOND[range(4).index(ext)]

    def __call__(self, x: Any, nu: int = 0, ext: Any = None) -> StandIn:
        if ext is not None:
            return FitpackSpline(self._pieces, ext)(x, nu)
        if nu >= len(self._pieces.coefficients) or (nu and self._ext == "const"):
            refuse("it takes a derivative that FITPACK does not define")
        x, pieces = floats(x), self._pieces.derivative(nu) if nu else self._pieces
        if len(pieces.coefficients) == 1:
            require_all(x == x, "it evaluates steps at NaN")
        if self._ext == "const":
            x = np.minimum(np.maximum(x, pieces.breaks[0]), pieces.breaks[-1])
        elif self._ext == "raise":
            require_all(~pieces.is_outside(x), OUTSIDE)
        elif self._ext == "extrapolate":
            require_no_infinity(x)
        return as_result(pieces.within(x, 0.0) if self._ext == "zeros" else pieces.at(x))

    def derivative(self, n: int = 1) -> "FitpackSpline":
        if n >= len(self._pieces.coefficients):
            refuse("it takes a derivative above the degree of a spline")
        ext = "zeros" if self._ext == "const" else self._ext
        return FitpackSpline(self._pieces.derivative(n), ext)

    def antiderivative(self, n: int = 1) -> "FitpackSpline":
        return FitpackSpline(self._pieces.antiderivative(n), self._ext)

    def integral(self, a: Any, b: Any) -> StandIn:
        breaks = self._pieces.breaks
        a, b = (np.minimum(np.maximum(floats(x), breaks[0]), breaks[-1]) for x in (a, b))
        require_finite(a, b)
        return StandIn(as_result(self._pieces.integral(a, b)).value, float)


@rule("scipy.interpolate.PPoly")
def _piecewise_polynomial(c: Any, x: Any, extrapolate: Any = None, axis: int = 0) -> Spline:
    c, x = floats(c), floats(x)
    if axis or c.ndim < 2 or x.ndim != 1 or len(x) != c.shape[1] + 1:
        refuse("its coefficients do not have the pieces along their second axis")
    require_all(x[:-1] < x[1:], "the knots of a spline do not rise")
    return Spline(Pieces(x, list(c)), 0, extrapolate)


@rule("scipy.interpolate.CubicSpline")
def _cubic_spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Spline:
    if extrapolate is None and isinstance(bc_type, str) and bc_type == "periodic":
        extrapolate = "periodic"
    return Spline(fitting.cubic(*knots_and_values(x, y, axis), bc_type), axis, extrapolate)


@rule("scipy.interpolate.CubicHermiteSpline")
def _hermite_spline(x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None) -> Spline:
    (x, y), slopes = knots_and_values(x, y, axis), knots_and_values(x, dydx, axis)[1]
    if y.shape != slopes.shape:
        refuse("its values and slopes differ in shape")
    return Spline(hermite(x, y, slopes), axis, extrapolate)


@rule("scipy.interpolate.PchipInterpolator")
def _pchip(x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> Spline:
    return Spline(fitting.monotone(*knots_and_values(x, y, axis)), axis, extrapolate)


rule("scipy.interpolate.pchip_interpolate")(
    lambda xi, yi, x, der=0, axis=0: _pchip(xi, yi, axis)(x, der)
)


@rule("scipy.interpolate.Akima1DInterpolator")
def _akima(
    x: Any, y: Any, axis: int = 0, *, method: str = "akima", extrapolate: Any = None
) -> Spline:
    is_modified = {"akima": False, "makima": True}[method]
    pieces = fitting.akima(*knots_and_values(x, y, axis, 3), is_modified)
    return Spline(pieces, axis, extrapolate or False)


@rule("scipy.interpolate.BSpline")
def _b_spline(t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> Spline:
    return BasisSpline(of_b_spline(t, moved_first(floats(c), axis), k), axis, extrapolate or False)


def interpolating_pieces(x: Any, y: Any, k: int) -> Pieces:
    """As `make_interp_spline` makes them."""
    from scipy.interpolate import make_interp_spline

    return fitting.of_degree(x, y, k, lambda *given: make_interp_spline(*given, k).tck[:2])


@rule("scipy.interpolate.make_interp_spline")
def _make_interp_spline(
    x: Any,
    y: Any,
    k: int = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> Spline:
    is_plain = bc_type is None or bc_type == "not-a-knot"
    if t is not None or not (is_plain or (k == 3 and isinstance(bc_type, str))):
        refuse("it chooses the knots or the ends of a spline through computed values")
    x, y = knots_and_values(x, y, axis, k + 1)
    pieces = interpolating_pieces(x, y, k) if is_plain else fitting.cubic(x, y, bc_type)
    return BasisSpline(pieces, axis, "periodic" if bc_type == "periodic" else True)


@rule("scipy.interpolate.InterpolatedUnivariateSpline")
def _interpolated_spline(
    x: Any, y: Any, *, k: int = 3, ext: Any = 0, check_finite: bool = False
) -> FitpackSpline:
    x, y = knots_and_values(x, y, least=k + 1)
    if y.ndim != 1 or not 1 <= k <= 5:
        refuse("its values or its degree are not valid")
    return FitpackSpline(fitting.of_degree(x, y, k, partial(fitting.by_fitpack, k)), ext)


@rule("scipy.interpolate.UnivariateSpline")
def _univariate_spline(x: Any, y: Any, *, s: Any = None, **options: Any) -> FitpackSpline:
    if is_computed(s) or s != 0:
        refuse("it smooths computed values, which chooses knots by a search")
    return _interpolated_spline(x, y, **options)


rule("scipy.interpolate.splrep")(
    lambda x, y, *, k=3, s=None: _univariate_spline(x, y, k=k, s=0 if s is None else s)
)


def _of_tuple(tck: Any) -> FitpackSpline:
    if isinstance(tck, FitpackSpline):
        return tck
    t, c, k = tck if isinstance(tck, tuple | list) else unwrap(tck).tck
    if (pieces := of_b_spline(t, c, int(k))).n_trailing:
        refuse("it evaluates a parametric spline")
    return FitpackSpline(pieces)


@rule("scipy.interpolate.splev")
def _splev(x: Any, tck: Any, der: int = 0, ext: Any = 0) -> StandIn:
    if isinstance(tck, BasisSpline) and not ext and not tck._pieces.n_trailing:
        return tck(x, der, True)
    if ext in BEYOND or (ext and not isinstance(tck, tuple | list | FitpackSpline)):
        refuse("its `ext` is not valid")
    return _of_tuple(tck)(x, der, ext)


def _of_piecewise_polynomial(known: Any) -> Spline:
    pieces = _piecewise_polynomial(read_only(known.c), known.x)._pieces
    return Spline(pieces, known.axis, known.extrapolate)


def _of_b_spline(known: Any) -> Spline:
    return BasisSpline(of_b_spline(known.t, known.c, known.k), known.axis, known.extrapolate)


def _of_univariate_spline(known: Any) -> FitpackSpline:
    knots, c = known.get_knots(), known.get_coeffs()
    k = len(c) - len(knots) + 1
    return FitpackSpline(of_b_spline(np.pad(knots, k, "edge"), c, k), known.ext)


known_methods("PPoly", _of_piecewise_polynomial, "__call__", "integrate")
known_methods("BSpline", _of_b_spline, "__call__", "integrate")
known_methods("UnivariateSpline", _of_univariate_spline, "__call__", "integral")
