"""What `bootstrap_regression` says when its intervals cannot be trusted."""

import warnings
from typing import Any

import numpy as np

from bootmix._runtime.arrays import Array
from bootmix.linear_model._influence import Influence

FEWEST_CLUSTERS = 30


def warn_of_band(influence: Influence, X: Array) -> None:
    few = influence.decided_by_few(X @ influence.unwhiten[:-1] + influence.unwhiten[-1])
    if few.any():
        warnings.warn(
            f"At {few.sum()} of the {len(X)} rows of `X_new` ({listed(np.flatnonzero(few))}), "
            f"fewer than {influence.fewest} {influence.unit} of the data in effect decide the "
            f"fit, so the band is too narrow there. {_remedy(influence.clustered)}",
            RuntimeWarning,
            stacklevel=3,
        )


def warn_of_fit(
    influence: Influence | None, n_alone: int, names: list[Any], n_deficient: int, n_resamples: int
) -> None:
    """One warning, with every reason to distrust the intervals."""
    reasons = []
    clustered = influence is not None and influence.clustered
    deficient = (
        f"{n_deficient} of {n_resamples} resamples are rank-deficient, because few "
        f"{'clusters' if clustered else 'rows'} determine some coefficient."
    )
    if n_resamples - n_deficient < 2:
        raise ValueError(f"{deficient} {_remedy(clustered)}")
    if n_deficient:
        reasons.append(f"{deficient} They are NaN, and summaries leave them out.")
    if n_alone:
        reasons.append(f"{n_alone} rows each determine a coefficient alone, and have no residual.")
    if influence is not None:
        if clustered and influence.n_clusters < FEWEST_CLUSTERS:
            reasons.append(
                f"`groups` has only {influence.n_clusters} clusters. With so few clusters (under "
                f"{FEWEST_CLUSTERS}), standard errors are too small and intervals too narrow."
            )
        terms = [*names, "the intercept"]
        if few := [terms[j] for j in np.flatnonzero(influence.decided_by_few(influence.unwhiten))]:
            reasons.append(
                f"Fewer than {influence.fewest} {influence.unit} in effect decide {listed(few)}, "
                "so resampling understates the error there."
            )
    if reasons:
        warnings.warn(" ".join([*reasons, _remedy(clustered)]), RuntimeWarning, stacklevel=4)


def _remedy(clustered: bool) -> str:
    if clustered:
        return (
            "Gather more clusters, drop or pool columns that few clusters vary in, or fit "
            "LinearRegression to the clusters' means."
        )
    return (
        "Drop or pool rare columns, transform skewed ones, or use method='residual' if the errors "
        "are independent with one variance."
    )


def listed(items: Any, most: int = 12) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest
