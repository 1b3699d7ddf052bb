"""scikit-learn's measures of how well two clusterings agree, from their contingency table."""

from typing import Any

import numpy as np

from bootmix._graph.graph import INTEGER
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import python_number
from bootmix._graph.rules.sklearn.classes import Classes, binned, paired
from bootmix._graph.rules.sklearn.inputs import Rows, metric, one_of, ratio, real, total


def _contingency(labels_true: Any, labels_pred: Any) -> list[list[Node]]:
    """The sizes of the true clusters, of the predicted ones, and of their intersections."""
    if lift(labels_true).ndim != 1 or lift(labels_pred).ndim != 1:
        refuse("its labels are a table")
    rows = Rows(labels_true, labels_pred)
    both = Classes(rows.true[0]), Classes(rows.pred[0])
    height, width = (len(one.classes) for one in both)
    if height * width > 10**6:
        refuse("its contingency table has over a million cells")
    true, pred = (graph().cast(one.codes()[0], INTEGER) for one in both)
    bins = (true, height), (pred, width), (paired(true, pred, width), height * width)
    return [binned(codes, None, size) for codes, size in bins]


def _pair_counts(labels_true: Any, labels_pred: Any) -> tuple[Node, Node, Node, Node]:
    """The ordered pairs of rows that are joined by neither, the prediction, the truth and both."""
    g, counts = graph(), _contingency(labels_true, labels_pred)
    n = total(counts[0])
    true, pred, joint = (total(map(g.multiply, sizes, sizes)) for sizes in counts)
    only_pred = g.subtract(pred, joint)
    neither = g.subtract(g.subtract(g.multiply(n, n), true), only_pred)
    return neither, only_pred, g.subtract(true, joint), g.subtract(joint, n)


@metric("rand_score")
def _rand(labels_true: Any, labels_pred: Any) -> StandIn:
    tn, fp, fn, tp = _pair_counts(labels_true, labels_pred)
    return python_number(ratio(total([tn, tp]), total([tn, tp, fp, fn]), 1), float)


@metric("adjusted_rand_score")
def _adjusted_rand(labels_true: Any, labels_pred: Any) -> StandIn:
    g, (tn, fp, fn, tp) = graph(), _pair_counts(labels_true, labels_pred)
    excess = g.multiply(g.subtract(g.multiply(tp, tn), g.multiply(fn, fp)), 2)
    most = total(g.multiply(g.add(tp, x), g.add(x, tn)) for x in (fn, fp))
    return python_number(
        g.where(g.apply(np.less, 0, g.add(fn, fp)), g.divide(excess, most), 1), float
    )


def _entropy(sizes: list[Node]) -> Node:
    """It is exactly 0 for one cluster."""
    g, n = graph(), total(sizes)
    terms = (g.multiply(x, g.apply(np.log, ratio(n, x, 1))) for x in sizes)
    return g.divide(total(terms), n)


def _information(labels_true: Any, labels_pred: Any) -> tuple[Node, Node, Node]:
    """The mutual information, which rounding must not take beyond its bounds, and the entropies."""
    g, (true, pred, joint) = graph(), map(_entropy, _contingency(labels_true, labels_pred))
    mutual = g.apply(np.maximum, g.subtract(g.add(true, pred), joint), 0)
    return g.apply(np.minimum, mutual, g.apply(np.minimum, true, pred)), true, pred


@metric("mutual_info_score")
def _mutual_information(labels_true: Any, labels_pred: Any) -> StandIn:
    return python_number(_information(labels_true, labels_pred)[0], float)


@metric("normalized_mutual_info_score")
def _normalized_information(
    labels_true: Any, labels_pred: Any, *, average_method: Any = "arithmetic"
) -> StandIn:
    g, (mutual, true, pred) = graph(), _information(labels_true, labels_pred)
    means = {
        "min": g.apply(np.minimum, true, pred),
        "max": g.apply(np.maximum, true, pred),
        "arithmetic": g.multiply(g.add(true, pred), 0.5),
        "geometric": g.apply(np.sqrt, g.multiply(true, pred)),
    }
    score = ratio(mutual, means[one_of(average_method, *means)], 0)
    return python_number(g.where(g.apply(np.less, 0, means["max"]), score, 1), float)


@metric("homogeneity_completeness_v_measure")
def _v_measures(labels_true: Any, labels_pred: Any, *, beta: Any = 1) -> tuple[StandIn, ...]:
    g, (mutual, true, pred) = graph(), _information(labels_true, labels_pred)
    homogeneity, completeness = ratio(mutual, true, 1), ratio(mutual, pred, 1)
    beta = real(beta, 1e-300)
    product = g.multiply(g.multiply(homogeneity, completeness), 1 + beta)
    v_measure = ratio(product, g.add(g.multiply(homogeneity, beta), completeness), 0)
    return tuple(python_number(x, float) for x in (homogeneity, completeness, v_measure))


metric("homogeneity_score")(
    lambda labels_true, labels_pred: _v_measures(labels_true, labels_pred)[0]
)
metric("completeness_score")(
    lambda labels_true, labels_pred: _v_measures(labels_true, labels_pred)[1]
)
metric("v_measure_score")(lambda *args, **options: _v_measures(*args, **options)[2])
