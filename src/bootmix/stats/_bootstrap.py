"""`bootstrap`: recognise the statistic, plan the run, draw the distribution and summarise it."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import ConfidenceInterval
from bootmix._core.seeds import Seed, draw_seed, is_given, scipy_seeding
from bootmix._execution.checkpoint_format import stored_settings
from bootmix._execution.checkpoints import Checkpoint, open_checkpoint
from bootmix._execution.jobs import fill
from bootmix._validation.settings import check_confidence_level, choice, engine_choice, whole_number
from bootmix.stats._engines.choice import choose_engine
from bootmix.stats._engines.compiled import CompiledEngine, Engine
from bootmix.stats._engines.python import EngineJob, PythonEngine
from bootmix.stats._intervals import Distribution, restore_ties
from bootmix.stats._left_out import LeftOutValues
from bootmix.stats._previous import PreviousResults
from bootmix.stats._resampling.base import make_resamplers
from bootmix.stats._resampling.samples import check_samples
from bootmix.stats._results import BootstrapResult
from bootmix.stats._small_strata import widening
from bootmix.stats._warnings import FORGOTTEN_SCHEME, doubts_about_design, doubts_about_values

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
    checkpoint: Any = None,
) -> BootstrapResult:
    """Bootstrap a confidence interval for a statistic. A drop-in for `scipy.stats.bootstrap`.

    Parameters
    ----------
    data : sequence of array_like
        The samples, such as ``(x,)`` or ``(x, y)``. Apart from `axis`, their shapes broadcast.
        Paired samples that do not broadcast, such as a matrix ``X`` and a vector ``y``, go to the
        statistic whole, one resample at a time. A sample may hold text, categories or times.
    statistic : callable
        Takes one argument per sample and returns a number or an array. Most functions made of
        NumPy, `scipy.stats`, `sklearn.metrics` and pandas run compiled, with no edit.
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
        If paired samples go to the statistic whole, a vector's observations are its only axis.
    confidence_level : float, default 0.95
        Strictly between 0 and 1.
    alternative : {"two-sided", "less", "greater"}, default "two-sided"
        "less" gives an interval from minus infinity, and "greater" one to infinity.
    method : {"BCa", "percentile", "basic", "normal"}, default "BCa"
        "normal" is the estimate plus or minus z standard errors.
    bootstrap_result : BootstrapResult or list of them, optional
        An earlier result, bootmix's or SciPy's, whose distribution is kept and extended. Those in
        a list are merged, and must come from these data with different seeds.
    rng : int, Generator, BitGenerator or SeedSequence, optional
        The source of the seed. If neither this nor `random_state` is passed, it is NumPy's
        global state, which ``np.random.seed`` sets.
    random_state : int, RandomState or Generator, optional
        SciPy's older name for `rng`.
    scheme : Stratified, Clustered, Block, Bayesian or Parametric, optional
        How to resample, if not row by row. Samples that are not paired take a list, one each.
    engine : {"auto", "compiled", "python"}, default "auto"
        "python" calls the statistic on every resample, and "compiled" raises if the statistic
        cannot be compiled. If it can, but might then give other answers, it warns and uses Python.
    progress : bool, default False
        Show a progress bar.
    checkpoint : path, optional
        Save the work in this file, and resume from it when called again.

    Returns
    -------
    BootstrapResult
        With `confidence_interval`, `bootstrap_distribution`, `standard_error`, `estimate`,
        `bias`, `engine` and `engine_reason`.

    Warns
    -----
    scipy.stats.DegenerateDataWarning
        If the interval is NaN, or if BCa's acceleration is undefined and taken as zero.
    RuntimeWarning
        If there are too few clusters, blocks or stratified rows, if one or two clusters decide the
        statistic, if independent samples share cluster labels, if `bootstrap_result` comes without
        its `scheme`, or if the statistic underflows or overflows.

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
    method = choice(method, METHODS, "`method` must be in")
    alternative = choice(alternative, ALTERNATIVES, "`alternative` must be one of")
    n_tails = 2 if alternative == "two-sided" else 1
    alpha = (1 - check_confidence_level(confidence_level)) / n_tails
    n_resamples = whole_number(n_resamples, 0, "`n_resamples` must be a non-negative integer.")
    if batch is not None:
        batch = whole_number(batch, 1, "`batch` must be a positive integer or None.")
    previous = PreviousResults(bootstrap_result, n_resamples)
    wanted = engine_choice(engine)
    resamplers = make_resamplers(scheme, samples)
    for resampler in resamplers:
        if method == "bca" and resampler.why_no_bca:
            raise ValueError(f"{resampler.why_no_bca} Use method='percentile'.")
    seed = draw_seed(rng, random_state)

    stored = {} if checkpoint is None else stored_settings(checkpoint)
    resumed = stored.get("engine", previous.engine)
    draws = stored.get("draws", 1) if stored else previous.draws
    chosen = choose_engine(
        samples, resamplers, statistic, vectorized, batch, wanted, 3, resumed, draws, n_resamples
    )
    previous.compare(chosen)
    distribution = previous.extended(chosen, n_resamples)
    units = range(distribution.shape[-1] - n_resamples, distribution.shape[-1])
    with _saving(checkpoint, chosen, draws, units, seed, is_given(rng, random_state)) as saved:
        seed = saved.seed if saved else seed
        _draw(chosen, seed, distribution, units, progress, saved)
        estimate = chosen.estimate.astype(distribution.dtype)
        drawn = Distribution(distribution, estimate)
        # Only in Python is the jackknife slow enough to show or to save.
        options: Any = (progress, saved) if isinstance(chosen, PythonEngine) else ()
        left_out = LeftOutValues(chosen, options)
        ends = drawn.interval(method, alpha, left_out.independent_parts)
    error = drawn.standard_error
    forgotten = scheme is None and previous.had_scheme
    factor = previous.widening if forgotten else widening(chosen, error)
    if factor is not None:
        ends, error = drawn.widened(ends, method, factor), factor * error
    has_scheme = scheme is not None and not all(resampler.is_plain for resampler in resamplers)
    messages = (doubts_about_design(resamplers) or left_out.doubts(units)) if has_scheme else []
    messages += [FORGOTTEN_SCHEME] * (forgotten and (method == "bca" or n_resamples > 0))
    for message in messages + doubts_about_values(chosen, error):
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    summary = np.concatenate([ends.ravel(), error, drawn.bias], dtype=distribution.dtype)
    summary = summary.reshape(4, *estimate.shape)
    low, high, error, bias = summary[0], summary[1], summary[2], summary[3]
    if alternative != "two-sided":
        endless = np.full_like(estimate, np.inf)[()]
        low, high = (-endless, high) if alternative == "less" else (low, endless)
    kind = f"{100 * float(confidence_level):g}% {method.replace('bca', 'BCa')} interval"
    shown = ConfidenceInterval(low, high), distribution, error, estimate[()], bias
    workings = previous.provenance(seed, units), kind, has_scheme or forgotten, factor, draws
    return BootstrapResult(*shown, chosen.name, chosen.reason, *workings)


def _saving(
    path: Any, engine: Engine, draws: int, units: range, seed: Seed, own_seed: bool
) -> AbstractContextManager[Checkpoint | None]:
    if path is None:
        return nullcontext()
    samples, schemes = engine.samples, [resampler.identity() for resampler in engine.resamplers]
    settings = {"paired": samples.paired, "engine": engine.name, "first_resample": units.start}
    return open_checkpoint(
        path,
        "bootstrap",
        data={"data": samples.identity(), "scheme": schemes},
        settings=settings | {"draws": draws} if draws > 1 else settings,
        shape=(*engine.estimate.shape, -1),
        dtype=engine.dtype,
        seed=seed,
        own_seed=own_seed,
    )


def _draw(
    engine: Engine, seed: Seed, out: Array, units: range, progress: bool, saved: Checkpoint | None
) -> None:
    if units:
        job = EngineJob(partial(engine.replicates, seed), engine.seconds, engine.pace)
        label = "bootstrap" if progress else None
        fill(job, out, units, label, saved, checked=partial(engine.checked, seed))
        if isinstance(engine, CompiledEngine) and engine.name == "python" and not saved:
            fill(job, out, units, label)  # the batches before the mismatch are suspect too
        estimate = engine.estimate.astype(out.dtype, copy=False).ravel()
        restore_ties(out.reshape(len(estimate), -1)[:, units.start :], estimate)
