"""`scheme=`: what each draws, its standard errors, its coverage, and its errors."""

import numpy as np
import pandas as pd
import pytest
from arch import bootstrap as arch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.signal import lfilter

from bootmix._execution import batches
from bootmix.stats import Bayesian, Block, Clustered, Parametric, Stratified, auc, bootstrap
from reference.resample import summaries as summaries_twins

MONTE_CARLO = 4 / np.sqrt(2 * 9999)  # four standard errors of a standard deviation
RNG = np.random.default_rng(0)
LABELS = RNG.integers(30, size=400)
X = RNG.lognormal(size=400) + RNG.normal(size=30)[LABELS]


def autoregression(n, rho, seed=0):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=n + 50))[50:]


def drawn_rows(scheme, n=12):
    seen = []
    options = {"scheme": scheme, "engine": "python", "method": "basic", "n_resamples": 300}
    bootstrap((np.arange(n),), lambda rows: seen.append(rows) or rows.sum(), rng=0, **options)
    return seen[1:]


@pytest.mark.filterwarnings("ignore:There are too few")
def test_what_each_scheme_draws():
    labels = np.array([0, 1, 1, 2, 0, 2, 2, 1, 3, 2, 0, 2])
    assert (labels[np.array(drawn_rows(Stratified(labels)))] == labels).all()
    for rows in drawn_rows(Clustered(labels)):
        counts = np.bincount(rows, minlength=12)
        by_cluster = counts[[0, 1, 3, 8]]
        assert by_cluster.sum() == 4 and (counts == by_cluster[labels]).all()
    for kind, starts in [("circular", 12), ("moving", 8)]:
        rows = np.array(drawn_rows(Block(5, kind)))
        assert (np.delete(np.diff(rows) % 12, [4, 9], axis=1) == 1).all()
        assert set(rows[:, ::5].flat) == set(range(starts))
    jumps = np.diff(drawn_rows(Block(2.5, "stationary"), 200)) % 200 != 1
    assert abs(jumps.mean() - 0.4 * 199 / 200) < 4 * np.sqrt(0.24 / jumps.size)


def test_standard_errors_in_closed_form(variant):
    def error(scheme, statistic=np.mean):
        result = bootstrap((X,), statistic, scheme=scheme, method="basic", rng=0)
        assert result.engine == ("python" if isinstance(scheme, Parametric) else "compiled")
        return result.standard_error

    within = X - (np.bincount(LABELS, X) / np.bincount(LABELS))[LABELS]
    sizes = np.bincount(LABELS)[LABELS]
    unbiased = np.mean(within**2 * sizes / (sizes - 1))
    assert_allclose(error(Stratified(LABELS)), np.sqrt(unbiased / 400), MONTE_CARLO)
    assert_allclose(
        error(Clustered(LABELS), np.sum), np.bincount(LABELS, X).std() * 30**0.5, MONTE_CARLO
    )
    assert_allclose(error(Bayesian()), X.std() / 401**0.5, MONTE_CARLO)
    means = np.convolve(np.r_[X, X[:7]], np.ones(8) / 8, "valid")
    assert_allclose(error(Block(8)), means.std() / 50**0.5, MONTE_CARLO)
    for model in (
        stats.norm(5, 2),
        stats.Normal(mu=5, sigma=2),
        lambda rng, n: rng.normal(5, 2, n),
    ):
        assert_allclose(error(Parametric(model)), 0.1, MONTE_CARLO)


@pytest.mark.parametrize(
    ("kind", "peer"),
    [
        ("circular", arch.CircularBlockBootstrap),
        ("moving", arch.MovingBlockBootstrap),
        ("stationary", arch.StationaryBootstrap),
    ],
)
def test_blocks_against_arch(kind, peer):
    x = autoregression(500, 0.7)
    ours = bootstrap((x,), np.mean, scheme=Block(12, kind), rng=0).standard_error
    assert_allclose(ours, peer(12, x, seed=0).var(np.mean, 5000) ** 0.5, 2 * MONTE_CARLO)


@pytest.mark.parametrize("rho", [0.3, 0.7, 0.95, -0.6])
def test_the_chosen_length_is_archs(rho):
    x = autoregression(2000, rho)
    expected = arch.optimal_block_length(x).iloc[0]
    assert_allclose(Block(kind="stationary").length_for(x), expected["stationary"], 0.01)
    assert abs(Block().length_for(x) - expected["circular"]) < 0.6


@pytest.mark.parametrize("design", ["clusters", "series"])
def test_coverage(design):
    covered = []
    for seed in range(300):
        rng, labels = np.random.default_rng(seed), np.arange(600) // 10
        if design == "clusters":
            x, scheme = rng.normal(size=600) + rng.normal(size=60)[labels], Clustered(labels)
        else:
            x, scheme = autoregression(3000, 0.6, seed), Block(kind="stationary")
        results = (
            bootstrap((x,), np.mean, scheme=s, n_resamples=499, rng=rng) for s in (scheme, None)
        )
        covered.append([np.prod(result.confidence_interval) < 0 for result in results])
    right, naive = np.mean(covered, axis=0)
    assert 0.9 < right < 0.98 and naive < 0.78


@pytest.mark.parametrize("scheme", [Stratified(LABELS % 3), Clustered(LABELS), Block(20)])
def test_bca_uses_the_schemes_own_jackknife(scheme):
    groups = {Stratified: np.arange(400), Clustered: LABELS, Block: np.arange(400) // 20}[
        type(scheme)
    ]
    values = np.array([X[groups != g].var() for g in np.unique(groups)])
    parts = (
        [values[s == LABELS % 3] for s in range(3)] if isinstance(scheme, Stratified) else [values]
    )
    result = bootstrap((X,), np.var, scheme=scheme, rng=0)
    accelerated = summaries_twins.acceleration(*parts)
    expected = summaries_twins.bca_interval(result.bootstrap_distribution, X.var(), accelerated)
    assert_allclose(result.confidence_interval, expected)


def test_bayesian_weights(variant):
    x, y = X[:50], LABELS[:50] % 2

    def weighted(x, y, weights):
        mean, pairs = weights @ x, np.outer(weights * y, weights * (1 - y))
        median = np.quantile(x, 0.5, weights=weights, method="inverted_cdf")
        return (
            mean,
            weights @ (x - mean) ** 2,
            median,
            np.sum(pairs * (x[:, None] > x)) / pairs.sum(),
        )

    options = {
        "scheme": Bayesian(),
        "method": "percentile",
        "paired": True,
        "rng": 0,
        "n_resamples": 200,
    }
    ours = bootstrap((x, y), lambda x, y: (x.mean(), x.var(), np.median(x), auc(y, x)), **options)
    plain = bootstrap((x, y), weighted, **options)
    assert (ours.engine, plain.engine) == ("compiled", "python")
    assert_allclose(ours.bootstrap_distribution, plain.bootstrap_distribution)
    share = bootstrap(([1, 1, 0, 0, 0],), np.average, **options | {"n_resamples": 9999})
    assert stats.kstest(share.bootstrap_distribution, stats.beta(2, 3).cdf).pvalue > 1e-3


def test_parametric_pairs_and_slices():
    law = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])
    options = {"method": "basic", "n_resamples": 2000, "rng": 0}
    for model in (law, lambda rng, n: tuple(law.rvs(n, rng).T)):
        result = bootstrap(
            (X, X), lambda a, b: np.mean(a - b), paired=True, scheme=Parametric(model), **options
        )
        assert_allclose(result.standard_error, 0.05, 0.07)
    result = bootstrap((np.c_[X, X],), np.mean, scheme=Parametric(law), **options)
    assert_allclose(np.corrcoef(result.bootstrap_distribution)[0, 1], 0.5, atol=0.07)


@pytest.mark.parametrize(
    "scheme",
    [
        Stratified(LABELS),
        Clustered(LABELS),
        Block(kind="stationary"),
        Bayesian(),
        Parametric(stats.norm(1, 2)),
    ],
)
@pytest.mark.parametrize("statistic", [np.std, np.median])
def test_one_seed_gives_one_answer_and_extends(scheme, statistic, use_threads, monkeypatch):
    def run(**options):
        return bootstrap((X,), statistic, scheme=scheme, method="basic", rng=1, **options)

    with use_threads(1):
        expected = run(n_resamples=3000).bootstrap_distribution
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-3)
    with use_threads(3):
        longer = run(n_resamples=2000, bootstrap_result=run(n_resamples=1000))
    assert_array_equal(longer.bootstrap_distribution, expected)


@pytest.mark.parametrize("kind", [Stratified, Clustered])
def test_labels_as_users_hold_them(kind):
    expected = bootstrap((X,), np.mean, scheme=kind(LABELS), rng=0).confidence_interval
    names = [f"site {label}" for label in LABELS]
    for labels in (names, np.array(names), pd.Categorical(names), pd.Series(names), LABELS / 2):
        assert bootstrap((X,), np.mean, scheme=kind(labels), rng=0).confidence_interval == expected
    slices = bootstrap((np.c_[X, -X],), np.mean, scheme=kind(LABELS), n_resamples=9999, rng=0)
    assert_allclose(np.array(slices.confidence_interval)[:, 0], expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"scheme": Clustered(LABELS[1:])}, "one label for each of 400 rows"),
        (lambda: {"scheme": Clustered(["a"] * 400)}, "two or more clusters"),
        (lambda: {"scheme": Stratified([None, *LABELS[1:]])}, "missing labels"),
        (lambda: {"scheme": Stratified(pd.Categorical([np.nan, *LABELS[1:]]))}, "missing labels"),
        (lambda: {"scheme": Stratified(range(400))}, "one row"),
        (lambda: {"scheme": Block(400)}, "more than 400 rows"),
        (lambda: {"scheme": Block(150)}, "method='percentile'"),
        (lambda: {"scheme": Block(2.5)}, "whole number"),
        (lambda: {"scheme": Block(kind="wild")}, "`kind`"),
        (lambda: {"scheme": Bayesian()}, "method='percentile'"),
        (
            lambda: {"scheme": Bayesian(), "method": "basic", "statistic": lambda x: x[0]},
            "take `weights`",
        ),
        (lambda: {"scheme": Parametric(stats.norm())}, "method='percentile'"),
        (lambda: {"scheme": Parametric(lambda rng, n: [1, 2]), "method": "basic"}, "had shape"),
        (lambda: {"scheme": Parametric(3)}, "SciPy distribution"),
        (lambda: {"scheme": Bayesian}, "an instance"),
        (lambda: {"scheme": Clustered(LABELS), "data": (X, X)}, "list with one for each"),
        (lambda: {"engine": "fast"}, "`engine`"),
    ],
)
def test_bad_schemes_are_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bootstrap(**{"data": (X,), "statistic": np.mean, **make()})


def test_bayesian_never_replaces_a_statistics_own_weights():
    options, own = {"scheme": Bayesian(), "method": "percentile"}, np.exp(-X)
    with pytest.raises(TypeError, match="no value of its own"):
        bootstrap((X,), lambda x, weights=own: np.average(x, weights=weights), **options)
    paired = bootstrap(
        (X, own), lambda x, weights: np.average(x, weights=weights), paired=True, **options
    )
    assert paired.estimate == pytest.approx(np.average(X, weights=own))


def test_parametric_models_must_be_fitted_and_may_reuse_their_array():
    with pytest.raises(TypeError, match=r"gamma\(\*gamma.fit"):
        Parametric(stats.gamma)
    buffer = np.empty(len(X))
    reused, fresh = (
        bootstrap((X,), np.mean, scheme=Parametric(model), method="basic", n_resamples=99, rng=0)
        for model in (lambda r, n: r.standard_normal(out=buffer), lambda r, n: r.standard_normal(n))
    )
    assert_array_equal(reused.bootstrap_distribution, fresh.bootstrap_distribution)
