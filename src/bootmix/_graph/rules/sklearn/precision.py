"""Precision, recall, F-scores and Jaccard's index, with each way to average over the classes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, unwrap
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import python_number
from bootmix._graph.rules.arrays.creation import asarray
from bootmix._graph.rules.arrays.reductions import as_count
from bootmix._graph.rules.numpy.counting import unique
from bootmix._graph.rules.sklearn.classes import Classes, given_labels
from bootmix._graph.rules.sklearn.inputs import (
    Rows,
    known,
    metric,
    one_of,
    only,
    ratio,
    real,
    require_positive,
    row_sums,
    total,
    vector,
)
from bootmix._graph.rules.sklearn.labels import Tally, count_type, indicator_pairs, tally

# A numerator and a denominator, from a class's hits, its true rows and its predictions.
Fraction = Callable[[Node, Node, Node], tuple[Node, Node]]


def _f_beta(beta: float, hits: Node, true: Node, pred: Node) -> tuple[Node, Node]:
    g = graph()
    if beta in (0, np.inf):
        return hits, true if beta else pred
    return g.multiply(1 + beta**2, hits), g.add(g.multiply(beta**2, true), pred)


def _jaccard(hits: Node, true: Node, pred: Node) -> tuple[Node, Node]:
    return hits, graph().subtract(graph().add(true, pred), hits)


PRECISION, RECALL = partial(_f_beta, 0), partial(_f_beta, np.inf)


class _Scorer:
    def __init__(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        labels: Any = None,
        pos_label: Any = 1,
        average: Any = "binary",
        sample_weight: Any = None,
        zero_division: Any = "warn",
    ) -> None:
        self.rows = rows = Rows(y_true, y_pred, sample_weight)
        self.average = one_of(average, None, "binary", "micro", "macro", "weighted", "samples")
        self.undefined = 0.0 if known(zero_division) == "warn" else known(zero_division)
        if self.undefined not in (0, 1) and not np.isnan(self.undefined):
            refuse(f"it passes the option {zero_division!r:.40}")
        self.unlisted: Tally | None = None  # if the classes are those that are present
        if len(rows.true) > 1 and average != "binary":
            self.counts = self._multilabel(labels)
        elif average == "binary":
            classes = Classes(only(rows.true), only(rows.pred))
            classes.limit_to_two()
            classes.put_first(given_labels([pos_label]))
            if len(classes.classes) > 2:
                refuse("`pos_label` is not among its classes")
            self.counts = Tally(rows, classes, 1).counts
        elif average == "samples":
            refuse("it averages over samples that have one label each")
        else:
            found = tally(rows, labels, fixed=average is None)
            self.counts, self.unlisted = found.counts, found if labels is None else None
        if average == "micro":
            self.counts = [[total(counts)] for counts in self.counts]

    def _multilabel(self, labels: Any) -> list[list[Node]]:
        pairs = dict(enumerate(indicator_pairs(self.rows)))
        listed = [pairs[at] for at in (pairs if labels is None else given_labels(labels))]
        true, pred = zip(*listed, strict=True)
        masks = list(map(graph().multiply, true, pred)), true, pred
        if self.average == "samples":
            return [[row_sums(columns)] for columns in masks]
        return [list(map(self.rows.sum, columns)) for columns in masks]

    def score(self, fraction: Fraction) -> StandIn:
        g, undefined = graph(), float(self.undefined)
        fractions = list(map(fraction, *self.counts))
        if self.average in (None, "binary", "micro"):
            scores = [ratio(*one, undefined) for one in fractions]
            return python_number(scores[0], float) if self.average else vector(scores)
        skips = np.isnan(undefined)  # the average then leaves out what is undefined
        scores = [ratio(*one, 0 if skips else undefined) for one in fractions]
        if skips:
            weights = [g.apply(np.less, 0, denominator) for _, denominator in fractions]
        elif self.unlisted and self.average == "macro":
            weights = [g.apply(np.less, 0, x) for x in self.unlisted.occurrences()]
        else:
            weights = [g.full(1, x.length) for x in scores]
        if self.average == "samples":
            weights = [self.rows.weighted(weights[0])]
        elif self.average == "weighted":
            weights = list(map(g.multiply, weights, self.counts[1]))
        size = total(weights)
        if self.average == "weighted" or (skips and self.average == "samples"):
            require_positive(size, "no class that it averages over has any weight")
        if skips or undefined or self.average != "macro":  # or else an absent class adds 0 anyway
            scores = list(map(g.multiply, weights, scores))
        return python_number(g.divide(total(scores), size), float)


@metric("precision_score")
def _precision_score(*args: Any, **options: Any) -> StandIn:
    return _Scorer(*args, **options).score(PRECISION)


@metric("recall_score")
def _recall_score(*args: Any, **options: Any) -> StandIn:
    return _Scorer(*args, **options).score(RECALL)


@metric("f1_score")
def _f1_score(*args: Any, **options: Any) -> StandIn:
    return _Scorer(*args, **options).score(partial(_f_beta, 1))


@metric("fbeta_score")
def _fbeta_score(*args: Any, beta: Any, **options: Any) -> StandIn:
    return _Scorer(*args, **options).score(partial(_f_beta, real(beta, 0, np.inf)))


@metric("jaccard_score")
def _jaccard_score(*args: Any, **options: Any) -> StandIn:
    scorer = _Scorer(*args, **options)
    if np.isnan(scorer.undefined):
        refuse("its `zero_division` is NaN")
    return scorer.score(_jaccard)


@metric("precision_recall_fscore_support")
def _all_scores(*args: Any, beta: Any = 1, average: Any = None, **options: Any) -> tuple[Any, ...]:
    scorer = _Scorer(*args, average=average, **options)
    scores = map(scorer.score, [PRECISION, RECALL, partial(_f_beta, real(beta, 0, np.inf))])
    if average:
        return *scores, None
    is_binned = scorer.rows.weights and len(scorer.rows.true) == 1  # as `np.bincount` gives floats
    dtype = FLOAT if is_binned else count_type(scorer.rows)
    return *scores, as_count(vector(scorer.counts[1]), dtype)


@metric("classification_report")
def _report(
    y_true: Any, y_pred: Any, *, output_dict: Any = False, **options: Any
) -> dict[str, Any]:
    true, pred = asarray(y_true), asarray(y_pred)
    is_plain = true.ndim == pred.ndim == 1 and true.dtype.kind == pred.dtype.kind
    if not (output_dict is True and is_plain and set(options) <= {"zero_division"}):
        refuse("its report is text, or has options that are not supported")
    if is_computed(classes := unique(np.concatenate([true, pred]))):
        refuse("a class is rare, so that the keys of its report vary")

    def entry(*values: Any) -> dict[str, Any]:
        pairs = zip(("precision", "recall", "f1-score", "support"), values, strict=True)
        return {name: python_number(lift(x).node, float) for name, x in pairs}

    scores = _all_scores(true, pred, **options)
    report: dict[str, Any] = {
        str(name): entry(*(x[at] for x in scores)) for at, name in enumerate(unwrap(classes))
    }
    report["accuracy"] = python_number((true == pred).mean().node, float)
    for average in ("macro", "weighted"):
        means = _all_scores(true, pred, average=average, **options)[:3]
        report[f"{average} avg"] = entry(*means, true.size)
    return report
