"""The evidence of any result, read from its attributes, with what limits its comparison."""

import math
from numbers import Real
from typing import Any, NamedTuple

from bootmix._core.warning import warn


class Evidence(NamedTuple):
    """An estimator of ours gives one as its `_evidence`."""

    log_evidence: float
    error: float = 0.0  # the Monte Carlo standard error of that
    improper_prior: str = ""  # which is taken to have the density 1
    outcome: str = ""  # what it is the probability or the density of, where that is known
    n_rows: float | None = None


def read_evidence(result: Any, name: Any) -> Evidence:
    noun = f"`results[{name!r}]`"
    found = _evidence(_innermost(result), noun)
    if found is None:
        raise ValueError(
            f"{noun} is a {type(result).__name__} with no evidence. That comes from "
            "`sequential_monte_carlo`, `laplace_approximation` and a fitted Bayesian regression of "
            "`bootmix.linear_model`, or is a number, which is taken for a log evidence."
        )
    if not (found.log_evidence < math.inf and found.error >= 0):
        raise ValueError(
            f"{noun} has a log evidence of {found.log_evidence} +/- {found.error}, which cannot be "
            "compared. Fit it again, following the advice in any warning that its fit gave."
        )
    return found


def _innermost(model: Any) -> Any:
    """Inside pipelines and fitted searches."""
    while hasattr(model, "steps") or hasattr(model, "best_estimator_"):
        model = model.steps[-1][1] if hasattr(model, "steps") else model.best_estimator_
    return model


def _evidence(result: Any, noun: str) -> Evidence | None:
    if getattr(result, "shape", None) == ():
        result = result.item()
    if isinstance(result, Real):
        return None if isinstance(result, bool) else Evidence(float(result))
    if isinstance(own := getattr(result, "_evidence", None), Evidence):
        return own
    if (value := getattr(result, "log_evidence", None)) is not None:
        return Evidence(float(value), float(getattr(result, "log_evidence_error", None) or 0))
    if (value := getattr(result, "log_normalizer", None)) is not None:
        if not (getattr(result, "converged", True) or math.isnan(value)):
            warn(
                f"{noun} did not converge, so its evidence cannot be trusted. Start it elsewhere, "
                "or use `sequential_monte_carlo`."
            )
        return Evidence(float(value))
    value = getattr(result, "log_evidence_", None)
    return None if value is None else Evidence(float(value))


def require_comparable(evidences: dict[Any, Evidence]) -> None:
    if pair := _differing({name: one.outcome for name, one in evidences.items() if one.outcome}):
        one, other = (f"{name!r} is for {evidences[name].outcome}" for name in pair)
        raise ValueError(
            f"The evidence of {one}, and that of {other}, so they cannot be compared. Fit every "
            "model to the same outcome."
        )
    priors = {name: one.improper_prior for name, one in evidences.items()}
    if pair := _differing(dict(sorted(priors.items(), key=lambda item: not item[1]))):
        raise ValueError(
            f"The evidence of {pair[0]!r} is under an improper prior, {priors[pair[0]]}, which "
            f"{pair[1]!r} does not share, so their ratio is arbitrary. Give the intercept a proper "
            "prior, as a column of ones with `fit_intercept=False`. If your own model does share "
            "that prior, with a density of 1, pass all the log evidences as numbers."
        )
    rows = {name: f"{one.n_rows:.12g}" for name, one in evidences.items() if one.n_rows}
    if pair := _differing(rows):
        raise ValueError(
            f"{pair[0]!r} was fitted to {rows[pair[0]]} rows and {pair[1]!r} to {rows[pair[1]]}, "
            "counting weights as rows. Evidences can be compared only on the same data."
        )


def _differing(values: dict[Any, str]) -> tuple[Any, Any] | None:
    """The first name, and one whose value is another."""
    names = list(values)
    return next(((names[0], name) for name in names if values[name] != values[names[0]]), None)
