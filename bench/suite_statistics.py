"""Users' own statistics against SciPy with the same function: 2,000 rows, 1,000 resamples, BCa."""

from functools import partial

import numpy as np
from harness import Case, Peer, size
from scipy import stats
from sklearn import metrics

from bootmix.stats import bootstrap


def gini(x):
    ordered, n = np.sort(x), len(x)
    return np.sum((2 * np.arange(1, n + 1) - n - 1) * ordered) / (n * ordered.sum())


def cohens_d(a, b):
    pooled = ((len(a) - 1) * a.var(ddof=1) + (len(b) - 1) * b.var(ddof=1)) / (len(a) + len(b) - 2)
    return (a.mean() - b.mean()) / np.sqrt(pooled)


def sortino(r):
    losses = r[r < 0]
    if len(losses) == 0:
        return np.inf
    return r.mean() / np.sqrt(np.mean(losses**2))


def mean_without_outliers(x):
    low, high = np.percentile(x, [25, 75])
    return x[(x > low - 1.5 * (high - low)) & (x < high + 1.5 * (high - low))].mean()


def drawdown(r):
    return np.min(np.cumsum(r) - np.maximum.accumulate(np.cumsum(r)))


def statistics(n):
    """Each has its samples, its function, and its target. Samples of one length are paired."""
    rng = np.random.default_rng(0)
    x, r = rng.lognormal(size=n), rng.standard_t(4, size=n) / 100
    y, other = x + rng.normal(size=n), rng.lognormal(size=n - 1)
    holed, arm = np.where(rng.random(n) < 0.1, np.nan, x), rng.choice(["A", "B"], n)
    X = rng.normal(size=(n, 4))
    chances = np.exp(X) / np.exp(X).sum(axis=1, keepdims=True)
    truth, guess = (X + rng.gumbel(size=X.shape)).argmax(axis=1), X.argmax(axis=1)
    names, is_first, score = np.array(["cat", "dog", "fox", "owl"]), truth == 0, chances[:, 0]
    rows = (np.arange(n),)

    def indexed(metric, a, b, **options):
        return rows, lambda i: metric(a[i], b[i], **options), 150

    return {
        "accuracy": ((truth, guess), metrics.accuracy_score, 150),
        "balanced accuracy": ((truth, guess), metrics.balanced_accuracy_score, 150),
        "F1": ((is_first, score > 0.3), metrics.f1_score, 150),
        "macro F1 of text": indexed(metrics.f1_score, names[truth], names[guess], average="macro"),
        "weighted recall": (
            (truth, guess, x),
            lambda a, b, w: metrics.recall_score(a, b, average="weighted", sample_weight=w),
            150,
        ),
        "kappa": ((truth, guess), metrics.cohen_kappa_score, 150),
        "Matthews": ((truth, guess), metrics.matthews_corrcoef, 150),
        "confusion matrix": ((truth, guess), lambda a, b: metrics.confusion_matrix(a, b) / 1, 150),
        "ROC AUC": ((is_first, score), metrics.roc_auc_score, 150),
        "ROC AUC, 4 classes": indexed(metrics.roc_auc_score, truth, chances, multi_class="ovr"),
        "average precision": ((is_first, score), metrics.average_precision_score, 150),
        "log loss": indexed(metrics.log_loss, truth, chances),
        "Brier": ((is_first, score), metrics.brier_score_loss, 150),
        "R²": ((y, x), metrics.r2_score, 150),
        "mean absolute error": ((y, x), metrics.mean_absolute_error, 150),
        "root mean squared error": ((y, x), metrics.root_mean_squared_error, 150),
        "median absolute error": ((y, x), metrics.median_absolute_error, 150),
        "Spearman": ((x, y), lambda x, y: stats.spearmanr(x, y).statistic, 40),
        "slope by polyfit": ((x, y), lambda x, y: np.polyfit(x, y, 1)[0], 40),
        "slope by linregress": ((x, y), lambda x, y: stats.linregress(x, y).slope, 40),
        "lstsq, 4 columns": (rows, lambda i: np.linalg.lstsq(X[i], y[i])[0], 40),
        "Gini": ((x,), gini, 15),
        "CVaR": ((r,), lambda r: r[r <= np.quantile(r, 0.05)].mean(), 15),
        "MAD": ((x,), lambda x: np.median(np.abs(x - np.median(x))), 15),
        "nanmean": ((holed,), np.nanmean, 15),
        "means by text label": (
            rows,
            lambda i: x[i][arm[i] == "B"].mean() - x[i][arm[i] == "A"].mean(),
            15,
        ),
        "mean without outliers": ((x,), mean_without_outliers, 15),
        "mean absolute deviation": ((x,), lambda x: np.mean(np.abs(x - x.mean())), 15),
        "Sortino ratio, with an `if`": ((r,), sortino, 15),
        "Cohen's d": ((x, other), cohens_d, None),
        "drawdown": ((r,), drawdown, None),
        "autocorrelation": ((r,), lambda r: np.corrcoef(r[1:], r[:-1])[0, 1], None),
        "Kendall": ((x, y), lambda x, y: stats.kendalltau(x, y).statistic, None),
        "interquartile range": ((x,), stats.iqr, None),
        "winsorized mean": ((x,), lambda x: stats.mstats.winsorize(x, (0.1, 0.1)).mean(), None),
        "geometric mean": ((x,), stats.gmean, None),
        "Welch's t": ((x, other), lambda a, b: stats.ttest_ind(a, b, equal_var=False)[0], None),
        "Mann-Whitney": ((x, other), lambda a, b: stats.mannwhitneyu(a, b).statistic, None),
        "Kolmogorov-Smirnov": ((x, other), lambda a, b: stats.ks_2samp(a, b).statistic, None),
    }


def against_scipy(name):
    data, statistic, target = statistics(size(2000))[name]
    paired = len(set(map(len, data))) == 1
    options = {"paired": paired and len(data) > 1, "n_resamples": 1000, "rng": 0}
    ours = partial(bootstrap, data, statistic, engine="compiled", **options)
    return Case(
        name, ours, [Peer("SciPy", partial(stats.bootstrap, data, statistic, **options), target)]
    )


def million_labels(name):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=size(1_000_000))
    guess = truth ^ (rng.random(len(truth)) < 0.2)
    ours = partial(bootstrap, (truth, guess), metrics.f1_score, paired=True, rng=0)
    mean = Peer("bootmix, np.mean", partial(bootstrap, (truth,), np.mean, rng=0), 3)
    return Case(name, ours, [mean], truth.nbytes + guess.nbytes)


def cases():
    yield from ((name, against_scipy) for name in statistics(20))
    yield "F1, 1 million rows, 9,999 resamples", million_labels
