"""Pictures that compare models."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from bootmix._validation.arrays import refuse_masked_or_nat
from bootmix._validation.settings import whole_number
from bootmix.ensemble import AveragingClassifier, AveragingRegressor
from bootmix.plot._axes import labelled_axes, name_ticks, require
from bootmix.plot._comparisons import predictive_scores, probabilities, warn_unless_comparable
from bootmix.plot._wrappers import Unwrapped, unwrap


def model_comparison(
    models: Any, X: Any = None, y: Any = None, *, xlabel: str = "model", ax: Axes | None = None
) -> Axes:
    """Plot each model's log evidence or, given data, its BIC, and mark the best.

    For an averaging estimator whose members do not all have that score, the plot shows their
    weights instead. If the weights come from stacking, each is labelled with the member's
    cross-validated loss.

    For your own models, the plot shows their posterior probabilities with any Monte Carlo error, or
    the scores in a table from `arviz.compare`.

    Parameters
    ----------
    models : dict, list, DataFrame, AveragingRegressor or AveragingClassifier
        The fitted models, as a dict by name, as a list, or as the members of an averaging
        estimator. A model or the averaging estimator may be inside a pipeline, `Bumping` or a
        search. You may also pass a dict that `bootmix.inference.model_probabilities` takes or
        returns, or the table from `arviz.compare`.
    X, y : array_like, optional
        The data on which to compute each model's BIC. A mixture needs no `y`.
    xlabel : str, default "model"
        The label of the horizontal axis.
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
    >>> fits = {k: mixture.GaussianMixture(k, random_state=0).fit(X) for k in (1, 2, 3)}
    >>> plot.model_comparison(fits, X, xlabel="components").get_ylabel()
    'BIC (lower is better)'
    >>> plot.model_comparison({"line": -103.2, "curve": -101.9}).get_ylabel()
    'posterior probability'
    """
    if hasattr(models, "columns") and hasattr(models, "iloc"):
        return predictive_scores(models, xlabel, ax)
    refuse_masked_or_nat(X, "X", 2, readers=[models])
    refuse_masked_or_nat(y, "y")
    outer = unwrap(models)
    if isinstance(outer.model, BaseEstimator):
        check_is_fitted(outer.model)
    named = _by_name(getattr(outer.model, "named_estimators_", models), "models")
    members, needed = list(map(unwrap, named.values())), "log_evidence_" if X is None else "bic"
    averages = isinstance(outer.model, AveragingRegressor | AveragingClassifier)
    if averages and not all(hasattr(member.model, needed) for member in members):
        return _weights(outer.model, labelled_axes(ax, xlabel, "weight"))
    if X is None and not all(map(_is_plain_estimator, members)):
        inner = dict(zip(named, (member.model for member in members), strict=True))
        return probabilities(inner, xlabel, ax)
    if X is None:
        warn_unless_comparable(dict(zip(named, (member.model for member in members), strict=True)))

    X, values = outer.transform(X), []
    for member in members:
        model = member.model
        if X is None:
            require(model, "log_evidence_", "models with `log_evidence_`, or data for their BIC")
            values.append(model.log_evidence_)
        else:
            require(model, "bic", "models with `bic`, or no data, for their evidence")
            if y is None and get_tags(model).target_tags.required:
                raise TypeError(
                    f"The BIC of a {type(model).__name__} needs `y`. Pass the targets after `X`."
                )
            rows = member.transform(X)
            values.append(model.bic(rows) if y is None else model.bic(rows, y))

    ax = labelled_axes(ax, xlabel, "log evidence" if X is None else "BIC (lower is better)")
    best = np.argmax(values) if X is None else np.argmin(values)
    ax.plot(values, "o-" if all(isinstance(name, Real) for name in named) else "o")
    ax.scatter(best, values[best], s=160, facecolors="none", edgecolors="C1", label="best")
    name_ticks(ax.xaxis, named)
    ax.legend()
    return ax


def _is_plain_estimator(member: Unwrapped) -> bool:
    """Whether it shows `log_evidence_`, or else has no evidence of any kind."""
    others = "_evidence", "log_evidence", "log_normalizer"
    has_other = isinstance(member.model, Real) or any(hasattr(member.model, n) for n in others)
    return hasattr(member.model, "log_evidence_") or not has_other


def _weights(average: Any, ax: Axes) -> Axes:
    bars = ax.bar(range(len(average.weights_)), average.weights_)
    if average.cv_losses_ is not None:
        ax.bar_label(bars, [f"CV loss\n{loss:.4g}" for loss in average.cv_losses_], padding=2)
    name_ticks(ax.xaxis, average.named_estimators_)
    ax.margins(y=0.15)
    return ax


def inclusion_probabilities(model: Any, *, most: int = 30, ax: Axes | None = None) -> Axes:
    """Plot the posterior probability that each predictor belongs in a linear model.

    Parameters
    ----------
    model : LinearBMA
        The fitted model average. It may be inside a pipeline, `Bumping` or a search.
    most : int, default 30
        The most predictors to show. The likeliest come first.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from bootmix import ensemble, plot
    >>> model = ensemble.LinearBMA().fit(*load_diabetes(return_X_y=True))
    >>> len(plot.inclusion_probabilities(model).patches)
    10
    """
    inner, most = unwrap(model), whole_number(most, 1, "`most` must be a positive integer.")
    require(inner.model, "inclusion_probabilities_", "a LinearBMA")
    chances = inner.model.inclusion_probabilities_
    names, order = inner.feature_names(len(chances)), np.argsort(-chances, kind="stable")[:most]
    ax = labelled_axes(ax, "inclusion probability", "predictor")
    ax.barh(range(len(order)), chances[order])
    name_ticks(ax.yaxis, [names[j] for j in order])
    ax.axvline(0.5, color="black", linewidth=0.5, linestyle="--")
    ax.set(xlim=(0, 1), ylim=(len(order) - 0.4, -0.6))
    return ax


def bias_variance(results: Any, *, xlabel: str = "model", ax: Axes | None = None) -> Axes:
    """Plot each model's noise, squared bias and variance as a stacked bar.

    Parameters
    ----------
    results : BiasVarianceResult, or dict or list of BiasVarianceResult
        What `bootmix.ensemble.bias_variance` returned. The keys of a dict label the bars. Unless
        every result knows its noise, the noise and the squared bias are drawn as one.
    xlabel : str, default "model"
        The label of the horizontal axis.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from bootmix import ensemble, linear_model, plot
    >>> data = load_diabetes(return_X_y=True) * 2
    >>> path = {a: ensemble.bias_variance(linear_model.Ridge(a), *data) for a in (0.01, 1)}
    >>> plot.bias_variance(path, xlabel="alpha").get_ylabel()
    'squared error'
    """
    named = _by_name({"": results} if hasattr(results, "variance") else results, "results")
    for result in named.values():
        require(result, "squared_bias", "results of `bias_variance`")
    parts = [(result.noise or 0, result.squared_bias, result.variance) for result in named.values()]
    noise, bias, variance = np.transpose(parts)
    ax, places = labelled_axes(ax, xlabel, "squared error"), range(len(named))
    known = all(result.noise is not None for result in named.values())
    if known:
        ax.bar(places, noise, color="0.82", label="noise")
    lower = noise + bias
    label = "squared bias" if known else "squared bias and noise"
    ax.bar(places, bias if known else lower, bottom=noise * known, color="C0", label=label)
    ax.bar(places, variance, bottom=lower, color="C1", label="variance")
    name_ticks(ax.xaxis, named)
    ax.set_ylim(0, 1.2 * (lower + variance).max() or 1)
    ax.legend(ncols=3, loc="upper center", fontsize="small")
    return ax


def _by_name(things: Any, argument: str) -> Mapping[Any, Any]:
    named = dict(enumerate(things)) if isinstance(things, list | tuple) else things
    if isinstance(named, Mapping) and named:
        return named
    raise TypeError(f"`{argument}` must be a dict or list that is not empty, not {things!r:.60}.")
