"""What `bootstrap_regression` says when its intervals cannot be trusted."""

import warnings
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix.linear_model._fitting.cluster_totals import MOST_FOR_WEBB, ClusterTotals
from bootmix.linear_model._fitting.influence import ONE_OR_TWO, Influence
from bootmix.linear_model._fitting.likelihood.refits import SEPARATION
from bootmix.linear_model._fitting.refits import Whitening

FEWEST_CLUSTERS = 30  # without `groups`, each row is a cluster
FEWEST_FOR_RESTRICTED = 6


def warn_of_band(influence: Influence, X: Array, restricted: bool, family: str) -> None:
    """`restricted` says that the fit did not warn of few clusters, since its intervals hold."""
    if restricted and influence.n_clusters < FEWEST_CLUSTERS:
        message = (
            f"`groups` has only {influence.n_clusters} clusters. The band comes from the "
            f"unrestricted draws, and with under {FEWEST_CLUSTERS} clusters it is too narrow. Rely "
            "on `confidence_interval()` and `pvalue()`, or gather more clusters."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return
    # Among many points some are unlucky, so the bar is lower than for a coefficient.
    few = influence.decided_by_few(X @ influence.unwhiten[:-1] + influence.unwhiten[-1], ONE_OR_TWO)
    if few.any():
        message = (
            f"At {few.sum()} of the {len(X)} rows of `X_new` ({_listed(np.flatnonzero(few))}), "
            f"one or two {influence.unit} of the data in effect decide the "
            f"fit, so the band is too narrow there. {_remedy(influence.clustered, family)}"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _too_few_residuals(design: Whitening, method: str) -> list[str]:
    """Why the residuals understate the errors, if they do."""
    n, n_parameters = design.solution.scatter.count, design.solution.n_parameters
    if method in ("bayesian", "wild"):
        if n_alone := design.n_alone:
            return [f"{n_alone} rows each determine a coefficient alone, and have no residual."]
        if n < max(5 * n_parameters, FEWEST_CLUSTERS):
            return [
                f"With {n_parameters:.3g} coefficients for {n} rows, the residuals are smaller "
                f"than the errors, and method={method!r} gives intervals that are too narrow."
            ]
    elif method != "pairs" and n - n_parameters < 5:
        return [
            f"Only {n - n_parameters:.3g} degrees of freedom are left for the noise, and "
            f"method={method!r} takes its variance as known, so the intervals are too narrow."
        ]
    return []


def _doubts_of_restricted(
    design: Whitening, totals: ClusterTotals, influence: Influence, names: list[Any]
) -> list[str]:
    """Why the restricted test may not hold, for any coefficient."""
    reasons, count = [], influence.n_clusters
    if count < FEWEST_FOR_RESTRICTED:
        reasons.append(
            f"`groups` has only {count} clusters. With under {FEWEST_FOR_RESTRICTED}, even the "
            "restricted wild bootstrap may not hold its level."
        )
    if untested := [names[j] for j in np.flatnonzero(~totals.testable & (totals.lengths > 0))]:
        reasons.append(
            f"No test is possible for {_listed(untested)}: like a cluster's fixed effect, each "
            "has no estimate without one of the clusters. Their intervals and p-values are NaN, "
            "and their standard errors are too small."
        )
    # Among a handful of clusters two or three always dominate, and the test allows for that.
    decided = influence.decided_by_few(design.unwhiten[:-1], min(3, count / 10)) & totals.testable
    if few := [names[j] for j in np.flatnonzero(decided)]:
        reasons.append(
            f"Fewer than 3 clusters in effect decide {_listed(few)}, so the standard error is too "
            "small there, and the interval may be too wide or too narrow."
        )
    return reasons


def warn_of_fit(
    design: Whitening,
    method: str,
    family: str,
    names: list[Any],
    n_deficient: int,
    n_separated: int,
    n_resamples: int,
) -> None:
    """Give one warning, with every reason to distrust the intervals."""
    influence, reasons = design.influence, _too_few_residuals(design, method)
    clustered = influence is not None and influence.clustered
    failures = []
    if n_deficient:
        failures.append(
            f"{n_deficient} of {n_resamples} resamples are rank-deficient, because few "
            f"{'clusters' if clustered else 'rows'} determine some coefficient."
        )
    if n_separated:
        failures.append(
            f"{n_separated} of {n_resamples} resamples are separated: {SEPARATION[family]}, so the "
            "coefficients have no finite estimate. Without these extreme resamples the intervals "
            "are too narrow; method='bayesian' or a larger `alpha` keeps them finite."
        )
    if n_resamples - n_deficient - n_separated < 2:
        raise ValueError(" ".join([*failures, _remedy(clustered, family)]))
    if failures:
        reasons = [*failures, "They are NaN, and summaries leave them out.", *reasons]
    if influence is not None and design.totals is not None:
        reasons = _doubts_of_restricted(design, design.totals, influence, names)
    elif influence is not None:
        if clustered and influence.n_clusters < FEWEST_CLUSTERS:
            reasons.append(
                f"`groups` has only {influence.n_clusters} clusters. With so few clusters (under "
                f"{FEWEST_CLUSTERS}), standard errors are too small and intervals too narrow. "
                "For least squares without a penalty, method='wild' gives intervals and p-values "
                f"that hold with as few as {FEWEST_FOR_RESTRICTED}."
            )
        if method == "pairs":  # it leaves the deciding ones out at times, and so covers with fewer
            fewest = 5 if clustered else ONE_OR_TWO
        else:
            fewest = 3 if not clustered else 8 if influence.n_clusters < 45 else 5
        terms = [*names, "the intercept"]
        decided = influence.decided_by_few(influence.unwhiten, fewest)
        if few := [terms[j] for j in np.flatnonzero(decided)]:
            reasons.append(
                f"Fewer than {fewest} {influence.unit} in effect decide {_listed(few)}, so "
                "resampling understates the error there."
            )
    if reasons:
        warnings.warn(
            " ".join([*reasons, _remedy(clustered, family)]), RuntimeWarning, stacklevel=4
        )


def unidentified(design: Whitening) -> tuple[int, ...]:
    """The columns whose coefficients neither the data nor a penalty determines."""
    if design.solution.ridge:
        return ()
    return tuple(np.flatnonzero(~design.solution.identified()[:-1]).tolist())


def table_notes(design: Whitening, names: list[Any]) -> str:
    """The lines that the printed table needs under it."""
    if design.solution.ridge:
        return "\nThe penalty biases the estimates and their intervals towards zero."
    notes = ""
    if design.totals is not None:
        count = len(design.totals.starts)
        notes = (
            f"\nTests and intervals: restricted wild bootstrap-t of {count:,} clusters, with "
            + ("Webb's weights." if count <= MOST_FOR_WEBB else "random signs.")
        )
        if count < FEWEST_CLUSTERS:
            notes += "\nWith so few clusters the standard errors are too small; use the intervals."
        if not design.totals.testable.all():
            notes += "\nA coefficient that has no estimate without some cluster gets NaN."
    if unknown := [names[j] for j in unidentified(design)]:
        notes += (
            "\nNot identified, so p is NaN and the intervals are for the values of least norm: "
        )
        notes += _listed(unknown)
    return notes


def _remedy(clustered: bool, family: str) -> str:
    if family != "gaussian":
        return f"Gather more {'clusters' if clustered else 'rows'}, or drop or pool rare columns."
    if clustered:
        return (
            "Gather more clusters, drop or pool columns that few clusters vary in, or fit "
            "LinearRegression to the clusters' means."
        )
    return (
        "Add rows, drop or pool rare columns, or transform skewed ones. If the errors are "
        "independent with one variance, the intervals of LinearRegression's `summary()` hold."
    )


def _listed(items: Any, most: int = 12) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest
