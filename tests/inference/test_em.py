"""`expectation_maximization`."""

from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bootmix.inference import expectation_maximization

# Days with 0 to 9 notices of a woman's death in The Times (Hasselblad 1969), a case of slow EM.
DAYS = np.array([162, 267, 271, 185, 111, 61, 27, 8, 3, 1])
DEATHS = np.arange(10)
Theta = namedtuple("Theta", ["p", "rates"])
FORMS = {
    "array": (lambda p, rates: np.r_[p, rates], lambda theta: (theta[0], theta[1:])),
    "named tuple": (Theta, lambda theta: (theta.p, theta.rates)),
    "dict": (lambda p, rates: {"rates": rates, "p": p}, lambda theta: (theta["p"], theta["rates"])),
}


def poisson_mixture(form="array", **options):
    pack, unpack = FORMS[form]

    def joint(theta):
        p, rates = unpack(theta)
        return np.array([p, 1 - p]) * stats.poisson.pmf(DEATHS[:, None], rates)

    def m_step(counts):
        return pack(counts[:, 0].sum() / DAYS.sum(), DEATHS @ counts / counts.sum(axis=0))

    result = expectation_maximization(
        lambda theta: joint(theta) * (DAYS / joint(theta).sum(axis=1))[:, None],
        m_step,
        pack(0.3, np.array([1.0, 2.5])),
        log_likelihood=lambda theta: DAYS * np.log(joint(theta).sum(axis=1)),
        **options,
    )
    return result, np.hstack(unpack(result.estimate))


@pytest.mark.parametrize("form", FORMS)
def test_squarem_reaches_the_published_maximum_sooner(form):
    result, estimate = poisson_mixture(form, accelerate=True, tol=1e-10)
    assert result.converged
    assert_allclose(estimate, [0.3599, 1.2561, 2.6634], atol=1e-4)
    assert result.log_likelihood == pytest.approx(-1989.946, abs=1e-3)
    assert np.diff(result.log_likelihood_trace).min() > -1e-11
    assert result.n_steps < 150


def test_plain_em_warns_when_it_runs_out():
    with pytest.warns(RuntimeWarning, match="did not converge in 150"):
        result, _ = poisson_mixture(max_iter=150)
    assert not result.converged
    assert (result.n_iter, result.n_steps, len(result.log_likelihood_trace)) == (150, 150, 151)


@pytest.mark.parametrize("accelerate", [False, True])
def test_censored_exponential_has_its_closed_form(accelerate):
    times = np.minimum(np.random.default_rng(0).exponential(3, 200), 1)
    events = np.sum(times < 1)
    result = expectation_maximization(
        lambda mean: times.sum() + (200 - events) * mean,
        lambda total: total / 200,
        1,
        log_likelihood=lambda mean: -events * np.log(mean) - times.sum() / mean,
        tol=1e-13,
        accelerate=accelerate,
    )
    assert result.estimate == pytest.approx(times.sum() / events, rel=1e-6)


def test_a_jump_out_of_bounds_is_dropped():
    refused = []

    def log_likelihood(x):
        if x < 0:
            refused.append(x)
            raise ValueError("negative")
        return -x

    result = expectation_maximization(
        lambda x: x,
        lambda x: x - 0.5 * x / (1 + x),
        30.0,
        log_likelihood=log_likelihood,
        accelerate=True,
    )
    assert refused
    assert 0 <= result.estimate < 1e-7


@pytest.mark.parametrize("accelerate", [False, True])
def test_a_faulty_step_warns(accelerate):
    with pytest.warns(RuntimeWarning, match="fell from 1 to 0.75 at EM step 1"):
        expectation_maximization(
            lambda x: x,
            lambda x: (x + 1) / 2,
            0.0,
            log_likelihood=lambda x: 1 - x**2,
            accelerate=accelerate,
        )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"e_step": None}, TypeError, "`e_step` must be callable"),
        ({"tol": -1}, ValueError, "`tol`"),
        ({"max_iter": 0}, ValueError, "`max_iter`"),
        ({"theta0": np.nan}, ValueError, "nan at `theta0`"),
        ({"m_step": lambda x: np.nan}, ValueError, "nan after EM step 1"),
        ({"log_likelihood": lambda x: None}, TypeError, "`log_likelihood` must be numeric"),
    ],
)
def test_bad_input(options, error, message):
    arguments = {"e_step": abs, "m_step": abs, "theta0": 1.0, "log_likelihood": abs}
    with pytest.raises(error, match=message):
        expectation_maximization(**{**arguments, **options})
