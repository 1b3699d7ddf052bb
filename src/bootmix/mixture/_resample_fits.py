"""Fit one `GaussianMixture` to many resamples at once, and score each fit on the data."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from bootmix._core.arrays import Array
from bootmix.mixture._e_step import e_step
from bootmix.mixture._em import FAILURES, best_path
from bootmix.mixture._gaussian_mixture import GaussianMixture
from bootmix.mixture._observations import Observations, for_fitting
from bootmix.mixture._starts.restarts import starting_paths


def score_resample_fits(
    data: Observations, resamples: Iterable[tuple[GaussianMixture, Array]]
) -> list[float]:
    """The mean log density of complete `data` under each fit to its weights; NaN if that fails."""
    fits, scores = {}, []
    for number, (mixture, weights) in enumerate(resamples):
        scores.append(np.nan)
        with suppress(ValueError):
            scaled, em = weights * (len(weights) / weights.sum()), mixture._em(data)
            k = mixture.n_components
            resample = for_fitting(data.X, scaled, k, allow_missing=False, single=data.single)
            fits[number] = mixture, resample, starting_paths(mixture, resample, em)
    if fits:
        em.run_compiled({path: resample for _, resample, paths in fits.values() for path in paths})
    for number, (mixture, resample, paths) in fits.items():
        if not any(path.status in FAILURES for path in paths):
            best = best_path(paths)
            best = mixture._second_start(best, resample, em) or best
            scores[number] = e_step(data, best.parameters).log_likelihood
    return scores
