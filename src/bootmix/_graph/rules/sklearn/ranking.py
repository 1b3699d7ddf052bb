"""The areas under ROC and precision-recall curves, from the weight below each row's score."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.node_arrays import broadcast, lengthened, of_nodes, with_ndim
from bootmix._graph.recorder.recording import graph, refuse, require, require_rows
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import python_number
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.values import may_be_nan, possible_values
from bootmix._graph.rules.sklearn.classes import Classes, given_labels, require_present
from bootmix._graph.rules.sklearn.inputs import (
    Rows,
    indicators,
    known,
    metric,
    one_of,
    only,
    ratio,
    real,
    require_none,
    require_positive,
    row_sums,
    total,
    vector,
    within,
)

# It takes the scores, and the weight of each row as a positive and as a negative.
Area = Callable[[Node, Node, Node], Node]


def split(positive: Node, weights: Node | None) -> tuple[Node, Node]:
    """Each row's weight as a positive, and as a negative."""
    g = graph()
    yes, no = (g.cast(x, FLOAT) for x in (positive, g.apply(np.logical_not, positive)))
    return (g.multiply(weights, yes), g.multiply(weights, no)) if weights else (yes, no)


def _ends(scores: Node, weights: Node) -> list[Node]:
    """The weight below each row's score, and at or below it."""
    return [graph().weight_below(scores, weights, scores, side) for side in ("left", "right")]


def _roc_area(scores: Node, positive: Node, negative: Node) -> Node:
    g = graph()
    wins = g.sum(g.multiply(positive, g.add(*_ends(scores, negative))))
    return ratio(wins, g.multiply(g.multiply(g.sum(positive), g.sum(negative)), 2), np.nan)


def _partial_roc_area(limit: float, scores: Node, positive: Node, negative: Node) -> Node:
    """The negatives of one score share a trapezoid, of which a part lies within the limit."""
    g = graph()
    require_present([n_positive := g.sum(positive), n_negative := g.sum(negative)])
    keys = g.apply(np.negative, g.cast(scores, FLOAT))
    (left, right), (low, high) = _ends(keys, negative), _ends(keys, positive)
    room = g.apply(np.maximum, g.subtract(g.multiply(n_negative, limit), left), 0)
    part = g.apply(np.minimum, ratio(room, g.subtract(right, left), 0), 1)
    height = g.add(low, g.multiply(g.multiply(part, 0.5), g.subtract(high, low)))
    area = g.sum(g.multiply(negative, g.multiply(part, height)))
    excess = g.subtract(g.divide(area, g.multiply(n_positive, n_negative)), limit**2 / 2)
    return g.multiply(g.add(g.divide(excess, limit - limit**2 / 2), 1), 0.5)


def _average_precision(scores: Node, positive: Node, negative: Node) -> Node:
    g = graph()
    keys = g.apply(np.negative, g.cast(scores, FLOAT))
    hits, calls = (
        g.weight_below(keys, x, keys, "right") for x in (positive, g.add(positive, negative))
    )
    # A row that has no weight at or above it is no hit either, so its precision counts as 0.
    precision = g.divide(hits, g.apply(np.maximum, calls, 1e-300))
    return ratio(g.sum(g.multiply(positive, precision)), g.sum(positive), 0)


def _averaged(area: Area, masks: list[Node], rows: Rows, average: Any) -> StandIn:
    """Over the columns of scores, for each of which a mask marks the positives."""
    g = graph()
    sets = [(x, *split(mask, rows.weights)) for x, mask in zip(rows.pred, masks, strict=True)]
    if one_of(average, None, "micro", "macro", "weighted") == "micro":
        return python_number(
            area(*[g.concatenate(list(x)) for x in zip(*sets, strict=True)]), float
        )
    areas = [area(*one) for one in sets]
    if average is None:
        return vector(areas)
    if average == "macro":
        return python_number(g.divide(total(areas), len(areas)), float)
    sizes = [g.sum(positive) for _, positive, _ in sets]
    require_positive(g.subtract(total(sizes), 1e-7), "no row is positive")
    return python_number(_weighted_mean(areas, sizes), float)


def _weighted_mean(areas: list[Node], weights: list[Node]) -> Node:
    """An area of no weight is left out, even if it is NaN."""
    g, pairs = graph(), zip(areas, weights, strict=True)
    terms = [g.where(g.apply(np.less, 0, w), g.multiply(w, area), 0) for area, w in pairs]
    return g.divide(total(terms), total(weights))


def column_classes(true: Node, width: int, labels: list[Any] | None) -> Classes:
    """The classes, which must be as many as the columns of scores that stand for them."""
    classes = Classes(true)
    if labels is not None:
        if labels != sorted(labels):
            refuse("its labels are not in order")
        classes.limit_to(labels)
    elif len(classes.classes) > width:
        classes.limit_to_seen()
    if len(classes.classes) != width:
        refuse("its classes are not as many as its columns of scores")
    if labels is None:
        require_present([graph().sum(classes.mask(one)) for one in classes.classes])
    return classes


def _one_against_one(masks: list[Node], scores: list[Node], average: str) -> StandIn:
    """Each class's scores are ranked once, and serve against every other class."""
    g, members = graph(), [graph().cast(mask, FLOAT) for mask in masks]
    sizes = list(map(g.sum, members))
    ranks = [g.add(*_ends(x, own)) for x, own in zip(scores, members, strict=True)]
    areas, weights = [], []
    for a, b in combinations(range(len(masks)), 2):
        losses = total(g.multiply(members[i], ranks[j]) for i, j in [(a, b), (b, a)])
        pairs = g.multiply(sizes[a], sizes[b])
        areas.append(g.subtract(1, g.divide(losses, g.multiply(pairs, 4))))
        weight = g.add(sizes[a], sizes[b]) if average == "weighted" else 1
        weights.append(g.where(g.apply(np.less, 0, pairs), weight, 0))
    require_positive(total(weights), "there is only one class")
    return StandIn(_weighted_mean(areas, weights))


def scored_rows(y_true: Any, y_score: Any, sample_weight: Any) -> Rows:
    rows = Rows(y_true, y_score, sample_weight)
    for x in rows.pred:
        if within(x).dtype.kind in "iu":
            within(x, -(2**53), 2**53)
    return rows


@metric("roc_auc_score")
def _roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Any = "macro",
    sample_weight: Any = None,
    max_fpr: Any = None,
    multi_class: Any = "raise",
    labels: Any = None,
) -> StandIn:
    g, rows = graph(), scored_rows(y_true, y_score, sample_weight)
    one_of(average, None, "micro", "macro", "weighted", "samples")
    one_of(multi_class, "raise", "ovr", "ovo")
    limit = 1 if max_fpr is None else real(max_fpr, 1e-300, 1)
    area: Area = _roc_area if limit == 1 else partial(_partial_roc_area, limit)
    if len(rows.true) > 1:
        return _averaged(area, indicators(rows.true), rows, average)
    if len(rows.pred) == 1:
        classes = Classes(rows.true[0])
        classes.limit_to_two()
        positive = classes.mask(classes.classes[-1])
        return python_number(area(rows.pred[0], *split(positive, rows.weights)), float)
    if len(rows.pred) == 2 or limit < 1 or multi_class == "raise":
        refuse("its options do not suit a table of scores")
    gap = g.apply(np.absolute, g.subtract(row_sums(rows.pred), 1))
    require_none(g.apply(np.less, 9e-6, gap), "probabilities do not add up to 1")
    listed = None if labels is None else given_labels(labels)
    classes = column_classes(rows.true[0], len(rows.pred), listed)
    masks = list(map(classes.mask, classes.classes))
    if multi_class == "ovr":
        return _averaged(area, masks, rows, average)
    if rows.weights:
        refuse("it weighs the rows of one class against another")
    return _one_against_one(masks, rows.pred, one_of(average, "macro", "weighted"))


@metric("average_precision_score")
def _average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Any = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
) -> StandIn:
    rows, pos_label = scored_rows(y_true, y_score, sample_weight), known(pos_label)
    one_of(average, None, "micro", "macro", "weighted", "samples")
    if len(rows.pred) == 1:
        classes = Classes(only(rows.true))
        classes.limit_to_two()
        if pos_label not in classes.classes:
            refuse("`pos_label` is not among its classes")
        weights = split(classes.mask(pos_label), rows.weights)
        return python_number(_average_precision(rows.pred[0], *weights), float)
    if pos_label != 1 or (len(rows.true), len(rows.pred)) == (1, 2):
        refuse("its options do not suit a table of scores")
    if len(rows.true) > 1:
        return _averaged(_average_precision, indicators(rows.true), rows, average)
    classes = column_classes(rows.true[0], len(rows.pred), None)
    return _averaged(_average_precision, list(map(classes.mask, classes.classes)), rows, average)


def _auc(y: Node, scores: Node) -> Node:
    g, values = graph(), possible_values(y)
    missing = [g.apply(np.isnan, x) for x in (y, scores) if may_be_nan(x)]
    is_missing = g.apply(np.less, 0, total(missing) if missing else 0)
    high: Any = None if values is None else np.fmax.reduce(values)
    if high is not None and not ((values > np.fmin.reduce(values)) & (values < high)).any():
        positive = g.apply(np.equal, y, g.constant(high, y.dtype))
    else:
        positive = g.apply(np.equal, y, g.max(y))
        between = g.multiply(g.apply(np.less, g.min(y), y), g.apply(np.less, y, g.max(y)))
        is_binary = g.apply(np.equal, g.sum(between), 0)
        require(g.apply(np.logical_or, is_binary, is_missing), "it has more than two classes")
    return g.where(is_missing, np.nan, _roc_area(scores, *split(positive, None)))


@rule("bootmix.stats.auc")
def _auc_along(y_true: Any, y_score: Any, axis: Any = 0) -> StandIn:
    values = [numbers(x).value for x in (y_true, y_score)]
    ndim = max(value.ndim for value in values)
    axis = normalize_axis_index(known(axis), ndim)
    (y, scores), lengths = broadcast([lengthened(with_ndim(x, ndim), axis) for x in values])
    require_rows(lengths[axis])
    areas = list(map(_auc, y.flat, scores.flat))
    return StandIn(of_nodes(areas, y.shape[:axis] + y.shape[axis + 1 :], [None] * (ndim - 1)))
