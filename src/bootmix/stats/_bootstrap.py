"""`bootstrap`: check the arguments, draw the distribution, and report on it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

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
from bootmix.stats._intervals import Distribution, restore_ties
from bootmix.stats._plans import make_plans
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
    scheme: Any = None,
    engine: str = "auto",
    progress: bool = False,
) -> BootstrapResult:
    """Bootstrap a confidence interval for a statistic. A drop-in for `scipy.stats.bootstrap`.

    Parameters
    ----------
    data : sequence of array_like
        The samples, such as ``(x,)`` or ``(x, y)``. Apart from `axis`, their shapes broadcast.
    statistic : callable
        Takes one argument per sample and returns a number or an array. It runs compiled if it is
        made of elementwise NumPy work, known reductions such as `np.mean`, `np.std`, `np.quantile`
        or `auc`, and arithmetic on those.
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
    scheme : Stratified, Clustered, Block, Bayesian or Parametric, optional
        How to resample, if not row by row. Samples that are not paired take a list, one each.
    engine : {"auto", "compiled", "python"}, default "auto"
        "python" calls the statistic on every resample, and "compiled" raises rather than do that.
    progress : bool, default False
        Show a progress bar.

    Returns
    -------
    BootstrapResult
        With `confidence_interval`, `bootstrap_distribution`, `standard_error`, `estimate`,
        `bias`, `engine` and `engine_reason`.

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
    wanted = _choice(engine, ("auto", "compiled", "python"), "`engine` must be one of")
    plans = make_plans(scheme, samples)
    for plan in plans:
        if method == "bca" and plan.refusal:
            raise ValueError(f"{plan.refusal} Use method='percentile'.")
    seed = draw_seed(rng, random_state)

    chosen = choose_engine(samples, plans, statistic, vectorized, batch, wanted, stacklevel=3)
    if earlier is not None and not isinstance(bootstrap_result, BootstrapResult):
        chosen.estimate = chosen.scipys_estimate()
    distribution = _draw_distribution(chosen, seed, n_resamples, earlier, progress)
    estimate = chosen.estimate.astype(distribution.dtype)

    def jackknife() -> list[Iterable[Array]]:
        return [own for p in plans for own in p.independent(chosen.left_out(p.part, progress))]

    drawn = Distribution(distribution, estimate)
    summary = [*drawn.interval(method, alpha, jackknife), drawn.standard_error, drawn.bias]
    low, high, error, bias = np.array(summary, distribution.dtype).reshape(4, *estimate.shape)
    if alternative != "two-sided":
        endless = np.full_like(estimate, np.inf)[()]
        low, high = (-endless, high) if alternative == "less" else (low, endless)
    interval = ConfidenceInterval(low, high)
    return BootstrapResult(
        interval, distribution, error, estimate[()], bias, chosen.name, chosen.reason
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
        estimate = engine.estimate.astype(distribution.dtype).ravel()
        restore_ties(distribution.reshape(len(estimate), -1)[:, units.start :], estimate)
    return distribution
