"""Fit one `GaussianMixture` to many resamples at once, and score each fit on the data."""

from collections.abc import Iterable

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import Status
from bootmix._execution.rows import Rows
from bootmix.mixture._em import Run, best_run, expected_moments, run_side_by_side
from bootmix.mixture._gaussian_mixture import GaussianMixture
from bootmix.mixture._incomplete import Data


def candidate_scores(
    data: Data, candidates: Iterable[tuple[GaussianMixture, Array]]
) -> list[float]:
    """The mean log density of complete `data` under each fit to its weights; NaN if that fails."""
    sources: dict[Run, Rows] = {}
    fits, scores = {}, []
    for number, (mixture, weights) in enumerate(candidates):
        scores.append(np.nan)
        try:
            resample = mixture._weighted(data.X, weights * (len(weights) / weights.sum()))
            rules, runs = mixture._rules(resample), mixture._starts(resample)
        except ValueError:
            continue
        fits[number] = mixture, resample, runs
        sources |= dict.fromkeys(runs, resample.complete)
    if sources:
        run_side_by_side(sources, rules)
    for number, (mixture, resample, runs) in fits.items():
        if all(run.progress["status"] <= Status.EXHAUSTED for run in runs):
            best = mixture._checked(best_run(runs), resample)
            scores[number] = expected_moments(data, best.parameters)[0] / data.total_weight
    return scores
