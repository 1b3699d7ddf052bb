"""Products, solvers and least squares, recorded and compared with NumPy and SciPy."""

import numpy as np
import pytest
from numpy.polynomial import polynomial
from scipy import linalg

from graph_harness import assert_compiles, refusal

RNG = np.random.default_rng(0)
N = 60
TABLE = RNG.normal([0, 1, 5], size=(N, 3))
Y = TABLE @ [1, 2, -1] + RNG.normal(size=N)
WEIGHTS = np.array([0.2, 0.3, 0.5])
CUBIC = np.poly1d([1, 0, 2, 3])


def with_ones(t):
    design = np.ones((len(t), 4))
    design[:, 1:] = t
    return design


def all_of_lstsq(t, y):
    coefficients, squares, rank, _ = np.linalg.lstsq(with_ones(t), y, rcond=None)
    return [*coefficients, *squares, rank]


def curve(t, y):
    fit = np.poly1d(np.polyfit(t[:, 0], y, 2))
    return fit(0.5), fit[2], np.mean((y - fit(t[:, 0])) ** 2), CUBIC(y.mean())


PRODUCTS = {
    "vectors": lambda t, y: [y @ y, np.dot(y, t[:, 0]), np.inner(y, y), np.vdot(t, t), y.dot(2)[0]],
    "gram": lambda t, y: t.T @ t,
    "both sides": lambda t, y: y @ t + t.T.dot(y) + np.vecdot(t, y, axis=0),
    "portfolio": lambda t, y: [(t @ WEIGHTS).std(), WEIGHTS @ np.cov(t.T) @ WEIGHTS],
    "truths": lambda t, y: (t > 1).T @ (t > 2),
    "outer": lambda t, y: np.outer(t.mean(axis=0), [1, y.mean()]),
    "einsum": lambda t, y: np.einsum("ni,n,nj->ij", t, y, t) + np.einsum("ni,n", t, y),
    "norms": lambda t, y: [np.linalg.norm(y, order) for order in (None, 0, 1, 2, 3, np.inf)],
    "row norms": lambda t, y: np.linalg.norm(t, axis=1).mean() + np.linalg.norm(t, "fro"),
    "cov": lambda t, y: np.cov(t, y, rowvar=False, bias=True),
    "one cov": lambda t, y: np.cov(y, ddof=2),
    "weighted": lambda t, y: np.cov(t.T, aweights=abs(y), fweights=1 + (y > 0)),
    "corrcoef": lambda t, y: np.corrcoef(t.T, y),
    "diagonals": lambda t, y: np.diag(np.diag(t.T @ t), 1) + np.trace(t.T @ t),
}
SOLVERS = {
    "solve": lambda t, y: np.linalg.solve(t.T @ t, t.T @ y),
    "columns": lambda t, y: np.linalg.solve(np.cov(t.T)[::-1], t.T).max(axis=1),
    "inv": lambda t, y: np.linalg.inv(t.T @ t) @ t.T @ y,
    "det": lambda t, y: [np.linalg.det(c := np.cov(t.T)[::-1]), *np.linalg.slogdet(c)],
    "cholesky": lambda t, y: np.linalg.cholesky(np.cov(t.T), upper=True),
    "pinv": lambda t, y: np.linalg.pinv(t) @ y + np.linalg.pinv(t.T @ t),
    "scipy": lambda t, y: linalg.solve(t.T @ t, y @ t, assume_a="pos") + linalg.inv(t.T @ t),
    "scipy lstsq": lambda t, y: linalg.lstsq(t, y)[0] + linalg.lstsq(t, y)[1],
    "lstsq": all_of_lstsq,
    "targets": lambda t, y: np.linalg.lstsq(t[:, :1] - y.mean(), t)[0],
    "polyfit": lambda t, y: np.polyfit(t[:, 2], y, 3, w=abs(y) + 1),
    "covariance": lambda t, y: np.polyfit(t[:, 2], y, 2, cov=True)[1],
    "rising": lambda t, y: polynomial.polyval(2, polynomial.polyfit(t[:, 1], y, 2)),
    "residuals": lambda t, y: np.std(y - np.polyval(np.polyfit(t[:, 0], y, 1), t[:, 0])),
    "poly1d": curve,
}


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("name", [*PRODUCTS, *SOLVERS])
def test_values(name, dtype):
    assert_compiles((PRODUCTS | SOLVERS)[name], (3 * TABLE).astype(dtype), (3 * Y).astype(dtype))


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_of_nan_and_of_singles(name):
    holed = TABLE.copy()
    holed[3, 1] = np.nan
    assert_compiles(PRODUCTS[name], holed, Y)
    assert_compiles(PRODUCTS[name], TABLE.astype("f"), Y.astype("f"), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["solve", "inv", "det", "cholesky", "pinv", "lstsq", "corrcoef"])
def test_a_resample_that_misses_a_rare_class_is_left_to_the_function(name):
    table = TABLE.copy()
    table[:, 1] = np.arange(N) == 0
    recorded = assert_compiles((PRODUCTS | SOLVERS)[name], table, Y, least_share=0.3)
    assert recorded.by_program([np.arange(1, N)]) is None


def test_least_squares_does_not_square_the_condition_number():
    years = RNG.uniform(1990, 2020, N)
    assert_compiles(lambda x, y: np.polyfit(x, y, 3), years, Y, rtol=1e-5)


def test_refusals():
    assert "singular values" in refusal(lambda t, y: np.linalg.lstsq(t, y)[3][0], TABLE, Y)
    assert "do not match" in refusal(lambda t, y: t @ np.ones(1), TABLE, Y)


@pytest.mark.parametrize("width", [2, 3, 4, 5, 6, 8, 10])
def test_eigenvalues(width):
    table = np.random.default_rng(width).normal(size=(N, width)) + Y[:, None] / 4
    assert_compiles(lambda t: np.linalg.eigvalsh(np.corrcoef(t.T)), table, count=4)


@pytest.mark.parametrize(
    "function",
    [
        lambda t: np.linalg.eigh(t[:3], "U")[0],
        lambda t: linalg.eigvalsh(t[[0, 1, 2]]),
        lambda t: np.sort(np.linalg.eig(np.cov(t.T))[0].real),
        lambda t: max(values := np.linalg.eigvals(np.cov(t.T))) / values.sum(),
        lambda t: np.linalg.svd(t - t.mean(axis=0), full_matrices=False)[1],
        lambda t: np.linalg.svd(t.T, compute_uv=False),
        lambda t: [np.linalg.cond(t), np.linalg.cond(np.cov(t.T)), np.linalg.matrix_rank(t)],
    ],
)
def test_spectra(function):
    assert_compiles(function, TABLE)


def test_what_lapack_leaves_open_is_refused():
    assert "undefined" in refusal(lambda t: np.linalg.eigvals(np.cov(t.T))[0], TABLE)
    assert "eigenvectors" in refusal(lambda t: np.linalg.eigh(np.cov(t.T))[1], TABLE)
