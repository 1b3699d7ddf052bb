"""`LogisticRegression`."""

from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import column_or_1d

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.results import Summary
from bootmix._core.threads import thread_count
from bootmix._core.warning import warn
from bootmix._validation import settings as check
from bootmix._validation.arrays import refuse_masked_or_nat
from bootmix.linear_model._fitting.data import check_signs
from bootmix.linear_model._fitting.likelihood.newton import SEPARATED
from bootmix.linear_model._logistic_fit import DEFAULTS, LogisticFitting, in_installed_terms
from bootmix.linear_model._output.prediction import ClassifierScore, linear_predictor
from bootmix.linear_model._versions import documents_installed_settings


def _default_or(name: str, earlier: Any) -> check.Rule:
    """scikit-learn 1.10's default is "deprecated", but a pickle may hold the `earlier` one."""
    description, holds = check.equal_to(earlier)
    return description, lambda v: holds(v) or check.equal_to(DEFAULTS[name])[1](v)


# Other settings go to scikit-learn, which runs them or says what is wrong with them.
SUPPORTED = {
    "solver": check.one_of(DEFAULTS["solver"], "lbfgs", "newton-cg", "newton-cholesky"),
    "l1_ratio": check.equal_to(0),
    "dual": _default_or("dual", False),
    "n_jobs": check.equal_to(None),
    "tol": check.NON_NEGATIVE,
    "max_iter": check.integer(0),
    "fit_intercept": check.BOOLEAN,
    "warm_start": check.BOOLEAN,
    "intercept_scaling": _default_or("intercept_scaling", 1),
    "class_weight": ("a weighting", lambda v: isinstance(v, dict) or v in (None, "balanced")),
    "random_state": check.SEED,
    "verbose": check.VERBOSITY,
}


@documents_installed_settings
class LogisticRegression(LogisticFitting, ClassifierScore, linear_model.LogisticRegression):  # type: ignore[misc]
    """Logistic regression with standard errors. A drop-in for scikit-learn's.

    It adds standard errors, `log_likelihood_`, `bic`, `aic`, `summary` and `robust_summary`. A fit
    that is left to scikit-learn, as one to a sparse X is, has none of these.

    Standard errors come from the inverse Hessian of the penalised loss, so ``C=np.inf`` gives the
    classical ones, and is needed for tests and intervals. With three or more classes, the
    coefficients sum to zero over the classes. A model of over 512 coefficients gives its errors
    through ``summary(X=X, y=y)``.

    The settings are those of the installed scikit-learn. Version 1.10 adds `alpha`, which is 1 / C,
    and removes `penalty` and `n_jobs`. It deprecates `C`, `dual` and `intercept_scaling`, and its
    default solver is "auto".

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet"} or None, optional
        Deprecated by scikit-learn. Set `l1_ratio` for the kind of penalty, or ``C=np.inf`` for
        none.
    alpha : float, default 1.0
        The strength of the penalty, which is 1 / C. With 0 there is no penalty.
    C : float, default 1.0
        One over the strength of the penalty. The default penalty adds ``sum(coef ** 2) / (2 * C)``
        to the summed log loss, so ``np.inf`` removes it.
    l1_ratio : float, default 0.0
        The share of the penalty that is L1 and not L2. Above 0, the fit is left to scikit-learn.
    dual : bool, default False
        Whether the solver "liblinear" works on the dual problem.
    tol : float, default 1e-4
        The tolerance at which the solver stops.
    fit_intercept : bool, default True
        Whether to fit an intercept, which only the solver "liblinear" penalises.
    intercept_scaling : float, default 1
        The value of the constant column that "liblinear" adds for the intercept.
    class_weight : dict or "balanced", optional
        A weight for each label, which multiplies `sample_weight` and so counts as rows too.
        "balanced" gives every class the same total weight.
    random_state : int or RandomState, optional
        The seed of the solvers "liblinear", "sag" and "saga".
    solver : str, default "lbfgs"
        The default, "lbfgs", "newton-cg" and "newton-cholesky" are compiled. The last computes the
        standard errors during `fit` at any size. "liblinear", "sag" and "saga" are left to
        scikit-learn.
    max_iter : int, default 100
        The most iterations, as `n_iter_` counts them.
    verbose : int, default 0
        If positive, a compiled fit prints its method and its number of iterations.
    warm_start : bool, default False
        Whether `fit` starts from the coefficients of the last fit.
    n_jobs : int, optional
        Deprecated by scikit-learn, which ignores it. Setting it leaves the fit to scikit-learn.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in order.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients. For two classes they are those of the log-odds of the second.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts, which are 0 without `fit_intercept`.
    coef_stderr_ : ndarray
        The standard errors of `coef_`, in its shape.
    intercept_stderr_ : ndarray
        The standard errors of `intercept_`, in its shape.
    log_likelihood_ : float
        The log-likelihood of the training data, without the penalty.
    n_iter_ : ndarray of shape (1,)
        The number of iterations. A compiled fit counts several steps of L-BFGS as one.
    solver_ : str
        For a compiled fit, "newton-cholesky" if it computed the Hessian, and otherwise "lbfgs".
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    engine_ : {"compiled", "python"}
        It is "python" if the fit was left to scikit-learn.
    engine_reason_ : str or None
        The setting or the data for which the fit was left to scikit-learn.

    Warns
    -----
    sklearn.exceptions.ConvergenceWarning
        If the fit has not converged or, without a penalty, the classes are separated.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.linear_model import LogisticRegression
    >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
    >>> model = LogisticRegression(C=np.inf).fit(X, y)
    >>> print(np.exp(model.coef_).round(3), model.coef_stderr_.round(3))
    [[9.]] [[1.633]]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit by penalised maximum likelihood.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array_like of shape (n_samples,)
            The class of each row.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.
        **params : dict
            Metadata for scikit-learn's callbacks. Passing any leaves the fit to scikit-learn.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> LogisticRegression().fit(X, y).engine_
        'compiled'
        """
        self._solution = self._totals = None
        strength, reason = self._strength(), self._why_not_compiled(X, SUPPORTED)
        # scikit-learn has no public way to ask whether an estimator has callbacks.
        if params or "callbacks" in "".join(vars(self)):
            reason = "Callbacks run only on scikit-learn's solvers."
        elif strength is None:
            reason = reason or "This `penalty` runs only on scikit-learn's solvers."
        if reason:
            refuse_masked_or_nat(X, "X")
            refuse_masked_or_nat(y, "y")
            check_signs(sample_weight, self.solver != "liblinear")  # which would drop those rows
            super().fit(X, y, sample_weight, **params)
            self.engine_, self.engine_reason_ = "python", reason
        else:
            self._fit(X, y, sample_weight)
        if strength == 0 and self._solution is None and self._fits_exactly(X, y, sample_weight):
            warn(SEPARATED, ConvergenceWarning)
        return self

    def decision_function(self, X: Any) -> Array:
        """Compute the logits, which are the linear predictors of the classes.

        A row of logits that would overflow is scaled down to about 1e300.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log-odds of the second. Otherwise a column for each class.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> model = LogisticRegression(C=float("inf")).fit(X, y)
        >>> model.decision_function([[0], [1]]).round(1)
        array([-1.1,  1.1])
        """
        return linear_predictor(self, X, super().decision_function, saturate=True)

    def predict(self, X: Any) -> Array:
        """Predict the likeliest class of each row.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            A label from `classes_` for each row.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> LogisticRegression().fit(X, y).predict([[0], [1]])
        array([0, 1])
        """
        if (logits := self._plain_logits(X)) is None:
            return super().predict(X)
        best = np.empty(len(logits), np.intp)
        kernels.logistic.likeliest(logits, best, thread_count(1e-9 * logits.size))
        return self.classes_.take(best)

    def predict_proba(self, X: Any) -> Array:
        """Compute the probability of each class.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each class, in the order of `classes_`.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> model = LogisticRegression(C=float("inf")).fit(X, y)
        >>> model.predict_proba([[1]]).round(2)
        array([[0.25, 0.75]])
        """
        if (logits := self._plain_logits(X)) is None:
            return super().predict_proba(X)
        out = np.empty((len(logits), max(logits.shape[1], 2)), logits.dtype)
        kernels.logistic.probabilities(logits, out, thread_count(2e-9 * out.size))
        return out

    def predict_log_proba(self, X: Any) -> Array:
        """Compute the log of each class's probability, finite even where that rounds to 0.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each class, in the order of `classes_`.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> model = LogisticRegression(C=float("inf")).fit(X, y)
        >>> model.predict_log_proba([[1]]).round(2)
        array([[-1.39, -0.29]])
        """
        chances = self.predict_proba(X)
        if chances.all():
            return np.log(chances)
        logits = self.decision_function(X)
        return log_softmax(np.c_[np.zeros_like(logits), logits][:, -len(self.classes_) :], axis=1)

    @property
    def coef_stderr_(self) -> Array:
        """The standard errors of `coef_`, from the inverse Hessian of the penalised loss.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> model = LogisticRegression(C=float("inf")).fit(X, y)
        >>> model.coef_stderr_.round(2)
        array([[1.63]])
        """
        return self._own_fit().errors[:, :-1]

    @property
    def intercept_stderr_(self) -> Array:
        """The standard errors of `intercept_`, from the inverse Hessian of the penalised loss.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> model = LogisticRegression(C=float("inf")).fit(X, y)
        >>> model.intercept_stderr_.round(1)
        array([1.2])
        """
        return self._own_fit().errors[:, -1]

    def summary(
        self,
        confidence_level: float = 0.95,
        *,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
    ) -> Summary:
        """Tabulate the coefficients, with Wald tests and intervals.

        Tests and intervals are NaN under a penalty, the default one included, and for a term that
        is not identified or that separation sends to infinity. The footer says why.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The confidence level of the intervals.
        X : array_like of shape (n_samples, n_features), optional
            The rows of the fit. A model of over 512 coefficients needs them to compute its Hessian.
        y : array_like of shape (n_samples,), optional
            The y of the fit, if you pass X.
        sample_weight : array_like of shape (n_samples,), optional
            The weights of the fit, if you pass X.

        Returns
        -------
        bootmix.Summary
            A table that prints, and has `terms`, `columns` and `to_frame`.

        Raises
        ------
        ValueError
            If the data are not those of the fit.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> model = LogisticRegression(C=float("inf")).fit(X, y)
        >>> model.summary().columns["p"].round(2)
        array([0.34, 0.18])
        """
        return self._with_errors(X, y, sample_weight)._summary(confidence_level)

    def _plain_logits(self, X: Any) -> Array | None:
        """The logits as (row, column), unless they are of a kind that the kernels do not take."""
        logits = self.decision_function(X)
        if type(logits) is not np.ndarray or logits.dtype.char not in "fd":
            return None
        table = np.ascontiguousarray(logits).reshape(len(logits), -1)
        return None if table.shape[1] == 2 else table

    def _fits_exactly(self, X: Any, y: Any, sample_weight: Any) -> bool:
        wrong = self.predict(X) != column_or_1d(y)
        return not np.any(wrong if sample_weight is None else wrong * np.asarray(sample_weight))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(in_installed_terms(state))
