"""Maximum likelihood for a user's own model."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._validation.arrays import refuse_masked_or_nat
from bootmix._validation.limits import require_memory
from bootmix.inference._compiled import run_search, search_engine
from bootmix.inference._compiled_terms import CompiledTotal
from bootmix.inference._coordinates import Coordinates
from bootmix.inference._fit import Fit
from bootmix.inference._layout import Layout, check_arguments, check_start
from bootmix.inference._likelihood_result import LikelihoodResult
from bootmix.inference._log_likelihood import LogLikelihood
from bootmix.inference._maximum import Maximum
from bootmix.inference._objective import Objective

__all__ = ["LikelihoodResult", "maximum_likelihood"]

ROWS_AT_ONCE = 2048  # of the scores, while the sandwich is summed


class _Default(Enum):
    NO_DATA = "no data"  # None is data like any other

    def __repr__(self) -> str:
        return f"<{self.value}>"


def maximum_likelihood(
    log_likelihood: Callable[..., Any],
    theta0: Any,
    data: Any = _Default.NO_DATA,
    *,
    bounds: Any = None,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    score: Callable[..., Any] | None = None,
    hessian: Callable[..., Any] | None = None,
    engine: str = "auto",
) -> LikelihoodResult:
    """Estimate a model's parameters and their uncertainty by maximum likelihood.

    The search finds a local maximum near `theta0`. The parameters need no scaling, and you need not
    supply derivatives.

    Parameters
    ----------
    log_likelihood : callable
        Returns one term for each observation, or else one number, and NaN or minus infinity where
        the parameters are impossible. It is called as ``f(theta, data, *args, **kwargs)``, or with
        a dict for `theta0`, as ``f(data, *args, **parameters, **kwargs)``.
    theta0 : float, array_like or dict
        Where the search starts. A dict of numbers and arrays names the parameters.
    data : object, optional
        The data for `log_likelihood`, which gets it as it is, except that a list of numbers becomes
        an array. If `theta0` is a dict, a tuple is spread over several arguments, provided that the
        function takes that many.
    bounds : pair, sequence of pairs, {"simplex", "ordered"} or dict, optional
        Limits on the parameters: one pair ``(low, high)`` for all of them, with None for no bound,
        or a pair for each. "simplex" means positive numbers that sum to 1, and "ordered" means
        increasing numbers. If `theta0` is a dict, pass a dict of those for any of its names.
    args : tuple, optional
        More positional arguments for `log_likelihood`, `score` and `hessian`.
    kwargs : dict, optional
        More keyword arguments for those functions.
    score : callable, optional
        The gradient of the log-likelihood. It takes the same arguments, and returns each
        observation's gradient, as an array of shape (n, d) or as a dict by name. For a
        log-likelihood that is one number, it returns shape (d,).
    hessian : callable, optional
        The Hessian of the total log-likelihood. It takes the same arguments, and returns an array
        of shape (d, d).
    engine : {"auto", "compiled", "python"}, default "auto"
        Where `log_likelihood` runs. Under "auto", a function in plain NumPy and SciPy can be
        compiled with its exact gradient, and any other runs in Python. "compiled" raises an error
        if it cannot be compiled, and "python" never compiles it.

    Returns
    -------
    LikelihoodResult
        With `estimate`, `standard_error`, `sandwich_standard_error`, `score`,
        `observed_information`, `fisher_information`, `aic`, `bic`, and `confidence_interval()`.

    Warns
    -----
    RuntimeWarning
        At a boundary, a kink or a singular information matrix, without convergence, if
        `hessian` does not match, or if rounding, underflow or overflow affects the result.

    Examples
    --------
    >>> from scipy.stats import poisson
    >>> from bootmix.inference import maximum_likelihood
    >>> fit = maximum_likelihood(lambda rate, k: poisson.logpmf(k, rate), 1, [2, 5, 3, 6])
    >>> print(fit.estimate.round(3), fit.standard_error.round(3))
    [4.] [1.]

    With names, and bounds for some of them:

    >>> from scipy.stats import norm
    >>> def log_likelihood(x, mean, sd):
    ...     return norm.logpdf(x, mean, sd)
    >>> start = {"mean": 0, "sd": 1}
    >>> fit = maximum_likelihood(log_likelihood, start, [1, 5, 1, 5], bounds={"sd": (0, None)})
    >>> print(fit.names, fit["sd"].round(3))
    ['mean', 'sd'] 2.0
    """
    layout, start, low, high = check_start(theta0, "theta0", bounds)
    args, kwargs = check_arguments(args, kwargs)
    args = _with_data(log_likelihood, layout, data, args, kwargs)
    layout.parameters.require_distinct(log_likelihood, len(args), kwargs)
    functions = {"log_likelihood": log_likelihood, "score": score, "hessian": hessian}
    model = LogLikelihood(layout, args, kwargs, **functions)
    chosen = search_engine("log-likelihood", engine, len(start), CompiledTotal)

    def search(objective: Objective) -> tuple[Fit, list[str], dict[str, Array]]:
        fit = Fit(objective, layout, start)
        messages = fit.reasons_to_doubt("information matrix")
        if (score or hessian) and _curvatures_differ(fit.maximum):
            messages.append(
                f"`{'hessian' if hessian else 'score'}` does not match the curvature of "
                "`log_likelihood` at the estimate. The standard errors come from it. Correct it, "
                "or leave it out."
            )
        return fit, messages, _from_scores(fit, model.scores_at(fit, n, chosen), model.is_summed)

    with np.errstate(all="ignore"):
        terms, call, in_python = model.terms(start), model.as_call(), model.within(low, high)
        n, model.is_summed, call.known[start.tobytes()] = len(terms), len(terms) == 1, terms.sum()
        _check_at_start(model, in_python, start, terms)
        fit, messages, from_scores = run_search(search, chosen, call, in_python, start)
        error, information = fit.standard_errors(fit.root), fit.information
        correlation = (fit.root / error[:, None]) @ (fit.root / error[:, None]).T
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    height, n_observations = float(fit.maximum.height), math.nan if model.is_summed else n
    n_fitted = int(np.sum((low < high) & fit.coordinates.kept))
    return LikelihoodResult(
        estimate=fit.x,
        standard_error=error,
        log_likelihood=height,
        aic=2 * n_fitted - 2 * height,
        bic=n_fitted * math.log(n_observations) - 2 * height,
        observed_information=information,
        covariance=fit.covariance,
        n_observations=n_observations,
        converged=fit.maximum.converged,
        score=from_scores["score"],
        fisher_information=from_scores["products"],
        sandwich_covariance=from_scores["sandwich"],
        sandwich_standard_error=from_scores["error"],
        _model=model,
        _bounds=(low, high),
        _correlation=correlation,
        engine=chosen.name,
        engine_reason=chosen.reason,
    )


def _with_data(
    function: Any, layout: Layout, data: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """All the function's positional arguments, apart from a vector of parameters."""
    if data is _Default.NO_DATA:
        return args
    refuse_masked_or_nat(data, "`data`", readers=[function])
    if isinstance(data, list) and all(np.isscalar(item) for item in data):
        data = np.array(data)
    if layout.is_named and (data is None or isinstance(data, tuple)):
        spread = (*(data or ()), *args)
        with suppress(TypeError, ValueError):  # it does not take them, or has no signature
            inspect.signature(function).bind(*spread, **layout.blocks, **kwargs)
            return spread
    return data, *args


def _check_at_start(model: LogLikelihood, f: Objective, start: Array, terms: Array) -> None:
    if not (n := len(terms)):
        raise ValueError("The result of `log_likelihood` is empty. Check the data.")
    if not np.isfinite(terms).all():
        some = f" for {np.sum(~np.isfinite(terms))} of {n} observations" * (n > 1)
        raise ValueError(
            f"`log_likelihood` is not finite at `theta0`{some}. Check the start, and the data for "
            "NaN or for values so far from the start that the function overflows."
        )
    require_memory(8 * n * len(start), f"The score of {n} terms in {len(start)} parameters")
    if model.functions["score"]:
        if (n_rows := len(model.scores(start))) != n and n > 1:
            raise ValueError(
                f"`score` must return a row for each of {n} observations, not {n_rows}."
            )
        coordinates = Coordinates(model.layout, start)
        labels = model.layout.labels(np.flatnonzero(coordinates.kept))
        model.check_score(coordinates.objective(f), coordinates.of(start), labels)


def _from_scores(fit: Fit, scores: Array, is_summed: bool) -> dict[str, Array]:
    """The total score, the sum of the terms' outer products, and the sandwich with its errors."""
    maximum, f, total = fit.maximum, fit.maximum.objective, scores.sum(axis=0)
    if f.compiled and not f.gradient:
        exact = f.evaluate(maximum.x[None])[0, 1:]
        total = np.where(np.isfinite(exact), exact, total)
    products = fit.lifted(scores.T @ scores) * (np.nan if is_summed else 1)
    influence = np.full((len(fit.x), 1), np.nan)
    if not (is_summed or maximum.singular):
        parts = np.split(scores, range(ROWS_AT_ONCE, len(scores), ROWS_AT_ONCE))
        whitened = (part @ maximum.root for part in parts)
        middle = np.asarray(sum(part.T @ part for part in whitened))
        if np.isfinite(middle).all():
            variances, axes = np.linalg.eigh(middle)
            influence = fit.root @ (axes * np.sqrt(np.maximum(variances, 0)))
    return {
        "score": fit.coordinates.lifted(fit.x, total),
        "products": products,
        "sandwich": fit.where_identified(influence @ influence.T),
        "error": fit.standard_errors(influence),
    }


def _curvatures_differ(maximum: Maximum) -> bool:
    """Whether the user's derivatives have another curvature than the function."""
    objective = maximum.objective
    plain = replace(objective, gradient=None, hessian=None)
    given, measured = (f.curvature(maximum.x, maximum.basis) for f in (objective, plain))
    return not np.allclose(given, measured, rtol=0, atol=0.05 * objective.drop)
