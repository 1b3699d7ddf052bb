"""scikit-learn's metrics, recorded and compared with scikit-learn."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LinearRegression

from bootmix.stats import Bayesian, auc, bootstrap
from graph_harness import Recorded, assert_compiles, refusal

RNG = np.random.default_rng(0)
N = 60
WEIGHTS = RNG.integers(4, size=N) * RNG.random(N)
X, SCORES = RNG.normal(size=N), RNG.random(N).round(1)
BINARY = (RNG.random(N) < SCORES).astype(int)
CALLED = (SCORES > 0.5).astype(int)
LONE = (np.arange(N) == 7).astype(int)
MULTILABEL = RNG.random((2, N, 3)) < [0.5, 0.3, 0.03]
PROBABILITIES = RNG.multinomial(10, [0.25] * 4, N) / 10
FOUR = np.arange(N) % 4
RARE_FOUR = np.where(LONE, 1, RNG.choice([0, 2, 3], N))
NAMES = np.array(["owl", "cat", "horse", "bee", "dog", "ant"])


def labels_of(k):
    """One class is in a single row, and so is missing from many resamples."""
    true = RNG.choice([0, *range(2, k)], N)
    pred = np.where(RNG.random(N) < 0.6, true, RNG.permutation(true))
    return np.where(LONE, 1, true), pred


LABELS = {k: labels_of(k) for k in (2, 4, 6, 12, 25)}


def compiles(function, true, pred, least_share=0.9, **options):
    """With and without weights."""
    limits = {"least_share": least_share, "count": 6}
    assert_compiles(partial(function, **options), true, pred, **limits)
    assert_compiles(
        lambda t, p, w: function(t, p, sample_weight=w, **options), true, pred, WEIGHTS, **limits
    )


OF_LABELS = [
    metrics.accuracy_score,
    metrics.hamming_loss,
    metrics.balanced_accuracy_score,
    metrics.matthews_corrcoef,
    metrics.cohen_kappa_score,
    partial(metrics.zero_one_loss, normalize=False),
    partial(metrics.balanced_accuracy_score, adjusted=True),
    partial(metrics.cohen_kappa_score, weights="linear"),
    partial(metrics.cohen_kappa_score, weights="quadratic"),
    partial(metrics.f1_score, average="macro"),
    partial(metrics.precision_score, average="macro", zero_division=1),
    partial(metrics.recall_score, average="macro", zero_division=np.nan),
    partial(metrics.precision_score, average="weighted", zero_division=np.nan),
    partial(metrics.fbeta_score, average="weighted", beta=2),
    partial(metrics.jaccard_score, average="micro"),
]


@pytest.mark.parametrize("k", [4, 6, 12, 25])
@pytest.mark.parametrize("function", OF_LABELS)
def test_labels_with_a_rare_class(function, k):
    compiles(function, *LABELS[k])


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: NAMES[y],
        lambda y: NAMES.astype(object)[y],
        lambda y: y * 3.0 - 4,
        lambda y: y * 10**9,
        lambda y: (y * 40 - 100).astype(np.int8),
        lambda y: y.astype(np.uint64),
        lambda y: y > 2,
        lambda y: y[:, None],
    ],
)
def test_types_of_label(convert):
    compiles(metrics.cohen_kappa_score, *map(convert, LABELS[6]), weights="linear")


@pytest.mark.parametrize(
    "convert", [np.array, lambda y: y.astype(str), lambda y: y.astype(str).astype(object)]
)
def test_classes_that_a_sample_of_the_rows_misses(convert):
    true = RNG.choice([10**3, 10**8], 3000)
    true[[5, 900, 2001]] = 7, 10**6, 10**9
    function = partial(metrics.cohen_kappa_score, weights="linear")
    assert_compiles(function, convert(true), convert(np.sort(true)), count=2)


@pytest.mark.parametrize("k", [5, 3000])
def test_long_columns_of_text(k):
    """Among 3,000 labels, some share a hash."""
    rng = np.random.default_rng(1)
    names = rng.integers(10**9, size=k).astype("U9")
    function = partial(metrics.f1_score, average="macro")
    assert_compiles(function, *rng.choice(names, (2, 12_000)), count=1)


@pytest.mark.parametrize("k", [4, 6, 25])
@pytest.mark.parametrize("labels", [[3, 1, 0], [2, 99, 0, 1, 3], list(range(20))])
def test_listed_labels(labels, k):
    for average in (None, "micro", "macro", "weighted"):
        compiles(metrics.f1_score, *LABELS[k], labels=labels, average=average, zero_division=1)
    for weights in (None, "quadratic"):
        compiles(metrics.cohen_kappa_score, *LABELS[k], 0.5, labels=labels, weights=weights)
    compiles(metrics.confusion_matrix, *LABELS[k], labels=labels, normalize="true")


@pytest.mark.parametrize("k", [2, 6, 25])
def test_results_with_an_item_for_each_class(k):
    for normalize in (None, "pred", "all"):
        compiles(metrics.confusion_matrix, *LABELS[k], 0.1, normalize=normalize)
    compiles(metrics.precision_recall_fscore_support, *LABELS[k], 0.1, beta=0.5)


@pytest.mark.parametrize(
    "function",
    [metrics.precision_score, metrics.recall_score, metrics.f1_score, metrics.jaccard_score],
)
def test_binary_labels(function):
    compiles(function, BINARY, CALLED > 0, pos_label=0)
    compiles(function, *LABELS[2], zero_division=1)
    compiles(function, NAMES[LONE], NAMES[LONE[::-1]], pos_label="cat")


@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted", "samples"])
def test_multilabel(average):
    compiles(metrics.f1_score, *MULTILABEL, average=average, zero_division=np.nan)
    compiles(metrics.jaccard_score, *MULTILABEL * 1.0, average=average, labels=[2, 0])
    if average != "samples":
        compiles(metrics.roc_auc_score, MULTILABEL[0], PROBABILITIES[:, :3], average=average)
        compiles(
            metrics.average_precision_score, MULTILABEL[0], PROBABILITIES[:, :3], average=average
        )


def test_multilabel_errors():
    for function in (metrics.accuracy_score, metrics.hamming_loss, metrics.zero_one_loss):
        compiles(function, *MULTILABEL * 1)
        compiles(function, *MULTILABEL)


@pytest.mark.parametrize(
    "function",
    [
        lambda y, x: metrics.f1_score(y, x > np.median(x)),
        lambda y, x: metrics.matthews_corrcoef(y, (x > x.mean()).astype(int)),
        lambda y, x: metrics.confusion_matrix(y, x > x.mean(), sample_weight=x * x).ravel(),
        lambda y, x: metrics.accuracy_score(NAMES[y], np.where(x > x.mean(), "cat", "owl")),
        lambda y, x: metrics.f1_score(y, np.sign(x - x.mean()), average="macro"),
        lambda y, x: metrics.recall_score(y[x > x.mean()], (x > 1)[x > x.mean()]),
        lambda y, x: metrics.confusion_matrix((y + 2 * (x > 1))[x < 1], y[x < 1]),
        lambda y, x: metrics.roc_auc_score(x > np.median(x), y - x / x.std()),
        lambda y, x: metrics.accuracy_score(BINARY[:40], y[:40]),
        lambda y, x: metrics.r2_score(x, x.mean() + y),
        lambda y, x: metrics.log_loss(y, np.full(len(y), y.mean())),
        lambda y, x: auc(x > x.mean(), y) + auc(np.sign(x - x.mean()), y),
    ],
)
def test_computed_arguments(function):
    assert_compiles(function, BINARY, X)


@pytest.mark.parametrize("true", [BINARY, LONE, BINARY > 0, 2.0 * BINARY - 1])
def test_binary_scores(true):
    share = 0.1 if true is LONE else 0.9
    for function in (
        metrics.roc_auc_score,
        metrics.average_precision_score,
        metrics.brier_score_loss,
    ):
        compiles(function, true, SCORES)
    compiles(metrics.roc_auc_score, true, SCORES, share * (true is not LONE), max_fpr=0.3)
    compiles(metrics.log_loss, true, SCORES, share)
    compiles(metrics.top_k_accuracy_score, true, SCORES, share, k=1)
    compiles(metrics.top_k_accuracy_score, true, X, share, k=1)


def test_binary_scores_of_other_labels():
    compiles(metrics.roc_auc_score, NAMES[BINARY], CALLED)
    compiles(metrics.average_precision_score, NAMES[BINARY], CALLED > 0, pos_label="owl")
    compiles(metrics.brier_score_loss, NAMES[BINARY], SCORES, pos_label="owl", scale_by_half=False)
    compiles(metrics.brier_score_loss, LONE + 1, SCORES, 0.1)
    compiles(metrics.log_loss, LONE, SCORES, labels=[0, 1], normalize=False)
    assert_compiles(metrics.log_loss, BINARY, SCORES.astype(np.float32), rtol=1e-6)


@pytest.mark.parametrize(
    ("true", "labels", "share"),
    [(FOUR, None, 0.9), (RARE_FOUR, None, 0.1), (RARE_FOUR, [0, 1, 2, 3], 0.9)],
)
def test_tables_of_scores(true, labels, share):
    data, area = (true, PROBABILITIES), partial(metrics.roc_auc_score, labels=labels)
    for function in (metrics.log_loss, metrics.brier_score_loss, metrics.top_k_accuracy_score):
        compiles(function, *data, share, labels=labels)
    for average in (None, "micro", "macro", "weighted"):
        compiles(area, *data, share, multi_class="ovr", average=average)
        compiles(metrics.average_precision_score, *data, 0.1, average=average)
    for average in ("macro", "weighted"):
        assert_compiles(partial(area, multi_class="ovo", average=average), *data, least_share=share)


def test_auc():
    assert_compiles(auc, LONE + 0.5, np.where(SCORES > 0.8, np.inf, SCORES))
    assert_compiles(auc, BINARY, np.where(LONE, np.nan, SCORES))
    assert_compiles(auc, np.where(LONE, np.nan, BINARY), SCORES)
    assert_compiles(auc, BINARY + 2 * LONE, SCORES, least_share=0.1)
    assert_compiles(lambda y, x: auc(y[:, None], x), BINARY, PROBABILITIES)
    assert_compiles(lambda y, x: auc(y, x.T, axis=-1), BINARY, PROBABILITIES)


def summary(curve, true, scores, **options):
    """The curve's length varies, so this stands for its points and their order."""
    found = []
    for x in curve(true, scores, **options):
        found += [len(x), x[0], x[-1], (x[1:] * np.arange(len(x) - 1)).sum()]
    return found


@pytest.mark.parametrize("curve", [metrics.roc_curve, metrics.precision_recall_curve])
@pytest.mark.parametrize("drop", [True, False])
def test_curves(curve, drop):
    function = partial(summary, curve, drop_intermediate=drop)
    compiles(function, BINARY, SCORES)
    compiles(function, LONE, FOUR)
    assert_compiles(lambda y, x, w: function(y, x, sample_weight=w), BINARY, X, FOUR)
    assert_compiles(lambda y, x: function(y, x - x.max(), pos_label="bee"), NAMES[FOUR], X)


def test_area_under_a_curve():
    assert_compiles(lambda y, x: metrics.auc(*metrics.roc_curve(y, x)[:2]), LONE, X)
    assert_compiles(
        lambda y, x: metrics.auc(*metrics.precision_recall_curve(y, x)[1::-1]), BINARY, X
    )
    assert Recorded(metrics.auc, [X, X]).by_reference([np.arange(N)]) is None


@pytest.mark.parametrize(
    "function",
    [
        metrics.rand_score,
        metrics.adjusted_rand_score,
        metrics.mutual_info_score,
        metrics.normalized_mutual_info_score,
        partial(metrics.normalized_mutual_info_score, average_method="geometric"),
        partial(metrics.homogeneity_completeness_v_measure, beta=2),
        metrics.completeness_score,
        metrics.v_measure_score,
    ],
)
def test_clusterings(function):
    for pair in [LABELS[25], (NAMES[FOUR], BINARY), (LONE, LONE[::-1]), ([0, 1, 2], [0, 1, 1])]:
        assert_compiles(function, *pair)


OF_OUTPUTS = [
    metrics.r2_score,
    metrics.explained_variance_score,
    metrics.mean_absolute_error,
    metrics.mean_squared_error,
    metrics.root_mean_squared_error,
    metrics.mean_absolute_percentage_error,
    metrics.median_absolute_error,
    metrics.mean_squared_log_error,
    metrics.root_mean_squared_log_error,
    partial(metrics.mean_pinball_loss, alpha=0.8),
]


@pytest.mark.parametrize("function", OF_OUTPUTS)
def test_regression(function):
    compiles(function, FOUR, SCORES)
    assert_compiles(function, FOUR.astype(np.uint8), RARE_FOUR.astype(np.uint16), least_share=0)
    assert_compiles(function, FOUR, SCORES.astype(np.float32), rtol=1e-5)
    for multioutput in ("raw_values", "uniform_average", [1, 2, 0, 3]):
        compiles(function, PROBABILITIES, PROBABILITIES[::-1] ** 2, multioutput=multioutput)


def test_other_regression():
    compiles(metrics.r2_score, PROBABILITIES, PROBABILITIES**2, multioutput="variance_weighted")
    assert_compiles(metrics.r2_score, LONE + 0.1, X, least_share=0.1)
    assert_compiles(metrics.max_error, X, FOUR)
    assert_compiles(lambda x, w: metrics.median_absolute_error(x, 0 * x, sample_weight=w), X, FOUR)
    compiles(metrics.mean_poisson_deviance, FOUR, SCORES + 0.1)
    compiles(metrics.mean_gamma_deviance, FOUR + 1, SCORES + 0.1)
    for power, true in [(-1, X), (0, X), (1.5, FOUR), (3, FOUR + 1)]:
        compiles(metrics.mean_tweedie_deviance, true, SCORES + 0.1, power=power)


def spoiled(values, bad):
    return np.where(LONE, bad, values)


@pytest.mark.parametrize(
    ("function", "true", "pred"),
    [
        (metrics.accuracy_score, spoiled(BINARY, np.nan), CALLED),
        (metrics.accuracy_score, BINARY, spoiled(CALLED, 0.5)),
        (metrics.accuracy_score, spoiled(NAMES.astype(object)[BINARY], None), NAMES[CALLED]),
        (metrics.roc_auc_score, BINARY, spoiled(SCORES, np.inf)),
        (metrics.log_loss, BINARY, spoiled(SCORES, 1.5)),
        (metrics.brier_score_loss, BINARY, spoiled(SCORES, -0.5)),
        (metrics.mean_squared_error, spoiled(X, np.nan), X),
        (metrics.mean_squared_log_error, FOUR, spoiled(SCORES, -1)),
        (metrics.mean_poisson_deviance, FOUR, spoiled(SCORES + 1, 0)),
        (lambda x, w: metrics.r2_score(x, x / 2, sample_weight=w), X, spoiled(FOUR, np.nan)),
    ],
)
def test_a_rejected_row_leaves_its_resamples_to_the_function(function, true, pred):
    assert_compiles(function, true, pred, least_share=0.1)


@pytest.mark.parametrize(
    ("function", "true", "pred"),
    [
        (metrics.cohen_kappa_score, NAMES[BINARY], CALLED),
        (metrics.accuracy_score, BINARY.astype(object), CALLED),
        (metrics.accuracy_score, X, X),
        (metrics.f1_score, FOUR, FOUR),
        (metrics.f1_score, BINARY + 2, CALLED + 2),
        (partial(metrics.f1_score, average="mean"), BINARY, CALLED),
        (metrics.roc_auc_score, FOUR, SCORES),
        (metrics.roc_auc_score, FOUR, PROBABILITIES),
        (partial(metrics.roc_auc_score, multi_class="ovr"), FOUR, PROBABILITIES / 2),
        (metrics.log_loss, BINARY, PROBABILITIES),
        (metrics.mean_squared_error, X, PROBABILITIES),
        (partial(metrics.mean_squared_error, multioutput="variance_weighted"), X, X),
    ],
)
def test_rejected_input_gives_no_number(function, true, pred):
    with pytest.raises((ValueError, TypeError)):
        function(true, pred)
    recorded = Recorded(function, [true, pred])
    assert recorded.refusal or recorded.by_reference([np.arange(N)]) is None


OF_SCORES = [metrics.roc_auc_score, metrics.average_precision_score, metrics.brier_score_loss]
OF_NUMBERS = [metrics.r2_score, metrics.mean_absolute_error, metrics.explained_variance_score]
OF_EACH_KIND = [
    *[(f, BINARY, CALLED) for f in (*OF_LABELS, metrics.f1_score, metrics.confusion_matrix)],
    *[(f, BINARY, SCORES) for f in (*OF_SCORES, metrics.log_loss)],
    *[(f, X, SCORES) for f in (*OF_NUMBERS, metrics.mean_pinball_loss)],
    (partial(metrics.recall_score, average="macro"), FOUR, FOUR * CALLED),
]


@pytest.mark.parametrize(("function", "true", "pred"), OF_EACH_KIND)
def test_series(function, true, pred):
    frame = pd.DataFrame({"true": true, "pred": pred}, RNG.permutation(N))
    assert_compiles(
        lambda i: np.std(function(frame.true.iloc[i], frame.pred.iloc[i]) * np.arange(2)),
        np.arange(N),
        count=3,
    )


@pytest.mark.parametrize(("function", "true", "pred"), OF_EACH_KIND)
def test_weighted_rows(function, true, pred):
    def weighted(t, p, weights):
        return function(t, p, sample_weight=N * weights)

    options = {"scheme": Bayesian(), "paired": True, "method": "percentile", "rng": 0}
    found = bootstrap((true, pred), lambda t, p: function(t, p), n_resamples=9, **options)
    expected = bootstrap((true, pred), weighted, n_resamples=9, engine="python", **options)
    np.testing.assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution, 1e-9)


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_calibration_curve(strategy):
    def error(y, p):
        observed, predicted = calibration_curve(y, p, n_bins=8, strategy=strategy)
        return abs(observed - predicted).mean(), observed[0], len(observed)

    assert_compiles(error, BINARY, 1 / (1 + np.exp(X)))


@pytest.mark.parametrize("labels", [np.arange(4), NAMES])
def test_classification_report(labels):
    def report(t, p):
        found = metrics.classification_report(t, p, output_dict=True, zero_division=0)
        names = str(labels[1]), "macro avg", "weighted avg"
        return [found["accuracy"], *[x for name in names for x in found[name].values()]]

    assert_compiles(report, labels[FOUR], labels[FOUR * CALLED])


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_linear_regression(fit_intercept):
    def fitted(table, y):
        model = LinearRegression(fit_intercept=fit_intercept)
        model.fit(table, y)
        first = *model.coef_, model.intercept_, model.score(table, y), *model.predict([[1, 2]])
        return *first, *model.fit(table[:, :1], y).coef_, *model.coef_

    assert_compiles(fitted, np.c_[X + 100, SCORES], X + WEIGHTS, rtol=1e-7)


def test_a_model_with_an_earlier_fit_is_refused():
    model = LinearRegression().fit(X[:, None], SCORES)
    assert "earlier fit" in refusal(lambda x, y: model.fit(x[:, None], y).coef_, X, SCORES)
