"""Pictures of a regression on one variable."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri, stdtrit
from scipy.stats import nbinom
from sklearn.ensemble import StackingRegressor
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array
from bootmix._core.seeds import generator
from bootmix._validation.arrays import refuse_masked_or_nat
from bootmix._validation.settings import check_confidence_level, whole_number
from bootmix.ensemble import BaggingRegressor, RandomForestRegressor
from bootmix.linear_model import PoissonRegressor
from bootmix.plot._axes import DATA_STYLE, labelled_axes, require
from bootmix.plot._wrappers import Unwrapped, unwrap


def regression_band(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    confidence_level: float = 0.95,
    basis: Callable[[Any], Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a fitted curve with its pointwise band.

    If the model estimates the noise, a wider band shows where a new observation should fall.

    Parameters
    ----------
    model : regressor or RegressionBootstrapResult
        A fitted regressor that has ``predict(X, return_std=True)``, a `PoissonRegressor`, or the
        result of `bootstrap_regression`. Bands from `return_std` use Student's t for least squares,
        and otherwise the Gaussian. A Poisson model is drawn for one unit of exposure. A regressor
        may be inside a pipeline, `Bumping` or a search. It may also be the last step of a
        `StackingRegressor`, whose members' predictions are then taken as exact.
    x : array_like of shape (n,) or (n, 1)
        Values of the one predictor. The plot covers their range.
    y : array_like of shape (n,), optional
        The response at each x. If it is given, the data are drawn too.
    confidence_level : float, default 0.95
        The level of the bands at each x.
    basis : callable, optional
        A function that turns a column of x into the model's features, such as a transformer's
        `transform`. A pipeline needs none.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from bootmix import linear_model, plot
    >>> x, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
    >>> plot.regression_band(linear_model.LinearRegression().fit(x, y), x, y).get_ylabel()
    'y'
    """
    level = check_confidence_level(confidence_level)
    inner = unwrap(model)
    while isinstance(stack := inner.model, StackingRegressor):
        check_is_fitted(stack)
        final = unwrap(stack.final_estimator_)
        inner = Unwrapped(final.model, [*inner.transformers, stack, *final.transformers])
    model, (grid, rows) = inner.model, _grid(inner, x, basis)
    if hasattr(model, "band"):
        bands = {"the curve": model.band(rows, level)}
        mean = model._curve(check_array(rows))
    elif isinstance(model, PoissonRegressor):
        mean, std = model.predict(rows, return_std=True, include_noise=False)
        bands = _count_bands(mean, std / mean, level)
    else:
        require(model, "predict", "a regressor or the result of `bootstrap_regression`")
        options = inspect.signature(model.predict).parameters
        if "return_std" not in options:
            raise TypeError(
                f"{type(model).__name__} gives no `return_std`, and so no band. Pass a `model` "
                "whose `predict` takes it, or the result of `bootstrap_regression`."
            )
        mean, std = model.predict(rows, return_std=True)
        is_bagged = isinstance(model, BaggingRegressor | RandomForestRegressor)
        stds = {"the curve" if is_bagged else "the prediction": std}
        if "include_noise" in options:
            curve = model.predict(rows, return_std=True, include_noise=False)[1]
            stds = {"a new y": std, "the curve": curve}
        if mean.size != len(grid):
            raise ValueError(
                f"This picture is for one target, but the model has {mean.shape[1]}. Fit `model` "
                "to one column of y."
            )
        dof = getattr(getattr(model, "_solution", None), "residual_dof", 0) or np.inf
        mean, t = mean.ravel(), stdtrit(dof, (1 + level) / 2)
        bands = {name: (mean - t * s.ravel(), mean + t * s.ravel()) for name, s in stds.items()}

    ax = _with_data(ax, x, y)
    for name, (low, high) in bands.items():
        style: Any = {"color": "C0", "alpha": 0.12 if name == "a new y" else 0.35, "linewidth": 0}
        ax.fill_between(grid, low, high, label=f"{100 * level:g}% band for {name}", **style)
    ax.plot(grid, mean, color="C0", label="fit")
    ax.legend()
    return ax


def posterior_curves(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    n_curves: int = 30,
    basis: Callable[[Any], Any] | None = None,
    rng: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot curves drawn from the posterior of a Bayesian linear regression.

    Parameters
    ----------
    model : BayesianLinearRegression or Trace
        The fitted model, which may be inside a pipeline, `Bumping` or a search, or the trace from
        `sample_linear_regression`.
    x : array_like of shape (n,) or (n, 1)
        Values of the one predictor. The plot covers their range.
    y : array_like of shape (n,), optional
        The response at each x. If it is given, the data are drawn too.
    n_curves : int, default 30
        How many curves to draw.
    basis : callable, optional
        A function that turns a column of x into the model's features, such as a transformer's
        `transform`. A pipeline needs none.
    rng : int or Generator, optional
        The seed for the draws. By default, the curves differ at each call.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from bootmix import linear_model, plot
    >>> x, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
    >>> model = linear_model.BayesianLinearRegression().fit(x, y)
    >>> len(plot.posterior_curves(model, x, y, n_curves=10).lines)
    10
    """
    n_curves = whole_number(n_curves, 1, "`n_curves` must be a positive integer.")
    inner, rng = unwrap(model), generator(rng)
    model, (grid, rows) = inner.model, _grid(inner, x, basis)
    if "noise_variance" in getattr(model, "blocks", ()):
        chosen = tuple(rng.integers(size, size=n_curves) for size in model.draws.shape[:2])
        rows, coef = check_array(rows), model["coef"][chosen]
        if rows.shape[1] != coef.shape[1]:
            raise ValueError(
                f"The trace has {coef.shape[1]} coefficients, but x gives {rows.shape[1]}. If X "
                "was made from x, pass `basis`."
            )
        curves = rows @ coef.T
        curves += model["intercept"][chosen] if "intercept" in model else 0
    else:
        require(model, "sample_y", "a Bayesian linear regression, or its Trace")
        curves = model.sample_y(rows, n_curves, int(rng.integers(2**32)))

    ax = _with_data(ax, x, y)
    ax.plot(grid, curves, color="C0", alpha=0.35, linewidth=0.8)[0].set_label("posterior draws")
    ax.legend()
    return ax


def _count_bands(mean: Array, log_error: Array, level: float) -> dict[str, Any]:
    """The curve's band is Gaussian in the log. A new count is Poisson about a gamma mean."""
    factor = np.exp(ndtri((1 + level) / 2) * log_error)
    shape = 1 / np.maximum(log_error, 1e-6) ** 2
    counts = nbinom.interval(level, shape, shape / (shape + mean))
    return {"a new y": counts, "the curve": (mean / factor, mean * factor)}


def _column(values: Any, name: str) -> Array:
    refuse_masked_or_nat(values, name, 2)
    array = check_array(values, dtype=np.float64, ensure_2d=False, input_name=name)
    if array.size != len(array):
        raise ValueError(f"`{name}` must be one variable, but has shape {array.shape}.")
    return array.ravel()


def _grid(inner: Unwrapped, x: Any, basis: Callable[[Any], Any] | None) -> tuple[Array, Any]:
    """Points across x, and the model's rows for them, which keep a DataFrame's column name."""
    values = _column(x, "x")
    grid = np.linspace(values.min(), values.max(), 200)
    x = x if basis else inner.as_frame(x)
    rows = type(x)(dict.fromkeys(x.columns, grid)) if hasattr(x, "columns") else grid[:, None]
    return grid, inner.transform(basis(rows) if basis else rows)


def _with_data(ax: Axes | None, x: Any, y: Any) -> Axes:
    names = [
        getattr(values, "columns", [getattr(values, "name", None) or default])[0]
        for values, default in [(x, "x"), (y, "y")]
    ]
    check_consistent_length(x, y)
    points = None if y is None else (_column(x, "x"), _column(y, "y"))
    ax = labelled_axes(ax, *map(str, names))
    if points:
        ax.scatter(*points, label="data", **DATA_STYLE)
    return ax
