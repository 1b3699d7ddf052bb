"""`corner`."""

import math
import textwrap
from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from bootmix._core.arrays import Array, scattered
from bootmix._core.results import figure
from bootmix._validation.arrays import numeric_array
from bootmix.plot._axes import given_axes, labelled_axes, to_unit_range
from bootmix.plot._draws import Draws

USUAL_PARAMETERS, MOST_PARAMETERS = 10, 20
MOST_POINTS = 2000  # in a panel, of the draws and of the divergences
BINS = 40
SHARES = 0.9, 0.5  # of the draws, inside each contour
TRUTH: dict[str, Any] = {"color": "black", "linewidth": 1, "linestyle": "--"}
DIVERGENCE: dict[str, Any] = {"color": "C3", "linestyle": "", "marker": "o", "markersize": 3}


def corner(
    chains: Any, parameters: Any = None, *, truths: Any = None, discard: int = 0, ax: Any = None
) -> Array:
    """Plot a histogram of each parameter and the draws of each pair, with divergences in red.

    The contours hold 50% and 90% of the draws. Above each histogram are its mean and standard
    deviation. The axes leave out the last 0.5% of a long tail, unless a divergence or a true value
    lies there.

    Parameters
    ----------
    chains : Trace or EnsembleSampler
        The result of a sampler in `bootmix.mcmc`, or an ensemble sampler that has been run.
    parameters : list of int or str, optional
        Up to 20 parameters to show, by position, name or label. The name of an array picks all its
        items. The default is all the parameters that vary. If those are more than 10, it is the
        first 10, taking the smallest arrays first.
    truths : dict or array_like, optional
        Values to mark with dashed lines. A dict gives them by name or label. An array has a value
        for each parameter that is shown, or for each in the model. NaN marks nothing.
    discard : int, default 0
        How many draws to leave out at the start of each chain.
    ax : ndarray of matplotlib.axes.Axes, optional
        A square grid of axes, with a row and a column for each parameter that is shown. By default,
        a new figure is made.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        The square grid of axes. Those above the diagonal are hidden.

    Examples
    --------
    >>> from bootmix import mcmc, plot
    >>> chains = mcmc.nuts(lambda a, b: -a**2 - (b - a) ** 2, {"a": 0, "b": 0}, 2000, rng=0)
    >>> axes = plot.corner(chains, truths={"a": 0})
    >>> axes[1, 0].get_xlabel(), axes[1, 0].get_ylabel()
    ('a', 'b')
    """
    draws = Draws(chains, discard)
    if parameters is None:
        columns = _usual_columns(draws)
    else:
        columns = draws.chosen(parameters, "parameters", MOST_PARAMETERS)
    marks, n = _true_values(truths, draws, columns), len(columns)
    series = draws.values[..., columns].reshape(-1, n).T.astype(float, order="C")
    diverged = series[:, draws.diverging.ravel()]
    limits = [_limits(x, np.append(diverged[j], marks[j])) for j, x in enumerate(series)]
    axes = _new_axes(n) if ax is None else given_axes(ax, (n, n))
    for row, column in product(range(n), repeat=2):
        panel, pair = axes[row, column], [column, row]
        panel.set_visible(column <= row)
        if column == row:
            _one(panel, series[row], limits[row], marks[row])
        elif column < row:
            _pair(panel, series[pair], np.array(limits)[pair], diverged[pair], marks[pair])
        if column <= row:
            _label(panel, draws.names[columns[column]], draws.names[columns[row]], row, column, n)
    if ax is None:
        is_cut = parameters is None and n < len(draws.names)
        note = f"{n} of {len(draws.names)} parameters" * is_cut
        _legend(axes, diverged.shape[1], bool(np.isfinite(marks).any()), note)
        axes[0, 0].figure.align_labels([*axes[-1], *axes[:-1, 0]])
    return axes


def _usual_columns(draws: Draws) -> list[int]:
    """The smallest blocks come first, since they hold a hierarchical model's hyperparameters."""
    varies = (draws.values != draws.values[0, 0]).any(axis=(0, 1))
    ranked = np.concatenate(sorted(draws.blocks, key=len))
    ranked = ranked[varies[ranked]] if varies.any() else ranked
    return sorted(set(ranked[:USUAL_PARAMETERS].tolist()))


def _true_values(truths: Any, draws: Draws, columns: list[int]) -> Array:
    found = np.full(len(draws.names), np.nan)
    if isinstance(truths, Mapping):
        for name, given in truths.items():
            own, values = draws.columns_of(name, "truths"), _numbers(given)
            if values.size != 1 and values.shape != own.shape:
                raise ValueError(
                    f"`truths[{name!r}]` must have shape {own.shape}, not {values.shape}."
                )
            found[own.ravel()] = values.ravel()
    elif truths is not None:
        values = _numbers(truths).ravel()
        if len(values) not in (len(columns), len(found)):
            raise ValueError(
                f"`truths` must be a dict, or have a value for each of the {len(columns)} "
                f"parameters that are shown, not {len(values)}."
            )
        found[columns if len(values) == len(columns) else slice(None)] = values
    return found[columns]


def _numbers(given: Any) -> Array:
    """None marks nothing, as NaN does."""
    if given is None or isinstance(given, list | tuple):
        given = np.nan if given is None else [np.nan if x is None else x for x in given]
    return numeric_array(given, "`truths`")


def _limits(values: Array, marked: Array) -> tuple[float, float]:
    values, marked = values[np.isfinite(values)], marked[np.isfinite(marked)]
    if not len(values):
        return -1, 1
    low, high = np.quantile(values, [0.005, 0.995])
    reach = (high - low) / 4 or np.inf
    low = marked.min(initial=max(low - reach, values.min()))
    high = marked.max(initial=min(high + reach, values.max()))
    is_constant = high - low <= 1e-12 * abs(high)  # no bin can be as narrow as rounding error
    margin = (0.01 * abs(high) or 1) if is_constant else 0.03 * (high - low)
    return low - margin, high + margin


def _new_axes(n: int) -> Array:
    """The margins are fixed in inches, since a layout engine takes seconds over so many panels."""
    side = 1.7 + max(3.6, n * (1.7 if n <= 5 else 1.25))
    near, far = 1.2 / side, 1 - 0.5 / side
    grid = {"left": near, "bottom": near, "right": far, "top": far, "wspace": 0.08, "hspace": 0.08}
    return pyplot.subplots(n, n, squeeze=False, figsize=(side, side), gridspec_kw=grid)[1]


def _one(ax: Axes, values: Array, limits: tuple[float, float], truth: float) -> None:
    values = values[np.isfinite(values)]
    ax.stairs(*np.histogram(values, BINS, limits), fill=True, color="C0", alpha=0.6)
    if len(values):
        sd = np.ptp(values) * to_unit_range(values).std()
        mean = round(values.mean(), 1 - math.floor(math.log10(sd))) if sd else values[0]
        centre, spread = figure(mean, sd), f"± {sd:.2g}"
        gap = " " if len(centre + spread) < 17 else "\n"
        ax.set_title(centre + gap + spread, fontsize="small")
    if np.isfinite(truth):
        ax.axvline(truth, **TRUTH)
    ax.set(xlim=limits, yticks=[])


def _pair(ax: Axes, pair: Array, limits: Array, diverged: Array, truths: Array) -> None:
    pair = pair[:, np.isfinite(pair).all(axis=0)]
    ax.plot(*_some(pair), ".", color="C0", markersize=2, markeredgewidth=0, alpha=0.35)
    if pair.shape[1] >= 200 and np.ptp(pair, axis=1).all():
        _contours(ax, pair, limits)
    if diverged.size:
        ax.plot(*_some(diverged), markeredgewidth=0, zorder=3, **DIVERGENCE)
    for draw_line, truth in zip([ax.axvline, ax.axhline], truths, strict=True):
        if np.isfinite(truth):
            draw_line(truth, **TRUTH)
    ax.set(xlim=limits[0], ylim=limits[1])


def _some(pair: Array) -> Array:
    n = pair.shape[1]
    return pair if n <= MOST_POINTS else pair[:, scattered(n, MOST_POINTS)]


def _contours(ax: Axes, pair: Array, limits: Array) -> None:
    """Of the smoothed counts, at the heights above which the cells hold each share of the draws."""
    counts, *edges = np.histogram2d(pair[0], pair[1], BINS, limits)
    smooth = gaussian_filter(counts, 1.2)
    order = np.argsort(-smooth, axis=None)
    held = np.cumsum(counts.flat[order]) / pair.shape[1]
    heights = np.unique(smooth.flat[order[np.searchsorted(held, SHARES).clip(max=len(held) - 1)]])
    if len(heights := heights[(heights > smooth.min()) & (heights < smooth.max())]):
        x, y = (own[:-1] + np.diff(own) / 2 for own in edges)
        ax.contour(x, y, smooth.T, heights, colors="navy", linewidths=0.9)


def _label(ax: Axes, x_name: str, y_name: str, row: int, column: int, n: int) -> None:
    """Only the outer panels have labels."""
    at_bottom, at_left = row == n - 1, column == 0 and row > 0
    width = 24 if n <= 5 else 17
    x_name, y_name = (textwrap.fill(name, width) for name in (x_name, y_name))
    labelled_axes(ax, x_name * at_bottom, y_name * at_left)
    ax.tick_params(labelsize="small", labelbottom=at_bottom, labelleft=at_left)
    ax.tick_params("x", labelrotation=45)
    for axis in [ax.xaxis, ax.yaxis][: 1 + (row > column)]:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axis.label.set_fontsize("medium" if n <= 5 else "small")
        # Each tick has its whole value, since a common offset would be printed over a neighbour.
        axis.set_major_formatter(partial(_tick, np.ptp(axis.get_view_interval())))


def _tick(span: float, value: float, position: int) -> str:
    return figure(value if abs(value) > 1e-9 * span else 0, span / 10)


def _legend(axes: Array, n_divergences: int, has_truths: bool, note: str) -> None:
    entries = {}
    if n_divergences and len(axes) > 1:
        entries[f"{n_divergences} divergence{'s' * (n_divergences > 1)}"] = DIVERGENCE
    if has_truths:
        entries["true value"] = TRUTH
    if entries or note:
        handles = [Line2D([], [], label=label, **style) for label, style in entries.items()]
        axes[0, 0].figure.legend(handles=handles, title=note, loc="upper right", frameon=False)
