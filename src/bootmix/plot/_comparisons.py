"""What `model_comparison` draws for users' own models."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bootmix._core.warning import warn
from bootmix.inference._evidence import read_evidence, require_comparable
from bootmix.inference._model_probabilities import Probabilities, weigh_models
from bootmix.plot._axes import labelled_axes, name_ticks

SCORES = {"elpd_loo": "LOO", "elpd_waic": "WAIC", "elpd": "LOO"}  # the last is ArviZ 1.x's
SCALES = {"log": "elpd", "negative_log": "minus elpd", "deviance": "deviance"}


def probabilities(results: Mapping[Any, Any], xlabel: str, ax: Axes | None) -> Axes:
    """Numbers that could be the probabilities themselves are taken for them."""
    values = list(results.values())
    if all(isinstance(p, Real) and 0 <= float(p) <= 1 for p in values) and 0 < sum(values) < 1.02:
        found = Probabilities(*np.array([values] * 3, float))
    else:
        found = weigh_models(results, None)
    ax, places = labelled_axes(ax, xlabel, "posterior probability"), np.arange(len(values))
    ax.bar(places, found.estimate)
    if (found.high > found.low).any():
        reach = found.estimate - found.low, found.high - found.estimate
        style: Any = {"fmt": "none", "color": "black", "capsize": 4}
        ax.errorbar(places, found.estimate, reach, label="two Monte Carlo errors", **style)
        ax.legend(loc="upper right", fontsize="small")
    for place, chance, top in zip(places, found.estimate, found.high, strict=True):
        text = f"{chance:.2f}" if chance >= 0.01 or not chance else f"{chance:.1g}"
        ax.annotate(text, (place, top), (0, 3), textcoords="offset points", ha="center")
    name_ticks(ax.xaxis, results)
    ax.set(ylim=(0, 1.18), yticks=np.linspace(0, 1, 6))
    return ax


def warn_unless_comparable(models: Mapping[Any, Any]) -> None:
    """Their evidences are drawn all the same. One that lacks an evidence is refused later."""
    with suppress(TypeError, ValueError):
        evidences = {name: read_evidence(model, name) for name, model in models.items()}
        try:
            require_comparable(evidences)
        except ValueError as error:
            warn(str(error))


def predictive_scores(table: Any, xlabel: str, ax: Axes | None) -> Axes:
    """The table of `arviz.compare`. The errors of the differences are those that decide."""
    column = next((name for name in SCORES if name in table.columns), None)
    if column is None or not ({"se", "dse"} <= set(table.columns) and len(table)):
        raise TypeError(
            "A table must come from `arviz.compare`, and have its columns. Pass that table as "
            "`models`, with its scores, 'se' and 'dse'."
        )
    scale = table["scale"].iloc[0] if "scale" in table.columns else "log"
    scores, errors, gap_errors = (table[name].to_numpy(float) for name in (column, "se", "dse"))
    best, places = (scores if scale == "log" else -scores).argmax(), np.arange(len(scores))
    better = "higher" if scale == "log" else "lower"
    ax = labelled_axes(ax, xlabel, f"{SCALES[scale]} by {SCORES[column]} ({better} is better)")
    ax.errorbar(places, scores, errors, fmt="o", label="standard error")
    if (rest := places != best).any():
        style: Any = {"fmt": "none", "color": "0.45", "capsize": 4}
        label = "that of the difference from the best"
        ax.errorbar(places[rest] + 0.1, scores[rest], gap_errors[rest], label=label, **style)
    ax.axhline(scores[best], color="black", linewidth=0.5, linestyle="--")
    ax.scatter(best, scores[best], s=160, facecolors="none", edgecolors="C1", label="best")
    name_ticks(ax.xaxis, table.index)
    ax.set_xlim(-0.5, len(scores) - 0.5)
    ax.legend(fontsize="small")
    return ax
