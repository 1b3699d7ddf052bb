"""scikit-learn's metrics that judge each row's predicted probabilities apart."""

from typing import Any

import numpy as np

from bootmix._graph.graph import BOOL, FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import python_number
from bootmix._graph.rules.sklearn.classes import Classes, given_labels
from bootmix._graph.rules.sklearn.inputs import (
    Rows,
    is_within,
    known,
    metric,
    one_of,
    only,
    real,
    row_sums,
    within,
)
from bootmix._graph.rules.sklearn.ranking import column_classes, scored_rows


def _probabilities(rows: Rows) -> list[Node]:
    return [
        graph().cast(within(x, 0, 1), x.dtype if x.dtype.kind == "f" else FLOAT) for x in rows.pred
    ]


def _masks(rows: Rows, width: int, labels: list[Any] | None) -> list[Node]:
    classes = column_classes(only(rows.true), width, labels)
    return list(map(classes.mask, classes.classes))


def _sorted(labels: Any) -> list[Any] | None:
    return None if labels is None else sorted(given_labels(labels))


def _of_true_class(masks: list[Node], columns: list[Node]) -> Node:
    found = columns[0]
    for mask, column in zip(masks[1:], columns[1:], strict=True):
        found = graph().where(mask, column, found)
    return found


@metric("log_loss")
def _log_loss(
    y_true: Any,
    y_proba: Any = None,
    *,
    normalize: Any = True,
    sample_weight: Any = None,
    labels: Any = None,
    y_pred: Any = None,  # the name of `y_proba` before scikit-learn 1.9
) -> StandIn:
    (given,) = (x for x in (y_proba, y_pred) if x is not None)
    g, rows = graph(), Rows(y_true, given, sample_weight)
    columns = _probabilities(rows)
    dtype = columns[0].dtype
    if len(columns) == 1:
        columns.insert(0, g.subtract(g.constant(1, dtype), columns[0]))
    chance = _of_true_class(_masks(rows, len(columns), _sorted(labels)), columns)
    least = float(np.finfo(dtype).eps)
    logs = g.apply(np.log, g.apply(np.minimum, g.apply(np.maximum, chance, least), 1 - least))
    found = rows.mean_or_sum(logs, normalize)
    return python_number(g.apply(np.negative, found), float)


def is_signed_or_binary(classes: Classes) -> bool:
    """Whether scikit-learn takes 1 as the positive class without being told."""
    return any(set(classes.classes) <= {other, 1} for other in (0, -1))


def _positives(true: Node, pos_label: Any) -> Node:
    classes = Classes(true)
    classes.limit_to_two()
    if pos_label is not None or is_signed_or_binary(classes):
        return classes.mask(1 if pos_label is None else pos_label)
    if isinstance(classes.classes[0], str):
        refuse("it has labels of text and no `pos_label`")
    return column_classes(true, 2, None).mask(classes.classes[-1])


@metric("brier_score_loss")
def _brier_score(
    y_true: Any,
    y_proba: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    scale_by_half: Any = "auto",
) -> StandIn:
    g, rows = graph(), Rows(y_true, y_proba, sample_weight)
    columns = _probabilities(rows)
    if len(columns) == 1:
        masks, scale = [_positives(only(rows.true), known(pos_label))], 2.0
    else:
        masks, scale = _masks(rows, len(columns), _sorted(labels)), 1.0
    errors = list(map(g.subtract, columns, masks))
    halves = one_of(scale_by_half, "auto", True, False)
    scale /= 2 if (len(columns) < 3 if halves == "auto" else halves) else 1
    return python_number(
        g.multiply(rows.mean(row_sums(map(g.multiply, errors, errors))), scale), float
    )


def _is_called_positive(scores: Node) -> Node:
    """The threshold is 0.5 if all the scores could be probabilities, and otherwise 0."""
    g, threshold = graph(), graph().constant(0.5)
    if not is_within(scores, 0, 1):
        outside = g.add(g.apply(np.less, scores, 0), g.apply(np.less, 1, scores))
        threshold = g.where(g.apply(np.less, 0, g.sum(outside)), 0, 0.5)
    return g.apply(np.less, threshold, scores)


@metric("top_k_accuracy_score")
def _top_k_accuracy(
    y_true: Any,
    y_score: Any,
    *,
    k: Any = 2,
    normalize: Any = True,
    sample_weight: Any = None,
    labels: Any = None,
) -> StandIn:
    g, rows = graph(), scored_rows(y_true, y_score, sample_weight)
    if len(rows.pred) == 2 or not isinstance(known(k), int | np.integer):
        refuse("its options do not suit its scores")
    k, listed = real(k, 1), None if labels is None else given_labels(labels)
    classes = column_classes(only(rows.true), max(len(rows.pred), 2), listed)
    (codes,) = classes.codes()
    if len(rows.pred) > 1:
        own = _of_true_class(list(map(classes.mask, classes.classes)), rows.pred)
        ahead = (  # a tie goes to the later class
            g.where(
                g.apply(np.less, codes, at),
                g.apply(np.less_equal, own, x),
                g.apply(np.less, own, x),
            )
            for at, x in enumerate(rows.pred)
        )
        hits = g.apply(np.less, row_sums(ahead), k)
    elif k == 1:
        hits = g.apply(np.equal, _is_called_positive(rows.pred[0]), codes)
    else:
        hits = g.full(g.constant(1, BOOL), rows.length)
    return python_number(rows.mean_or_sum(hits, normalize), float)
