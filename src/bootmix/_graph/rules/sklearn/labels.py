"""scikit-learn's metrics of predicted labels, all of which come from counts of the classes."""

from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np

from bootmix._graph.graph import BOOL, FLOAT, is_picked
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.node_arrays import of_nodes
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import python_number
from bootmix._graph.rules.arrays.reductions import as_count
from bootmix._graph.rules.sklearn.classes import (
    FEW,
    Classes,
    binned,
    given_labels,
    paired,
    require_present,
)
from bootmix._graph.rules.sklearn.inputs import (
    Rows,
    flag,
    indicators,
    metric,
    one_of,
    only,
    ratio,
    require_positive,
    row_sums,
    total,
)


class Tally:
    """The counts of the first `k` classes, each list being a number for each or else one column."""

    def __init__(self, rows: Rows, classes: Classes, k: int | None = None) -> None:
        self.rows, self.width = rows, len(classes.classes)
        self.k = k or self.width
        self.codes = classes.codes()

    def table(self, weights: Node | None) -> list[list[Node]]:
        """The confusion matrix of all the classes, with a number for each cell."""
        g, width = graph(), self.width
        if width == 2 and not all(map(is_picked, self.codes)):  # masks are quicker than bins
            true, pred = ([g.apply(np.logical_not, x), g.cast(x, BOOL)] for x in self.codes)
            weight = weights or g.constant(1, BOOL)
            return [[g.sum(g.multiply(g.multiply(t, weight), p)) for p in pred] for t in true]
        cells = binned(paired(self.codes[0], self.codes[1], width), weights, width**2, few=True)
        return [cells[start : start + width] for start in range(0, width**2, width)]

    def _counts(self, weights: Node | None) -> list[list[Node]]:
        g, k, (true, pred) = graph(), self.k, self.codes
        if self.width**2 <= FEW:
            table = self.table(weights)
            margins = [
                list(map(total, lines[:k])) for lines in (table, [*zip(*table, strict=True)])
            ]
            return [[table[at][at] for at in range(k)], *margins]
        hits = g.where(g.apply(np.equal, true, pred), true, g.constant(k, true.dtype))
        return [binned(codes, weights, k) for codes in (hits, true, pred)]

    @cached_property
    def counts(self) -> list[list[Node]]:
        """The weight of each class's hits, of its true rows and of its predictions."""
        return self._counts(self.rows.weights)

    @cached_property
    def sizes(self) -> list[list[Node]]:
        """As `counts`, but positive wherever there is a row, even one of no weight."""
        return self._counts(None) if self.rows.may_weigh_nothing() else self.counts

    def occurrences(self) -> list[Node]:
        return list(map(graph().add, *self.sizes[1:]))


def tally(rows: Rows, labels: Any = None, fixed: bool = False) -> Tally:
    """`fixed` says that the result's shape depends on which classes are present."""
    classes = Classes(only(rows.true), only(rows.pred))
    if labels is not None:
        classes.put_first(labels := given_labels(labels))
        return Tally(rows, classes, len(labels))
    if fixed:
        classes.limit_to_seen()
    found = Tally(rows, classes)
    if fixed:
        require_present(found.occurrences())
    return found


def indicator_pairs(rows: Rows) -> list[tuple[Node, Node]]:
    return list(zip(indicators(rows.true), indicators(rows.pred), strict=True))


def count_type(rows: Rows) -> np.dtype[Any]:
    return FLOAT if rows.weight_type.kind == "f" else np.dtype(np.int64)


def _errors(rows: Rows) -> Node:
    """How many of each row's labels are wrong."""
    g = graph()
    if len(rows.true) > 1:
        return row_sums(g.apply(np.not_equal, *pair) for pair in indicator_pairs(rows))
    return g.apply(np.not_equal, *Classes(only(rows.true), only(rows.pred)).codes())


@metric("accuracy_score")
def _accuracy(y_true: Any, y_pred: Any, *, normalize: Any = True, sample_weight: Any = None) -> Any:
    rows = Rows(y_true, y_pred, sample_weight)
    hits = graph().apply(np.logical_not, _errors(rows))
    return python_number(rows.mean_or_sum(hits, normalize), float)


@metric("zero_one_loss")
def _zero_one(y_true: Any, y_pred: Any, *, normalize: Any = True, sample_weight: Any = None) -> Any:
    rows = Rows(y_true, y_pred, sample_weight)
    loss = rows.mean_or_sum(graph().cast(_errors(rows), BOOL), normalize)
    return StandIn(loss, np.generic if rows.weights and not normalize else float)


@metric("hamming_loss")
def _hamming(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> StandIn:
    rows = Rows(y_true, y_pred, sample_weight)
    loss = graph().divide(rows.mean(_errors(rows)), len(rows.true))
    return StandIn(loss, np.generic if rows.weights and len(rows.true) > 1 else float)


def _n_positive(counts: list[Node]) -> Node:
    return total(graph().apply(np.less, 0, count) for count in counts)


@metric("balanced_accuracy_score")
def _balanced_accuracy(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: Any = False
) -> StandIn:
    g, (hits, true, _) = graph(), tally(Rows(y_true, y_pred, sample_weight)).counts
    present = _n_positive(true)
    score = g.divide(total(map(partial(ratio, otherwise=0), hits, true)), present)
    if flag(adjusted):
        require_positive(g.subtract(present, 1), "there is only one class")
        chance = g.divide(1, present)
        score = g.divide(g.subtract(score, chance), g.subtract(1, chance))
    return python_number(score, float)


@metric("confusion_matrix")
def _confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: Any = None,
) -> StandIn:
    rows = Rows(y_true, y_pred, sample_weight)
    found = tally(rows, labels, fixed=True)
    if labels is not None:
        require_positive(total(found.sizes[1]), "no true label is among those listed")
    if found.width > 100:
        refuse("it has a confusion matrix of over 100 classes")
    k = found.k
    table = [line[:k] for line in found.table(rows.weights)[:k]]
    cells = [cell for line in table for cell in line]
    if one_of(normalize, None, "true", "pred", "all") is None:
        return as_count(StandIn(of_nodes(cells, [k, k], [None, None])), count_type(rows))
    if normalize == "true":
        totals = [one for one in map(total, table) for _ in range(k)]
    elif normalize == "pred":
        totals = list(map(total, zip(*table, strict=True))) * k
    else:
        totals = [total(cells)] * k**2
    shares = list(map(partial(ratio, otherwise=0), cells, totals))
    return StandIn(of_nodes(shares, [k, k], [None, None]))


def _unlike_pairs(first: list[Node], second: list[Node]) -> Node:
    """The weight of the pairs of rows, one from each set of counts, whose classes differ."""
    g, size = graph(), total(second)
    return total(g.multiply(a, g.subtract(size, b)) for a, b in zip(first, second, strict=True))


@metric("matthews_corrcoef")
def _matthews(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> StandIn:
    g, rows = graph(), Rows(y_true, y_pred, sample_weight)
    hits, true, pred = tally(rows).counts
    chance = total(map(g.multiply, true, pred))
    covariance = g.subtract(g.multiply(total(hits), total(pred)), chance)
    variances = g.multiply(_unlike_pairs(true, true), _unlike_pairs(pred, pred))
    if rows.weights:  # scikit-learn's own test for zero is then subject to rounding
        require_positive(variances, "there is only one class")
    return python_number(ratio(covariance, g.apply(np.sqrt, variances), 0), float)


def _distance(a: Node, b: Node, weights: str) -> Node:
    g = graph()
    gap = g.subtract(a, b)
    return g.apply(np.absolute, gap) if weights == "linear" else g.multiply(gap, gap)


def _disagreements(found: Tally, weights: str, is_listed: bool) -> tuple[Node, Node]:
    """As observed, and between all pairs of rows. Classes are as far apart as their ranks."""
    g, k = graph(), found.k
    steps = [] if is_listed else [g.apply(np.less, 0, x) for x in found.occurrences()]
    if k <= 8:
        table = found.table(found.rows.weights)
        true, pred = list(map(total, table)), list(map(total, zip(*table, strict=True)))
        if steps and not found.rows.may_weigh_nothing():
            steps = [g.apply(np.less, 0, x) for x in map(g.add, true, pred)]
        ranks = [g.constant(0)]
        for at in range(k - 1):
            ranks.append(g.add(ranks[-1], steps[at] if steps else 1))
        observed, expected = [g.constant(0)], [g.constant(0)]
        for i, j in combinations(range(k), 2):
            cost = _distance(ranks[j], ranks[i], weights)
            chance = g.add(g.multiply(true[i], pred[j]), g.multiply(true[j], pred[i]))
            observed.append(g.multiply(cost, g.add(table[i][j], table[j][i])))
            expected.append(g.multiply(cost, chance))
        return total(observed), total(expected)
    if k > 1000:
        refuse("it weighs the disagreements of over 1,000 classes")
    rank = g.sums_before(g.cast(g.concatenate(steps), FLOAT)) if steps else g.arange(g.constant(k))
    first, second = map(g.column, np.divmod(np.arange(k * k), k))
    cost = _distance(g.take(rank, first), g.take(rank, second), weights)
    (cells,) = binned(paired(found.codes[0], found.codes[1], k), found.rows.weights, k * k)
    chance = g.multiply(*[g.take(g.bincount(at, cells, k), at) for at in (first, second)])
    return g.sum(g.multiply(cost, cells)), g.sum(g.multiply(cost, chance))


@metric("cohen_kappa_score")
def _kappa(
    y1: Any, y2: Any, *, labels: Any = None, weights: Any = None, sample_weight: Any = None
) -> StandIn:
    g, rows = graph(), Rows(y1, y2, sample_weight)
    found = tally(rows, labels)
    if found.k < found.width:  # a row with a label that is not listed is left out
        listed = g.apply(np.less, g.apply(np.maximum, *found.codes), found.k)
        rows.weights = g.cast(rows.weighted(listed), FLOAT)
        rows.total, found.width = g.sum(rows.weights), found.k
        found.codes = [g.multiply(x, g.cast(listed, x.dtype)) for x in found.codes]
    if one_of(weights, None, "linear", "quadratic"):
        observed, expected = _disagreements(found, weights, labels is not None)
    else:
        hits, true, pred = found.counts
        observed, expected = total(map(g.subtract, true, hits)), _unlike_pairs(true, pred)
    require_positive(expected, "there is only one class")
    return python_number(g.subtract(1, g.divide(g.multiply(observed, rows.total), expected)), float)
