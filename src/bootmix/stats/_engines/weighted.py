"""What the function itself can still do when its rows have weights that it cannot take."""

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix._graph.nodes import Untraceable
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._planning.recording import record_statistic
from bootmix.stats._resampling.clustered import RaoWuResampler
from bootmix.stats._resampling.counted import CountResampler

MOST_SPELLED_OUT = 2**22  # rows


class NeedsWeightsError(TypeError):
    """It reaches the user as it is, and is not taken for a reason to run in Python."""


def on_miniature(python: PythonEngine) -> Array:
    """The recorded statistic of the counted rows that gave `first_value`, as (output, 1)."""
    recorded = record_statistic(python, [one.miniature() for one in python.weighting])
    path, value = recorded.path, recorded.at_sample
    if path.refusal:
        raise Untraceable(path.refusal)
    if not all(value(node) for node, reason in path.conditions if reason):
        return python.first_value.reshape(-1, 1)  # such a sample is left to the function
    return np.array([[value(node)] for node in path.outputs], np.float64)


def beyond_the_formula(python: PythonEngine, weights: list[Array], refusal: str) -> Array | float:
    """The value of a sample that fails the formula's checks, or takes a path that has none."""
    first = python.weighting[0]
    if isinstance(first, CountResampler):
        if sum(one.n_observed for one in python.resamplers) <= MOST_SPELLED_OUT:
            rows = list(map(CountResampler.spelled_out, python.weighting, weights))
            with muted():
                return python.on_rows(rows).ravel()
    elif isinstance(first, RaoWuResampler) and not refusal:
        return np.nan  # the clusters that were drawn lack a class, or give a singular fit
    reason = refusal or "its integers overflow, a class is missing or a fit is singular"
    raise NeedsWeightsError(
        f"The statistic cannot run compiled on some resamples, because {reason}. With "
        f"{first.title} it must therefore take `weights`."
        + " If its integers are large, convert the sample to float instead."
        * (not refusal)
    )
