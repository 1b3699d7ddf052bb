"""The compiled fit of `LogisticRegression`, and what its summaries are made from."""

from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn import linear_model
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import column_or_1d

from bootmix._core.arrays import Array, precision
from bootmix._core.blas import serial_blas
from bootmix._core.results import Summary
from bootmix._core.warning import warn
from bootmix._execution.rows import Rows
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights, refuse_masked_or_nat
from bootmix.linear_model._fitting.data import encode_classes, new_rows, training_data
from bootmix.linear_model._fitting.likelihood.newton import SEPARATED, warn_if_unsound
from bootmix.linear_model._fitting.likelihood.penalised import MOST_COEFFICIENTS, PenalisedLogistic
from bootmix.linear_model._fitting.sandwich import Residuals
from bootmix.linear_model._fitting.scaling import storage_type
from bootmix.linear_model._output.likelihood import LikelihoodMixin
from bootmix.linear_model._output.robust import predictor_and_rounding
from bootmix.linear_model._output.summary import SummaryNotes, likelihood_notes

# The settings in scikit-learn's signature. It may have `alpha`, which is 1 / C, or `penalty`.
DEFAULTS = linear_model.LogisticRegression().get_params()
UNPENALISED = "alpha=0" if "alpha" in DEFAULTS else "C=np.inf"


def in_installed_terms(state: dict[str, Any]) -> dict[str, Any]:
    """A pickle's state, with its `penalty` put as `C` or `l1_ratio` if scikit-learn has none."""
    state = DEFAULTS | state
    if "penalty" in DEFAULTS or "penalty" not in state:
        return state
    penalty = state.pop("penalty")
    if penalty is None:
        state["C"] = np.inf
    elif penalty in ("l1", "l2"):
        state["l1_ratio"] = float(penalty == "l1")
    return state


class LogisticFitting(LikelihoodMixin, BaseEstimator):  # type: ignore[misc]
    """It comes before scikit-learn's class among the bases of `LogisticRegression`."""

    def _summary(self, confidence_level: float) -> Summary:
        solution = self._own_fit()
        footer = f"n = {solution.count:.10g}, log-likelihood {solution.log_likelihood:.6g}"
        notes = self._notes()
        if self.class_weight is not None:
            notes.add(
                "`class_weight` counts as rows, so the errors are not those of your sample. "
                "Bootstrap the fit for those, or call `robust_summary`.",
                False,
            )
        return self._table(np.inf, self._outputs(), confidence_level, footer, notes)

    def _outputs(self) -> Array:
        return self.classes_[-len(self.coef_) :]

    def _penalty_remedy(self) -> str | None:
        return None if self._strength() == 0 else UNPENALISED

    def _fit_weights(self, y: Any, weights: Array) -> Array:
        y = column_or_1d(y)
        combined = self._weights(weights, self.classes_, y, np.searchsorted(self.classes_, y))
        return weights if combined is None else combined

    def _residuals(self, X: Any, y: Any, **extra: Any) -> Residuals:
        X = new_rows(self, X)
        logits, rounding = predictor_and_rounding(X, self.coef_, self.intercept_)
        chances = softmax(np.c_[np.zeros(len(X)), logits][:, -len(self.classes_) :], axis=1)
        values = self._indicators(y, len(X)) - chances
        if len(self.classes_) > 2:
            return Residuals(X, values, np.ones(len(X)), rounding.max(keepdims=True), chances)
        return Residuals(X, values[:, 1:], np.maximum(chances.prod(axis=1), 1e-50), rounding)

    def _indicators(self, y: Any, n: int) -> Array:
        """As (row, class), whether the row is of that class."""
        refuse_masked_or_nat(y, "y")
        y = column_or_1d(y)
        if len(y) != n or not np.isin(y, self.classes_).all():
            raise ValueError(f"y must hold one of {self.classes_} for each of the rows of X.")
        return y[:, None] == self.classes_

    def _notes(self) -> SummaryNotes:
        solution, strength = self._own_fit(), self._strength() or 0
        return likelihood_notes(
            solution,
            self.coef_,
            self.fit_intercept,
            strength,
            UNPENALISED,
            "classes",
            self._least_norm,
        )

    def _strength(self) -> float | None:
        """The L2 penalty's strength, or None if scikit-learn must judge the settings."""
        penalty, alpha = getattr(self, "penalty", "deprecated"), getattr(self, "alpha", 1)
        if penalty not in ("deprecated", "l2"):
            return 0 if penalty is None and check.equal_to(1)[1](self.C) else None
        if "alpha" in DEFAULTS and check.equal_to("deprecated")[1](self.C):
            return alpha if check.NON_NEGATIVE[1](alpha) else None
        positive = check.POSITIVE[1](self.C) or check.equal_to(np.inf)[1](self.C)
        return 1 / self.C if positive and check.equal_to(1)[1](alpha) else None

    def _log_likelihoods(self, X: Any, y: Any) -> Array:
        logits = new_rows(self, X) @ self.coef_.T.astype(float) + self.intercept_
        logits = np.c_[np.zeros(len(logits)), logits][:, -len(self.classes_) :]
        return log_softmax(logits, axis=1)[self._indicators(y, len(logits))]

    def _weights(
        self, weights: Array | None, classes: Array, y: Array, labels: Array
    ) -> Array | None:
        if (weighting := self.class_weight) is None:
            return weights
        if isinstance(weighting, dict):
            by_class = compute_class_weight(weighting, classes=classes, y=y)
        else:  # "balanced", where a class of no weight must not divide by zero
            totals = np.bincount(labels, weights, len(classes))
            by_class = totals.sum() / (len(classes) * np.where(totals > 0, totals, np.inf))
        return check_weights(by_class[labels] * (1 if weights is None else weights), len(y))

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        X, y = training_data(self, X, y)
        weights = check_weights(sample_weight, len(X))
        classes, labels = _encode(y)  # with any of no weight, as in scikit-learn
        if getattr(self, "penalty", "deprecated") != "deprecated":
            message = (
                "'penalty' was deprecated in version 1.8 of scikit-learn. Leave it out, and use "
                "C=np.inf instead of penalty=None."
            )
            warn(message, FutureWarning)
        rows, k = Rows(X, self._weights(weights, classes, y, labels)), len(classes)
        warm = self.warm_start and hasattr(self, "coef_")
        problem = self._problem(rows, labels, k, self._start(k, rows.d) if warm else None)
        with_errors = problem.precise or (k - 1) * (rows.d + 1) <= MOST_COEFFICIENTS
        with serial_blas():
            outcome = problem.fit(with_errors)
        if outcome.converged or np.bincount(labels, rows.weights, k).all():
            separation = SEPARATED if outcome.separated else None
            warn_if_unsound(
                outcome.method, outcome.n_iter, outcome.converged, separation, self.solver
            )
        else:
            message = (
                "A class has no weight, so the fit cannot converge. Give it some in "
                "`sample_weight` and `class_weight`, or drop its rows."
            )
            warn(message, ConvergenceWarning)
        table = outcome.table.astype(storage_type(X.dtype, outcome.table))
        self.classes_ = classes
        self.coef_, self.intercept_ = table[:, :-1].copy(), table[:, -1].copy()
        self.n_iter_ = np.array([outcome.n_iter], np.int32)
        self.solver_ = "newton-cholesky" if with_errors else "lbfgs"
        self._keep(problem, outcome)

    def _problem(self, rows: Rows, labels: Array, k: int, start: Array | None) -> PenalisedLogistic:
        strengths = np.full(rows.d, float(self._strength() or 0))
        model = rows, labels, k, bool(self.fit_intercept), strengths, start
        eps, precise = precision(rows.X.dtype).eps, self.solver == "newton-cholesky"
        return PenalisedLogistic(*model, self.tol, int(self.max_iter), eps, precise)

    def _problem_on(
        self, X: Array, y: Any, weights: Array | None, **extra: Any
    ) -> PenalisedLogistic:
        labels, k = self._indicators(y, len(X)).argmax(axis=1).astype(np.int32), len(self.classes_)
        rows = Rows(X, self._weights(weights, self.classes_, column_or_1d(y), labels))
        return self._problem(rows, labels, k, self._start(k, rows.d))

    def _start(self, k: int, d: int) -> Array:
        """The fitted logits against the first class: coefficients, then the intercept."""
        shape = (k if k > 2 else 1, d)
        if self.coef_.shape != shape:
            raise ValueError(
                f"Initialization coef is of shape {self.coef_.shape}, expected shape {shape}. "
                "`warm_start` needs the columns and the classes of the last fit. Set "
                "warm_start=False."
            )
        table = np.c_[self.coef_, self.intercept_].astype(np.float64)
        return table if len(table) == 1 else table[1:] - table[0]


def _encode(y: Array) -> tuple[Array, Array]:
    """`encode_classes`, without a sort or any further check if y holds a few small integers."""
    if y.dtype.kind in "biuf" and y.min() >= -128 and y.max() < 1024:
        codes = y.astype(np.int32)
        if y.dtype.kind != "f" or (codes == y).all():
            least = codes.min()
            if least:
                codes -= least
            present = np.ones(2, bool) if codes.max() == 1 else np.bincount(codes) > 0
            classes = (present.nonzero()[0] + least).astype(y.dtype)
            if 2 <= len(classes) <= max(20, len(y) // 4):
                if len(classes) < len(present):
                    codes = (present.cumsum(dtype=np.int32) - 1)[codes]
                return classes, codes
    return encode_classes(y)
