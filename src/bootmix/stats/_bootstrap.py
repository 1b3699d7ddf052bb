"""`bootstrap`, and the checks of its arguments."""

from collections.abc import Callable
from typing import Any

from bootmix._core.seeds import draw_seed, is_given, scipy_seeding
from bootmix._validation.settings import (
    ALTERNATIVES,
    check_confidence_level,
    choice,
    engine_choice,
    whole_number,
)
from bootmix.stats._grouping import Grouping
from bootmix.stats._names import column_names
from bootmix.stats._previous import PreviousResults
from bootmix.stats._resampling.base import make_resamplers
from bootmix.stats._resampling.counted import Counted
from bootmix.stats._resampling.parametric import ModelResampler
from bootmix.stats._resampling.samples import check_frame, check_samples
from bootmix.stats._results import BootstrapResult
from bootmix.stats._runs import Run

METHODS = ("percentile", "basic", "bca", "normal", "studentized")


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
    standard_error: Callable[..., Any] | None = None,
    by: Any = None,
    rows: bool = False,
    engine: str = "auto",
    progress: bool = False,
    checkpoint: Any = None,
) -> BootstrapResult:
    """Compute a bootstrap confidence interval for a statistic.

    The data are resampled with replacement many times, and the spread of the statistic over the
    resamples shows how uncertain it is. This is a drop-in for `scipy.stats.bootstrap`. The
    arguments from `scheme` onwards are bootmix's additions.

    Parameters
    ----------
    data : sequence of array_like
        The samples, such as ``(x,)`` or ``(x, y)``. Apart from `axis`, their shapes broadcast.
        Paired samples that do not broadcast, such as a matrix ``X`` and a vector ``y``, go to the
        statistic whole, one resample at a time. A sample may hold text, categories or times.
    statistic : callable
        Takes one argument per sample and returns a number, an array, or a dict of those. Most
        functions made of NumPy, `scipy.stats`, `sklearn.metrics` and pandas run compiled, with no
        edit.
    n_resamples : int, default 9999
        How many resamples to draw.
    batch : int, optional
        The most resamples that one call of a Python statistic gets. It never changes the result.
    vectorized : bool, optional
        Whether `statistic` takes N-D arrays and an `axis` argument. By default, that is assumed if
        it has a parameter named `axis`.
    paired : bool, default False
        Draw the same rows from every sample, instead of resampling them independently.
    axis : int, default 0
        The axis of the observations. Slices along the other axes share their resamples.
        If paired samples go to the statistic whole, a vector's observations are its only axis.
    confidence_level : float, default 0.95
        The level of the interval, strictly between 0 and 1.
    alternative : {"two-sided", "less", "greater"}, default "two-sided"
        "less" gives an interval from minus infinity, and "greater" one to infinity.
    method : {"BCa", "percentile", "basic", "normal", "studentized"}, default "BCa"
        How to make the interval. "percentile" takes quantiles of the bootstrap distribution,
        "basic" reflects those about the estimate, and "BCa" corrects them for bias and skewness.
        "normal" is the estimate plus or minus z standard errors, and "studentized" is the
        bootstrap-t.
    bootstrap_result : BootstrapResult or list of BootstrapResult, optional
        An earlier result, bootmix's or SciPy's, whose distribution is kept and extended. With
        ``n_resamples=0`` it gives another interval from the same resamples. The results in a list
        are merged, and must come from these data with different seeds.
    rng : int, Generator, BitGenerator or SeedSequence, optional
        The seed, or a generator to take it from. One seed gives one result, for any number of
        threads. If neither this nor `random_state` is passed, the seed comes from NumPy's global
        state, which ``np.random.seed`` sets.
    random_state : int, RandomState or Generator, optional
        SciPy's older name for `rng`.
    scheme : Stratified, Clustered, Counted, Block, Bayesian or Parametric, optional
        How to resample. By default, rows are drawn independently. For samples that are not paired,
        pass a list with a scheme for each.
    standard_error : callable, optional
        For "studentized", a function of the same samples that gives the statistic's standard
        error. By default that comes from the derivatives of a smooth statistic.
    by : array_like, list of array_like or DataFrame, optional
        One or several columns with a label for each row. Each group of rows is bootstrapped
        separately, and the result has a leading axis of groups. With ``rows=True`` it may name
        columns.
    rows : bool, default False
        Take `data` as one pandas or Polars DataFrame, resample its rows, and pass the statistic a
        DataFrame.
    engine : {"auto", "compiled", "python"}, default "auto"
        Where the statistic runs. "auto" compiles it where it can, and "python" calls it on every
        resample. "compiled" raises an error if the statistic cannot be compiled. If it can be, but
        might then give other answers, "compiled" warns and uses Python.
    progress : bool, default False
        Show a progress bar.
    checkpoint : str or path-like, optional
        A file in which to save the work as it goes. The same call resumes from that file.

    Returns
    -------
    BootstrapResult
        With `confidence_interval`, `bootstrap_distribution`, `standard_error`, `estimate`,
        `bias`, `engine` and `engine_reason`, and the methods `pvalue`, `simultaneous_interval`
        and `to_frame`.

    Warns
    -----
    scipy.stats.DegenerateDataWarning
        If the interval is NaN, or if BCa's acceleration is undefined and taken as zero.
    RuntimeWarning
        If there are too few clusters, blocks or stratified rows, if one or two clusters decide the
        statistic, if independent samples share cluster labels, if `bootstrap_result` comes without
        its `scheme`, if the statistic underflows or overflows, if a group is too small, or if the
        samples seem to need ``paired=True``.

    See Also
    --------
    jackknife : Bias and standard error, with no random draws.
    permutation_test : A test of whether samples differ, or are related.

    Examples
    --------
    A 95% interval for the mean time between failures:

    >>> import numpy as np
    >>> from bootmix.stats import bootstrap
    >>> hours = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]
    >>> result = bootstrap((hours,), np.mean, rng=0)
    >>> print(np.round(result.confidence_interval), result.engine)
    [ 57. 231.] compiled

    A function of your own is compiled too:

    >>> def variation(x):
    ...     return x.std() / x.mean()
    >>> result = bootstrap((hours,), variation, rng=0)
    >>> print(result.estimate.round(2), result.engine)
    1.21 compiled
    """
    if vectorized not in (True, False, None):
        raise ValueError("`vectorized` must be `True`, `False`, or `None`.")
    if rows not in (True, False):
        raise ValueError("`rows` must be `True` or `False`.")
    if rows and (vectorized or axis != 0):
        raise ValueError(
            "With `rows=True` the statistic gets one DataFrame at a time, so leave out `axis` and "
            "`vectorized`."
        )
    counted = Counted in map(type, scheme if isinstance(scheme, list | tuple) else [scheme])
    samples = check_frame(data, counted) if rows else check_samples(data, axis, paired, counted)
    method = choice(method, METHODS, "`method` must be in")
    if standard_error is not None and method != "studentized":
        raise ValueError(
            "`standard_error` needs method='studentized'. Pass that `method`, or leave out "
            "`standard_error`."
        )
    if standard_error is not None and not callable(standard_error):
        raise ValueError(f"`standard_error` must be a function, not {standard_error!r:.60}.")
    alternative = choice(alternative, ALTERNATIVES, "`alternative` must be one of")
    confidence_level = check_confidence_level(confidence_level)
    n_resamples = whole_number(n_resamples, 0, "`n_resamples` must be a non-negative integer.")
    if batch is not None:
        batch = whole_number(batch, 1, "`batch` must be a positive integer or None.")
    previous = PreviousResults(bootstrap_result, n_resamples)
    engine = engine_choice(engine)
    resamplers = make_resamplers(scheme, samples)
    for resampler in resamplers:
        if isinstance(resampler, ModelResampler) and (rows or by is not None):
            raise ValueError(
                "`Parametric` draws new values from one model, so it cannot be combined with "
                "`rows=True` or with `by`. Pass the columns as paired samples, and make one call "
                "for each group."
            )
        if method == "studentized" and resampler.kind == "DIRICHLET":
            raise ValueError(
                "The Bayesian bootstrap gives a posterior, which is not studentized. Use "
                "method='percentile'."
            )
        if method == "bca" and resampler.why_no_bca:
            raise ValueError(f"{resampler.why_no_bca} Use method='percentile'.")
    grouping = None if by is None else Grouping(by, samples)
    slices = () if samples.whole_axis is not None else samples.arrays[0].shape[:-1]
    run = Run(
        *(samples, scheme, resamplers, statistic, False if rows else vectorized, batch, engine),
        *(n_resamples, method, confidence_level, alternative, previous),
        *(draw_seed(rng, random_state), is_given(rng, random_state), progress, checkpoint),
        columns=column_names(data, slices, axis),
        standard_error=standard_error,
    )
    try:
        return run.whole() if grouping is None else run.by_groups(grouping)
    except (IndexError, AttributeError) as error:
        if not rows and any(hasattr(sample, "columns") for sample in data):
            error.add_note("A DataFrame reaches the statistic as an array, unless `rows=True`.")
        raise
