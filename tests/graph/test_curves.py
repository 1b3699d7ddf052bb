"""Integrals on grids, polynomials, convolutions and the like compile in densities."""

import numpy as np
import pytest
from numpy import polynomial as poly
from scipy import integrate, ndimage, signal

from density_harness import assert_density_compiles, density_refusal

RNG = np.random.default_rng(1)
X, Y = np.cumsum(RNG.uniform(0.05, 0.15, 25)), RNG.normal(size=25)
TABLE, CODES = RNG.normal(size=(3, 25)), RNG.integers(-2, 4, 25)
POINTS = [[1.0, 0.0, 0.7], [0.95, 0.11, -0.4], [1.4, -0.2, 1.3]]
MODES = "full", "same", "valid"
FIT, FALLING = poly.Chebyshev.fit(X, Y, 4), np.poly1d([1.0, -2, 3])
FAMILIES = (
    poly.Polynomial,
    poly.Chebyshev,
    poly.Legendre,
    poly.Hermite,
    poly.HermiteE,
    poly.Laguerre,
)


def flat(*parts):
    """With their shapes, which are then compared too."""
    return np.concatenate([np.append(np.ravel(x), (0, *np.shape(x))) for x in parts])


@pytest.mark.parametrize("n", [3, 4, 24, 25])
@pytest.mark.parametrize(
    "rule",
    [
        np.trapezoid,
        integrate.simpson,
        integrate.cumulative_trapezoid,
        integrate.cumulative_simpson,
    ],
)
def test_integrals(rule, n):
    x, y, table = X[:n], Y[:n], TABLE[:, :n]

    def integrals(p):
        of_rows = rule(table * p[0], x=x), rule(table.T * p[0], x=x, axis=0)
        of_grids = rule(y, x=x * p[0]), rule(table, x=(x + table / 99) * p[0])
        return flat(rule(y * p[2], x=x), rule(y, dx=p[0]), rule(y * p[2]), *of_rows, *of_grids)

    assert_density_compiles(integrals, POINTS)


def added(p):
    totals = np.ones(4)
    np.add.at(totals, CODES, Y * p[0])
    np.subtract.at(totals, [0, 0], p[1])
    return totals


def distances(p):
    grids = [np.linspace(0, z * p[0], 30) for z in X[:3]]
    return np.array([np.trapezoid((1 + p[2] ** 2 * (1 + z) ** 3) ** -0.5, z) for z in grids])


def epidemic(p):
    days = np.arange(40.0)
    infections = np.exp(p[0] * np.sin(days / 9))
    delays = np.exp(-((np.log(days[1:21]) - p[2]) ** 2))
    expected = np.convolve(infections, delays / delays.sum())[:40]
    return np.sum(np.floor(days / 9) * np.log(expected) - expected)


CASES = {
    "initial": lambda p: flat(
        integrate.cumulative_trapezoid(TABLE * p[0], X, initial=0),
        integrate.cumulative_trapezoid(p, initial=0),
        integrate.cumulative_simpson(Y * p[0], x=X, initial=p[2]),
    ),
    "no width": lambda p: integrate.simpson(Y[:24], x=np.linspace(0, p[1], 24)),
    "quadrature": lambda p: integrate.fixed_quad(lambda z, a: np.exp(a * z), 0, p[0], (p[2],))[0],
    "closure": lambda p: integrate.fixed_quad(lambda z: np.exp(p[2] * z), 0, 2, n=20)[0],
    "distances": distances,
    "logspace": lambda p: flat(np.logspace(p[1], 2, 20), np.geomspace(p[0], 9, 20)),
    "gradient": lambda p: flat(
        np.gradient(Y * p[0], X, edge_order=2),
        np.gradient(Y, X * p[0]),
        *np.gradient(TABLE * p[0], 0.5, edge_order=2),
    ),
    "running": lambda p: flat(
        *[f(TABLE * p[0], axis=axis) for f in (np.cumsum, np.cumprod, np.diff) for axis in (0, 1)],
        np.cumulative_sum(Y * p[0], include_initial=True),
    ),
    "polyval": lambda p: flat(np.polyval(p, X), FALLING(X * p[0]), np.poly1d(p).deriv()(X)),
    "polyint": lambda p: flat(np.polyint(p), np.polyder(p, 2), np.poly1d(p).integ()(2.0)),
    "series": lambda p: flat(
        poly.chebyshev.chebval(X, p),
        poly.legendre.legval(p[0], Y[:6]),
        poly.hermite.hermval(X - p[0], [1, 0, 0, p[1], p[2]]),
        FIT(X * p[0]),
    ),
    "classes": lambda p: flat(*[kind(np.r_[p, 1], domain=[0, 3])(X) for kind in FAMILIES]),
    "calculus": lambda p: flat(poly.Legendre(p, [0, 3]).deriv()(X), poly.Hermite(p).integ(2)(X)),
    "designs": lambda p: flat(
        np.vander(X * p[0], 3),
        poly.legendre.legvander(X * p[0], 3),
        poly.polynomial.polyvander(p[0], 2),
    ),
    "romberg": lambda p: flat(integrate.romb(Y[:17] * p[0]), integrate.romb(TABLE, p[0], 0)),
    "epidemic": epidemic,
    "pad": lambda p: flat(
        *[np.pad(Y * p[0], (30, 2), mode) for mode in ("edge", "reflect", "symmetric", "wrap")],
        np.pad(TABLE * p[0], ((1, 0), (2, 3)), constant_values=(p[1], 4)),
        np.pad(p, 1),
        np.roll(Y * p[0], 3),
    ),
    "gaussian": lambda p: flat(
        ndimage.gaussian_filter1d(Y * p[0], 1.3, order=1),
        ndimage.gaussian_filter1d(Y, 2 * p[0], mode="nearest"),
        ndimage.gaussian_filter(TABLE * p[0], 0.6),
        ndimage.uniform_filter1d(Y * p[0], 4),
    ),
    "filters": lambda p: flat(
        *[ndimage.convolve1d(Y, p, mode=mode, cval=2) for mode in ("mirror", "wrap", "constant")],
        ndimage.convolve1d(Y * p[0], X[:4], origin=1),
        ndimage.correlate1d(TABLE * p[0], X[:4], axis=0, origin=-1),
    ),
    "lfilter": lambda p: flat(
        signal.lfilter([1], [1, -p[2]], Y),
        signal.lfilter(p, 2, Y),
        signal.lfilter([1, 0.5], p, Y),
        signal.lfilter([1], [1, -1.9 * p[0] / 1.4, 0.9025], np.tile(Y, 9)),
        signal.lfilter([1, 2], p[:2], TABLE),
    ),
    "piecewise": lambda p: flat(
        np.piecewise(X, [p[0] > X, X > 2], [lambda x: x * p[2], 3, np.sqrt]),
        np.piecewise(X * p[0], [X < 1], [p[1], lambda x: x**2]),
        np.piecewise(X, [X < 1, X < 0], [np.multiply, 5, np.add], p[2]),
        np.piecewise(p[0], [p[0] < 1, p[0] >= 1], [np.exp, np.log]),
    ),
    "helpers": lambda p: flat(
        np.sinc(X * p[1]),
        np.unwrap(Y * 4 * p[0]),
        np.heaviside(X - p[0], 0.5),
        np.mod(np.deg2rad(X * 99), p[0]),
        np.select([p[0] > X, X < 2], [Y, p[2]], 4),
        np.clip(Y, p[1], 1),
        np.nan_to_num(np.log(Y * p[0])),
        np.isclose(X * p[0], X),
    ),
    "bins": lambda p: flat(
        np.bincount(CODES + 2, Y * p[0]),
        np.histogram(X, [0, 1, 2, 3], weights=Y * p[0])[0],
        np.histogram(X * p[0], 4, (0, 3))[0],
        p[np.digitize(X, [1, 2])],
        np.searchsorted(X, p),
    ),
    "at": added,
    "reduceat": lambda p: np.add.reduceat(TABLE * p[0], [0, 4, 4, 9, 2, 20], axis=1),
}


@pytest.mark.parametrize("name", CASES)
def test_cases(name):
    assert_density_compiles(CASES[name], POINTS)


@pytest.mark.parametrize(
    "convolve", [np.convolve, np.correlate, signal.convolve, signal.fftconvolve, signal.correlate]
)
@pytest.mark.parametrize("sizes", [(25, 4), (4, 25), (5, 24), (18, 18), (3, 2)])
def test_convolutions(convolve, sizes):
    a, v = Y[: sizes[0]], X[: sizes[1]]

    def convolutions(p):
        return flat(*[convolve(a * p[0], v + p[1], mode) for mode in MODES], convolve(a, v * p[0]))

    assert_density_compiles(convolutions, POINTS[:2])


def test_a_gaussian_that_outgrows_its_window_is_left_to_the_function():
    def smoothed(p):
        return ndimage.gaussian_filter1d(Y, p[0])

    assert_density_compiles(smoothed, [[1.0], [0.2], [9.0], [0.0]], least_share=0.5)


def test_feedback_of_a_high_order_is_refused():
    assert "order above 2" in density_refusal(lambda p: signal.lfilter([1], p, Y), [1, 2, 3, 4])
