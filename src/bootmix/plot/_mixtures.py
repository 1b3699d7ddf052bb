"""Pictures of a Gaussian mixture, and of its log-likelihood during EM."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.stats import norm
from sklearn.utils import check_array

from bootmix._core.arrays import Array
from bootmix._validation.arrays import refuse_masked_or_nat
from bootmix._validation.settings import check_confidence_level
from bootmix.plot._axes import DATA_STYLE, histogram, labelled_axes, position, require
from bootmix.plot._wrappers import Unwrapped, unwrap


def mixture_density(
    model: Any, X: Any = None, *, feature: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Plot one feature's density under a Gaussian mixture, and each component's part in it.

    Parameters
    ----------
    model : GaussianMixture or BayesianGaussianMixture
        A fitted mixture, bootmix's or scikit-learn's. It may be inside a pipeline, `Bumping` or a
        search. The plot then shows the features that the mixture sees, and `X` is transformed to
        them.
    X : array_like of shape (n_samples, n_features), optional
        Data to draw as a histogram behind the curves.
    feature : int or str, default 0
        The feature to show, by its position or its name.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from bootmix import mixture, plot
    >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]]
    >>> plot.mixture_density(mixture.GaussianMixture(2).fit(X), X).get_ylabel()
    'density'
    """
    weights, means, covariances, (name,), rows = _marginal(model, X, [feature], "feature")
    sds = np.sqrt(covariances[:, 0])
    # Each component brings its own points, so that a narrow one is not stepped over.
    grid = np.sort(means + sds * np.linspace(-4, 4, 200), axis=None)
    parts = weights[:, None] * norm.pdf(grid, means, sds)

    ax = labelled_axes(ax, name, "density")
    if rows is not None:
        histogram(ax, rows, density=True, color="0.82", label="data")
    ax.plot(grid, parts.sum(axis=0), color="black", label="mixture")
    for number, part in enumerate(parts):
        ax.plot(grid, part, "--", label=f"component {number}" if len(parts) <= 8 else None)
    ax.legend()
    return ax


def mixture_ellipses(
    model: Any,
    X: Any = None,
    *,
    features: tuple[int | str, int | str] = (0, 1),
    confidence_level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw an ellipse for each component of a Gaussian mixture, in the plane of two features.

    Parameters
    ----------
    model : GaussianMixture or BayesianGaussianMixture
        A fitted mixture, bootmix's or scikit-learn's. It may be inside a pipeline, `Bumping` or a
        search. The plot then shows the features that the mixture sees, and `X` is transformed to
        them.
    X : array_like of shape (n_samples, n_features), optional
        Data to draw as points behind the ellipses.
    features : pair of int or str, default (0, 1)
        The features on the horizontal and vertical axes, by position or by name.
    confidence_level : float, default 0.95
        The share of a component's probability that its ellipse holds.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from bootmix import mixture, plot
    >>> X = load_iris().data
    >>> plot.mixture_ellipses(mixture.GaussianMixture(2).fit(X), X, features=(0, 2)).get_ylabel()
    'x2'
    """
    radius = np.sqrt(-2 * np.log1p(-check_confidence_level(confidence_level)))
    if len(features) != 2:
        raise ValueError(f"`features` must be a pair, not {features!r}.")
    weights, means, covariances, names, rows = _marginal(model, X, list(features), "features")
    angles = np.linspace(0, 2 * np.pi, 200)

    ax = labelled_axes(ax, *names)
    if rows is not None:
        ax.scatter(*rows.T, **DATA_STYLE)
    for number, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        # The correlations keep their digits when the two features are in very different units.
        sds = np.sqrt(covariance.diagonal())[:, None]
        variances, axes = np.linalg.eigh(covariance / sds / sds.T)
        root = sds * axes * np.sqrt(np.maximum(variances, 0))
        outline = radius * root @ [np.cos(angles), np.sin(angles)]
        label = f"component {number}, weight {weights[number]:.2f}"
        ax.plot(*(mean[:, None] + outline), color=f"C{number}", label=label)
        ax.scatter(mean[0], mean[1], color=f"C{number}", marker="+", s=80)
    if len(means) <= 8:
        ax.legend()
    return ax


def em_log_likelihood(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the log-likelihood at each iteration of EM.

    A curve that is still rising at its end means that the fit stopped too soon.

    Parameters
    ----------
    fit : GaussianMixture, BayesianGaussianMixture or EMResult
        A fitted mixture, which may be inside a pipeline, `Bumping` or a search, or the result of
        `expectation_maximization`. For a `BayesianGaussianMixture`, the curve is the variational
        lower bound.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from bootmix import mixture, plot
    >>> plot.em_log_likelihood(mixture.GaussianMixture(3).fit(load_iris().data)).get_xlabel()
    'EM iteration'
    """
    fit = unwrap(fit).model
    if hasattr(fit, "log_likelihood_trace"):
        heights, label = fit.log_likelihood_trace, "log-likelihood"
    else:
        require(fit, "lower_bounds_", "a GaussianMixture or the result of EM")
        variational = hasattr(fit, "weight_concentration_")
        heights = np.ravel(fit.lower_bounds_)
        label = "lower bound" if variational else "mean log-likelihood"
    ax = labelled_axes(ax, "EM iteration", label)
    ax.plot(heights, marker="o" if len(heights) <= 50 else "", markersize=4)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def _marginal(
    wrapped: Any, X: Any, features: list[int | str], argument: str
) -> tuple[Array, Array, Array, list[str], Array | None]:
    """The weights, and the means, covariances, names and data of these features."""
    inner = unwrap(wrapped)
    require(model := inner.model, "covariance_type", "a GaussianMixture")
    means, covariances = np.asarray(model.means_, float), np.asarray(model.covariances_, float)
    k, d = means.shape
    names = inner.feature_names(d)
    chosen = [position(feature, names, argument) for feature in features]
    if model.covariance_type in ("diag", "spherical"):
        variances = np.broadcast_to(covariances.reshape(k, -1), (k, d))[:, chosen]
        covariances = variances[:, None] * np.equal.outer(chosen, chosen)
    else:
        covariances = np.broadcast_to(covariances, (k, d, d))[:, chosen][:, :, chosen]
    rows = None if X is None else _rows(inner, X, names)[:, chosen]
    return model.weights_, means[:, chosen], covariances, [names[j] for j in chosen], rows


def _rows(inner: Unwrapped, X: Any, names: list[str]) -> Array:
    """X as the mixture sees it. A single variable need not be a column."""
    refuse_masked_or_nat(X, "X", 2, readers=[inner.transformers] if inner.transformers else [])
    if inner.transformers and getattr(inner.transformers[0], "n_features_in_", 0) == 1:
        X = inner.as_frame(X)
        X = np.asarray(X)[:, None] if np.ndim(X) == 1 else X
    X, d = inner.transform(X), len(names)
    given = [str(name) for name in getattr(X, "columns", names)]
    if hasattr(inner.model, "feature_names_in_") and given != names:
        raise ValueError(
            f"X has the columns {given}, but the mixture's features are {names}. Pass the columns "
            "that it was fitted to, in that order."
        )
    options = {"dtype": np.float64, "ensure_all_finite": "allow-nan", "input_name": "X"}
    rows: Array = check_array(X, ensure_2d=d > 1, **options)
    rows = rows.reshape(len(rows), -1)
    if rows.shape[1] != d:
        raise ValueError(
            f"X has {rows.shape[1]} features, but the mixture has {d}. Pass all the columns that "
            "it was fitted to."
        )
    return rows
