"""`LinearBMA` with nearly collinear columns, in any order, and with data far from zero."""

import pickle
from itertools import permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from bootmix._execution import batches
from bootmix.ensemble import LinearBMA
from bootmix.ensemble._subsets import standardised

RNG = np.random.default_rng(0)
YEAR, NOISE = np.linspace(1970, 2020, 100), RNG.normal(size=(100, 20))
Z = (YEAR - YEAR.mean()) / YEAR.std()
Y = Z**3 - Z + 0.3 * RNG.normal(size=100)
POWERS, ONE_HOT = YEAR[:, None] ** np.arange(1, 7), np.eye(3)[np.arange(100) % 3]
SUM = np.c_[NOISE[:, :3], NOISE[:, 0] + NOISE[:, 1]]
TARGET = SUM[:, 3] + NOISE[:, 5]
DESIGNS = {
    "cubic": POWERS[:, :3],
    "quartic": POWERS[:, :4],
    "recent cubic": np.linspace(2010, 2020, 100)[:, None] ** np.arange(1, 4),
    "cubic with copies": np.c_[POWERS[:, :3], POWERS[:, 2], 3 * YEAR],
    "cubic with one-hot": np.c_[POWERS[:, :3], ONE_HOT, NOISE[:, :2], np.ones(100)],
    "tiny part in a sum": np.c_[NOISE[:, :2], Z, SUM[:, 3] + 1e-5 * Z],
}


def average_by_qr(X, y):
    """BIC's inclusion probabilities, and the fitted values' mean and standard deviation."""
    (n, p), X, centred = X.shape, X - X.mean(axis=0), y - y.mean()
    X = X / np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    subsets = np.array(list(product([False, True], repeat=p)))
    subsets = subsets[[np.linalg.svdvals(X[:, s]).min(initial=1) > 1e-12 for s in subsets]]
    fits = []
    for subset in subsets:
        k, q = subset.sum(), np.linalg.qr(X[:, subset])[0]
        rss = np.square(centred - q @ (centred @ q)).sum()
        variances = rss / (n - 1 - k) * (1 / n + np.square(q).sum(axis=1))
        fits.append((-n / 2 * np.log(rss) - k / 2 * np.log(n), q @ (centred @ q), variances))
    scores, means, variances = map(np.array, zip(*fits, strict=True))
    chances = softmax(scores)
    mean = chances @ means
    return chances @ subsets, y.mean() + mean, np.sqrt(chances @ (variances + (means - mean) ** 2))


@pytest.mark.parametrize("name", DESIGNS)
def test_enumeration_equals_a_qr_fit_of_every_subset_in_any_order(variant, name):
    X, rng = DESIGNS[name], np.random.default_rng(1)
    inclusion, mean, sd = average_by_qr(X, Y)
    for order in [rng.permutation(X.shape[1]) for _ in range(8)]:
        model = LinearBMA().fit(X[:, order], Y)
        found = model.predict(X[:, order], return_std=True, include_noise=False)
        assert_allclose(model.inclusion_probabilities_, inclusion[order], atol=1e-7)
        assert_allclose(found[0], mean, atol=1e-5)
        assert_allclose(found[1], sd, rtol=1e-6)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_sampler_agrees_in_any_order(variant, name):
    X, rng, runs = DESIGNS[name], np.random.default_rng(1), []
    for seed in range(12):
        order = rng.permutation(X.shape[1])
        model = LinearBMA(method="gibbs", n_draws=1500, random_state=seed).fit(X[:, order], Y)
        found = model.predict(X[::9, order], return_std=True, include_noise=False)
        runs.append(np.r_[model.inclusion_probabilities_[np.argsort(order)], *found])
    inclusion, mean, sd = average_by_qr(X, Y)
    gaps = np.mean(runs, axis=0) - np.r_[inclusion, mean[::9], sd[::9]]
    assert (abs(gaps) < 6 * np.std(runs, axis=0) / 11**0.5 + 1e-5).all()


@pytest.mark.parametrize("method", ["enumerate", "gibbs"])
def test_a_cubic_in_the_year_is_the_least_squares_cubic(method):
    expected = np.polynomial.Polynomial.fit(YEAR, Y, 3).convert().coef[1:]
    for order in map(list, permutations(range(3))):
        model = LinearBMA(method=method, n_draws=100, random_state=0).fit(POWERS[:, order], Y)
        assert_allclose(model.coef_, expected[order], rtol=1e-7)


@pytest.mark.parametrize("method", ["enumerate", "gibbs"])
@pytest.mark.parametrize("n_rows", [100, 12])
def test_the_factor_gives_what_cross_products_give(variant, method, n_rows, monkeypatch):
    X = np.c_[ONE_HOT, NOISE[:, :12], NOISE[:, 0], np.ones(100)][:n_rows]
    y = TARGET[:n_rows] + X[:, 0]
    options = {"method": method, "n_draws": 4000, "random_state": 0}
    expected = LinearBMA("g-prior", "beta-binomial", **options).fit(X, y)
    monkeypatch.setattr(standardised, "WEAK", 2)
    model = LinearBMA("g-prior", "beta-binomial", **options).fit(X, y)
    assert expected._standardised[1] is None and model._standardised[1] is not None
    tolerance = 1e-7 if method == "enumerate" else 0.05  # the chains start from other subsets
    assert_allclose(
        model.inclusion_probabilities_, expected.inclusion_probabilities_, atol=tolerance
    )
    if method == "enumerate":
        assert_allclose(model.coef_cov_, expected.coef_cov_, atol=1e-6)


@pytest.mark.parametrize("others", [NOISE[:, :2], POWERS[:, :3]], ids=["plain", "cubic"])
def test_exactly_collinear_columns_get_symmetric_results(others):
    two_levels = np.eye(2)[np.arange(100) % 2]
    model = LinearBMA().fit(np.c_[two_levels, others, others[:, -1]], Y + two_levels[:, 0])
    for values in (model.inclusion_probabilities_, abs(model.coef_), model.coef_sd_):
        assert_allclose(values[[0, -1]], values[[1, -2]], rtol=1e-4)
    assert not (model.top_models_[:, :2].all(axis=1) | model.top_models_[:, -2:].all(axis=1)).any()


def test_a_cubic_among_more_columns_than_rows():
    X, y = np.c_[POWERS[::9, :3], NOISE[::9, :13]], Y[::9]
    first, second = (LinearBMA("g-prior").fit(rows, y) for rows in (X, X[:, ::-1]))
    assert_allclose(first.inclusion_probabilities_, second.inclusion_probabilities_[::-1], 1e-6)


@pytest.mark.parametrize("X", [POWERS, POWERS[:, :3].astype(np.float32)], ids=["sextic", "float32"])
def test_it_warns_where_rounding_decides(X):
    with pytest.warns(RuntimeWarning, match="rounding error") as caught:
        assert LinearBMA().fit(X, Y).score(X, Y) > 0.9
    assert caught[0].filename == __file__


@pytest.mark.parametrize("method", ["enumerate", "gibbs"])
def test_one_seed_gives_one_answer_with_a_factor(method, use_threads, monkeypatch):
    model = LinearBMA(method=method, n_draws=2000, random_state=0)
    X = np.c_[POWERS[:, :3], NOISE[:, :16]]
    with use_threads(1):
        expected = model.fit(X, Y).coef_cov_
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-3)
    with use_threads(3):
        assert_array_equal(model.fit(X, Y).coef_cov_, expected)


@pytest.mark.parametrize(
    "X",
    [SUM + 1.7e9, SUM + np.array([1.7e9, 0, 0, 0]), SUM.astype(np.float32), SUM * 1e-100],
    ids=["all shifted", "one shifted", "float32", "small"],
)
def test_a_sum_stays_collinear_when_its_terms_are_rounded(X):
    model, expected = LinearBMA().fit(X, TARGET), LinearBMA().fit(SUM, TARGET)
    assert_allclose(model.inclusion_probabilities_, expected.inclusion_probabilities_, atol=1e-5)
    assert_allclose(model.predict(X, True), expected.predict(SUM, True), atol=1e-5)


@pytest.mark.parametrize("extreme", ["X", "y", "X and y"])
@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_data_whose_squares_are_out_of_range(scale, extreme):
    x_scale, y_scale = (scale if name in extreme else 1 for name in "Xy")
    with pytest.warns(RuntimeWarning, match="`noise_variance_` can underflow") as caught:
        model = LinearBMA().fit(x_scale * SUM, y_scale * TARGET)
    expected = LinearBMA().fit(SUM, TARGET)
    assert caught[0].filename == __file__
    assert_allclose(model.coef_sd_ * (x_scale / y_scale), expected.coef_sd_)
    assert_allclose(
        np.divide(model.predict(x_scale * SUM, True), y_scale), expected.predict(SUM, True)
    )


def test_coefficients_out_of_range_are_refused():
    with pytest.raises(ValueError, match="differ so much in scale"):
        LinearBMA().fit(SUM * 1e-140, TARGET * 1e200)


def test_a_pickle_keeps_the_accurate_standard_deviation():
    model, X = LinearBMA().fit(POWERS[:, :4], Y), POWERS[:, :4]
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X, True), model.predict(X, True))


def test_the_standard_deviation_of_a_far_row_grows_in_proportion():
    rows = SUM[:, :3]
    model = LinearBMA().fit(rows, TARGET)
    near, far = (model.predict(rows * size, return_std=True)[1] for size in (1e20, 1e200))
    assert_allclose(far, near * 1e180)
