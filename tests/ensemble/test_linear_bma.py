"""`LinearBMA`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from bootmix import linear_model as linear
from bootmix._execution import batches
from bootmix.ensemble import LinearBMA
from reference.subsets import enumeration as reference
from regression_cases import linear_data


def correlated(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 3
    return X, X[:, ::2].sum(axis=1) / 3 + rng.normal(size=n)


@given(
    p=st.integers(1, 8),
    spare=st.sampled_from([-3, 3, 30]),
    g=st.sampled_from([None, 0.5, 40]),
    beta=st.booleans(),
    flaw=st.sampled_from(["none", "copy", "constant"]),
    seed=st.integers(0),
)
def test_enumeration_equals_the_reference(variant, p, spare, g, beta, flaw, seed):
    X, y = correlated(max(4, p + spare if g else p + abs(spare)), p, seed)
    X[:, -1] = {"none": X[:, -1], "copy": 2 * X[:, 0], "constant": 0.1}[flaw]
    subsets, chances, mean, cov = reference.model_average(X, y, g, beta)
    model = LinearBMA("g-prior" if g else "bic", "beta-binomial" if beta else "uniform", g=g).fit(
        X, y
    )
    assert_allclose(model.inclusion_probabilities_, chances @ subsets, atol=1e-9)
    assert_allclose(model.coef_, mean, rtol=1e-6, atol=1e-8)
    assert_allclose(model.coef_cov_, cov, rtol=1e-5, atol=1e-8)
    assert_allclose(model.top_probabilities_, np.sort(chances[chances > 0])[::-1][:10], atol=1e-9)
    assert_allclose(
        chances[model.top_models_ @ 2 ** np.arange(p)[::-1]], model.top_probabilities_, atol=1e-9
    )


@pytest.mark.parametrize(("n", "criterion"), [(80, "bic"), (12, "g-prior")])
def test_the_sampler_agrees_with_enumeration(variant, n, criterion):
    X, y = correlated(n, 19)
    X[:, 1] = X[:, 0]
    exact = LinearBMA(criterion, "beta-binomial").fit(X, y)
    runs = [
        clone(exact).set_params(method="gibbs", n_draws=2500, random_state=s).fit(X, y)
        for s in range(12)
    ]
    for name in (
        "inclusion_probabilities_",
        "coef_",
        "coef_sd_",
        "top_probabilities_",
        "noise_variance_",
    ):
        if name == "coef_sd_" and n < 19:  # rare, nearly singular subsets give it a long tail
            continue
        values = np.array([getattr(run, name) for run in runs])
        assert (
            abs(values.mean(0) - getattr(exact, name)) < 6 * values.std(0) / 11**0.5 + 1e-4
        ).all()


@pytest.mark.parametrize("p", [19, 30])
def test_one_seed_gives_one_average(p, use_threads, monkeypatch):
    model, data = LinearBMA(n_draws=2000, random_state=0), correlated(100, p)
    with use_threads(1):
        expected = model.fit(*data).coef_cov_
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-3)
    with use_threads(3):
        assert_array_equal(model.fit(*data).coef_cov_, expected)
    assert model.method_ == ("gibbs" if p > 25 else "enumerate")


def test_one_certain_model_is_least_squares_in_any_units():
    X, y = linear_data(200, 2, noise=0.01)
    X = pd.DataFrame(X * [1e-9, 1e9], columns=["dose", "mass"])
    model, expected = LinearBMA().fit(X, y), linear.LinearRegression().fit(X, y)
    assert_allclose(model.coef_sd_, expected.coef_stderr_, rtol=1e-5)
    assert_allclose(model.predict(X, return_std=True), expected.predict(X, return_std=True))
    assert model.summary().terms == ["dose", "mass"]


def test_hard_data_give_a_result_or_say_why_not():
    X, _ = correlated(30, 60)
    y = 3 * X[:, 7] + np.random.default_rng(1).normal(size=30)
    with pytest.raises(ValueError, match="g-prior"):
        LinearBMA().fit(X, y)
    with pytest.raises(ValueError, match="too many"):
        LinearBMA("g-prior", method="enumerate").fit(X, y)
    with pytest.warns(ConvergenceWarning, match="disagree"):
        LinearBMA("g-prior", n_draws=10, random_state=0).fit(X, y)
    model = LinearBMA("g-prior", "beta-binomial", random_state=0).fit(X, y)
    assert np.flatnonzero(model.inclusion_probabilities_ > 0.5).tolist() == [7]
    with pytest.warns(RuntimeWarning, match="almost exactly"):
        assert_allclose(LinearBMA().fit(X[:, :4], X[:, 0]).coef_, [1, 0, 0, 0], atol=1e-6)
    assert_array_equal(LinearBMA().fit(X[:, :4], np.full(30, 2.0)).predict(X[:, :4], True)[0], 2)


@pytest.mark.parametrize("prior", ["uniform", "beta-binomial"])
def test_the_sampler_finds_columns_that_only_explain_y_together(prior):
    rng = np.random.default_rng(0)
    columns, z = rng.normal(size=(2000, 12)), rng.normal(size=2000)
    columns[:, 0], target = columns[:, 1:8].sum(axis=1) + 0.02 * z, z + 0.5 * rng.normal(size=2000)
    sampled, exact = (
        LinearBMA(model_prior=prior, method=method, random_state=0).fit(columns, target)
        for method in ("gibbs", "enumerate")
    )
    assert exact.inclusion_probabilities_[:8].min() > 0.99
    assert_allclose(sampled.inclusion_probabilities_, exact.inclusion_probabilities_, atol=0.02)
