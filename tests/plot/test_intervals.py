"""The forest plot shows each result's own numbers, and has room for its names."""

from itertools import pairwise

import numpy as np
import pytest
from matplotlib import pyplot
from scipy.stats import norm

from bootmix import plot
from bootmix.inference import maximum_likelihood
from bootmix.linear_model import LinearRegression, bootstrap_regression
from bootmix.mcmc import metropolis_hastings
from bootmix.stats import bootstrap, permutation_test

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 2))
Y = X @ [1, 2] + RNG.normal(size=1000)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def ends(ax, collection=0):
    return np.array(ax.collections[collection].get_segments())[..., 0].T


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_fifty_groups_have_names_that_do_not_overlap_and_stay_text():
    labels = [f"$\\bad{j % 50:02}$" for j in range(1000)]
    result = bootstrap((Y,), np.mean, by=labels, n_resamples=999, rng=0)
    ax = plot.intervals(result, simultaneous=True, reference=0)
    ax.figure.draw_without_rendering()
    assert names(ax) == labels[:50]
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert all(upper.y0 > lower.y1 for upper, lower in pairwise(boxes))
    np.testing.assert_array_equal(ends(ax), result.confidence_interval)
    np.testing.assert_array_equal(ends(ax, 1), result.simultaneous_interval())
    np.testing.assert_array_equal(ax.lines[-1].get_xdata(), result.estimate)


def test_an_endless_interval_reaches_the_edge_and_a_missing_one_is_marked():
    with pytest.warns(RuntimeWarning, match="too small"):
        result = bootstrap((Y,), np.mean, by=np.arange(1000) == 0, alternative="less", rng=0)
    ax = plot.intervals(result)
    assert ax.collections[0].get_segments()[0][0, 0] == ax.get_xlim()[0]
    assert [(text.get_text(), text.get_position()[1]) for text in ax.texts] == [("no interval", 1)]


def test_models_and_their_summaries():
    model = LinearRegression().fit(X, Y)
    table = model.summary(0.8)
    for ax in plot.intervals(model, confidence_level=0.8), plot.intervals(table):
        np.testing.assert_array_equal(
            ends(ax), [table.columns[f"80% {e}"] for e in ("low", "high")]
        )
        assert (names(ax), ax.get_xlabel()) == (table.terms, "estimate and 80% interval")
    refits = bootstrap_regression(X, Y, rng=0)
    np.testing.assert_array_equal(ends(plot.intervals(refits)), refits.confidence_interval())
    fit = maximum_likelihood(lambda theta, y: norm.logpdf(y, theta[0]), [0.0], args=(Y,))
    np.testing.assert_array_equal(ends(plot.intervals(fit)), fit.confidence_interval())


def test_a_trace_by_its_blocks():
    start = {"a": 0.0, "b": np.zeros(2)}
    trace = metropolis_hastings(lambda a, b: -a * a - b @ b, start, 5000, rng=0)
    ax = plot.intervals(trace, "b", confidence_level=0.5)
    assert names(ax) == ["b[0]", "b[1]"]
    np.testing.assert_allclose(ends(ax), np.quantile(trace["b"], [0.25, 0.75], axis=(0, 1)))


def test_a_dict_of_results_and_a_choice_of_lines():
    results = {f.__name__: bootstrap((Y,), f, rng=0) for f in (np.mean, np.std)}
    assert names(plot.intervals(results)) == ["mean", "std"]
    assert names(plot.intervals({"a": LinearRegression().fit(X, Y)}, ["x1", 0])) == [
        "a: x1",
        "a: intercept",
    ]


def test_a_label_picks_its_lines_in_every_group():
    result = bootstrap((Y,), lambda y: {"m": y.mean(), "s": y.std()}, by=1 + (X[:, 0] > 0), rng=0)
    assert names(plot.intervals(result, "s")) == ["1, s", "2, s"]
    assert names(plot.intervals(result, [1, (2, "s")])) == ["1, m", "1, s", "2, s"]
    with pytest.raises(ValueError, match="labels none"):
        plot.intervals(result, 0)


def test_a_permutation_test_shows_the_range_of_its_permutations():
    result = permutation_test((Y,), np.mean, permutation_type="samples", rng=0)
    expected = np.quantile(result.null_distribution, [[0.025], [0.975]])
    np.testing.assert_allclose(ends(plot.intervals(result)), expected)


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(TypeError, match="has intervals"):
        plot.intervals([1, 2])
    with pytest.raises(TypeError, match="`simultaneous=True`"):
        plot.intervals(LinearRegression().fit(X, Y), simultaneous=True)
    with pytest.raises(ValueError, match="`which`"):
        plot.intervals(bootstrap((np.tile(X, 200),), np.mean, n_resamples=9, method="normal"))
