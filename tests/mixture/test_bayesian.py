"""`BayesianGaussianMixture` against scikit-learn's, against known answers, and its additions."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import bootmix
from bootmix import plot
from bootmix.mixture import BayesianGaussianMixture, GaussianMixture
from mixture_cases import blobs, each_kind, unconverged

pytestmark = unconverged
X = blobs(300, 3, 3, separation=2)
BOTH = BayesianGaussianMixture, mixture.BayesianGaussianMixture


def fit_both(rows, **settings):
    settings = {"n_components": 4, "max_iter": 8, "random_state": 0, **settings}
    return [estimator(**settings).fit(rows) for estimator in BOTH]


def assert_same_posterior(ours, theirs, tolerance=1e-8):
    for name in [name for name in vars(theirs) if name.endswith("_") and "engine" not in name]:
        found, expected = (np.array(getattr(model, name), float) for model in (ours, theirs))
        if name.startswith("lower_bound"):  # scikit-learn's tied ones have a spare axis
            expected = expected.reshape(found.shape)
        assert_allclose(found, expected, tolerance, tolerance, err_msg=name, strict=True)


@parametrize_with_checks([BayesianGaussianMixture()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_same_defaults():
    assert BOTH[0]().get_params() == BOTH[1]().get_params() | {"missing": "raise"}


@each_kind
@pytest.mark.parametrize(
    ("init", "prior"),
    [
        ("kmeans", "dirichlet_process"),
        ("kmeans", "dirichlet_distribution"),
        ("k-means++", "dirichlet_process"),
        ("random", "dirichlet_distribution"),
        ("random_from_data", "dirichlet_process"),
    ],
)
def test_same_fit_and_predictions(kind, init, prior):
    ours, theirs = fit_both(
        X, covariance_type=kind, init_params=init, weight_concentration_prior_type=prior, n_init=2
    )
    assert_same_posterior(ours, theirs)
    for method in "predict", "predict_proba", "score_samples", "score":
        assert_allclose(
            getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-8, strict=True
        )
    assert_allclose(ours.sample(9)[0], theirs.sample(9)[0], atol=1e-7)


@each_kind
@pytest.mark.parametrize("d", [1, 9, 60])
def test_given_priors_and_warm_starts(variant, kind, d):
    rows, matrix = blobs(400, d, 3, 3 / np.sqrt(d)), np.eye(d) + 0.5
    priors = {
        "weight_concentration_prior": 0.01,
        "mean_precision_prior": 0.3,
        "mean_prior": np.ones(d),
        "degrees_of_freedom_prior": d - 0.5,
        "covariance_prior": {"diag": matrix[0], "spherical": 0.7}.get(kind, matrix),
    }
    models = fit_both(rows, covariance_type=kind, warm_start=True, max_iter=2, **priors)
    assert_same_posterior(*(model.fit(rows) for model in models))


@pytest.mark.parametrize("settings", [{"max_iter": 0}, {"max_iter": 500}])
def test_no_iterations_and_convergence(settings):
    assert_same_posterior(*fit_both(X, **settings))


@each_kind
def test_float32_gives_scikit_learns_types(kind):
    ours, theirs = fit_both(X.astype(np.float32), covariance_type=kind)
    assert_same_posterior(ours, theirs, 1e-3)
    for name in "means_", "weights_", "precisions_", "mean_prior_", "covariance_prior_":
        assert getattr(ours, name).dtype == getattr(theirs, name).dtype


def test_one_component_has_the_conjugate_posterior():
    model = BayesianGaussianMixture(mean_prior=[0] * 3, covariance_prior=np.eye(3), reg_covar=0)
    n, mean = len(X), X.mean(axis=0)
    scale = np.eye(3) + n * np.cov(X.T, bias=True) + n / (n + 1) * np.outer(mean, mean)
    assert_allclose(model.fit(X).means_[0], n * mean / (n + 1))
    assert_allclose(model.covariances_[0], scale / (n + 3))


@each_kind
def test_integer_weights_equal_repeated_rows(kind):
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    weighted, repeated = (fit_both(X, covariance_type=kind, warm_start=True)[0] for _ in "ab")
    weighted.fit(X, sample_weight=counts)
    assert_same_posterior(weighted, repeated.fit(X.repeat(counts, axis=0)))


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_with_missing_cells_the_bound_rises_and_the_clusters_are_found(variant, kind):
    rows = blobs(600, 3, 2, separation=8)
    holes = np.where(np.random.default_rng(0).random(rows.shape) < 0.2, np.nan, rows)
    settings = {"covariance_type": kind, "missing": "marginalize", "reg_covar": 0, "tol": 0}
    model = BayesianGaussianMixture(n_components=2, max_iter=30, random_state=0, **settings)
    means = np.sort(model.fit(holes).means_, axis=0)
    assert np.diff(model.lower_bounds_).min() > -1e-9
    assert_allclose(means, np.sort([rows[::2].mean(0), rows[1::2].mean(0)], axis=0), atol=0.2)
    assert np.isfinite(model.impute(holes)).all()


@each_kind
def test_a_shift_changes_only_the_means(kind):
    far = X + 1e9
    shifted, near = (
        BayesianGaussianMixture(n_components=5, covariance_type=kind, random_state=0).fit(rows)
        for rows in (far, far - 1e9)
    )
    assert_allclose(shifted.covariances_, near.covariances_, rtol=1e-3, atol=1e-4)


def test_threads_executors_and_verbosity_keep_the_bits(use_threads):
    rows = blobs(20_000, 4, 3, 1)
    settings = {"n_components": 4, "n_init": 2, "max_iter": 5, "random_state": 0}
    with use_threads(1):
        alone = BayesianGaussianMixture(**settings).fit(rows)
    with use_threads(3):
        assert_same_posterior(BayesianGaussianMixture(**settings, verbose=2).fit(rows), alone, 0)
    with ThreadPoolExecutor(2) as pool, bootmix.use_executor(pool):
        assert_same_posterior(BayesianGaussianMixture(**settings).fit(rows), alone, 0)


@pytest.mark.parametrize("estimator", [BayesianGaussianMixture, GaussianMixture])
def test_the_engine_the_warning_and_the_pickle(estimator):
    with pytest.warns(ConvergenceWarning, match="did not converge") as caught:
        model = estimator(n_components=3, max_iter=1).fit(X)
    assert caught[0].filename == __file__
    assert (model.engine_, model.engine_reason_) == ("compiled", None)
    assert b"mixture._" not in (stored := pickle.dumps(model))
    assert pickle.loads(stored).score(X) == model.score(X)


@pytest.mark.parametrize(
    "settings",
    [
        {"weight_concentration_prior_type": "flat"},
        {"weight_concentration_prior": 0},
        {"mean_precision_prior": -1},
        {"mean_prior": [1, 2]},
        {"mean_prior": 1},
        {"degrees_of_freedom_prior": 2},
        {"covariance_prior": np.eye(2)},
        {"covariance_prior": -np.eye(3)},
        {"covariance_prior": [1, 0, 1], "covariance_type": "diag"},
        {"covariance_prior": -1, "covariance_type": "spherical"},
        {"n_components": 301},
    ],
)
def test_bad_settings_get_scikit_learns_error(settings):
    openings = []
    for estimator in BOTH:
        with pytest.raises(ValueError) as caught:
            estimator(**settings).fit(X)
        openings.append(str(caught.value).split()[:4])
    assert openings[0] == openings[1]


def test_the_plots_take_it():
    model = fit_both(X)[0]
    climb, density, ellipses = Figure().subplots(3)
    assert plot.em_log_likelihood(model, ax=climb).get_ylabel() == "lower bound"
    assert_allclose(climb.lines[0].get_ydata(), model.lower_bounds_)
    assert len(plot.mixture_density(model, X, ax=density).lines) == 5
    assert len(plot.mixture_ellipses(model, X, ax=ellipses).lines) == 4


def test_a_changed_weight_prior_needs_a_new_fit():
    model = fit_both(X)[0].set_params(weight_concentration_prior_type="dirichlet_distribution")
    with pytest.raises(ValueError, match="Fit again"):
        model.predict(X)


@each_kind
def test_it_warns_if_reg_covar_swamps_the_data(kind):
    model = BayesianGaussianMixture(n_components=2, covariance_type=kind, random_state=0)
    with pytest.warns(ConvergenceWarning, match="Scale the input data"):
        model.set_params(tol=1).fit(1e-6 * blobs(200, 2, 2))
    model.fit(blobs(200, 2, 2) * [1, 0])  # a constant column loses nothing
