"""scikit-learn's `LinearRegression`, fitted to a resample."""

import sys
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import call, rule
from bootmix._graph.recorder.recording import current, graph, real_value, refuse
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.arrays.terms import Term, as_array
from bootmix._graph.rules.linear_algebra.designs import Design
from bootmix._graph.rules.linear_algebra.least_squares import paired_columns


class FittedLine(Opaque):
    def __init__(self, model: Any) -> None:
        self._model = model

    def fit(self, X: Any, y: Any) -> "FittedLine":
        table, y, model = numbers(X), numbers(y), self._model
        if table.ndim != 2 or y.ndim != 1 or table.dtype == np.float32:
            refuse("it fits something other than a vector to a matrix of float64")
        columns, targets = paired_columns(table, y)
        p, shifts, unit = len(columns), [0.0] * len(columns), 0.0
        if model.fit_intercept:
            # scikit-learn judges the rank after centring, so the constant must not worsen it.
            real = np.array([real_value(x.node) for x in columns])
            shifts, unit = real.mean(axis=1).tolist(), float(real.std(axis=1).max())
            columns = [x - shift for x, shift in zip(columns, shifts, strict=True)]
            columns.append(Term(graph().full(unit, columns[0].node.length)))
        rows, _ = Design(columns, targets, max(model.tol, 1e-8)).fit()
        slopes = [row[0] for row in rows[:p]]
        self.coef_: Any = as_array(slopes, [p])
        self.intercept_: Any = 0.0
        if model.fit_intercept:
            shifted = sum(slope * shift for slope, shift in zip(slopes, shifts, strict=True))
            self.intercept_ = as_array([rows[p][0] * unit - shifted], [])
        return self

    def predict(self, X: Any) -> Any:
        require_all(np.isfinite(table := numbers(X).astype(FLOAT)), "a feature is not finite")
        return table @ self.coef_ + self.intercept_

    def score(self, X: Any, y: Any) -> Any:
        return call(sys.modules["sklearn.metrics"].r2_score, (y, self.predict(X)), {})


@rule("sklearn.linear_model.LinearRegression.fit")
def _fit(model: Any, X: Any, y: Any) -> FittedLine:
    is_plain = type(model) is sys.modules["sklearn.linear_model"].LinearRegression
    if not is_plain or model.positive or not model.copy_X:
        refuse("it fits a model of this kind")
    if hasattr(model, "coef_"):
        refuse("it fits a model that holds an earlier fit, which is hidden state")
    return current.get().fitted.setdefault(id(model), FittedLine(model)).fit(X, y)
