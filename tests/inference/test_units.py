"""Data far from zero, or on a scale whose squares underflow or overflow."""

from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from bootmix.inference import (
    beta_binomial,
    expectation_maximization,
    laplace_approximation,
    maximum_likelihood,
)

X = np.random.default_rng(0).gamma(3, 2, 50)
UNITS = [(1.7e9, 1), (1.7e9, 1e-2), (1e12, 1), (0, 1e-100), (0, 1e-170), (0, 1e170)]


def normal(theta, x):
    return -np.log(theta[1]) - ((x - theta[0]) / theta[1]) ** 2 / 2


def range_warning(scale):
    extreme = abs(np.log10(scale)) > 150
    return pytest.warns(RuntimeWarning, match="underflow or overflow") if extreme else nullcontext()


@pytest.mark.parametrize(("shift", "scale"), UNITS)
def test_maximum_likelihood(shift, scale):
    expected = maximum_likelihood(normal, [0, 1], X)
    with range_warning(scale):
        fit = maximum_likelihood(normal, [0, scale], shift + scale * X)
    for method in ("wald", "sandwich", "profile"):
        found = np.subtract(fit.confidence_interval(method=method), [shift, 0]) / scale
        assert_allclose(found, expected.confidence_interval(method=method), atol=5e-4)


@pytest.mark.parametrize(("shift", "scale"), UNITS)
def test_laplace(shift, scale):
    with range_warning(scale):
        fit = laplace_approximation(
            lambda x: -(((x - shift) / scale - 0.2) ** 2) / 2, shift + scale, bounds=[(shift, None)]
        )
    expected = special.log_ndtr(0.2) + np.log(scale * np.sqrt(2 * np.pi))
    assert fit.log_normalizer == pytest.approx(expected, abs=1e-3)
    assert float(str(fit).splitlines()[2].split()[-1]) == pytest.approx(scale, rel=1e-2, abs=0)


def test_an_offset_that_leaves_too_few_digits_is_named():
    with pytest.warns(RuntimeWarning) as caught:
        maximum_likelihood(normal, [0, 1], 1e15 + X)
    assert "Subtract an offset" in str(caught[0].message)


@pytest.mark.parametrize(("scale", "constant"), [(1e-170, 0), (1, 1e20)])
def test_em_notices_a_log_likelihood_that_cannot_change(scale, constant):
    with pytest.warns(RuntimeWarning, match="still changing"):
        fit = expectation_maximization(
            lambda mean: mean,
            lambda missing: (scale + missing) / 2,
            0.0,
            log_likelihood=lambda mean: constant - (mean - scale) ** 2,
        )
    assert not fit.converged


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize(("shift", "scale"), UNITS)
def test_em(shift, scale, accelerate):
    x = shift + scale * X
    fit = expectation_maximization(
        lambda mean: mean,
        lambda missing: (x.mean() + missing) / 2,
        shift,
        log_likelihood=lambda mean: normal([mean, 3 * scale], x),
        accelerate=accelerate,
    )
    assert (fit.estimate - shift) / scale == pytest.approx(X.mean(), abs=1e-3)


def test_a_few_failures_among_very_many_trials():
    assert beta_binomial(10**18 - 3, 10**18).b == 4
    with pytest.raises(ValueError, match="cannot exceed"):
        beta_binomial(10**18 + 1, 10**18)
