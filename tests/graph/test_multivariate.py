"""SciPy's distributions of vectors inside a density, against SciPy itself."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.stats import dirichlet, multinomial, multivariate_t
from scipy.stats import multivariate_normal as normal

from density_harness import around, assert_density_compiles, density_refusal

rng = np.random.default_rng(0)
ROWS, LONG = rng.normal(size=(40, 3)), rng.normal(size=60)
COV, WIDE = np.cov(ROWS.T), np.cov(rng.normal(size=(60, 200)))
SHARES, COUNTS = rng.dirichlet([1, 2, 3], 30).T, rng.multinomial(6, [0.2, 0.3, 0.5], 30)
ODD_COUNTS = np.array([[1, 2, 3], [0, 0, 6], [1, 1, 1], [-1, 4, 3], [0.5, 2.5, 3], [np.nan, 3, 3]])
FRAME = pd.DataFrame(ROWS)
FROZEN = normal([1, 2, 3], COV), multivariate_t([1, 2, 3], COV, df=4), dirichlet([1, 2, 3])
DIAGONAL, DICE = stats.Covariance.from_diagonal([1, 2, 3]), multinomial(6, [0.25, 0.25, 0.5])


def covariance(t):
    return COV * t[1] + t[0] ** 2 * np.eye(3) + np.outer(t, t)


CASES = {
    "a prior": lambda t: normal.logpdf(t, [1, 2, 3], COV),
    "a mean": lambda t: normal.logpdf(ROWS, mean=t, cov=COV),
    "a long mean": lambda t: normal.logpdf(LONG, t[0] * LONG**2, WIDE),
    "a covariance": lambda t: normal.logpdf(ROWS, t, covariance(t)),
    "one point": lambda t: normal.pdf(ROWS[0], cov=covariance(t)),
    "one row": lambda t: normal.pdf(ROWS[:1], cov=covariance(t)),
    "a grid": lambda t: normal.pdf(ROWS.reshape(20, 2, 3), t, covariance(t)),
    "the lower half": lambda t: normal.logpdf(ROWS, t, np.tril(covariance(t))),
    "lists": lambda t: normal.logpdf(ROWS[:, :2], [t[0], 0], [[t[1], t[0]], [t[0], t[2]]]),
    "a variance": lambda t: normal.logpdf(ROWS, t, t[1]) + normal.logpdf(ROWS, t),
    "variances": lambda t: normal.logpdf(ROWS, t, t) + normal.logpdf(LONG, LONG**2, t[1] + LONG**2),
    "one dimension": lambda t: normal.logpdf(LONG, t[0], t[1]) + normal.logpdf(t[0], [1], [[2]]),
    "no mean": lambda t: normal.logpdf(t) + normal.logpdf(t, cov=DIAGONAL),
    "a frame": lambda t: normal.logpdf(FRAME, t, COV),
    "frozen inside": lambda t: normal(t, covariance(t), allow_singular=True).logpdf(ROWS),
    "frozen outside": lambda t: FROZEN[0].logpdf(t) + FROZEN[1].pdf(t * ROWS),
    "t": lambda t: multivariate_t.logpdf(ROWS, t, covariance(t), df=t[2]),
    "t, frozen": lambda t: multivariate_t(t, COV, df=np.inf).logpdf(ROWS),
    "a Dirichlet prior": lambda t: FROZEN[2].logpdf(t / t.sum()),
    "a share left out": lambda t: dirichlet.pdf(t[:2] / 5, [1, 0.5, 3]),
    "concentrations": lambda t: dirichlet.logpdf(SHARES, t) + dirichlet(t).pdf(SHARES[:2]),
    "a share of 0": lambda t: dirichlet.logpdf([0, 0.5, 0.5], [1, t[0], t[1]]),
    "counts": lambda t: multinomial.logpmf(COUNTS, 6, special.softmax(t)),
    "impossible counts": lambda t: multinomial(6, t / t.sum()).pmf(ODD_COUNTS),
    "a probability of 0": lambda t: multinomial.logpmf(ODD_COUNTS, 6, [0, t[0], 1 - t[0]]),
    "a negative probability": lambda t: multinomial.logpmf([1, 2], 3, [t[1], 1 - t[1]]),
    "computed counts": lambda t: DICE.logpmf([t[0] // 1, 2, 4]),
    "a regression": lambda t: multinomial.logpmf(
        COUNTS, n=COUNTS.sum(1), p=special.softmax(ROWS[:30] * t, axis=1)
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_match(name):
    assert_density_compiles(CASES[name], around([0.5, 1.5, 2.5], count=2))


@pytest.mark.parametrize(
    ("function", "invalid"),
    [
        (lambda t: normal.logpdf([0, 1], cov=[[1, 0], [0, t[0]]]), [-1, 0, 1e-10, 1e10, np.nan]),
        (lambda t: normal.logpdf([0, 1], cov=[[1, t[0]], [t[0], 1]]), [1, 1 - 1e-10, 2]),
        (lambda t: normal.logpdf([0, 1], [0, 0], [1, t[0]]), [-1, 0, 1e-10, np.inf, np.nan]),
        (lambda t: normal.logpdf([0, 1], [0, 0], t[0]), [-1, 0, np.inf, np.nan]),
        (lambda t: multivariate_t.logpdf([0, 1], [0, 0], df=t[0]), [-1, 0, np.nan]),
        (lambda t: dirichlet.logpdf([0.5, 0.5], [1, t[0]]), [-1, 0]),
        (lambda t: dirichlet.logpdf([t[0], 0.5], [1, 2]), [0.4, -0.5]),
        (lambda t: dirichlet.logpdf([t[0]], [0.5, 2]), [0, 1.5]),
    ],
)
def test_errors_are_left_to_scipy(function, invalid):
    """The harness calls the function wherever the program answers, and that would raise."""
    points = np.array([0.5, *invalid])[:, None]
    assert_density_compiles(function, points, least_share=0.99 / len(points))


def test_a_known_singular_covariance_is_refused():
    def density(t):
        return normal.logpdf(t, cov=np.ones((2, 2)), allow_singular=True)

    assert "multivariate_normal.logpdf" in density_refusal(density, [1, 1])
