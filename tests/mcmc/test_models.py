"""The fully compiled samplers: for mixtures, and for linear and logistic regression."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, softmax

from bootmix._execution import batches
from bootmix._execution.checkpoint_format import stored_settings
from bootmix.linear_model import LinearRegression
from bootmix.mcmc import ess, sample_linear_regression, sample_logistic_regression, sample_mixture
from bootmix.mcmc._models import regression
from bootmix.mcmc._models.relabel import relabel
from reference.linear import with_ones
from reference.mcmc import regressions as reference
from reference.mcmc.allocations import mixture_sweeps
from regression_cases import class_data, linear_data
from sampling_harness import assert_calibrated, assert_mean, assert_same_moments, short_run

each_method = pytest.mark.parametrize("method", ["metropolis", "gibbs"])
ONE_CHAIN = {"n_chains": 1, "n_warmup": 100, "thin": 20}  # for 19 nearly independent draws


def take(sampler, count):
    return np.array(list(islice(sampler, 100, 100 + count)))[None]


def two_clusters(n, d, gap=6.0):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)) @ (np.eye(d) + 0.3) + gap * (np.arange(n) % 3 == 0)[:, None]


@pytest.mark.parametrize("shape", [(15, 3), (6, 8)], ids=["tall", "wide"])
def test_linear_equals_the_reference(variants, shape):
    (X, y), d = linear_data(*shape), shape[1]
    mean, cov = np.linspace(-1, 1, d), 0.3 * np.eye(d) + 0.1
    prior = np.append(mean, 0), np.pad(np.linalg.inv(cov), (0, 1))
    twin = reference.linear_steps(
        np.c_[X, np.ones(len(X))], y, *prior, 6, 4, np.random.default_rng(0)
    )
    options = {"prior_mean": mean, "prior_cov": cov, "noise_prior": (6, 4)}
    expected = take(twin, 4000)
    for _ in variants():
        assert_same_moments(sample_linear_regression(X, y, 5000, rng=0, **options).draws, expected)


@pytest.mark.parametrize("scale", [1, 1e-8, 1e12])
def test_the_default_linear_prior_gives_the_classical_answer_in_any_units(scale):
    X, y = linear_data(100, 3)
    X, y = X * [1, scale, 1], y / scale
    trace, model = sample_linear_regression(X, y, 5000, rng=0), LinearRegression().fit(X, y)
    t = (trace["coef"] - model.coef_) / model.coef_stderr_
    assert_mean(t, 0)
    assert_mean(t**2, 96 / 94)
    assert_mean(trace["intercept"], model.intercept_)


def test_linear_is_calibrated():
    rng, X, ranks = np.random.default_rng(0), linear_data(5, 2)[0], []
    for _ in range(500):
        coef, variance = rng.normal(1, 2, 2), 2 / rng.gamma(3)
        y = X @ coef + rng.normal(0, np.sqrt(variance), 5)
        options = {"fit_intercept": False, "prior_mean": 1, "prior_cov": 4, "noise_prior": (3, 2)}
        draws = sample_linear_regression(X, y, 19, rng=rng, **options, **ONE_CHAIN).draws[0]
        ranks.append((draws < [*coef, variance]).sum(axis=0))
    assert_calibrated(ranks, 19)


@each_method
@pytest.mark.parametrize("n", [12, 128, 150])
def test_logistic_equals_quadrature(variant, method, n):
    X, y = class_data(n, 1)
    trace = sample_logistic_regression(X, y, 4000, method=method, prior_mean=1, prior_cov=2, rng=0)
    centre, spread = trace.draws.mean(axis=(0, 1)), np.cov(trace.draws[0].T)
    grid = centre + np.mgrid[-9:9:0.15, -9:9:0.15].reshape(2, -1).T @ np.linalg.cholesky(spread).T
    design = np.c_[X, np.ones(n)]
    mass = softmax(reference.logistic_log_posterior(grid, design, y, 1, np.diag([0.5, 0])))
    for power in (1, 2):
        assert_mean((trace.draws - centre) ** power, mass @ (grid - centre) ** power)


@each_method
def test_logistic_equals_the_reference(variants, method):
    X, y = class_data(150, 3)
    mean, cov = np.linspace(-1, 1, 3), 0.3 * np.eye(3) + 0.1
    prior = np.append(mean, 0), np.pad(np.linalg.inv(cov), (0, 1))
    dof = 8 if method == "metropolis" else 0
    twin = reference.logistic_steps(
        np.c_[X, np.ones(150)], y, *prior, dof, np.random.default_rng(0)
    )
    expected, options = take(twin, 2500), {"prior_mean": mean, "prior_cov": cov, "method": method}
    for _ in variants():
        draws = sample_logistic_regression(X, y, 2500, rng=0, **options).draws
        assert_same_moments(draws, expected)
        if dof:  # the rate of moves depends on the proposal, as the posterior does not
            assert_same_moments(
                *(1.0 * (np.diff(x[..., :1], axis=1) != 0) for x in (draws, expected))
            )


@each_method
def test_logistic_is_calibrated(method):
    rng, X, ranks = np.random.default_rng(0), with_ones(class_data(20, 2)[0] - 2), []
    while len(ranks) < 300:
        coef = rng.normal(0, 1.5, 3)
        y = rng.random(20) < expit(X @ coef)
        if 0 < y.mean() < 1:  # selecting on the data leaves the posterior as it is
            options = {"method": method, "fit_intercept": False, "prior_cov": 2.25}
            draws = sample_logistic_regression(X, y, 19, rng=rng, **options, **ONE_CHAIN).draws[0]
            ranks.append((draws < coef).sum(axis=0))
    assert_calibrated(ranks, 19)


def test_the_logistic_methods_agree_on_many_rows():
    X, y = class_data(2200, 2)
    methods = ("metropolis", "gibbs")
    assert_same_moments(
        *(sample_logistic_regression(X, y, 1500, method=m, rng=0).draws for m in methods)
    )


@short_run
def test_polya_gamma_chains_do_not_magnify_rounding_errors(variants):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y, options = X[:, 0] + X[::-1, 1] > 2.5, {"n_draws": 500, "method": "gibbs", "rng": 0}
    nudged = sample_logistic_regression(X * (1 + 1e-15), y, **options).draws
    for _ in variants():
        assert_allclose(sample_logistic_regression(X, y, **options).draws, nudged, atol=1e-9)


def test_over_relaxation_raises_the_effective_size(monkeypatch):
    X, y = class_data(200, 3)
    relaxed = sample_logistic_regression(X, y, 4000, method="gibbs", rng=0).draws
    monkeypatch.setattr(regression, "best_reflection", lambda *_: 0)
    plain = sample_logistic_regression(X, y, 4000, method="gibbs", rng=0).draws
    assert ess(relaxed).min() > 1.4 * ess(plain).min()


@short_run
def test_a_polya_gamma_checkpoint_keeps_to_its_version_of_the_draws(monkeypatch, tmp_path):
    X = np.sin(np.arange(1, 601.0).reshape(300, 2) ** 2)
    y = X[:, 0] + np.cos(np.arange(300.0) ** 3) > 0

    def run(n_draws, name=None):
        options = {"method": "gibbs", "n_warmup": 5, "checkpoint": name and tmp_path / name}
        return sample_logistic_regression(X, y, n_draws, rng=0, **options).draws

    with monkeypatch.context() as patch:
        patch.setattr(regression, "POLYA_GAMMA_DRAWS", 1)
        run(20, "old")
    run(20, "new")
    assert "draws" not in stored_settings(tmp_path / "old")
    first_version = [1.7300632458585392, -0.12185307049366383, -0.45970453897789976]
    assert_allclose(run(40, "old")[0, -1], first_version, rtol=1e-8)
    assert_array_equal(run(40, "new"), run(40))
    assert not np.allclose(run(40)[0, -1], first_version)


def test_the_logistic_methods_agree_on_many_predictors():
    X, y = class_data(300, 13)
    labels = np.array(["no", "yes"])[y]
    first = sample_logistic_regression(X, labels, 8000, rng=0)
    assert first.acceptance_rate.min() > 0.3
    assert_same_moments(
        first.draws, sample_logistic_regression(X, y, 1000, method="gibbs", rng=0).draws
    )


def test_mixture_equals_the_reference(variants):
    X, cov, scale = two_clusters(140, 2, gap=8), np.array([[9.0, 2], [2, 4]]), np.eye(2) + 0.5
    start = np.full(2, 0.5), np.array([[0.0, 0], [8, 8]]), np.array([np.eye(2)] * 2)
    twin = mixture_sweeps(X, *start, (3, np.ones(2), cov, 5, scale), np.random.default_rng(0))
    prior = {"prior_mean": 1, "prior_cov": cov, "covariance_dof": 5, "covariance_scale": scale}
    expected = take(twin, 1600)
    for _ in variants():
        trace = sample_mixture(X, 2, 3000, weight_concentration=3, rng=0, **prior)
        assert_same_moments(trace.draws, expected)


def test_mixture_is_calibrated():
    """On overlapping components, for quantities that their labels cannot change."""

    def features(weights, means, variances):
        density = np.sum(weights * stats.norm.pdf(0.5, means, np.sqrt(variances)), axis=-1)
        return np.array([weights.max(-1), means.min(-1), variances.max(-1), density])

    rng, ranks = np.random.default_rng(0), []
    prior = {"prior_mean": 0, "prior_cov": 4, "covariance_dof": 6, "covariance_scale": 4}
    for _ in range(400):
        truth = rng.dirichlet([2] * 3), rng.normal(0, 2, 3), 2 / rng.gamma(3, size=3)
        labels = rng.choice(3, 12, p=truth[0])
        x = rng.normal(truth[1][labels], np.sqrt(truth[2][labels]))
        trace = sample_mixture(x, 3, 19, weight_concentration=2, rng=rng, **prior, **ONE_CHAIN)
        drawn = features(*(trace[name].reshape(19, 3) for name in trace.blocks))
        ranks.append((drawn < features(*truth)[:, None]).sum(axis=1))
    assert_calibrated(ranks, 19)


def test_a_means_variance_shrinks_with_its_count():
    x = two_clusters(90, 1, gap=50).ravel()
    fixed = {"weights": [0.4, 0.6], "covariances": [1.5, 1.5]}
    trace = sample_mixture(x, 2, 4000, prior_mean=0, prior_cov=1e8, rng=0, **fixed)
    means = np.sort(trace["means"][..., 0], axis=2) - [x[x < 25].mean(), x[x > 25].mean()]
    assert_mean(means**2, [1.5 / 60, 1.5 / 30])
    assert (trace["weights"] == [0.4, 0.6]).all() and (trace["covariances"] == 1.5).all()


@short_run
def test_fixed_components_keep_their_places_and_find_their_rows():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 3, 800), rng.normal(30, 0.5, 200)]
    for seed in range(4):
        for fixed in ({"means": [30, 0]}, {"weights": [0.2, 0.8]}, {"covariances": [0.25, 9]}):
            trace = sample_mixture(x, 2, 200, rng=seed, **fixed)
            assert_allclose(trace["means"].mean(axis=(0, 1)).ravel(), [30, 0], atol=0.3)


def test_label_switching_is_undone():
    rng = np.random.default_rng(0)
    weights = rng.dirichlet([30, 50, 20], (2, 300))
    means = rng.normal([[0], [0.5], [5]], 0.4, (2, 300, 3, 1))  # the first two overlap
    variances = rng.lognormal(np.log([1, 16, 1]), 0.1, (2, 300, 3))[..., None, None]
    chains, draws = np.ogrid[:2, :300]
    order = rng.permuted(np.tile(range(3), (2, 300, 1)), axis=2)
    mixed = [
        block[chains[..., None], draws[..., None], order] for block in (weights, means, variances)
    ]
    relabel(*mixed, [])
    assert_array_equal(mixed[1], means)
    assert_array_equal(mixed[2], variances)


X, Y = class_data(200, 2)
MODELS = {
    "mixture": lambda X, **options: sample_mixture(X, 2, 600, **options),
    "linear": lambda X, y=Y, **options: sample_linear_regression(X, y, 20_000, **options),
    "logistic": lambda X, y=Y, **options: sample_logistic_regression(X, y, 2000, **options),
    "polya-gamma": lambda X, y=Y, **options: sample_logistic_regression(
        X, y, 100, method="gibbs", **options
    ),
}
DATA = np.round(4 * X + 40 * (np.arange(200) % 2)[:, None])


@pytest.mark.parametrize("name", MODELS)
@short_run
def test_one_seed_gives_one_answer(name, use_threads, monkeypatch):
    with use_threads(1):
        expected = MODELS[name](DATA, rng=1).draws
    monkeypatch.setattr(batches, "BATCH_SECONDS", 2e-3)
    with use_threads(3):
        assert_array_equal(MODELS[name](DATA, rng=1).draws, expected)


@pytest.mark.parametrize("name", MODELS)
@short_run
def test_data_as_users_hold_it(name):
    expected = MODELS[name](DATA, rng=1).draws
    strided = DATA.repeat(2, axis=1)[:, ::2]
    strided.flags.writeable = False
    for data in (DATA.tolist(), pd.DataFrame(DATA.astype(int)), np.float32(DATA), strided):
        assert_allclose(MODELS[name](data, rng=1).draws, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mixture", {"weights": [0.5, 0.6]}, "sum to 1"),
        ("mixture", {"means": [1, 2]}, "`means` must have shape"),
        ("mixture", {"covariances": np.ones((2, 2, 2))}, "positive-definite"),
        ("mixture", {"covariance_dof": 1}, "at least 2"),
        ("mixture", {"weight_concentration": 0}, "must be positive"),
        ("mixture", {"X": DATA[:1]}, "minimum of 2"),
        ("linear", {"noise_prior": (0, 1)}, "`noise_prior`"),
        ("linear", {"prior_cov": -1}, "positive-definite"),
        ("linear", {"y": Y[1:]}, "inconsistent"),
        ("logistic", {"y": np.arange(200) % 3}, "two classes"),
        ("logistic", {"y": 0 * Y}, "only one class"),
        ("logistic", {"method": "nuts"}, "`method`"),
        *[(name, {"X": DATA * np.nan}, "NaN") for name in MODELS],
    ],
)
def test_bad_input_is_named(name, options, message):
    with pytest.raises(ValueError, match=message):
        MODELS[name](**{"X": DATA, **options})


@pytest.mark.parametrize("dof", [None, 50])
def test_the_default_prior_leaves_a_narrow_component_narrow(dof):
    x = np.random.default_rng(0).normal([0, 50], [0.01, 10], (300, 2))
    variances = sample_mixture(x.ravel(), 2, 500, covariance_dof=dof, rng=0)["covariances"]
    assert_allclose(variances[:, :, 0].mean(), x[:, 0].var(), rtol=0.02)


@pytest.mark.parametrize("sample", [sample_linear_regression, sample_logistic_regression])
def test_an_intercept_among_the_columns_is_free_under_the_default_prior(sample):
    rng = np.random.default_rng(0)
    t, group = rng.normal(2000, 1, 600), np.arange(600) % 2
    y = rng.random(600) < expit(1.5 * (t - 2000))
    expected = sample(np.c_[t, group], y, 2000, rng=0)["coef"][..., 0]
    for level in (1 + 0 * t, 1 - group):
        slope = sample(np.c_[t, group, level], y, 2000, fit_intercept=False, rng=0)["coef"][..., 0]
        assert abs(slope.mean() - expected.mean()) < 0.15 * expected.std()


def test_a_poor_proposal_names_the_remedy():
    with pytest.warns(RuntimeWarning) as caught:
        sample_logistic_regression(*class_data(60, 40), 500, rng=0)
    assert "method='gibbs'" in str(caught[0].message)
