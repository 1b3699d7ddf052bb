"""Pictures of a regression on one variable."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri
from sklearn.utils import check_array, check_consistent_length

from bootmix._runtime.arrays import Array, check_confidence_level, whole_number
from bootmix.ensemble._stacking import final_step
from bootmix.plot._axes import DATA, labelled, require


def regression_band(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    confidence_level: float = 0.95,
    basis: Callable[[Any], Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The fitted curve, with pointwise bands for the curve and, where known, for a new observation.

    Parameters
    ----------
    model
        A fitted regressor or pipeline with ``predict(X, return_std=True)``, whose bands are
        Gaussian; or the result of `bootstrap_regression`.
    x : array_like of shape (n,) or (n, 1)
        The picture covers its range.
    y : array_like of shape (n,), optional
        If given, the data is drawn too.
    confidence_level : float, default 0.95
    basis : callable, optional
        Turns a column of x into the model's X, as a transformer's `transform` does.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from bootmix import linear_model, plot
    >>> x, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
    >>> plot.regression_band(linear_model.LinearRegression().fit(x, y), x, y).get_ylabel()
    'y'
    """
    level = check_confidence_level(confidence_level)
    grid, rows = _grid(x, basis)
    if hasattr(model, "band"):
        bands = {"the curve": model.band(rows, level)}
        mean = check_array(rows) @ model.coef + model.intercept
    else:
        require(model, "predict", "a regressor or the result of `bootstrap_regression`")
        model, rows = final_step(model, rows)
        options = inspect.signature(model.predict).parameters
        if "return_std" not in options:
            raise TypeError(f"{type(model).__name__} gives no `return_std`, and so no band.")
        mean, std = model.predict(rows, return_std=True)
        stds = {"the prediction": std}
        if "include_noise" in options:
            curve = model.predict(rows, return_std=True, include_noise=False)[1]
            stds = {"a new y": std, "the curve": curve}
        z = ndtri((1 + level) / 2)
        bands = {name: (mean - z * std, mean + z * std) for name, std in stds.items()}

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
    """Curves drawn from a regression's posterior. The other arguments are as in `regression_band`.

    Parameters
    ----------
    model
        A fitted `BayesianLinearRegression`, or a pipeline that ends in one; or the `Trace` of
        `sample_linear_regression`.
    n_curves : int, default 30
    rng : int or Generator, optional

    Examples
    --------
    >>> from bootmix import linear_model, plot
    >>> x, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
    >>> model = linear_model.BayesianLinearRegression().fit(x, y)
    >>> len(plot.posterior_curves(model, x, y, n_curves=10).lines)
    10
    """
    n_curves = whole_number(n_curves, 1, "`n_curves` must be a positive integer.")
    (grid, rows), rng = _grid(x, basis), np.random.default_rng(rng)
    if "noise_variance" in getattr(model, "blocks", ()):
        chosen = tuple(rng.integers(size, size=n_curves) for size in model.draws.shape[:2])
        curves = check_array(rows) @ model["coef"][chosen].T
        curves += model["intercept"][chosen] if "intercept" in model else 0
    else:
        model, rows = final_step(model, rows)
        require(model, "sample_y", "a Bayesian linear regression, or its Trace")
        curves = model.sample_y(rows, n_curves, int(rng.integers(2**32)))

    ax = _with_data(ax, x, y)
    ax.plot(grid, curves, color="C0", alpha=0.35, linewidth=0.8)[0].set_label("posterior draws")
    ax.legend()
    return ax


def _column(values: Any, name: str) -> Array:
    array = check_array(values, dtype=np.float64, ensure_2d=False, input_name=name)
    if array.size != len(array):
        raise ValueError(f"`{name}` must be one variable, but has shape {array.shape}.")
    return array.ravel()


def _grid(x: Any, basis: Callable[[Any], Any] | None) -> tuple[Array, Any]:
    """Points across x, and the model's rows for them, which keep a DataFrame's column name."""
    values = _column(x, "x")
    grid = np.linspace(values.min(), values.max(), 200)
    rows = type(x)(dict.fromkeys(x.columns, grid)) if hasattr(x, "columns") else grid[:, None]
    return grid, basis(rows) if basis else rows


def _with_data(ax: Axes | None, x: Any, y: Any) -> Axes:
    names = [
        getattr(values, "columns", [getattr(values, "name", None) or default])[0]
        for values, default in [(x, "x"), (y, "y")]
    ]
    check_consistent_length(x, y)
    points = None if y is None else (_column(x, "x"), _column(y, "y"))
    ax = labelled(ax, *map(str, names))
    if points:
        ax.scatter(*points, label="data", **DATA)
    return ax
