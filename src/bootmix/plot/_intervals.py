"""A forest plot: an estimate and its interval on each line."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from bootmix._core.arrays import Array
from bootmix._core.results import Summary, indexed
from bootmix._validation.settings import check_confidence_level
from bootmix.plot._axes import labelled_axes, name_ticks, position, require
from bootmix.plot._draws import Draws, as_list
from bootmix.stats._names import entry_labels, entry_names, label_text
from bootmix.stats._results import BootstrapResult

MOST_LINES = 300
INCHES_PER_LINE = 0.2
LONGEST_NAME = 40


class Lines(NamedTuple):
    names: list[str]
    values: Array  # (estimate, low, high) by line
    kind: str


def intervals(
    result: Any,
    which: Any = None,
    *,
    confidence_level: float = 0.95,
    simultaneous: bool = False,
    reference: float | None = None,
    discard: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw a forest plot, with an estimate and its interval on each line.

    There is a line for each entry, group, coefficient or parameter, up to 300 in all.

    Parameters
    ----------
    result : result object, estimator or dict
        A result of `bootstrap`, `bootstrap_regression` or `maximum_likelihood`; a fitted linear
        model or its summary; a `Trace` or an `EnsembleSampler`; or a dict of any of these. For a
        result of `permutation_test`, the observed value is shown beside the range of the
        permutations.
    which : int, str, tuple or list, optional
        The lines to show, by position or by name. For a result of `bootstrap`, a group, a name or a
        column picks every line that has it, and a tuple picks the lines that have all its items.
        For a trace, the name of an array picks all its items.
    confidence_level : float, default 0.95
        The level of the intervals. A result of `bootstrap` and a summary keep their own level.
    simultaneous : bool, default False
        For `bootstrap`'s result, show `simultaneous_interval()` too, as a thinner line.
    reference : float, optional
        Where to draw a vertical line, such as 0 for no effect.
    discard : int, default 0
        How many draws to leave out at the start of each chain.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made, tall enough for its lines.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix import plot, stats
    >>> result = stats.bootstrap((range(60),), np.mean, by=["a", "b"] * 30, rng=0)
    >>> [label.get_text() for label in plot.intervals(result).get_yticklabels()]
    ['a', 'b']
    """
    level = check_confidence_level(confidence_level)
    results = result if isinstance(result, Mapping) else {None: result}
    if not results:
        raise ValueError(
            "`result` is an empty dict. Pass a result, or a dict of names and results."
        )
    if simultaneous and not all(isinstance(one, BootstrapResult) for one in results.values()):
        raise TypeError(
            "`simultaneous=True` needs the result of `bootstrap`. Leave it out for any other "
            "`result`."
        )
    names, columns, kinds = [], [], []
    for key, one in results.items():
        lines, chosen = _chosen_lines(one, which, level, discard)
        own = [lines.names[j] for j in chosen]
        is_lone = own == ["statistic"]
        names += own if key is None else [str(key)] if is_lone else [f"{key}: {n}" for n in own]
        joint = (
            np.reshape(one.simultaneous_interval(), (2, -1)) if simultaneous else lines.values[1:]
        )
        columns.append(np.concatenate([lines.values, joint])[:, chosen])
        kinds.append(lines.kind)
    if not 0 < len(names) <= MOST_LINES:
        raise ValueError(
            f"There is room for 1 to {MOST_LINES} lines, not {len(names)}. Pick some with `which`."
        )
    if ax is None:
        size = 6.4, max(2.4, 1.2 + INCHES_PER_LINE * len(names))
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax = labelled_axes(ax, kinds[0] if len(set(kinds)) == 1 else "estimate and interval", "")
    _draw(ax, np.concatenate(columns, axis=1), simultaneous, reference)
    name_ticks(ax.yaxis, [n if len(n) <= LONGEST_NAME else _shortened(n) for n in names])
    ax.tick_params(axis="y", length=0, labelsize="small" if len(names) > 20 else None)
    return ax


def _draw(ax: Axes, values: Array, simultaneous: bool, reference: float | None) -> None:
    """An endless interval runs to the edge, and a line without one says so."""
    places = np.arange(values.shape[1])
    shown = np.append(values, np.nan if reference is None else reference)
    if len(shown := shown[np.isfinite(shown)]):
        margin = 0.05 * (np.ptp(shown) or abs(shown[0]) or 1)
        ax.set_xlim(shown.min() - margin, shown.max() + margin)
    ends = np.clip(values[1:], *ax.get_xlim())
    for place in places[1::2]:
        ax.axhspan(place - 0.5, place + 0.5, color="0.95", linewidth=0, zorder=0)
    if reference is not None:
        ax.axvline(reference, color="black", linewidth=0.7, linestyle="--")
    ax.hlines(places, ends[0], ends[1], color="C0", linewidth=2, label="each alone")
    if simultaneous:
        ax.hlines(places, ends[2], ends[3], color="C0", linewidth=0.7, label="all at once")
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    ax.plot(values[0], places, "o", color="C0", markersize=4.5)
    style: Any = {"transform": ax.get_yaxis_transform(), "color": "0.45", "fontsize": "small"}
    for place in places[np.isnan(ends[:2]).any(axis=0)]:
        ax.text(0.99, place, "no interval", ha="right", va="center", **style)
    ax.set_ylim(len(places) - 0.5, -0.5)


def _shortened(name: str) -> str:
    return f"{name[: LONGEST_NAME // 2]}…{name[1 - LONGEST_NAME // 2 :]}"


def _chosen_lines(result: Any, which: Any, level: float, discard: int) -> tuple[Lines, list[int]]:
    if hasattr(result, "get_chain") or hasattr(result, "draws"):
        draws = Draws(result, discard)
        levels = 0.5, (1 - level) / 2, (1 + level) / 2
        values = np.quantile(draws.values, levels, axis=(0, 1))
        lines = Lines(draws.names, values, f"median and {100 * level:g}% credible interval")
        if which is not None:
            return lines, draws.chosen(which, "which", MOST_LINES)
    else:
        lines = _lines(result, level)
    if which is None:
        return lines, list(range(len(lines.names)))
    if isinstance(result, BootstrapResult):
        choices = which if isinstance(which, list | range | np.ndarray) else [which]
        return lines, [j for one in choices for j in _entries(result, lines.names, one)]
    choices = [one if isinstance(one, Integral) else str(one) for one in as_list(which)]
    return lines, [position(one, lines.names, "which") for one in choices]


def _entries(result: BootstrapResult, names: list[str], choice: Any) -> list[int]:
    """Those that have this label, or all of these. An integer that is no label is a position."""
    labels = [{*map(label_text, own)} for own in entry_labels(result)[1]]
    wanted = {*map(label_text, choice if isinstance(choice, tuple) else [choice])}
    if found := [j for j, own in enumerate(labels) if wanted <= own or choice == names[j]]:
        return found
    has_numbers = any(text.isdigit() for own in labels for text in own)
    if isinstance(choice, Integral) and not has_numbers:
        return [position(choice, names, "which")]
    shown = ", ".join(map(repr, names[:6])) + ", ..." * (len(names) > 6)
    raise ValueError(f"`which` has {choice!r:.60}, which labels none of the lines {shown}.")


def _lines(result: Any, level: float) -> Lines:
    kind = f"estimate and {100 * level:g}% interval"
    if isinstance(result, BootstrapResult):
        values = np.reshape([result.estimate, *result.confidence_interval], (3, -1))
        return Lines(entry_names(result), values.astype(float), f"estimate and {result._kind}")
    if hasattr(result, "coef_distribution"):
        names = [str(name) for name in result.feature_names or indexed("coef", result.coef.shape)]
        return Lines(names, np.array([result.coef, *result.confidence_interval(level)]), kind)
    if hasattr(result, "sandwich_standard_error"):
        values = np.reshape([result.estimate, *result.confidence_interval(level)], (3, -1))
        return Lines(list(result.names), values, kind)
    if hasattr(result, "null_distribution"):
        values = np.quantile(result.null_distribution, [(1 - level) / 2, (1 + level) / 2], axis=0)
        kind = f"observed value, and the middle {100 * level:g}% of the permutations"
        return Lines(entry_names(result), np.reshape([result.statistic, *values], (3, -1)), kind)
    if not isinstance(result, Summary):
        require(result, "coef_stderr_", "a result, a summary or a trace that has intervals")
        result = result.summary(level)
    headings = [
        next((heading for heading in result.columns if heading.endswith(ending)), None)
        for ending in (("estimate", "mean"), "low", "high")
    ]
    if None in headings:
        raise TypeError(
            f"The summary {result.title!r:.60} has no intervals. Pass a `result` that has an "
            "estimate and its low and high ends."
        )
    values = np.array([result.columns[heading] for heading in headings])
    kind = f"{headings[0]} and {str(headings[1]).removesuffix('low')}interval"
    return Lines(result.labels or result.terms, values, kind)
