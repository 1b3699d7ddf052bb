"""`bias_variance`."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_consistent_length, indexable

from bootmix._core.arrays import Array
from bootmix._core.results import describe, tabulate
from bootmix._core.seeds import draw_seed, scipy_seeding
from bootmix._core.storage import Stored
from bootmix._execution.jobs import run_job
from bootmix._validation.arrays import finite_array, refuse_masked_or_nat
from bootmix._validation.settings import whole_number
from bootmix.ensemble._members.draws import MemberDraws
from bootmix.ensemble._members.fitting import take_rows, training_columns
from bootmix.ensemble._members.parallel import FittingJob, filters_kept
from bootmix.ensemble._members.scales import warn_of_lost_splits, warn_of_lost_squares


@dataclass(frozen=True, eq=False, repr=False)
class BiasVarianceResult(Stored):
    """The result of `bias_variance`: a squared test error and its parts.

    You do not need to build one yourself.

    Parameters
    ----------
    error : float
        The squared error against `y_test`, averaged over the fits and the test rows.
    squared_bias : float
        The mean squared bias of `mean_prediction`. Without the true function it includes the noise,
        and `error` is exactly `squared_bias` plus `variance`.
    variance : float
        The mean of `prediction_variance`.
    noise : float or None
        The mean squared difference between `y_test` and the true function, if that was given.
    mean_prediction : ndarray
        The mean of the fits' predictions for each test row.
    prediction_variance : ndarray
        The variance of the fits' predictions for each test row.

    Attributes
    ----------
    error, squared_bias, variance, noise : float
        The means over the test rows, as above.
    mean_prediction, prediction_variance : ndarray
        The values for each test row, in the shape of `y_test`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from bootmix.ensemble import bias_variance
    >>> from bootmix.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> result = bias_variance(Ridge(), X[:300], y[:300], X[300:], y[300:], rng=0)
    >>> round(result.error / (result.squared_bias + result.variance), 6)
    1.0
    """

    error: float
    squared_bias: float
    variance: float
    noise: float | None
    mean_prediction: Array = field(repr=False)
    prediction_variance: Array = field(repr=False)

    __repr__ = describe

    def __str__(self) -> str:
        parts = {"error": self.error, "squared bias": self.squared_bias, "variance": self.variance}
        parts |= {} if self.noise is None else {"noise": self.noise}
        footer = "The squared bias includes the noise." * (self.noise is None)
        return tabulate("Bias and variance", list(parts), {"mean": list(parts.values())}, footer)


@scipy_seeding
@filters_kept()
def bias_variance(
    estimator: Any,
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    true_function: Any = None,
    resample: str = "rows",
    n_resamples: int = 200,
    rng: Any = None,
    progress: bool = False,
) -> BiasVarianceResult:
    """Split a regressor's squared test error, by fitting it to bootstrap samples of (X, y).

    Resamples of the rows stand in for new training sets. They all come from this one, so
    `squared_bias` includes its sampling error. For a linear fit that is about one more `variance`.

    Parameters
    ----------
    estimator : regressor
        The estimator, of which a copy is fitted to each resample.
    X : array_like of shape (n_samples, n_features)
        The training rows.
    y : array_like of shape (n_samples,) or (n_samples, n_targets)
        Their targets.
    X_test : array_like of shape (n_test, n_features)
        The rows on which each fit is tested.
    y_test : array_like of shape (n_test,) or (n_test, n_targets)
        Their targets.
    true_function : callable or array_like, optional
        The mean of y, as a function of `X_test` or as its values there. It separates the noise
        from the bias.
    resample : {"rows", "noise"}, default "rows"
        What to resample. "noise" keeps X, and adds the training rows' errors, with random signs,
        to a callable `true_function`. That gives the bias itself.
    n_resamples : int, default 200
        The number of fits, which must be at least 2.
    rng : int, Generator, BitGenerator or SeedSequence, optional
        The seed of the resamples and the fits. If it is not passed, ``np.random.seed`` governs.
    progress : bool, default False
        Show a progress bar.

    Returns
    -------
    BiasVarianceResult
        With `error`, `squared_bias`, `variance` and `noise`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from bootmix.ensemble import bias_variance
    >>> from bootmix.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> data = X[:300], y[:300], X[300:], y[300:]
    >>> light, heavy = (bias_variance(Ridge(alpha), *data, rng=0) for alpha in (0.01, 10))
    >>> light.variance > heavy.variance, light.squared_bias < heavy.squared_bias
    (True, True)
    """
    if is_classifier(estimator):
        raise ValueError("`estimator` must be a regressor: this splits squared error.")
    n_resamples = whole_number(n_resamples, 2, "`n_resamples` must be an integer of 2 or more.")
    y, observed = _finite(y, "`y`"), _finite(y_test, "`y_test`")
    refuse_masked_or_nat(X, "X", readers=[estimator])
    refuse_masked_or_nat(X_test, "X_test", readers=[estimator])
    X, y = indexable(X, y)
    check_consistent_length(X_test, observed)
    truth = observed
    if true_function is not None:
        values = true_function(X_test) if callable(true_function) else true_function
        truth = _finite(values, "`true_function`", observed.shape)
    if resample not in ("rows", "noise") or (resample == "noise" and not callable(true_function)):
        raise ValueError("`resample` must be 'rows', or 'noise' with a callable `true_function`.")
    curve = _finite(true_function(X), "`true_function`", y.shape) if resample == "noise" else y
    warn_of_lost_squares(y, "the error and its parts are lost", stacklevel=4)
    warn_of_lost_splits(estimator, X, y, compiled=False, stacklevel=4)
    draws = MemberDraws(draw_seed(rng), len(y), len(y))
    mean, squares = np.zeros((2, *observed.shape))

    def predict(number: int) -> Array:
        if resample == "noise":
            rows, targets = np.arange(len(y)), curve + (draws.signs(number) * (y - curve).T).T
        else:
            rows = draws.rows_of(number)
            targets = y[rows]
        model = draws.seeded_clone(estimator, number)
        model.fit(training_columns(model, take_rows(X, rows), rows), targets)
        prediction = model.predict(training_columns(model, X_test, rows))
        return _finite(prediction, "The prediction", observed.shape)

    def accumulate(start: int, stop: int, predictions: list[Array]) -> None:
        for number, prediction in enumerate(predictions, start):
            gap = prediction - mean
            mean[:] += gap / (number + 1)
            squares[:] += gap**2 * (number / (number + 1))

    label = "bias_variance" if progress else None
    run_job(FittingJob(predict), range(n_resamples), accumulate, label)
    variance = squares / n_resamples
    return BiasVarianceResult(
        error=float(np.mean((mean - observed) ** 2 + variance)),
        squared_bias=float(np.mean((mean - truth) ** 2)),
        variance=float(variance.mean()),
        noise=None if true_function is None else float(np.mean((observed - truth) ** 2)),
        mean_prediction=mean,
        prediction_variance=variance,
    )


def _finite(values: Any, name: str, shape: tuple[int, ...] | None = None) -> Array:
    array = finite_array(values, name)
    if not (array.ndim and array.size):
        raise ValueError(f"{name} must be an array that is not empty.")
    if shape and (len(array), array.size) != (shape[0], math.prod(shape)):
        raise ValueError(
            f"{name} has shape {array.shape}, but its targets have {shape}. "
            "It must give one value for each target."
        )
    return array.reshape(shape or array.shape)
