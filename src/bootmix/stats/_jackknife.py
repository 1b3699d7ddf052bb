"""The jackknife's estimates of bias and standard error."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._core.arrays import standard_deviation
from bootmix.stats._engines.choice import choose_engine
from bootmix.stats._pairing import advising_pairs
from bootmix.stats._resampling.base import make_resamplers
from bootmix.stats._resampling.samples import check_samples
from bootmix.stats._results import JackknifeResult
from bootmix.stats._warnings import doubts_about_values


def jackknife(data: Any, statistic: Callable[..., Any], *, paired: bool = False) -> JackknifeResult:
    """Estimate a statistic's bias and standard error by leaving out each row in turn.

    The jackknife suits smooth statistics. For a median or a quantile, use `bootstrap`.

    Parameters
    ----------
    data : sequence of array_like
        The samples, such as ``(x,)`` or ``(x, y)``, with their rows along the first axis. They may
        hold text, and paired samples may differ in shape, as a matrix ``X`` and a vector ``y`` do.
    statistic : callable
        Takes one argument per sample and returns a number, an array, or a dict of those. Most
        statistics that `bootstrap` compiles have a closed form here, and cost O(n) or O(n log n) in
        all. Any other is evaluated n times.
    paired : bool, default False
        Leave the same row out of every sample. Otherwise the samples are independent, and
        their biases and variances add.

    Returns
    -------
    JackknifeResult
        With `estimate`, `bias`, `standard_error` and `values`.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import jackknife
    >>> result = jackknife(([1, 2, 3, 6],), np.var)
    >>> print(result.estimate, (result.estimate - result.bias).round(3))
    3.5 4.667
    """
    samples = check_samples(data, 0, paired)
    engine = choose_engine(
        samples, make_resamplers(None, samples), statistic, None, None, "auto", 2
    )
    estimate = engine.estimate
    values = np.empty((*estimate.shape, sum(samples.sizes)), engine.dtype)
    bias, error = np.zeros(estimate.shape), np.zeros(estimate.shape)
    start = 0
    with np.errstate(all="ignore"), advising_pairs(samples):
        for part, n in enumerate(samples.sizes):
            left_out = np.concatenate(list(engine.left_out(part)), axis=-1, dtype=np.float64)
            values[..., start : start + n] = left_out
            start += n
            left_out -= estimate[..., None]
            bias += (n - 1) * left_out.mean(axis=-1)
            error = np.hypot(error, np.sqrt(n - 1) * standard_deviation(left_out, axis=-1))
    for message in doubts_about_values(engine, error):
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    summary = np.array([estimate, bias, error], engine.dtype)
    return JackknifeResult(
        summary[0], summary[1], summary[2], values, names=engine.python.naming.names
    )
