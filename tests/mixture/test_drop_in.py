"""`GaussianMixture` against scikit-learn's."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets, mixture
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from bootmix.mixture import GaussianMixture
from mixture_cases import ATTRIBUTES, assert_same_fit, blobs, each_kind, given_start, unconverged

X = blobs(900, 3, 4, separation=1.5)
BOTH = (GaussianMixture, mixture.GaussianMixture)


def fit_both(X, **settings):
    return [estimator(**{"random_state": 0, **settings}).fit(X) for estimator in BOTH]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([GaussianMixture(), GaussianMixture(missing="marginalize")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_same_defaults():
    assert GaussianMixture().get_params() == {
        **mixture.GaussianMixture().get_params(),
        "missing": "raise",
    }


@each_kind
@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("n_init", [1, 3])
def test_same_fit_and_predictions(kind, init, n_init):
    ours, theirs = fit_both(
        X, n_components=4, covariance_type=kind, init_params=init, n_init=n_init
    )
    assert_same_fit(ours, theirs)
    for method in (
        "predict",
        "predict_proba",
        "score_samples",
        "score",
        "bic",
        "aic",
        "fit_predict",
    ):
        assert_allclose(
            getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-8, strict=True
        )
    assert_allclose(ours.sample(9)[0], theirs.sample(9)[0], atol=1e-7)


@each_kind
@pytest.mark.parametrize(
    "data", [datasets.load_iris().data, blobs(40_000, 6, 3)], ids=["iris", "large"]
)
def test_same_fit_on_other_data(kind, data):
    assert_same_fit(*fit_both(data, n_components=3, covariance_type=kind))


@each_kind
@pytest.mark.parametrize("init", ["kmeans", "random_from_data"])
@pytest.mark.parametrize("left_out", [None, "weights_init", "means_init", "precisions_init"])
def test_given_starts(kind, init, left_out):
    settings = given_start(X, 3, kind, init_params=init)
    settings.pop(left_out, None)
    assert_same_fit(*fit_both(X, **settings))


@unconverged
@each_kind
def test_warm_start(kind):
    models = fit_both(
        X, n_components=4, covariance_type=kind, warm_start=True, max_iter=2, n_init=2
    )
    for _ in range(4):
        assert_same_fit(*(model.fit(X) for model in models))
    with pytest.raises(ValueError, match="features"):
        models[0].fit(X[:, :2])


def test_no_iterations():
    assert_same_fit(*fit_both(X, n_components=3, max_iter=0, n_init=2))


def test_a_shared_random_state_moves_on_alike():
    states = [np.random.RandomState(1) for _ in BOTH]
    for estimator, state in zip(BOTH, states, strict=True):
        estimator(3, n_init=2, random_state=state).fit(X)
    assert states[0].uniform() == states[1].uniform()


@pytest.mark.parametrize("verbose", [1, 2])
def test_verbose(capsys, verbose):
    printed = []
    for estimator in BOTH:
        estimator(4, n_init=2, verbose=verbose, verbose_interval=2, random_state=0).fit(X)
        printed.append(re.sub(r"lapse \S+", "", capsys.readouterr().out))
    assert printed[0] == printed[1]


def test_warns_without_convergence():
    with pytest.warns(ConvergenceWarning, match="did not converge") as caught:
        GaussianMixture(4, max_iter=1).fit(X)
    assert caught[0].filename == __file__


@each_kind
def test_float32_in_and_out(kind):
    single = X.astype(np.float32)
    ours, exact = (
        GaussianMixture(4, covariance_type=kind, random_state=0).fit(x)
        for x in (single, single.astype(float))
    )
    for name in ATTRIBUTES:
        expected = getattr(exact, name).astype(np.float32)
        assert_allclose(getattr(ours, name), expected, rtol=2e-5, atol=2e-6, strict=True)
    assert ours.predict_proba(single).dtype == ours.score_samples(single).dtype == np.float32
    assert_allclose(ours.score_samples(single), exact.score_samples(single), rtol=1e-5)


WHOLE = np.round(X * 1000)
FORMS = {
    "list": WHOLE.tolist(),
    "integers": WHOLE.astype(np.int16),
    "DataFrame": pd.DataFrame(WHOLE, columns=list("abc")),
    "Fortran": np.asfortranarray(WHOLE),
    "strided": np.repeat(WHOLE[::-1], 2, axis=1)[::-1, ::2],
    "big-endian": WHOLE.astype(">f8"),
    "unaligned, read-only": np.frombuffer(b"\0" + WHOLE.tobytes(), offset=1).reshape(X.shape),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_data_as_users_hold_it(form):
    held, clean = (GaussianMixture(4, random_state=0).fit(x) for x in (form, WHOLE))
    assert_same_fit(held, clean, tolerance=1e-12)
    assert held.bic(form) == pytest.approx(clean.bic(WHOLE))


def test_attributes_set_by_hand_with_a_lower_factor():
    fitted = GaussianMixture(3, random_state=0).fit(X)
    model = GaussianMixture(3)
    model.weights_, model.means_ = fitted.weights_, fitted.means_
    model.precisions_cholesky_ = np.linalg.cholesky(fitted.precisions_)
    assert_allclose(model.score_samples(X), fitted.score_samples(X))
    with pytest.raises(ValueError, match="mixture has 3"):
        model.predict(X[:, :2])
    with pytest.raises(ValueError, match="do not describe"):
        model.set_params(covariance_type="diag").predict(X)


def test_pipeline_grid_search_and_pickle():
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(random_state=0))
    data = blobs(300, 2, 3, separation=8)
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 3]}).fit(data)
    assert search.best_estimator_[-1].n_components == 3
    assert pickle.loads(pickle.dumps(search)).score(data) == search.score(data)


@pytest.mark.parametrize(
    "settings",
    [
        *(
            {name: -1}
            for name in ("n_components", "tol", "reg_covar", "max_iter", "n_init", "verbose")
        ),
        {"covariance_type": "round"},
        {"init_params": "best"},
        {"random_state": "a"},
        {"n_components": 901},
        {"weights_init": [0.5, 0.6]},
        {"weights_init": [1.5, -0.5]},
        {"weights_init": [1.0]},
        {"means_init": np.ones((2, 2))},
        {"precisions_init": -np.ones((2, 3, 3))},
        {"precisions_init": [np.eye(3) + np.eye(3, k=1) / 9] * 2},
        {"precisions_init": [1, 0], "covariance_type": "spherical"},
    ],
)
def test_bad_settings_get_scikit_learns_error(settings):
    openings = []
    for estimator in BOTH:
        with pytest.raises(ValueError) as caught:
            estimator(**{"n_components": 2, **settings}).fit(X)
        openings.append(str(caught.value).split()[:7])
    shorter = min(map(len, openings))  # ours may go on to give a remedy
    assert len({" ".join(words[:shorter]).rstrip(".") for words in openings}) == 1


def test_not_fitted():
    with pytest.raises(NotFittedError):
        GaussianMixture().impute(X)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("criterion", ["bic", "aic"])
def test_a_criterion_counts_a_row_as_often_as_its_weight(criterion, kind):
    fits = fit_both(X, n_components=2, covariance_type=kind)
    ours, theirs = (getattr(model, criterion) for model in fits)
    counts = np.arange(len(X)) % 4
    rows = np.where(counts[:, None], X, 1e200)
    assert ours(rows, sample_weight=counts) == pytest.approx(theirs(X.repeat(counts, axis=0)))
