"""`LogisticRegression`."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import log_softmax
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import column_or_1d

from bootmix._runtime import validation as check
from bootmix._runtime.arrays import Array
from bootmix._runtime.blas import serial_blas
from bootmix._runtime.results import Summary
from bootmix._runtime.rows import Rows
from bootmix.linear_model._data import encode_classes, new_rows, training_data
from bootmix.linear_model._newton import Likelihood, Newton, Optimum
from bootmix.linear_model._scatter import reduce_rows
from bootmix.linear_model._solution import Solution
from bootmix.linear_model._summary import Reporting

# Beyond this many coefficients a Hessian costs more than the iterations that it saves.
MOST_COEFFICIENTS = 512

SEPARATED = (
    "The classes show perfect or quasi-complete separation, so the likelihood has no maximum and "
    "some coefficients and standard errors mean nothing. Add a penalty."
)

# scikit-learn 1.10 brings `alpha`, which is 1 / C, and solver="auto", and drops `penalty`.
DEFAULTS = linear_model.LogisticRegression().get_params()

# Other settings go to scikit-learn, which runs them or says what is wrong with them.
COMPILED = {
    "solver": check.one_of(DEFAULTS["solver"], "lbfgs", "newton-cg", "newton-cholesky"),
    "l1_ratio": check.equal_to(0),
    "dual": check.equal_to(DEFAULTS["dual"]),
    "n_jobs": check.equal_to(None),
    "tol": check.NON_NEGATIVE,
    "max_iter": check.integer(0),
    "fit_intercept": check.BOOLEAN,
    "warm_start": check.BOOLEAN,
    "intercept_scaling": check.equal_to(DEFAULTS["intercept_scaling"]),
    "class_weight": ("a weighting", lambda v: isinstance(v, dict) or v in (None, "balanced")),
    "random_state": check.SEED,
    "verbose": check.VERBOSITY,
}


@dataclass(frozen=True)
class _Solution:
    errors: Array  # (row of coef_, feature then intercept)
    log_likelihood: float
    n_parameters: float
    count: float
    rank: int


class LogisticRegression(Reporting, linear_model.LogisticRegression):  # type: ignore[misc]
    """Logistic regression by Newton's method. A drop-in for scikit-learn's.

    It adds `coef_stderr_`, `intercept_stderr_`, `log_likelihood_`, `bic`, `aic` and `summary`.
    Standard errors come from the inverse Hessian of the penalised loss, so ``C=np.inf`` gives the
    classical ones. Weights count as rows, class weights too. With three or more classes, the
    coefficients sum to zero over the classes.

    Warns
    -----
    sklearn.exceptions.ConvergenceWarning
        If it has not converged or, without a penalty, the classes are separated.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.linear_model import LogisticRegression
    >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
    >>> model = LogisticRegression(C=np.inf).fit(X, y)
    >>> print(np.exp(model.coef_).round(3), model.coef_stderr_.round(3))
    [[9.]] [[1.633]]
    """

    _solution: _Solution | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit by penalised maximum likelihood. `params` are for scikit-learn's callbacks."""
        self._solution, strength = None, self._strength()
        plain = not (params or issparse(X) or any("callbacks" in name for name in vars(self)))
        if plain and strength is not None and check.all_hold(self, COMPILED):
            rows, targets = training_data(self, X, y)
            classes, labels = encode_classes(targets)
            size = (len(classes) - 1) * (rows.shape[1] + 1)
            if size <= MOST_COEFFICIENTS or self.solver == "newton-cholesky":
                if getattr(self, "penalty", "deprecated") != "deprecated":
                    warnings.warn(
                        "'penalty' was deprecated in version 1.8 of scikit-learn. Leave it out, "
                        "and use C=np.inf instead of penalty=None.",
                        FutureWarning,
                        stacklevel=2,
                    )
                weights = self._weights(sample_weight, classes, targets, labels)
                self._fit(Rows(rows, weights), classes, labels, strength)
                self.solver_ = "newton-cholesky"
                return self
        super().fit(X, y, sample_weight, **params)
        if strength == 0 and self.score(X, y) == 1:
            warnings.warn(SEPARATED, ConvergenceWarning, stacklevel=2)
        return self

    @property
    def coef_stderr_(self) -> Array:
        return self._solved().errors[:, :-1]

    @property
    def intercept_stderr_(self) -> Array:
        return self._solved().errors[:, -1]

    @property
    def log_likelihood_(self) -> float:
        """On the training data, without the penalty."""
        return self._solved().log_likelihood

    def summary(self, confidence_level: float = 0.95) -> Summary:
        """A printable table of the coefficients, with Wald tests and intervals."""
        solution = self._solved()
        footer = f"n = {solution.count:.10g}, log-likelihood {solution.log_likelihood:.6g}"
        errors, outputs = (
            (self.intercept_stderr_, self.coef_stderr_),
            self.classes_[-len(self.coef_) :],
        )
        return self._table(errors, np.inf, outputs, confidence_level, footer)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle made beside an earlier scikit-learn lacks the later settings.
        super().__setstate__(DEFAULTS | state)

    def _strength(self) -> float | None:
        """Of the L2 penalty, however it was given; None if scikit-learn must judge the settings."""
        penalty, alpha = getattr(self, "penalty", "deprecated"), getattr(self, "alpha", 1)
        if penalty not in ("deprecated", "l2"):
            return 0 if penalty is None and check.equal_to(1)[1](self.C) else None
        if "alpha" in DEFAULTS and check.equal_to("deprecated")[1](self.C):
            return alpha if check.NON_NEGATIVE[1](alpha) else None
        positive = check.POSITIVE[1](self.C) or check.equal_to(np.inf)[1](self.C)
        return 1 / self.C if positive and check.equal_to(1)[1](alpha) else None

    def _n_parameters(self) -> float:
        return self._solved().n_parameters

    def _log_likelihoods(self, X: Any, y: Any) -> Array:
        logits, y = (
            new_rows(self, X) @ self.coef_.T.astype(float) + self.intercept_,
            column_or_1d(y),
        )
        if len(y) != len(logits) or not np.isin(y, self.classes_).all():
            raise ValueError(f"y must hold one of {self.classes_} for each of the rows of X.")
        logits = np.c_[np.zeros(len(y)), logits][:, -len(self.classes_) :]
        return log_softmax(logits, axis=1)[y[:, None] == self.classes_]

    def _weights(self, sample_weight: Any, classes: Array, y: Array, labels: Array) -> Array | None:
        weights = check.check_weights(sample_weight, len(y))
        if self.class_weight is None:
            return weights
        by_class = compute_class_weight(
            self.class_weight, classes=classes, y=y, sample_weight=weights
        )
        return check.check_weights(by_class[labels] * (1 if weights is None else weights), len(y))

    @serial_blas()
    def _fit(self, rows: Rows, classes: Array, labels: Array, strength: float) -> None:
        k, intercept, start = len(classes), bool(self.fit_intercept), self._start(classes, rows.d)
        # From logits against the first class, to the rows of coef_.
        contrasts = np.ones((1, 1)) if k == 2 else (np.eye(k) - 1 / k)[:, 1:]
        # The last Hessian gives the standard errors, and on few rows another step costs nothing.
        tol = self.tol * min(0.1, rows.n / 1e6)

        def solve(rows: Rows, metric: Array, start: Array | None) -> tuple[Newton, Optimum]:
            likelihood = Likelihood(rows, labels, k, intercept)
            norm = np.kron(contrasts.T @ contrasts, np.pad(metric, (0, 1)))
            newton = Newton(likelihood, strength * norm[likelihood.free][:, likelihood.free])
            if start is not None:
                start = np.c_[start[:, :-1], start @ np.append(likelihood.origin, 1)]
                start = start.ravel()[likelihood.free]
            return newton, newton.solve(start, tol, self.max_iter)

        newton, optimum = solve(rows, np.eye(rows.d), start)
        axes, mean, rank = None, np.zeros(rows.d), rows.d
        if optimum.last.inverse[1]:
            # The Hessian squares the condition of X. Orthonormal columns with the same span keep
            # every real direction, and of equal fits they give that of least norm.
            design = Solution(reduce_rows(rows.X, np.zeros(rows.n), rows.weights, intercept))
            if rank := design.rank:
                axes, mean, root = design.inverse_root, design.scatter.x_mean, design.scatter.root
                if start is not None:
                    start = np.c_[
                        start[:, :-1] @ root.T @ (root @ axes), start @ np.append(mean, 1)
                    ]
                whitened = Rows((rows.X - mean) @ axes, rows.weights)
                newton, optimum = solve(whitened, axes.T @ axes, start)
        warn_if_unsound(optimum, stacklevel=5)
        likelihood, root, theta = newton.likelihood, optimum.last.inverse[0], optimum.theta

        def reported(vectors: Array) -> Array:
            tables = np.array([likelihood.table(v) for v in vectors]).reshape(-1, *likelihood.shape)
            coef, level = tables[..., :-1], tables[..., -1] - tables[..., :-1] @ likelihood.origin
            coef = coef if axes is None else coef @ axes.T
            return contrasts @ np.dstack([coef, level - coef @ mean])

        table = reported(theta[None])[0].astype(rows.X.dtype)
        self.classes_, self.coef_, self.intercept_ = (
            classes,
            table[:, :-1].copy(),
            table[:, -1].copy(),
        )
        self.n_iter_ = np.array([optimum.n_iter], np.int32)
        last = optimum.last
        slope = last.gradient - newton.penalty @ last.theta
        self._solution = _Solution(
            np.sqrt(np.square(reported(root.T)).sum(axis=0)),
            -float(last.loss + slope @ (optimum.theta - last.theta)),
            root.shape[1] - float(np.sum(root * (newton.penalty @ root))),
            likelihood.count,
            rank,
        )
        if self.verbose:
            print(f"Newton's method took {optimum.n_iter} iterations.")

    def _start(self, classes: Array, d: int) -> Array | None:
        """The logits against the first class: coefficients, then the intercept."""
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        shape = (len(classes) if len(classes) > 2 else 1, d)
        if self.coef_.shape != shape:
            raise ValueError(
                f"Initialization coef is of shape {self.coef_.shape}, expected shape {shape}"
            )
        table = np.c_[self.coef_, self.intercept_].astype(np.float64)
        return table if len(table) == 1 else table[1:] - table[0]


def warn_if_unsound(optimum: Optimum, stacklevel: int) -> None:
    if optimum.separated:
        message = SEPARATED
    elif not optimum.converged:
        message = (
            f"Newton's method failed to converge in {optimum.n_iter} iterations. Increase "
            "max_iter or the penalty."
        )
    else:
        return
    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
