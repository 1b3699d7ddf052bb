"""`bootstrap`: check the arguments, draw the distribution, and report on it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from bootmix._runtime.arrays import (
    Array,
    check_confidence_level,
    numeric_array,
    require_memory,
    whole_number,
)
from bootmix._runtime.batches import run_batches
from bootmix._runtime.results import ConfidenceInterval
from bootmix._runtime.seeds import Seed, draw_seed, scipy_seeding
from bootmix.stats._engines import Engine, choose_engine
from bootmix.stats._intervals import acceleration, bca_levels, quantiles, restore_ties
from bootmix.stats._results import BootstrapResult
from bootmix.stats._samples import check_samples

METHODS = ("percentile", "basic", "bca", "normal")
ALTERNATIVES = ("two-sided", "less", "greater")


@scipy_seeding
def bootstrap(
    data: Any,
    statistic: Callable[..., Any],
    *,
    n_resamples: int = 9999,
    batch: int | None = None,
    vectorized: bool | None = None,
    paired: bool = False,
    axis: int = 0,
    confidence_level: float = 0.95,
    alternative: str = "two-sided",
    method: str = "BCa",
    bootstrap_result: Any = None,
    rng: Any = None,
    random_state: Any = None,
    progress: bool = False,
) -> BootstrapResult:
    """Bootstrap a confidence interval for a statistic. A drop-in for `scipy.stats.bootstrap`.

    Parameters
    ----------
    data : sequence of array_like
        The samples, such as ``(x,)`` or ``(x, y)``. Apart from `axis`, their shapes broadcast.
    statistic : callable
        Takes one argument per sample and returns a number or an array. NumPy's `mean`, `sum`,
        `var`, `std`, `median`, `quantile` and `percentile`, and `correlation`, run compiled,
        also inside a `functools.partial` that sets `ddof` or `q`.
    n_resamples : int, default 9999
        How many resamples to draw.
    batch : int, optional
        The most resamples that one call of a Python statistic gets. It never changes the result.
    vectorized : bool, optional
        Whether `statistic` takes N-D arrays and an `axis`. By default, whether it has a
        parameter of that name.
    paired : bool, default False
        Draw the same rows from every sample, instead of resampling them independently.
    axis : int, default 0
        The axis of the observations. Slices along the other axes share their resamples.
    confidence_level : float, default 0.95
        Strictly between 0 and 1.
    alternative : {"two-sided", "less", "greater"}, default "two-sided"
        "less" gives an interval from minus infinity, and "greater" one to infinity.
    method : {"BCa", "percentile", "basic", "normal"}, default "BCa"
        "normal" is the estimate plus or minus z standard errors.
    bootstrap_result : BootstrapResult, optional
        An earlier result, bootmix's or SciPy's, whose distribution is kept and extended.
    rng : int, Generator, BitGenerator or SeedSequence, optional
        The source of the seed. If neither this nor `random_state` is passed, it is NumPy's
        global state, which ``np.random.seed`` sets.
    random_state : int, RandomState or Generator, optional
        SciPy's older name for `rng`.
    progress : bool, default False
        Show a progress bar.

    Returns
    -------
    BootstrapResult
        With `confidence_interval`, `bootstrap_distribution`, `standard_error`, `estimate`,
        `bias` and `engine`.

    Warns
    -----
    scipy.stats.DegenerateDataWarning
        If the interval is NaN, or if BCa's acceleration is undefined and taken as zero.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import bootstrap
    >>> hours = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]
    >>> result = bootstrap((hours,), np.mean, rng=0)
    >>> print(np.round(result.confidence_interval), result.engine)
    [ 57. 231.] compiled
    """
    if vectorized not in (True, False, None):
        raise ValueError("`vectorized` must be `True`, `False`, or `None`.")
    samples = check_samples(data, axis, paired)
    method = _choice(method, METHODS, "`method` must be in")
    alternative = _choice(alternative, ALTERNATIVES, "`alternative` must be one of")
    alpha = (1 - check_confidence_level(confidence_level)) / (
        2 if alternative == "two-sided" else 1
    )
    n_resamples = whole_number(n_resamples, 0, "`n_resamples` must be a non-negative integer.")
    if batch is not None:
        batch = whole_number(batch, 1, "`batch` must be a positive integer or None.")
    earlier = _earlier_distribution(bootstrap_result, n_resamples)
    seed = draw_seed(rng, random_state)

    engine = choose_engine(samples, statistic, vectorized, batch, stacklevel=3)
    if earlier is not None and not isinstance(bootstrap_result, BootstrapResult):
        engine.estimate = engine.scipys_estimate()
    distribution = _draw_distribution(engine, seed, n_resamples, earlier, progress)
    estimate = engine.estimate.astype(distribution.dtype)
    with np.errstate(all="ignore"):
        standard_error, bias = _standard_error_and_bias(distribution, estimate)
        if method == "normal":
            ends = estimate + np.multiply.outer(ndtri(alpha) * np.array([1, -1]), standard_error)
        elif method == "bca":
            ends = _bca_ends(engine, distribution, estimate, alpha, progress)
        else:
            levels = np.multiply.outer([alpha, 1 - alpha], np.ones(estimate.shape))
            ends = quantiles(distribution, levels)
        if method == "basic":
            ends = 2 * estimate - ends[::-1]

    ends = np.where(np.isnan(estimate), np.nan, ends).astype(distribution.dtype)
    if np.isnan(ends).any():
        _warn_degenerate(_why_no_interval(method, distribution, estimate), stacklevel=3)
    if alternative == "less":
        ends[0] = -np.inf
    elif alternative == "greater":
        ends[1] = np.inf
    return BootstrapResult(
        ConfidenceInterval(*ends), distribution, standard_error, estimate[()], bias, engine.name
    )


def _choice(value: Any, choices: tuple[str, ...], message: str) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"{message} {choices}. Got {value!r}.")
    return value.lower()


def _earlier_distribution(result: Any, n_resamples: int) -> Array | None:
    if result is not None and not hasattr(result, "bootstrap_distribution"):
        raise ValueError("`bootstrap_result` must have attribute `bootstrap_distribution'")
    if result is not None and np.size(result.bootstrap_distribution):
        return np.atleast_1d(numeric_array(result.bootstrap_distribution, "`bootstrap_result`"))
    if n_resamples == 0:
        raise ValueError(
            "Either `bootstrap_result.bootstrap_distribution.size` or `n_resamples` must be "
            "positive."
        )
    return None


def _draw_distribution(
    engine: Engine, seed: Seed, n_resamples: int, earlier: Array | None, progress: bool
) -> Array:
    shape, dtype = engine.estimate.shape, engine.dtype
    if earlier is None:
        earlier = np.empty((*shape, 0), dtype)
    if earlier.shape[:-1] != shape:
        raise ValueError(
            f"`bootstrap_result` is for a statistic of shape {earlier.shape[:-1]}, not {shape}."
        )
    # New units are numbered after the earlier ones, so the same seed extends a run.
    units = range(earlier.shape[-1], earlier.shape[-1] + n_resamples)
    # The interval needs a sorted copy of the distribution.
    require_memory(2 * engine.estimate.nbytes * units.stop, f"`n_resamples={n_resamples:.6g}`")
    distribution = np.empty((*shape, units.stop), np.result_type(dtype, earlier))
    distribution[..., : units.start] = earlier

    def work(start: int, stop: int) -> None:
        distribution[..., start:stop] = engine.replicates(seed, start, stop)

    if units:
        run_batches(work, units, engine.pace(), "bootstrap" if progress else None)
        with np.errstate(all="ignore"):
            restore_ties(
                distribution[..., units.start :], engine.estimate.astype(distribution.dtype)
            )
    return distribution


def _standard_error_and_bias(distribution: Array, estimate: Array) -> tuple[Any, Any]:
    # Measured from a member, a constant distribution has a spread of exactly zero.
    deviations = np.subtract(distribution, distribution[..., :1], dtype=np.float64)
    offset = deviations.sum(axis=-1) / deviations.shape[-1]
    deviations -= offset[..., None]
    variance = np.square(deviations, out=deviations).sum(axis=-1) / (deviations.shape[-1] - 1)
    standard_error = np.where(np.isnan(estimate), np.nan, np.sqrt(variance))
    bias = np.asarray(distribution[..., 0] - estimate + offset)
    return standard_error.astype(estimate.dtype)[()], bias.astype(estimate.dtype)[()]


def _bca_ends(
    engine: Engine, distribution: Array, estimate: Array, alpha: float, progress: bool
) -> Array:
    width = np.asarray(distribution.max(axis=-1) - distribution.min(axis=-1), np.float64)
    usable = (width > 0) & ~np.isnan(estimate)
    if not usable.any():
        return np.full((2, *estimate.shape), np.nan)
    parts = [engine.left_out(part, progress) for part in range(len(engine.samples.sizes))]
    accelerated = acceleration(parts, scale=np.where(width < np.inf, width, 1.0))
    undefined = ~np.isfinite(accelerated)
    levels = bca_levels(distribution, estimate, np.where(undefined, 0, accelerated), alpha)
    ends = np.where(usable, quantiles(distribution, levels), np.nan)
    if (undefined & ~np.isnan(ends)).any():
        _warn_degenerate(
            "The BCa acceleration is undefined, because the jackknife values are all equal or "
            "not finite. It is taken as 0, which gives the bias-corrected percentile interval.",
            stacklevel=4,
        )
    return ends


def _why_no_interval(method: str, distribution: Array, estimate: Array) -> str:
    not_finite = ~np.isfinite(distribution).reshape(-1, distribution.shape[-1]).all(axis=0)
    if np.isnan(estimate).any():
        reason = "The statistic is NaN on the data; check the data for missing values."
    elif not_finite.any():
        reason = (
            f"The statistic is NaN or infinite on {not_finite.sum()} of {not_finite.size} "
            "resamples."
        )
    elif not_finite.size == 1:
        reason = "It needs more than one resample."
    else:
        reason = (
            "The bootstrap distribution is constant, lies wholly on one side of the estimate, or "
            "is too skewed for this confidence level. Try method='percentile'."
        )
    name = "BCa" if method == "bca" else method
    return f"The {name} confidence interval cannot be calculated. {reason}"


def _warn_degenerate(message: str, stacklevel: int) -> None:
    from scipy.stats import DegenerateDataWarning  # slow to import, and seldom needed

    warnings.warn(DegenerateDataWarning(message), stacklevel=stacklevel + 1)
