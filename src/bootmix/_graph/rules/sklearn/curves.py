"""ROC and precision-recall curves, which have a point for each distinct score, and their area."""

from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT, INTEGER, is_picked
from bootmix._graph.nodes import Node, value_of
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.recording import graph, refuse, require, require_rows
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import python_number
from bootmix._graph.rules.arrays.axes import last, require_all
from bootmix._graph.rules.arrays.creation import columns
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.numpy.sorting import searchsorted
from bootmix._graph.rules.sklearn.classes import Classes
from bootmix._graph.rules.sklearn.inputs import (
    Rows,
    flag,
    is_whole,
    known,
    metric,
    one_of,
    only,
    ratio,
    require_none,
)
from bootmix._graph.rules.sklearn.probabilities import is_signed_or_binary
from bootmix._graph.rules.sklearn.ranking import scored_rows, split


def _steps(rows: Rows, pos_label: Any) -> list[Node]:
    """The distinct scores from the highest down, and the positives and the negatives at each."""
    g, classes = graph(), Classes(only(rows.true))
    if known(pos_label) is None:
        classes.limit_to_two()
        if not is_signed_or_binary(classes):
            refuse("its labels need a `pos_label`")
    positive = classes.mask(1 if pos_label is None else known(pos_label))
    keys = g.apply(np.negative, g.cast(only(rows.pred), FLOAT))
    if is_picked(keys):
        distinct, places = np.unique(value_of(keys.inputs[0]), return_inverse=True)
        ordered, codes = g.column(distinct), g.take(g.column(places), keys.inputs[1])
    else:
        ordered = g.sort(keys)
        codes = g.searchsorted(ordered, keys)
    steps = [g.bincount(codes, x, ordered.length) for x in split(positive, rows.weights)]
    present = g.apply(np.less, 0, g.add(*steps))
    return [g.compress(x, present) for x in (g.apply(np.negative, ordered), *steps)]


def _following(x: Node) -> Node:
    """Each row's successor, which for the last row is itself."""
    g = graph()
    assert x.length
    return g.take(x, g.apply(np.minimum, g.add(g.arange(x.length), 1), g.plus(x.length, -1)))


def _ends(length: Any) -> Node:
    g, places = graph(), graph().arange(length)
    return g.add(g.apply(np.equal, places, 0), g.apply(np.equal, places, g.plus(length, -1)))


def _bends(positives: Node, negatives: Node, is_exact: bool) -> Node:
    """The ends of the curve, and the points at which the next step differs."""
    g, ends = graph(), _ends(positives.length)
    gaps = [g.apply(np.absolute, g.subtract(_following(x), x)) for x in (positives, negatives)]
    if is_exact:
        return g.add(ends, g.apply(np.less, 0, g.add(*gaps)))
    noise = g.multiply(g.add(g.sum(positives), g.sum(negatives)), 1e-13)
    bends = g.add(ends, g.apply(np.less, noise, g.add(*gaps)))
    require_none(g.apply(np.logical_not, bends), "rounding decides which points a curve keeps")
    return bends


@metric("roc_curve")
def _roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: Any = True,
) -> tuple[StandIn, ...]:
    g, rows = graph(), scored_rows(y_true, y_score, sample_weight)
    thresholds, positives, negatives = _steps(rows, pos_label)
    sums = [g.accumulate(np.add, x) for x in (negatives, positives)]
    curve = [*[g.divide(x, last(x)) for x in sums], thresholds]
    starts = [*[g.divide(0, last(x)) for x in sums], g.constant(np.inf)]  # NaN without a class
    if flag(drop_intermediate):
        kept = _bends(positives, negatives, rows.weights is None or is_whole(rows.weights))
        curve = [g.compress(x, kept) for x in curve]
    return tuple(StandIn(g.concatenate(list(pair))) for pair in zip(starts, curve, strict=True))


@metric("precision_recall_curve")
def _precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: Any = False,
) -> tuple[StandIn, ...]:
    g, rows = graph(), scored_rows(y_true, y_score, sample_weight)
    thresholds, positives, negatives = _steps(rows, pos_label)
    hits, alarms = (g.accumulate(np.add, x) for x in (positives, negatives))
    curve = [g.divide(hits, g.add(hits, alarms)), ratio(hits, last(hits), 1), thresholds]
    if flag(drop_intermediate):
        rises = g.apply(np.less, 0, g.add(positives, _following(positives)))
        curve = [g.compress(x, g.add(_ends(hits.length), rises)) for x in curve]
    length: Any = curve[0].length
    precision, recall, thresholds = (g.slice(x, g.plus(length, -1), length, -1) for x in curve)
    return (
        StandIn(g.concatenate([precision, g.constant(1)])),
        StandIn(g.concatenate([recall, g.constant(0)])),
        StandIn(g.cast(thresholds, rows.pred[0].dtype)),
    )


@metric("auc")
def _area(x: Any, y: Any) -> StandIn:
    g, rows = graph(), Rows(x, y)
    x, y, length = only(rows.true), only(rows.pred), g.plus(rows.length, -1)
    if not {x.dtype, y.dtype} <= {FLOAT, INTEGER}:
        refuse("it takes an area in a narrow type")
    require_rows(rows.length, 2)
    widths = g.subtract(g.slice(x, 1, length), g.slice(x, 0, length))
    heights = g.add(g.slice(y, 1, length), g.slice(y, 0, length))
    falls, rises = g.sum(g.apply(np.less, widths, 0)), g.apply(np.less_equal, widths, 0)
    rises = g.sum(g.apply(np.logical_not, rises))
    require(g.apply(np.equal, g.multiply(falls, rises), 0), "a curve turns back")
    half = g.where(g.apply(np.less, 0, falls), -0.5, 0.5)
    return python_number(g.multiply(g.sum(g.multiply(widths, heights)), half), float)


@rule("sklearn.calibration.calibration_curve")
def _calibration_curve(
    y_true: Any, y_prob: Any, *, n_bins: int = 5, strategy: str = "uniform"
) -> tuple[Any, ...]:
    y, p = (StandIn(x) for x in columns(numbers(y_true), numbers(y_prob)))
    require_all(
        ((y == 0) | (y == 1)) & (p >= 0) & (p <= 1), "a label or a probability is not valid"
    )
    edges = np.linspace(0, 1, n_bins + 1)
    if one_of(strategy, "uniform", "quantile") == "quantile":
        edges = np.percentile(p, edges * 100)
    codes: Any = searchsorted(edges[1:-1], p)
    sizes, *sums = (np.bincount(codes, x, n_bins) for x in (None, y, p))
    return tuple((x / sizes)[sizes > 0] for x in sums)
