"""Quantiles and medians, recorded and compared with NumPy's to the bit."""

from functools import partial

import numpy as np
import pytest

from bootmix._graph.recorder.recording import Recording
from bootmix._graph.rules.numpy.quantiles import METHODS
from graph_harness import Recorded, assert_compiles, refusal

RNG = np.random.default_rng(1)
N = 41
X = RNG.normal(size=N)
TABLE = RNG.normal(size=(N, 4))
HOLED = np.where(RNG.random((N, 4)) < 0.2, np.nan, TABLE)
LEVELS = [0, 0.01, 0.1, 0.25, 1 / 3, 0.5, 0.7, 0.99, 1]
SAMPLES = {
    "normal": X,
    "ties": RNG.integers(-3, 4, N),
    "unsigned": RNG.integers(255, size=N).astype(np.uint8),
    "float32": X.astype(np.float32),
    "nan": np.r_[X, np.nan],
    "infinite": np.r_[X[:9], np.inf, -np.inf],
    "two": X[:2],
}


def assert_exact(function, *samples, **options):
    assert_compiles(function, *samples, rtol=0, atol=0, **options)


@pytest.mark.parametrize("method", sorted(METHODS))
@pytest.mark.parametrize("name", SAMPLES)
def test_every_method(method, name):
    assert_exact(lambda x: np.quantile(x, LEVELS, method=method), SAMPLES[name])
    assert_exact(lambda x: np.nanpercentile(x, [5, 50, 62.5], method=method), SAMPLES[name])


def test_float32_at_one_level():
    def function(x):
        return np.quantile(x, 0.37), np.percentile(x, 90), np.percentile(x, np.float64(12))

    if "this release" not in refusal(function, SAMPLES["float32"]):
        assert_exact(function, SAMPLES["float32"])


@pytest.mark.parametrize("function", [np.quantile, np.nanquantile])
@pytest.mark.parametrize("axis", [None, 0, 1, (0, 1)])
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("q", [0.3, [0.2, 0.9]])
def test_axes(function, axis, keepdims, q):
    assert_exact(lambda t: function(t, q, axis, keepdims=keepdims), HOLED, count=3)
    assert_exact(lambda t: function(t - t[0], q, axis, keepdims=keepdims), TABLE, count=3)


@pytest.mark.parametrize(
    "function",
    [
        lambda t: np.nanmedian(t, axis=0, keepdims=True),
        lambda t: np.nanmedian(t.T, axis=0),
        lambda t: np.median(t - np.nanmax(t), axis=1),
        lambda t: np.median(np.nanmax(t, axis=0)),
        lambda t: np.nanquantile(t[:, 0], np.mean(t[:, 1] > 0)),
    ],
)
def test_medians_and_computed_levels(function):
    assert_exact(function, HOLED)


@pytest.mark.parametrize("weights", [RNG.integers(4, size=N), RNG.random(N), np.full(N, 0.5)])
def test_weights(weights):
    options = {"method": "inverted_cdf"}
    assert_exact(lambda x, w: np.quantile(x, LEVELS, weights=w, **options), X, weights)
    assert_exact(lambda t, w: np.nanpercentile(t[:, 0], 40, weights=w, **options), HOLED, weights)
    assert_exact(lambda t, w: np.percentile(t, 40, 0, weights=w, **options), TABLE, weights)


def test_integers_whose_gaps_overflow_are_refused():
    assert "overflow int8" in refusal(lambda x: np.quantile(x, 0.3), np.int8([-100, 100, 100]))


def test_rows_of_any_weight_are_not_interpolated(monkeypatch):
    monkeypatch.setattr("graph_harness.Recording", partial(Recording, whole_rows=False))
    recorded = Recorded(lambda x: [*np.quantile(x, [0, 0.31, 1]), np.median(x[[0, 1]])], [X])
    expected = [*np.sort(X)[[0, int(0.31 * N), -1]], X[:2].mean()]
    assert recorded.by_program([np.arange(N)]).tolist() == expected
