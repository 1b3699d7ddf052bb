"""`model_probabilities`, and the picture of them."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bootmix import plot
from bootmix.inference import laplace_approximation, model_probabilities
from bootmix.linear_model import BayesianLinearRegression as Linear
from bootmix.linear_model import BayesianLogisticRegression as Logistic
from bootmix.linear_model import BayesianRidge, Ridge
from bootmix.mcmc import Trace, sequential_monte_carlo

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2))
Y = X[:, 0] + RNG.normal(size=40)
LAPLACE = laplace_approximation(lambda x: -x @ x, [1])


def trace(log_evidence=None, error=None):
    fields = {"log_evidence": log_evidence, "log_evidence_error": error}
    return Trace(np.zeros((1, 1, 1)), np.ones(1), {"x": ()}, **fields)


def log_odds(one, other):
    return np.log(np.divide(*model_probabilities({"one": one, "other": other}).values()))


@given(st.lists(st.floats(-50, 50), min_size=1, max_size=6), st.sampled_from([0, -1e6, 1e4]))
def test_bayes_rule(logs, shift):
    prior = np.arange(1, len(logs) + 1)
    found = model_probabilities(dict(enumerate(np.add(logs, shift))), prior=prior)
    assert list(found) == list(range(len(logs)))
    assert_allclose(list(found.values()), prior * np.exp(logs) / (prior @ np.exp(logs)), 1e-8)


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_a_prior_by_name_and_models_that_are_ruled_out(form):
    results = {"a": 0, "b": np.array(0.0), "c": -np.inf, "d": trace(5, 0.01)}
    found = model_probabilities(results, prior=form({"d": 0, "c": 1, "b": 3, "a": 1}))
    assert found == pytest.approx({"a": 0.25, "b": 0.75, "c": 0, "d": 0})


def test_three_routes_to_one_model_are_equally_probable():
    def log_likelihood(w):
        return stats.norm.logpdf(Y, X @ w).sum()

    sampled = sequential_monte_carlo(log_likelihood, {"w": stats.norm([0, 0])}, rng=0)
    results = {
        "exact": Linear(1, 1, fit_intercept=False).fit(X, Y),
        "laplace": laplace_approximation(
            lambda w: log_likelihood(w) + stats.norm.logpdf(w).sum(), [0, 0]
        ),
        "sampled": sampled,
    }
    assert_allclose(
        list(model_probabilities(results).values()), 1 / 3, 4 * sampled.log_evidence_error
    )


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_bayesian_ridge_has_the_evidence_of_its_precisions(fit_intercept):
    weights = np.arange(40) % 3
    ridge = BayesianRidge(fit_intercept=fit_intercept).fit(X + 3, Y, weights)
    same = Linear(ridge.lambda_, ridge.alpha_, fit_intercept=fit_intercept).fit(X + 3, Y, weights)
    assert log_odds(pickle.loads(pickle.dumps(ridge)), same) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("fit_intercept", "has_scores"), [(True, False), (True, True), (False, True)]
)
def test_a_bayesian_ridge_that_did_not_keep_its_evidence(fit_intercept, has_scores):
    new, old = (
        BayesianRidge(fit_intercept=fit_intercept, compute_score=has_scores).fit(X, Y) for _ in "ab"
    )
    del old._log_marginal, old._count
    assert log_odds(new, old) == pytest.approx(0, abs=1e-3)
    if not fit_intercept:
        old.scores_ = []
        with pytest.raises(ValueError, match="Fit it again"):
            log_odds(new, old)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_released_pickles():
    things = pickle.loads((Path(__file__).parents[1] / "stored/0.1.0/objects.pickle").read_bytes())
    linear, ridge, logistic = (
        next(one for one in things if type(one) is kind)
        for kind in (Linear, BayesianRidge, Logistic)
    )
    assert abs(log_odds(linear, ridge)) < 0.1
    assert log_odds(logistic, logistic) == 0
    for model in linear, ridge, logistic:
        with pytest.raises(ValueError, match="improper"):
            log_odds(model, 0)


@pytest.mark.parametrize(("kind", "y"), [(Linear, Y), (Logistic, Y > 0)])
def test_a_shared_flat_intercept_cancels_inside_any_wrapper(kind, y):
    small, large = kind().fit(X[:, :1], y), make_pipeline(StandardScaler(), kind()).fit(X, y)
    search = GridSearchCV(large, {}, cv=2).fit(X, y)
    for wrapped in large, search, FrozenEstimator(large), FrozenEstimator(large[-1]):
        assert log_odds(small, wrapped) == pytest.approx(
            small.log_evidence_ - large[-1].log_evidence_
        )


@pytest.mark.parametrize(("kind", "y"), [(Linear, Y), (BayesianRidge, Y), (Logistic, Y > 0)])
def test_what_cannot_be_compared(kind, y):
    flat, proper = kind().fit(X, y), kind(fit_intercept=False).fit(X, y)
    flat.set_params(fit_intercept=False)  # which changes nothing until the next fit
    for other in proper, -50, trace(-50, 0.1), LAPLACE:
        with pytest.raises(ValueError, match="'other' is under an improper prior, a flat one"):
            log_odds(other, make_pipeline(flat))
    assert np.isfinite(log_odds(proper, trace(-50, 0.1)))
    with pytest.raises(ValueError, match="fitted to 40 rows and 'other' to 39"):
        log_odds(flat, kind().fit(X[1:], y[1:]))
    with pytest.raises(ValueError, match="no evidence"):
        log_odds(kind(), flat)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_density_is_not_compared_with_a_probability(fit_intercept):
    with pytest.raises(ValueError, match="a continuous y, and that of 'other' is for classes"):
        log_odds(*(kind(fit_intercept=fit_intercept).fit(X, Y > 0) for kind in (Linear, Logistic)))


@pytest.mark.parametrize(
    ("results", "prior", "words"),
    [
        ({}, None, "empty"),
        ({"a": trace()}, None, r"results\['a'\]` is a Trace with no evidence"),
        ({"a": Ridge().fit(X, Y)}, None, "no evidence"),
        ({"a": "1"}, None, "no evidence"),
        ({"a": np.nan}, None, "nan"),
        ({"a": np.inf}, None, "inf"),
        ({"a": replace(LAPLACE, log_normalizer=np.nan)}, None, "nan"),
        ({"a": -np.inf, "b": 0}, [1, 0], "Every model"),
        ({"a": 0}, {"b": 1}, "must have the names"),
        ({"a": 0}, [1, 1], "shape"),
        ({"a": 0, "b": 0}, [2, -1], "non-negative"),
    ],
)
def test_bad_input(results, prior, words):
    with pytest.raises(ValueError, match=words):
        model_probabilities(results, prior=prior)


def test_doubtful_evidences_warn_only_where_that_matters():
    assert log_odds(trace(0, 0.1), trace(0, 0.1)) == 0
    assert log_odds(trace(20, 2), trace(0, 2)) == pytest.approx(20)
    for pair in (trace(0, 0.5), 0), (8, trace(0, 4)):
        with pytest.warns(RuntimeWarning, match="Monte Carlo error leaves the probability"):
            log_odds(*pair)
    with pytest.warns(RuntimeWarning, match="did not converge"):
        log_odds(replace(LAPLACE, converged=False), 0)


def test_the_picture_of_probabilities():
    results = {"a $ b_ $": trace(1, 0.1), "b": LAPLACE, "c": -3}
    chances = model_probabilities(results)
    for given_, has_errors in (results, True), (list(results.values()), True), (chances, False):
        ax = plot.model_comparison(given_)
        ax.figure.draw_without_rendering()
        assert_allclose([bar.get_height() for bar in ax.patches], list(chances.values()))
        assert bool(ax.collections) == has_errors
    low, high = (
        plot.model_comparison({1: trace(0, 0.1), 2: 0}).collections[0].get_segments()[0][:, 1]
    )
    assert_allclose([low, high], stats.logistic.cdf([-0.2, 0.2]))
    with pytest.raises(ValueError, match="improper"):
        plot.model_comparison({"a": BayesianRidge().fit(X, Y), "b": LAPLACE})


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # which ArviZ passes to pandas
def test_the_picture_of_arvizs_table():
    arviz = pytest.importorskip("arviz")
    means = RNG.normal(Y.mean(), 0.2, (4, 500))
    terms = {sd: stats.norm.logpdf(Y, means[..., None], sd) for sd in (1.3, 2, 3)}
    is_arviz_0 = arviz.__version__.startswith("0.")

    def converted(own):
        groups = {"posterior": {"mean": means}, "log_likelihood": {"y": own}}
        return arviz.from_dict(**groups) if is_arviz_0 else arviz.from_dict(groups)

    table = arviz.compare({str(sd): converted(own) for sd, own in terms.items()})
    scores = table["elpd_loo" if is_arviz_0 else "elpd"]
    ax = plot.model_comparison(table[::-1])
    assert_allclose(ax.lines[0].get_ydata().astype(float), scores[::-1])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["3", "2", "1.3"]
    assert ax.collections[-1].get_offsets()[0, 0] == 2
    with pytest.raises(TypeError, match=r"arviz\.compare"):
        plot.model_comparison(table[["rank"]])
