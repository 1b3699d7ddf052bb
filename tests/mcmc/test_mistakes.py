"""Common mistakes in a model get a message that names the remedy."""

import inspect
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from bootmix import mcmc
from bootmix.inference import laplace_approximation, maximum_likelihood
from bootmix.mcmc import Trace, metropolis_hastings, nuts, sequential_monte_carlo

X = np.linspace(0, 5, 20)
Y = 2 * np.exp(-3 * X) + 0.3 * np.random.default_rng(0).normal(size=20)
POSITIVE = {"k": (0, None)}
each_sampler = pytest.mark.parametrize("sample", [nuts, metropolis_hastings])


def decay(amp, k):
    return -np.sum((Y - amp * np.exp(-k * X)) ** 2) / 0.18


@each_sampler
@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
@pytest.mark.parametrize(
    ("density", "start", "bounds", "lost"),
    [
        (lambda k: -np.exp(-k), {"k": 1}, POSITIVE, "'k'"),
        (lambda k: -np.exp(k), {"k": -1}, {"k": (None, 0)}, "'k'"),
        (lambda k: -np.log1p(k) / 2, {"k": 1}, POSITIVE, "'k'"),  # which never reaches infinity
        (decay, {"amp": 1, "k": 1}, POSITIVE, "'k'"),
        (lambda k: -(k[0] ** 2), {"k": [0, 1]}, {"k": "ordered"}, r"'k\[1\]'"),
        (lambda x: -np.exp(-x[1]), [1, 1], [(1, 1), (0, None)], "1"),
    ],
)
def test_a_bounded_parameter_that_runs_off_is_named(sample, density, start, bounds, lost):
    with pytest.raises(
        ValueError, match=rf"^Parameters \[{lost}\] ran off.*improper.*prior.*bound"
    ):
        sample(density, start, 500, bounds=bounds, rng=0)


@pytest.mark.parametrize(
    ("density", "end"),
    [(lambda k: -np.log1p(k), "over 1e+300"), (lambda k: -2 * np.log(k) - k, "under 1e-300")],
)
def test_draws_at_the_limits_of_floats_give_the_first_warning(density, end):
    with pytest.warns(RuntimeWarning) as caught:
        nuts(density, {"k": 1}, 500, bounds=POSITIVE, rng=0)
    assert f"['k'] ran off to sizes {end}" in str(caught[0].message)


@each_sampler
def test_a_heavy_tail_has_not_run_off(sample, recwarn):
    trace = sample(lambda k: -1.02 * np.log1p(k), {"k": 1}, 500, bounds=POSITIVE, rng=0)
    assert trace["k"].max() > 1e50
    assert not any("ran off" in str(one.message) for one in recwarn)


@each_sampler
@pytest.mark.parametrize("bounds", [None, POSITIVE])
def test_terms_that_are_not_summed(sample, bounds):
    with pytest.raises((TypeError, ValueError), match=r"not shape \(20,\). Sum it"):
        sample(lambda k: -k * X, {"k": 1}, 10, bounds=bounds)


def test_terms_that_pass_for_blobs():
    sampler = mcmc.EnsembleSampler(8, 1, lambda x: -x[0] * X if x[0] > 0 else -np.inf, rng=0)
    with pytest.raises(ValueError, match=r"^If log_prob_fn returns an array of terms, sum them"):
        sampler.run_mcmc(np.linspace(0.1, 1, 8)[:, None], 100)


@pytest.mark.parametrize("bounds", [None, (-9, 9)])
@pytest.mark.parametrize("fit", [maximum_likelihood, laplace_approximation])
def test_a_negative_log_likelihood(fit, bounds):
    with pytest.warns(RuntimeWarning) as caught:
        fit(lambda x: np.sum((Y - x[0]) ** 2), [0], bounds=bounds)
    assert "Check the sign" in str(caught[0].message)


def test_nan_in_the_data():
    def density(k):
        return -np.sum((np.r_[Y, np.nan] - k) ** 2)

    with pytest.raises(ValueError, match=r"Check the data for NaN.*declare `bounds`"):
        nuts(density, {"k": 1}, 10)
    with pytest.raises(ValueError, match="Check the data for NaN"):
        sequential_monte_carlo(density, {"k": stats.norm()}, rng=0)


def test_a_range_as_a_prior():
    with pytest.raises(TypeError, match=r"one frozen.*uniform\(low, high - low\).*arrays"):
        sequential_monte_carlo(lambda a: -a, {"a": (0, 10)})


@pytest.mark.parametrize("is_bounded", [False, True])
@pytest.mark.parametrize(
    "run", [nuts, metropolis_hastings, maximum_likelihood, laplace_approximation]
)
def test_the_other_kind_of_start(run, is_bounded):
    def notes(function, start, bounds):
        n_draws = [10] * (run in (nuts, metropolis_hastings))
        with pytest.raises(TypeError) as caught:
            run(function, start, *n_draws, bounds=bounds if is_bounded else None)
        return getattr(caught.value, "__notes__", [])

    (note,) = notes(lambda x: -x @ x, {"amp": 1, "k": 1}, POSITIVE)
    assert "['amp', 'k'] as keywords" in note and "start from a vector" in note
    (note,) = notes(decay, [1, 1], (0, None))
    assert "start from a dict" in note
    assert not notes(lambda k: len(k), {"k": 1}, POSITIVE)  # the fault is inside the function


def test_a_function_that_does_not_suit_the_trace():
    with pytest.raises(TypeError, match="`args` fills before the parameters, or pass them by name"):
        nuts(lambda k: -k * k, {"k": 1}, 10, rng=0).map(lambda k, x: k * x, args=(X,))
    with pytest.raises(TypeError, match="start from a dict"):
        nuts(lambda x: -x @ x, [1, 1], 10, rng=0).map(decay)


@pytest.mark.parametrize("diagnostic", [mcmc.rhat, mcmc.ess, mcmc.mcse])
def test_a_trace_in_place_of_its_draws(diagnostic):
    with pytest.raises(TypeError, match=r"`trace.draws`.*`trace.summary\(\)`"):
        diagnostic(Trace(np.zeros((2, 9, 1)), np.ones(2), {"k": ()}))


@each_sampler
def test_the_state_of_a_trace_is_hidden_but_kept(sample):
    assert "_ending" not in f"{inspect.signature(Trace)}{Trace.__doc__}"
    trace = sample(lambda k: -k, {"k": 1}, 10, bounds=POSITIVE, rng=0)
    expected = sample(lambda k: -k, trace, 10, rng=0).draws
    copies = (
        trace.discard(3).thin(4),
        pickle.loads(pickle.dumps(trace)),
        replace(trace, engine=None),
    )
    for copy in copies:
        assert_array_equal(sample(lambda k: -k, copy, 10, rng=0).draws, expected)
