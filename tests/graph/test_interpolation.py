"""Interpolators compile in densities, whether they are known or are built from computed values."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import interpolate as si
from scipy import ndimage

from density_harness import around, assert_density_compiles, density_refusal

RNG = np.random.default_rng(0)
X = np.cumsum(RNG.uniform(0.5, 1.5, 24))
X = 4 * (X - X[0]) / (X[-1] - X[0])
Y, VECTORS, SPECTRA = np.sin(2 * X), RNG.normal(size=(3, 24)), RNG.normal(size=(24, 40))
INSIDE = np.linspace(0.5, 3.4, 21)
EDGES = np.r_[-0.3, X[:9], X[:9] / 2 + X[1:10] / 2, X[-1], 4.2]
POINTS = [[1.0, 0.0, 0.7], [0.95, 0.11, -0.4], [1.04, -0.2, 1.3]]
KINDS = "linear nearest nearest-up previous next zero slinear quadratic cubic".split()  # noqa: SIM905


def flat(*parts):
    """With their shapes, which are then compared too."""
    return np.concatenate([np.append(np.ravel(x), (0, *np.shape(x))) for x in parts])


def known(theta, f, t):
    return flat(f(t * theta[0] + theta[1]), f(theta[0]))


def built(theta, make, x, y, t):
    f = make(x, np.cos(y * theta[2]))
    return flat(f(t), f(t * theta[0] + theta[1]), f(theta[0]))


def on_computed_knots(theta, make, x, y, t):
    return make(x * theta[0] + theta[1], y * theta[2])(t)


MAKERS = {
    **{kind: partial(si.interp1d, kind=kind, fill_value="extrapolate") for kind in KINDS},
    **{
        f"filled {kind}": partial(si.interp1d, kind=kind, bounds_error=False, fill_value=(7, 8))
        for kind in ("linear", "nearest", "cubic")
    },
    "not-a-knot": si.CubicSpline,
    "natural": partial(si.CubicSpline, bc_type="natural", extrapolate=False),
    "mixed ends": partial(si.CubicSpline, bc_type=((2, 0.4), (1, -0.3))),
    "pchip": si.PchipInterpolator,
    "akima": si.Akima1DInterpolator,
    "makima": partial(si.Akima1DInterpolator, method="makima", extrapolate=True),
    "b-spline": si.make_interp_spline,
    "clamped": partial(si.make_interp_spline, bc_type="clamped"),
    "zeros": partial(si.InterpolatedUnivariateSpline, ext=1),
    "const": partial(si.UnivariateSpline, s=0, k=2, ext="const"),
}


@pytest.mark.parametrize("name", MAKERS)
def test_interpolators(name):
    make = MAKERS[name]
    assert_density_compiles(known, POINTS, (make(X, Y), EDGES))
    for rows in (slice(None), slice(None, None, 5)):
        assert_density_compiles(built, POINTS, (make, X[rows], Y[rows], EDGES))
    if name not in ("quadratic", "const"):
        assert_density_compiles(on_computed_knots, POINTS[1:], (make, X, Y, EDGES))


@pytest.mark.parametrize("make", [si.interp1d, si.CubicSpline, si.PchipInterpolator])
@pytest.mark.parametrize(("y", "axis"), [(VECTORS, 1), (SPECTRA, 0)])
def test_values_that_are_vectors(make, y, axis):
    assert_density_compiles(known, POINTS, (make(X, y, axis=axis), INSIDE[:4]))
    assert_density_compiles(built, POINTS, (partial(make, axis=axis), X, y, INSIDE[:4]))


@pytest.mark.parametrize("n", [2, 3, 4])
@pytest.mark.parametrize("name", ["not-a-knot", "mixed ends", "pchip", "linear"])
def test_few_knots(name, n):
    assert_density_compiles(built, POINTS, (MAKERS[name], 5 * X[:n], Y[:n], INSIDE))


CUBIC, TCK = si.CubicSpline(X, Y), si.splrep(X, Y, s=0.1)
SMOOTH, B_SPLINE = si.UnivariateSpline(X, Y, s=0.1, k=4), si.make_interp_spline(X, Y, k=5)
KNOTS, FRAME = np.array([0, 0, 0, 1, 2, 2, 4, 4, 4.0]), pd.DataFrame({"x": X, "y": Y})
WITH_GAPS = np.r_[-np.inf, -np.inf, Y[2:5], np.nan, Y[6], np.inf, -np.inf, Y[9:]]
BANDS = {"g": si.interp1d(X.astype(">f4"), Y.astype(">f4")), "r": si.interp1d(X, Y, "cubic")}
AXES = X[::4], np.linspace(3, -1, 9), np.array([-1.0, 0, 0.5, 2])
CUBE = RNG.normal(size=(6, 9, 4, 30))
SURFACE = si.RectBivariateSpline(AXES[0], AXES[1][::-1], CUBE[..., 0, 0], ky=2)
SCATTERED = si.LinearNDInterpolator(VECTORS[:2].T, SPECTRA[:, :2], fill_value=9)
CASES = {
    "template": lambda p: flat(np.interp(EDGES + p[1], X, Y), np.interp(p[0], X, Y, 5, 6)),
    "shifted": lambda p: np.interp(EDGES, X * p[0], Y, left=p[2], right=0),
    "curve": lambda p: flat(np.interp(EDGES, X, Y * p[0]), np.interp(EDGES, [0, 1, 2], p)),
    "table of points": lambda p: np.interp(VECTORS + p[0], X, Y * p[2]),
    "period": lambda p: np.interp(EDGES * 3, X + p[1], Y, period=4.5 * p[0]),
    "known period": lambda p: np.interp(EDGES * 3 + p[1], X, Y, period=-4.5),
    "gaps": lambda p: np.interp(EDGES * p[0], X, WITH_GAPS),
    "odd points": lambda p: np.interp(np.array([np.nan, np.inf, -np.inf]) * p[0], X, Y * p[0]),
    "equal knots": lambda p: np.interp(EDGES * p[0], [0, 0, 1, 1, 4, 4], Y[:6]),
    "series": lambda p: np.interp(FRAME.x + p[1], FRAME.x, FRAME["y"]),
    "series in a spline": lambda p: si.CubicSpline(FRAME.x, FRAME.y * p[0])(FRAME.x / 2),
    "series as points": lambda p: CUBIC(FRAME.x * p[0]),
    "dict": lambda p: flat(*[f(INSIDE * p[0]) for f in BANDS.values()]),
    "lines with gaps": lambda p: si.interp1d(X, WITH_GAPS, fill_value="extrapolate")(EDGES * p[0]),
    "inverse": lambda p: si.interp1d(np.exp(-p[0] * X), X)(INSIDE / 4),
    "unsorted": lambda p: si.interp1d(p, [1, 2, 3], fill_value="extrapolate")(EDGES),
    "derivatives": lambda p: flat(*[CUBIC(EDGES * p[0], nu) for nu in range(5)]),
    "derived": lambda p: flat(CUBIC.derivative()(p), SMOOTH.antiderivative()(p), B_SPLINE(p, 2)),
    "fitpack": lambda p: flat(*[si.splev(EDGES * p[0], TCK, n, n % 2) for n in range(4)]),
    "smooth": lambda p: flat(SMOOTH(EDGES * p[0], 1), SMOOTH(p, ext=3), si.splev(p, B_SPLINE)),
    "splrep": lambda p: si.splev(EDGES, si.splrep(X, Y * p[0]), der=1),
    "coefficients": lambda p: si.BSpline(KNOTS, np.r_[p, p**2], 2)(EDGES),
    "tuple": lambda p: si.splev(EDGES, (KNOTS, np.r_[p, p**2], 2)),
    "ppoly": lambda p: si.PPoly(VECTORS[:, 1:] * p[0], X)(EDGES),
    "hermite": lambda p: si.CubicHermiteSpline(X, Y, Y * p[0]).derivative(2)(EDGES),
    "seasons": lambda p: si.CubicSpline(X[:4], np.r_[p, p[0]], bc_type="periodic")(EDGES),
    "integrals": lambda p: flat(CUBIC.integrate(p[0], p[1]), SMOOTH.integral(p[1], 5 * p[0])),
    "antiderivative": lambda p: si.CubicSpline(X, Y * p[0]).antiderivative(2)(EDGES),
    "stretched": lambda p: np.interp(EDGES, (p[1] + X) / p[0] - 0.1, Y * p[2]),
    "bent": lambda p: np.interp(EDGES, X ** p[0], Y),
    "shared": lambda p: si.interp1d(X, Y * p[0], copy=False, assume_sorted=True)(INSIDE),
    "pixels": lambda p: flat(
        ndimage.map_coordinates(SPECTRA, [EDGES * 6 * p[0], EDGES + p[1]], order=1, cval=3),
        ndimage.map_coordinates(Y * p[0], [EDGES * 6], order=1, mode="nearest"),
    ),
    "built surface": lambda p: si.RectBivariateSpline(
        X[:5], X, CUBE[:5, 0, 0, :24] * p[0], kx=2
    ).ev(INSIDE / 4, INSIDE),
    "scattered": lambda p: flat(SCATTERED(p[0], p[2]), SCATTERED(p[:2]), SCATTERED(p * 2, 0.3)),
    "interpn": lambda p: si.interpn(AXES, CUBE, p),
    "computed grid": lambda p: si.interpn(AXES[:2], CUBE[..., 0, 0] * p[2], (INSIDE, p[1])),
    "surface": lambda p: flat(SURFACE(p[0], p[1]), SURFACE(INSIDE * p[0], [0, 1], dx=1)),
    "surface at points": lambda p: flat(SURFACE.ev(EDGES, p[2]), SURFACE(p[0], p[1], grid=False)),
}


@pytest.mark.parametrize("name", CASES)
def test_cases(name):
    assert_density_compiles(CASES[name], POINTS)


def on_grid(theta, f):
    rows = np.column_stack([EDGES * theta[0], EDGES * 0 + theta[1], EDGES / 4])
    return flat(f(theta), f(tuple(theta)), f(rows), f((EDGES[:3], theta[1], 0.25)))


@pytest.mark.parametrize(
    ("method", "values", "fill"),
    [
        ("linear", CUBE[..., :18], np.nan),
        ("linear", CUBE[..., 0].astype("f4"), None),
        ("nearest", CUBE[..., :2].astype("f4"), -1.1),
        ("cubic", CUBE[..., 0], None),
    ],
)
def test_regular_grids(method, values, fill):
    grid = si.RegularGridInterpolator(AXES, values, method, bounds_error=False, fill_value=fill)
    assert_density_compiles(on_grid, POINTS[:2], (grid,))


@pytest.mark.parametrize(
    "f",
    [
        si.interp1d(X, Y),
        si.UnivariateSpline(X, Y, ext="raise"),
        si.RegularGridInterpolator([X], Y),
    ],
)
def test_points_that_raise_are_left_to_the_function(f):
    assert_density_compiles(lambda p: f(p), [[1.0], [4.0], [4.01], [-1.0]], least_share=0.5)


def test_nodes_do_not_grow_with_the_grid():
    def count(n):
        x = np.linspace(0, 4, n)
        grid = si.RegularGridInterpolator([X], np.outer(X, x))

        def density(p):
            return si.CubicSpline(x, grid(p[0:1])[0] ** 2)(x * p[1]).sum()

        return len(assert_density_compiles(density, around([1.0, 0.5], count=1)).graph.nodes)

    assert count(4000) < 2 * count(100)


class Doubled(si.CubicSpline):
    def _evaluate(self, x, nu, extrapolate, out):
        out[...] = 2


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda p: si.UnivariateSpline(X, Y * p[0])(1.0), "smooths"),
        (lambda p: np.interp(p[0], X[::-1], Y), "not in order"),
        (lambda p: si.interpn(AXES, CUBE, p, "cubic"), "cubic"),
        (lambda p, f=Doubled(X, Y): f(p), "Doubled"),  # noqa: B008
    ],
)
def test_refusals(function, reason):
    assert reason in density_refusal(function, POINTS[0])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([0.1, 0.1, 0.3, 1.0, 7.0]), min_size=1, max_size=30),
    st.sampled_from(["previous", "next", "linear"]),
)
def test_points_at_and_beside_knots(gaps, kind):
    x = np.cumsum([-1.0, *gaps])
    f = si.interp1d(x, np.cos(np.arange(len(x))), kind, bounds_error=False)
    t = np.r_[x, np.nextafter(x, -np.inf), np.nextafter(x, np.inf), np.nan, np.inf, -np.inf]
    assert_density_compiles(lambda p: f(t * p[0]), [[1.0], [0.9]])
