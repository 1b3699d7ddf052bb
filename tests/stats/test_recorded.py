"""Users' own statistics, compiled, against the same functions called on each resample."""

import itertools
import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.stats import trim_mean
from sklearn import metrics

from bootmix.stats import Block, Clustered, Stratified, auc, bootstrap, correlation, jackknife

RNG = np.random.default_rng(0)
X = RNG.lognormal(size=60)
Y = X + RNG.gamma(2, size=60)
CLASSES = (Y + RNG.normal(size=60) > 3) * 1
SCHEMES = [
    None,
    Stratified(np.arange(60) % 4 // 3),
    Clustered(RNG.integers(14, size=60)),
    Block(4),
    Block(5, "moving"),
    Block(3.5, "stationary"),
]

pytestmark = pytest.mark.filterwarnings(
    "ignore:The BCa acceleration is undefined", "ignore:There are too few clusters"
)


def assert_engines_agree(data, statistic, rtol=1e-9, **options):
    ours, plain = (
        bootstrap(data, statistic, engine=engine, **{"n_resamples": 200, "rng": 0, **options})
        for engine in ("compiled", "python")
    )
    assert (ours.engine, ours.engine_reason, plain.engine) == ("compiled", None, "python")
    atol = 1e-11 * np.nanmax(np.abs(plain.bootstrap_distribution))
    assert ours.bootstrap_distribution.dtype == plain.bootstrap_distribution.dtype
    assert_allclose(ours.bootstrap_distribution, plain.bootstrap_distribution, rtol, atol)
    assert_allclose(ours.confidence_interval, plain.confidence_interval, 100 * rtol, atol)


def standard_error(x):
    spread = float(np.std(x, ddof=1))
    spread /= np.sqrt(len(x))
    return spread


PAIRED = [
    lambda revenue, visits: revenue.sum() / visits.sum(),
    lambda x, y, axis: np.std(x, ddof=1, axis=axis) / np.mean(x, axis=axis),
    lambda x, y: np.exp(np.mean(np.log(x))),
    lambda y, p: np.sqrt(np.mean((y - p) ** 2)),
    lambda x, y: np.corrcoef(x, y)[0, 1],
    lambda x, y: np.cov(x, y)[1, 0] / x.var(ddof=1),
    lambda x, y: x.mean() - np.median(x),
    lambda x, y: np.array([np.asarray(x, float).mean(), np.mean(y, dtype=float)], dtype=float),
    lambda x, y: x.clip(min=1).mean() + np.clip(y, a_min=2, a_max=4).sum().item() / np.size(x),
    lambda x, y: np.cov(x, y, bias=True)[0, 1] + trim_mean(a=x, proportiontocut=0.1) + stats.sem(y),
    lambda x, y: tuple(stats.pearsonr(x, np.sin(9 * y))),
    lambda x, y: np.quantile(x, [0, 0.3, 1]) / np.percentile(y - x, 75) + y.mean(),
    lambda x, y: np.subtract(*np.percentile(x, [75, 25])),
    lambda x, y: np.log(np.array([np.average(x, weights=y), x @ y / x.shape[0]])),
    lambda x, y, axis: np.stack([np.mean(x > 1, axis), np.where(x > 1, y, 0).sum(axis)]),
    lambda x, y: (np.clip(x, 0.5, None).mean(), np.count_nonzero(np.round(y) > 3) ** 2),
    lambda x, y: stats.skew(x) + scipy.stats.kurtosis(y, bias=False, fisher=False),
    lambda x, y: trim_mean(x, 0.15) - stats.skew(y, bias=False),
    lambda x, y: metrics.roc_auc_score(y > 3, np.round(x)) - auc(y > 3, x),
    lambda x, y: np.std(x, ddof=1) / np.sqrt(len(x)),
    correlation,
]


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: type(scheme).__name__)
@pytest.mark.parametrize("statistic", PAIRED)
def test_paired_statistics_under_every_scheme(statistic, scheme):
    assert_engines_agree((X, Y), statistic, paired=True, scheme=scheme, n_resamples=60)


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: type(scheme).__name__)
@pytest.mark.parametrize(
    "statistic",
    [
        lambda x, y: x.sum() / y.sum(),
        lambda x, y: correlation(x, y) + stats.kurtosis(y),
        lambda x, y: np.quantile(x, 0.3),
        lambda x, y: np.median(y) + x.mean() + trim_mean(x, 0.15) + auc(y > 3, np.round(x)),
    ],
    ids=["sums", "products", "order", "mixed"],
)
def test_each_reduction_on_every_variant(variant, statistic, scheme):
    assert_engines_agree((X, Y), statistic, paired=True, scheme=scheme, n_resamples=60)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda a, b, axis: np.mean(a, axis=axis) - np.mean(b, axis=axis),
        lambda a, b: np.quantile(a, 0.9) - np.quantile(b, 0.9),
        lambda a, b: (a.mean() - np.median(b)) / np.sqrt(a.var() / a.size + b.var() / b.size),
        lambda a, b: b.mean(),
    ],
)
@pytest.mark.parametrize("scheme", [None, [SCHEMES[2], Block(3)]])
def test_independent_samples(statistic, scheme):
    assert_engines_agree((X, Y[:45]), statistic, scheme=scheme)


@pytest.mark.parametrize(
    "statistic",
    [
        stats.skew,
        partial(stats.kurtosis, bias=False),
        partial(trim_mean, proportiontocut=0.2),
        standard_error,
    ],
)
def test_one_sample_and_its_jackknife(statistic):
    assert_engines_agree((X,), statistic)
    expected = [statistic(np.delete(X, i)) for i in range(60)]
    assert_allclose(jackknife((X,), statistic).values, expected)


def expressions(leaves, unary, binary):
    return st.recursive(
        leaves,
        lambda inner: (
            st.builds(str.format, st.sampled_from(unary), inner)
            | st.builds(str.format, st.sampled_from(binary), inner, inner)
        ),
        max_leaves=3,
    )


UNARY = ["np.tanh({})", "(2 - {})", "np.log1p(abs({}))", "({} ** 2)", "np.maximum({}, 0.7)"]
BINARY = ["({} + {})", "({} * {})", "({} / (1 + abs({})))", "np.hypot({}, {})"]
COLUMNS = expressions(st.sampled_from(["x", "y"]), [*UNARY, "(1.0 * ({} > 1.1))"], BINARY)
REDUCTIONS = ["np.mean({})", "{}.sum()", "np.var({}, ddof=1)", "{}.std()", "np.median({})"]
REDUCTIONS += ["np.quantile({}, 0.83)", "trim_mean({}, 0.1)", "np.cov({}, y)[0, 1]"]


@settings(max_examples=150)
@given(
    text=expressions(st.builds(str.format, st.sampled_from(REDUCTIONS), COLUMNS), UNARY, BINARY),
    scheme=st.sampled_from(SCHEMES),
    tied=st.booleans(),
)
def test_generated_statistics(text, scheme, tied):
    statistic, data = eval(f"lambda x, y: {text}"), np.round([X, Y], 0 if tied else 9)
    options = {"paired": True, "scheme": scheme, "n_resamples": 30, "rng": 0, "method": "basic"}
    ours, plain = (bootstrap(data, statistic, engine=e, **options) for e in ("compiled", "python"))
    assert_allclose(ours.bootstrap_distribution, plain.bootstrap_distribution, 1e-8, 1e-10)
    if scheme is None:
        expected = [statistic(*np.delete(data, i, axis=1)) for i in range(60)]
        assert_allclose(jackknife(data, statistic, paired=True).values, expected, 1e-8, 1e-10)


def in_place(x):
    x += 1
    return x.mean()


def forgiving(x):
    try:
        return np.fft.rfft(x)[1].real
    except BaseException:
        return x.mean()


def longest_run(x):
    best = run = 0
    for value in x:
        run = run + 1 if value > 1 else 0
        best = max(best, run)
    return best


@pytest.mark.parametrize(
    "statistic",
    [
        lambda x: x[x > 1].mean(),
        lambda x: x.mean() if x.std() > 1 else 0.0,
        lambda x: np.mean((x - x.mean()) ** 2),
        lambda x: np.sort(x)[5],
        lambda x: np.add.accumulate(x).mean(),
        lambda x: np.mean(x * np.arange(len(x))),
        lambda x: np.ascontiguousarray(x).mean(),
        lambda x: np.mean([x.mean() > -1, x.mean() > 1.6]),
        lambda x: x.mean() + (len(x) & 1),
        lambda x: np.mean(x, where=x > 1),
        lambda x: np.quantile(x, 0.3, method="lower"),
        lambda x: np.mean(np.where(x > 2, np.inf, x) ** -1.0) + x.max(),
        lambda x: np.mean(scipy.special.xlogy(x / x.mean(), x / x.mean())),
        lambda x: np.mean(np.log2(x.mean() / x) + np.sqrt(x * x.std()) + (x / x.sum()) ** -0.3),
        lambda x: np.abs(x[:, None] - x).mean() + (x[:, None] >= x[x > 1]).mean(axis=0).var(),
        lambda x: np.sign(np.subtract.outer(x, x[x < 2])).mean() + (x - x[:, None] == 0).sum(),
        lambda x: np.median(x[:, None] + x) + ((x[:, None] < x) & (x[:, None] > 1)).sum(),
        lambda x: stats.rankdata(np.concatenate([x, x[x > 1]]))[len(x) :].mean(),
        in_place,
    ],
)
@pytest.mark.parametrize("scheme", SCHEMES[:4], ids=lambda scheme: type(scheme).__name__)
def test_masks_branches_order_and_pairs(statistic, scheme):
    assert_engines_agree((X,), statistic, scheme=scheme, n_resamples=60, method="basic")
    if scheme is None:
        expected = [statistic(np.delete(X, row)) for row in range(60)]
        assert_allclose(jackknife((X,), statistic).values, expected, 1e-9)


@pytest.mark.parametrize(
    ("statistic", "reason"),
    [
        (lambda x: np.fft.rfft(x)[1].real, "numpy.fft.rfft"),
        (
            lambda x: np.mean(x, out=np.zeros(())),
            "numpy.mean` does not compile with the argument `out`",
        ),
        (lambda x: x.mean() if RNG.random() < 0.99 else 0.0, "random generator"),
        (lambda x: x.mean() + 1e-3 * RNG.normal(), "random"),
        (longest_run, "branches"),
        (forgiving, "`try`"),
    ],
)
def test_anything_else_runs_in_python_and_says_why(statistic, reason):
    options = {"method": "percentile", "n_resamples": 20}
    result = bootstrap((X,), statistic, **options)
    assert result.engine == "python" and reason in result.engine_reason
    with pytest.raises(ValueError, match=reason):
        bootstrap((X,), statistic, engine="compiled", **options)


def test_hidden_state_runs_in_python():
    calls = itertools.count()
    result = bootstrap((X,), lambda x: x.mean() + next(calls), method="percentile", n_resamples=9)
    assert "hidden state" in result.engine_reason and next(calls) == 10


def test_rows_of_unpaired_samples_are_matched_as_drawn():
    assert_engines_agree((X, Y), lambda a, b: np.std(a - b), method="percentile")
    with pytest.raises(ValueError, match="broadcast"):  # the jackknife's samples differ in length
        jackknife((X, Y), lambda a, b: np.std(a - b))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_elementwise_work_keeps_the_datas_type(dtype):
    data = (np.floor(9 * X).astype(dtype) * (X > 1),)
    assert_engines_agree(data, lambda x: np.mean(x * x), rtol=1e-5, method="percentile")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_small_samples_with_far_values_and_empty_denominators():
    far, rare = (
        np.array([0, 1e-3, 2e-3, 1e9, 1e9 + 1, 1e9 + 2]),
        np.array([0, 0, 0.1, 0.1, 0.1, 0.3]),
    )
    assert_engines_agree((far,), lambda x: np.log(x.std() + 1e-30), 1e-6, method="percentile")
    assert_engines_agree((far[2:],), lambda x: np.log(x.std() + 1e-30), 1e-6)
    result = bootstrap((rare,), lambda x: 1 / x.sum(), n_resamples=20_000, rng=0)
    values = result.bootstrap_distribution
    assert (
        result.engine == "compiled"
        and np.isinf(values).any()
        and values[values < np.inf].max() < 11
    )


def test_large_samples_have_the_right_joint_distribution():
    x, y = np.random.default_rng(1).normal(size=(2, 20_000))
    result = bootstrap((x, y), lambda a, b: [a.mean() - b.mean(), a.mean() + b.mean()], rng=0)
    assert_allclose(result.standard_error, np.sqrt(2 / 20_000), rtol=0.035)
    assert_engines_agree((x[:5000],), lambda x: x.mean() - np.median(x), method="basic")
    result = bootstrap((x, x), lambda a, b: np.median(a) - np.median(b), rng=0)
    assert_allclose(
        result.standard_error, 2**0.5 * bootstrap((x,), np.median, rng=1).standard_error, 0.05
    )


def test_auc():
    scores = np.round(X, 1)
    assert_allclose(auc(CLASSES, scores), metrics.roc_auc_score(CLASSES, scores))
    assert_array_equal(
        auc([[-1, 1, 1], [1, 1, 1], [0, 1, np.nan]], [1, 1, 2], axis=1), [0.75, np.nan, np.nan]
    )
    assert_engines_agree((CLASSES, scores), metrics.roc_auc_score, paired=True)
    with pytest.raises(ValueError, match="two classes"):
        auc(scores, CLASSES)
    with pytest.warns(UserWarning, match="paired=True"):
        bootstrap((CLASSES, scores), auc, method="percentile", n_resamples=9)


def test_resamples_with_one_class_are_counted_and_the_remedy_works():
    rare = np.isin(range(60), [3, 17, 40])
    with pytest.warns(stats.DegenerateDataWarning, match=r"on \d+ of 9999 resamples.*Stratified"):
        bootstrap((rare, X), auc, paired=True, rng=0)
    assert (
        bootstrap((rare, X), auc, paired=True, scheme=Stratified(rare)).confidence_interval.low > 0
    )


def test_a_statistic_that_stores_things_runs_in_python_and_keeps_real_values():
    x, log = np.arange(12.0), []

    def logged(sample):
        log.append((sample, sample.mean(), len(sample)))
        return log[-1][1]

    result = bootstrap((x,), logged, n_resamples=50, method="percentile", rng=0)
    assert "stores" in result.engine_reason
    samples, means, sizes = (np.array(column) for column in zip(*log, strict=True))
    assert samples.shape == (51, 12)  # with the data
    assert samples.mean(axis=1).tolist() == means.tolist()
    assert max(size for _, _, size in log) == sizes.min() == 12


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: type(scheme).__name__)
@pytest.mark.parametrize(
    ("outlier", "statistic"),
    [(1e5, stats.kurtosis), (50, lambda x: np.log(np.exp(x).mean())), (1e20, lambda x: x.mean())],
)
def test_an_outlier_leaves_the_resamples_without_it_alone(outlier, statistic, scheme):
    x = np.where(np.arange(60) == 3, outlier, X)
    options = {"scheme": scheme, "n_resamples": 100, "rng": 0, "method": "percentile"}
    ours, plain = (bootstrap((x,), statistic, engine=e, **options) for e in ("compiled", "python"))
    assert_allclose(ours.bootstrap_distribution, plain.bootstrap_distribution, 1e-8, 1e-9)


def test_a_rare_kind_of_row_does_not_upset_the_check():
    values, converted = np.random.default_rng(0).lognormal(size=100_000), np.arange(100_000) < 20
    result = bootstrap(
        (values, converted),
        lambda v, w: np.average(v, weights=w),
        paired=True,
        n_resamples=99,
        rng=0,
    )
    assert result.engine == "compiled"
    assert result.standard_error == pytest.approx(values[:20].std() / np.sqrt(20), rel=0.3)


def test_hidden_noise_shows_in_a_total_of_many_float32():
    noise = iter(np.random.default_rng(1).normal(0, 2000, 1000).astype("f4"))
    x = np.random.default_rng(0).normal(100, 1, 100_000).astype("f4")
    result = bootstrap((x,), lambda x: x.sum() + next(noise), method="basic", n_resamples=20)
    assert result.engine == "python"


def test_infinite_resamples_are_counted_though_the_interval_is_finite():
    with pytest.warns(stats.DegenerateDataWarning, match=r"infinite on \d+ of 999 resamples"):
        result = bootstrap(
            (X, np.arange(60) < 4),
            lambda a, b: a.sum() / b.sum(),
            paired=True,
            rng=0,
            n_resamples=999,
        )
    assert np.isfinite(result.confidence_interval).all()


def smoothed(x, axis):
    level = 0.0
    for row in np.moveaxis(x, axis, 0):
        level = 0.99 * level + 0.01 * row
    return level


@pytest.mark.parametrize(
    ("shape", "statistic"),
    [((12, 400), lambda x, axis: x.std(axis) / x.max(axis)), ((900,), smoothed)],
    ids=["many slices", "a loop over the rows"],
)
def test_what_is_quicker_to_run_than_to_record_compiles_only_if_asked(shape, statistic):
    data, options = (RNG.lognormal(size=shape),), {"n_resamples": 20, "method": "basic"}
    assert "longer than running it" in bootstrap(data, statistic, **options).engine_reason
    assert_engines_agree(data, statistic, **options)


def test_wide_algebra_on_few_rows_runs_in_python():
    table, y = RNG.normal(size=(60, 20)), X

    def fit(i):
        return np.linalg.solve(table[i].T @ table[i] + np.eye(20), table[i].T @ y[i])

    result = bootstrap((np.arange(60),), fit, n_resamples=99, method="basic")
    assert "longer than running it" in result.engine_reason


def test_many_masks_of_many_rows_run_in_python():
    x, group = RNG.normal(size=100_000), RNG.integers(100, size=100_000)

    def means(x, group):
        return [x[group == one].mean() for one in range(100)]

    result = bootstrap((x, group), means, paired=True, n_resamples=3, method="basic")
    assert "much memory" in result.engine_reason


def test_least_squares_on_many_rows_holds_no_product_of_columns():
    table, y = RNG.normal(size=(70_000, 12)), RNG.normal(size=70_000)
    tracemalloc.start()
    result = bootstrap(
        (table, y),
        lambda X, y: np.linalg.lstsq(X, y)[0],
        paired=True,
        n_resamples=60,
        rng=0,
        method="basic",
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.engine == "compiled" and peak < 14 * table.nbytes
    assert_allclose(result.standard_error, 70_000**-0.5, rtol=0.4)
