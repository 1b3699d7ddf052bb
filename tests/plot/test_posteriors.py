"""The pictures of a trace show its own numbers, under its names and labels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from bootmix import mcmc, plot

RNG = np.random.default_rng(0)
DIVERGING = RNG.random((2, 900)) < 0.01
TRACE = mcmc.Trace(
    RNG.normal(size=(2, 900, 4)) * [1, 2, 3, 1] + [0, 10, 20, 30],
    np.ones(2),
    {"coef": (3,), "sd": ()},
    sample_stats={"diverging": DIVERGING},
    labels={"coef": ["age", "$\\cost$", "dose"]},
)
GRID = np.array([3.0, 1, 2])


def test_chains_by_label_block_and_list():
    ax = plot.trace(TRACE, "dose", discard=100)
    assert ax.get_ylabel() == "coef[dose]"
    assert_array_equal(ax.lines[1].get_ydata(), TRACE.draws[1, 100:, 2])
    ticks = [segment[0, 0] for segment in ax.collections[0].get_segments()]
    assert_array_equal(ticks, np.flatnonzero(DIVERGING[:, 100:].any(axis=0)))
    axes = plot.trace(TRACE, "coef")
    assert [ax.get_ylabel() for ax in axes] == ["coef[age]", "coef[$\\cost$]", "coef[dose]"]
    axes[0].figure.draw_without_rendering()  # which fails if that is read as mathtext
    own = Figure().subplots(2)
    assert list(plot.autocorrelation(TRACE, ["sd", 0], ax=own)) == list(own)
    alone = plot.autocorrelation(TRACE, "coef[age]")
    assert_array_equal(own[1].lines[0].get_ydata(), alone.lines[0].get_ydata())
    with pytest.raises(ValueError, match="`ax` must hold 3 Matplotlib axes"):
        plot.trace(TRACE, "coef", ax=own[0])


def test_a_corner_shows_draws_divergences_and_truths():
    axes = plot.corner(TRACE, ["sd", "coef"], truths={"coef": [9, None, 20], "sd": 30})
    assert [ax.get_xlabel() for ax in axes[-1]][:2] == ["sd", "coef[age]"]
    assert (axes[3, 0].get_ylabel(), axes[0, 1].get_visible()) == ("coef[dose]", False)
    points, divergences, across, up = axes[1, 0].lines
    assert_array_equal(points.get_xydata(), TRACE.draws[..., [3, 0]].reshape(-1, 2))
    assert_array_equal(divergences.get_xydata(), TRACE.draws[DIVERGING][:, [3, 0]])
    assert (across.get_xdata()[0], up.get_ydata()[0]) == (30, 9)
    assert axes[1, 0].get_ylim() == axes[1, 1].get_xlim() and axes[1, 0].get_ylim()[1] > 9
    assert not axes[2, 2].lines
    assert axes[0, 0].patches[0].get_data().values.sum() >= 0.99 * 1800
    for path, share in zip(axes[3, 0].collections[0].get_paths(), [0.9, 0.5], strict=True):
        inside = path.contains_points(TRACE.draws[..., [3, 2]].reshape(-1, 2)).mean()
        assert abs(inside - share) < 0.03
    axes[0, 0].figure.draw_without_rendering()


def test_a_corner_of_many_parameters_begins_with_the_smallest_blocks(monkeypatch):
    monkeypatch.setattr("bootmix.plot._corner.USUAL_PARAMETERS", 3)
    draws = RNG.normal(size=(2, 50, 33))
    draws[..., 31] = 7
    trace = mcmc.Trace(draws, np.ones(2), {"z": (30,), "mu": (), "fixed": (), "tau": ()})
    axes = plot.corner(trace, truths=np.arange(33))
    assert [ax.get_xlabel() for ax in axes[-1]] == ["z[0]", "mu", "tau"]
    assert [ax.lines[0].get_xdata()[0] for ax in np.diag(axes)] == [0, 30, 32]
    assert axes[0, 0].figure.legends[0].get_title().get_text() == "3 of 33 parameters"
    with pytest.raises(ValueError, match=r"from 1 to 20 parameters, .* but picks 30"):
        plot.corner(trace, "z")


@pytest.mark.parametrize("values", [0, 5, 1e-200 * TRACE["age"], 1e200 * TRACE["age"], np.nan])
def test_a_corner_of_constant_or_extreme_draws(values):
    draws = TRACE.draws.copy()
    draws[..., 0] = values
    own = Figure().subplots(2, 2)
    assert_array_equal(plot.corner(replace(TRACE, draws=draws), [0, 3], ax=own), own)
    low, high = own[1, 0].get_xlim()
    assert not (np.median(values) <= low or np.median(values) >= high)
    own[0, 0].figure.draw_without_rendering()


def test_an_ensembles_names():
    names = {"b": [2, 0], "a": 1}
    sampler = mcmc.EnsembleSampler(8, 3, lambda p: -(p["a"] ** 2), parameter_names=names, rng=0)
    sampler.run_mcmc(RNG.normal(size=(8, 3)), 10)
    axes = plot.corner(sampler, ["a", "b[0]"], discard=4)
    drawn = sampler.get_chain(discard=4).swapaxes(0, 1).reshape(-1, 3)
    assert_array_equal(axes[1, 0].lines[0].get_xydata(), drawn[:, 1:])
    assert [ax.get_ylabel() for ax in plot.trace(sampler, "b")] == ["b[0]", "b[1]"]


def ends_at(band, x):
    vertices = band.get_paths()[0].vertices
    return np.unique(vertices[vertices[:, 0] == x, 1])


@pytest.mark.parametrize(
    ("f", "options"),
    [
        (None, {}),
        (lambda sd: sd * GRID, {}),
        (lambda x, sd: sd * x, {}),
        (lambda x, **p: p["sd"] * x, {}),
        (lambda x, k, sd: k * sd * x, {"args": (1,)}),
        (lambda v: v[3] * GRID, {}),
        (lambda v, x: v[3] * x, {}),
        (lambda v, x: v[3] * x, {"kwargs": {"x": GRID}}),
    ],
)
def test_a_band_holds_the_quantiles_of_the_predictions(f, options):
    given = TRACE if f else TRACE["sd"][..., None] * GRID
    ax = plot.predictive_band(GRID, given, f, confidence_level=[0.5, 0.9], **options)
    assert_allclose(ax.lines[0].get_xydata(), np.outer([1, 2, 3], [1, np.median(TRACE["sd"])]))
    for band, tail in zip(ax.collections, [0.05, 0.25], strict=True):
        assert_allclose(ends_at(band, 3), 3 * np.quantile(TRACE["sd"], [tail, 1 - tail]))


def test_predictions_alone_are_drawn_against_their_positions():
    x, median = plot.predictive_band(TRACE["coef"]).lines[0].get_data()
    assert_allclose([x, median], [range(3), np.median(TRACE["coef"], axis=(0, 1))])


def test_bands_by_name_over_dates_with_the_data():
    days = pd.Series(pd.date_range("2020-01-01", periods=3), name="day")
    predictions = {"$\\mean$": TRACE["coef"], "new": TRACE["coef"][0] + 1}
    y = pd.Series([5, 6], name="sales")
    ax = plot.predictive_band(days, predictions, y=y, x_observed=days[:2])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("day", "sales")
    assert_array_equal(ax.collections[0].get_offsets()[:, 1], y)
    assert [line.get_label() for line in ax.lines] == ["$\\mean$: median", "new: median"]
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.corner(TRACE.draws), TypeError, "needs a Trace or an EnsembleSampler"),
        (lambda: plot.corner(TRACE, ["bmi"]), ValueError, r"`parameters` .* one of coef\[age\]"),
        (lambda: plot.corner(TRACE, truths={"bmi": 1}), ValueError, "`truths` must be"),
        (lambda: plot.corner(TRACE, truths={"coef": [1, 2]}), ValueError, r"shape \(3,\)"),
        (lambda: plot.corner(TRACE, truths=[1, 2]), ValueError, "each of the 4 parameters"),
        (lambda: plot.predictive_band(TRACE, GRID), TypeError, "an array first, not a Trace"),
        (lambda: plot.predictive_band(GRID, TRACE), TypeError, "a Trace and the function `f`"),
        (lambda: plot.predictive_band(GRID, TRACE.draws), ValueError, r"\(chain, draw, 3\)"),
        (lambda: plot.predictive_band(GRID, [GRID * np.nan]), ValueError, "contains NaN"),
        (lambda: plot.predictive_band(GRID * np.nan, [GRID]), ValueError, "none that is missing"),
        (lambda: plot.predictive_band(GRID, [GRID], y=[1]), ValueError, "Pass `x_observed`"),
    ],
)
def test_errors(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
