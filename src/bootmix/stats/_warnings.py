"""Reasons to doubt a bootstrap or jackknife that its numbers do not show."""

import math
from itertools import combinations

import numpy as np

from bootmix._core.arrays import Array, precision
from bootmix._core.muting import muted
from bootmix._validation.arrays import is_numeric
from bootmix.stats._engines.compiled import CompiledEngine, Engine
from bootmix.stats._resampling.base import Resampler
from bootmix.stats._resampling.clustered import ClusterResampler

FORGOTTEN_SCHEME = (
    "`bootstrap_result` was drawn with a `scheme`, but this call has none, so new resamples and "
    "BCa's jackknife treat the rows as independent. Pass the same `scheme` again."
)
SPLIT_STRATA = (
    "Some groups of `by` lack clusters of a stratum that they have rows in. Each group is "
    "resampled as a survey of its own clusters, so its standard error can be far too small, above "
    "all for a total. Keep all the rows, and select the subpopulation inside the statistic."
)


def doubts_about_design(resamplers: list[Resampler]) -> list[str]:
    """A message for each reason that the intervals under these schemes may not cover."""
    messages = [message for resampler in resamplers if (message := resampler.doubt())]
    clustered = [resampler for resampler in resamplers if isinstance(resampler, ClusterResampler)]
    for one, other in combinations(clustered, 2):
        if shared := len(one.distinct_labels() & other.distinct_labels()):
            messages.append(
                f"Samples {one.part} and {other.part} of `data` share {shared} cluster labels, but "
                "are resampled independently. If those are the same clusters, the interval is "
                "wrong: pass the samples with `paired=True` and one `Clustered`, stacking their "
                "rows beside an indicator column if they differ in length. If they are different "
                "clusters, give them different labels."
            )
    return list(dict.fromkeys(messages))


def doubts_about_values(engine: Engine, standard_error: Array) -> list[str]:
    differed = isinstance(engine, CompiledEngine) and engine.reason
    return [f"{differed} Pass engine='python'."] * bool(differed) + _doubts_about_range(
        engine, standard_error
    )


def _doubts_about_range(engine: Engine, standard_error: Array) -> list[str]:
    """A message if an error that is tiny, or not finite, may come from underflow or overflow."""
    least = precision(engine.dtype).least_squarable
    if all(least < error < math.inf for error in standard_error.ravel().tolist()):
        return []
    arrays, events = engine.samples.arrays, []
    noting = np.errstate(under="call", over="call", call=lambda event, _: events.append(event))
    with muted(), np.errstate(all="ignore"), noting:
        estimate = engine.python.call([array.copy() for array in arrays])
    sound = (np.isfinite(estimate) & (estimate != 0)).all()
    tiny = (0 < np.abs(array).max() < least for array in arrays if is_numeric(array))
    if not events or (sound and not any(tiny)):
        return []
    return [
        f"`statistic` meets {events[0]} on these data, so its result may be wrong. "
        "Scale the data so that their size is nearer to 1."
    ]
