"""Pictures of draws: from the bootstrap, and from Markov chains."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bootmix._core.arrays import Array
from bootmix._core.results import figure, indexed
from bootmix._validation.settings import whole_number
from bootmix.mcmc._chain_statistics import autocovariance
from bootmix.plot._axes import histogram, labelled_axes, position, require, to_unit_range


def bootstrap_distribution(result: Any, which: int | str = 0, *, ax: Axes | None = None) -> Axes:
    """A histogram of the resamples' statistics, with the estimate and its interval.

    Parameters
    ----------
    result
        Of `bootstrap` (SciPy's too) or `bootstrap_regression`, whose interval here is at 95%.
    which : int or str, default 0
        The element of a statistic that has several, or the coefficient.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix import plot, stats
    >>> plot.bootstrap_distribution(stats.bootstrap((range(50),), np.std)).get_ylabel()
    'resamples'
    """
    kind = getattr(result, "_kind", "interval")
    if hasattr(result, "coef_distribution"):
        kind = "95% percentile interval"
        draws, ends, estimate = result.coef_distribution, result.confidence_interval(), result.coef
        names = [str(name) for name in result.feature_names or indexed("coef", estimate.shape)]
    else:
        require(result, "bootstrap_distribution", "the result of a bootstrap")
        draws, ends = result.bootstrap_distribution, result.confidence_interval
        names, estimate = indexed("statistic", draws.shape[:-1]), getattr(result, "estimate", None)
    j = position(which, names, "which")
    values, (low, high) = draws.reshape(len(names), -1)[j], (np.ravel(end)[j] for end in ends)

    ax = labelled_axes(ax, names[j], "resamples")
    spread = histogram(ax, values, alpha=0.8)
    if low <= high:
        shown = np.where(np.isinf([low, high]), ax.get_xlim(), [low, high])
        label = f"{kind} ({figure(low, spread)}, {figure(high, spread)})"
        ax.axvspan(shown[0], shown[1], color="C1", alpha=0.2, zorder=0, label=label)
    if estimate is not None:
        centre = np.ravel(estimate)[j]
        ax.axvline(centre, color="black", label=f"estimate {figure(centre, spread)}")
    ax.margins(y=0.25)
    ax.legend(loc="upper right")
    return ax


def trace(
    chains: Any, parameter: int | str = 0, *, discard: int = 0, ax: Axes | None = None
) -> Axes:
    """Each chain's draws in order.

    Parameters
    ----------
    chains : Trace or EnsembleSampler
    parameter : int or str, default 0
        Its number, or one of `Trace.names` or of the sampler's list of `parameter_names`.
    discard : int, default 0
        How many draws to leave out at the start of each chain.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from bootmix import mcmc, plot
    >>> chains = mcmc.metropolis_hastings(lambda x: -x @ x, [0, 0], 2000, rng=0)
    >>> plot.trace(chains, "x[1]").get_ylabel()
    'x[1]'
    """
    draws, name = _parameter(chains, parameter, discard)
    return _by_chain(labelled_axes(ax, "draw", name), draws, linewidth=0.5, alpha=0.7)


def autocorrelation(
    chains: Any,
    parameter: int | str = 0,
    *,
    max_lag: int = 50,
    discard: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Each chain's autocorrelation, up to `max_lag`. The other arguments are those of `trace`.

    Examples
    --------
    >>> from bootmix import mcmc, plot
    >>> chains = mcmc.metropolis_hastings(lambda x: -x @ x, 0, 500, rng=0)
    >>> plot.autocorrelation(chains).get_xlabel()
    'lag'
    """
    draws, name = _parameter(chains, parameter, discard)
    max_lag = whole_number(max_lag, 1, "`max_lag` must be a positive integer.")
    covariances = autocovariance(to_unit_range(draws))[:, : max_lag + 1]
    variances = np.where(covariances[:, :1] > 0, covariances[:, :1], np.nan)
    ax = _by_chain(labelled_axes(ax, "lag", f"autocorrelation of {name}"), covariances / variances)
    ax.axhline(0, color="black", linewidth=0.5)
    return ax


def _parameter(chains: Any, parameter: int | str, discard: int) -> tuple[Array, str]:
    if hasattr(chains, "get_chain"):
        draws = chains.get_chain().swapaxes(0, 1)
        given = getattr(chains, "_names", None)
        names = given if isinstance(given, list) else indexed("x", draws.shape[2:])
    else:
        require(chains, "blocks", "a Trace or an EnsembleSampler")
        draws, names = chains.draws, chains.names
    j = position(parameter, names, "parameter")
    discard = whole_number(discard, 0, "`discard` must be a non-negative integer.")
    if discard >= draws.shape[1]:
        raise ValueError(f"`discard={discard}` leaves none of the {draws.shape[1]} draws.")
    return draws[:, discard:, j], names[j]


def _by_chain(ax: Axes, values: Array, **style: Any) -> Axes:
    for number, chain in enumerate(values):
        ax.plot(chain, label=f"chain {number}", **style)
    if 1 < len(values) <= 8:
        ax.margins(y=0.15)
        ax.legend(ncols=4, loc="upper right", fontsize="small", columnspacing=1, handlelength=1)
    return ax
