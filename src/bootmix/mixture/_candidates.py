"""Fit one `GaussianMixture` to many resamples at once, and score each fit on the data."""

from collections.abc import Iterable

import numpy as np

from bootmix._runtime.arrays import Array
from bootmix.mixture._em import Run, Status, best_run, expected_moments, run_side_by_side
from bootmix.mixture._gaussian_mixture import GaussianMixture
from bootmix.mixture._incomplete import Data


def candidate_scores(
    data: Data, candidates: Iterable[tuple[GaussianMixture, Array]]
) -> list[float]:
    """The mean log density of complete `data` under each fit to its weights; NaN if that fails."""
    sources, restarts = {}, []
    for mixture, weights in candidates:
        try:
            resample = mixture._weighted(data.X, weights * (len(weights) / weights.sum()))
            rules = mixture._rules(resample)
            runs: list[Run] = mixture._starts(resample)
        except ValueError:
            runs = []
        restarts.append(runs)
        for run in runs:
            sources[run] = resample.complete
    if sources:
        run_side_by_side(sources, rules)
    return [
        expected_moments(data, best_run(runs).parameters)[0] / data.total_weight
        if runs and all(run.progress["status"] <= Status.EXHAUSTED for run in runs)
        else np.nan
        for runs in restarts
    ]
