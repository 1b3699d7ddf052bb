"""Seeds, data as users hold it, Python statistics, and bad input."""

from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bootmix._core.seeds import draw_seed
from bootmix.stats import bootstrap, correlation
from reference.resample.gather import resamples

X = np.random.default_rng(0).integers(0, 100, 30).astype(float)


def draws(**options):
    return bootstrap((X,), np.mean, n_resamples=20, **options).bootstrap_distribution.tolist()


def test_forms_of_rng():
    forms = [
        7,
        np.int64(7),
        [7],
        np.random.SeedSequence(7),
        np.random.PCG64(7),
        np.random.default_rng(7),
    ]
    assert all(draws(rng=form) == draws(rng=7) for form in forms)
    assert draws(random_state=np.random.default_rng(7)) == draws(rng=7) != draws(rng=8)


def test_forms_of_random_state():
    expected = draws(random_state=7)
    assert draws(random_state=np.random.RandomState(7)) == expected
    assert draws(rng=np.random.RandomState(7)) == expected
    for options in [{}, {"random_state": None}, {"random_state": np.random}]:
        np.random.seed(7)
        assert draws(**options) == expected != draws(**options)


def test_rng_none_is_fresh_entropy_as_in_scipy():
    np.random.seed(7)
    assert draws(rng=None) != draws(random_state=7)


def test_a_generator_moves_on():
    rng = np.random.default_rng(0)
    assert draws(rng=rng) != draws(rng=rng)


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


FORMS = {
    "list": list,
    "integers": lambda x: x.astype(np.int8),
    "Series": lambda x: pd.Series(x, index=range(len(x), 0, -1)),
    "nullable": lambda x: pd.Series(x).astype("Int64"),
    "Decimal": lambda x: [Decimal(value) for value in x],
    "strided": lambda x: np.repeat(x[::-1], 2)[::-2],
    "read-only": read_only,
    "big-endian": lambda x: x.astype(">f8"),
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), offset=1),
    "unmasked": np.ma.masked_invalid,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("statistic", [np.std, np.median, np.average])
def test_data_as_users_hold_it(form, statistic):
    clean, held = (bootstrap((x,), statistic, n_resamples=300, rng=0) for x in (X, form(X)))
    assert held.confidence_interval == clean.confidence_interval
    assert held.engine == clean.engine


@pytest.mark.parametrize(
    "statistic", [np.std, np.median, partial(np.quantile, q=[0.5]), np.average]
)
def test_float32_keeps_numpys_type(statistic):
    single = X.astype(np.float32)
    result, clean = (bootstrap((x,), statistic, rng=0) for x in (single, X))
    for value in (result.bootstrap_distribution, result.confidence_interval.low, result.bias):
        assert value.dtype == statistic(single).dtype
    assert_allclose(result.confidence_interval, clean.confidence_interval, rtol=1e-5)


def test_a_data_frame_is_a_sample_of_columns():
    frame = pd.DataFrame({"a": X, "b": X > 50})
    low = bootstrap((frame,), np.mean, rng=0).confidence_interval.low
    assert_allclose(
        low, [bootstrap((frame[c],), np.mean, rng=0).confidence_interval.low for c in "ab"]
    )


@pytest.mark.parametrize("paired", [False, True])
def test_a_python_statistic_sees_the_reference_resamples(paired):
    result = bootstrap(
        (X, X**2), np.append, vectorized=False, paired=paired, n_resamples=5, method="basic", rng=0
    )
    drawn = partial(resamples, seed=draw_seed(0), units=range(5))
    expected = np.hstack([drawn(X), drawn(X**2, part=int(not paired))])
    assert_array_equal(result.bootstrap_distribution.T, expected)


def test_batch_limits_each_call_and_changes_nothing():
    sizes = []

    def spread(x, axis):
        sizes.append(x.size // x.shape[-1])
        return x.std(axis)

    small = bootstrap((X,), spread, batch=7, n_resamples=500, rng=0)
    assert max(sizes) == 7
    assert (
        small.confidence_interval
        == bootstrap((X,), spread, n_resamples=500, rng=0).confidence_interval
    )


def test_a_statistic_that_sorts_in_place_leaves_the_data_alone():
    def gap(x, y):
        x.sort()
        y -= y[0]
        return x[-3] - x[2] + y.std()

    x, y = X.copy(), X[::-1].copy()
    result = bootstrap((x, y), gap, n_resamples=50, rng=0)
    assert_array_equal([x, y[::-1]], [X, X])
    expected = bootstrap((x, y), lambda x, y: gap(x.copy(), y.copy()), n_resamples=50, rng=0)
    assert result.confidence_interval == expected.confidence_interval


@pytest.mark.parametrize("error", [ValueError("mine"), StopIteration(), KeyboardInterrupt()])
@pytest.mark.parametrize(
    ("failing_call", "engine"),
    [(1, "auto"), (5, "auto"), (5, "python"), (25, "python")],
    ids=["estimate", "check", "resamples", "jackknife"],
)
def test_a_statistics_exception_arrives_unchanged(error, failing_call, engine):
    calls = []

    def fragile(x):
        calls.append(1)
        if len(calls) >= failing_call:
            raise error
        return x.mean()

    with pytest.raises(type(error)) as caught:
        bootstrap((X,), fragile, n_resamples=10, rng=0, engine=engine)
    assert caught.value is error


@pytest.mark.parametrize("x", [X.astype(int), X * (1 + 2j)])
def test_an_object_array_keeps_its_kind_of_number(x):
    def statistic(x):
        return abs(x.mean()) + (x.dtype.kind == "i")

    boxed, plain = (
        bootstrap((v,), statistic, n_resamples=99, rng=0) for v in (x.astype(object), x)
    )
    assert boxed.confidence_interval == plain.confidence_interval


def test_a_masked_result_is_nan():
    def top(x, axis):
        return np.ma.masked_less(x, X.max()).mean(axis)

    with pytest.warns(RuntimeWarning, match="NaN or infinite on"):
        assert np.isnan(bootstrap((X,), top, method="percentile", rng=0).confidence_interval.low)


def test_progress(capsys):
    assert draws(rng=0, progress=True) == draws(rng=0)
    assert "20/20" in capsys.readouterr().err


def test_unpaired_correlation_warns():
    with pytest.warns(UserWarning, match="paired=True") as caught:
        bootstrap((X, X**2), correlation, method="percentile", rng=0)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"data": ()}, ValueError, "at least one sample"),
        ({"data": X}, ValueError, r"as `\(x,\)`"),
        ({"data": pd.DataFrame({"a": X})}, ValueError, "sequence of samples"),
        ({"data": ([],)}, ValueError, "Sample 0 is empty"),
        ({"data": (np.ones((5, 0)),)}, ValueError, "Sample 0 is empty"),
        ({"data": (X, [1])}, ValueError, "two or more observations"),
        ({"data": ([[1, 2], [3]],)}, ValueError, "ragged"),
        ({"data": (pd.Series([[1, 2], [3]]),)}, ValueError, "ragged"),
        ({"data": (["1", "2"],)}, TypeError, "must be numeric"),
        ({"data": (pd.Series(["1", "2"]),)}, TypeError, "must be numeric"),
        ({"data": ([1, None],)}, TypeError, "holds None"),
        ({"data": (np.arange(3).astype("M8[D]"),)}, TypeError, "datetime64"),
        ({"data": (np.ma.masked_less(X, 50),)}, ValueError, "masked"),
        ({"data": ([X, np.ma.masked_less(X, 50)],)}, ValueError, "masked"),
        ({"data": ([list(X), np.ma.masked_less(X, 50)],)}, ValueError, "masked"),
        ({"data": np.ones((5, 3))}, TypeError, "takes 1 sample, but `data` holds 5"),
        ({"data": (np.broadcast_to(1.0, 2**32),)}, ValueError, "up to 4,294,967,295 rows"),
        ({"data": (np.ones((4, 2)), np.ones((4, 3)))}, ValueError, "incompatible for broadcasting"),
        ({"data": (X, X[1:]), "paired": True}, ValueError, "same length"),
        ({"statistic": "mean"}, TypeError, "must be callable"),
        ({"statistic": lambda x: None}, TypeError, "real numbers, but returned None"),
        ({"statistic": lambda x, axis: x.max()}, ValueError, "reduce along `axis`"),
        ({"statistic": lambda x: np.unique(x)}, ValueError, "same shape"),
        ({"statistic": partial(np.quantile, q=50)}, ValueError, "range"),
        ({"axis": 1}, np.exceptions.AxisError, "axis 1"),
        ({"axis": 0.5}, ValueError, "`axis` must be an integer"),
        ({"confidence_level": 95}, ValueError, "between 0 and 1"),
        ({"confidence_level": np.nan}, ValueError, "between 0 and 1"),
        ({"confidence_level": None}, TypeError, "`confidence_level`"),
        *[
            ({"n_resamples": n}, ValueError, "`n_resamples")
            for n in (0, -1, 1.5, np.inf, np.nan, "9", None, 10**13, 10**30)
        ],
        ({"batch": 0}, ValueError, "`batch`"),
        ({"method": "t"}, ValueError, "`method`"),
        ({"alternative": None}, ValueError, "`alternative`"),
        ({"paired": "yes"}, ValueError, "`paired`"),
        ({"vectorized": "yes"}, ValueError, "`vectorized`"),
        ({"bootstrap_result": 3}, ValueError, "`bootstrap_result`"),
        ({"bootstrap_result": bootstrap((np.c_[X, X],), np.mean, rng=0)}, ValueError, "of shape"),
        ({"rng": 0, "random_state": 0}, TypeError, "multiple values"),
        ({"random_state": "a"}, ValueError, "`random_state`"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        bootstrap(**{"data": (X,), "statistic": np.mean, **options})
