"""Pictures of how Markov chains move."""

import math
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from bootmix._core.arrays import Array
from bootmix._validation.settings import whole_number
from bootmix.mcmc._chain_statistics import autocovariance
from bootmix.plot._axes import given_axes, labelled_axes, to_unit_range
from bootmix.plot._draws import Draws, is_single

MOST_PANELS = 100


def trace(chains: Any, parameter: Any = 0, *, discard: int = 0, ax: Any = None) -> Any:
    """Plot each chain's draws in order, with a tick below each divergence.

    Chains that have converged overlap, and show no trend and no long flat stretch.

    Parameters
    ----------
    chains : Trace or EnsembleSampler
        The result of a sampler in `bootmix.mcmc`, or an ensemble sampler that has been run.
    parameter : int, str or list of int or str, default 0
        The parameter to show, by its position, by its label, or by one of `Trace.names` or of the
        sampler's `parameter_names`. A list, or the name of an array of parameters, gives a panel
        for each.
    discard : int, default 0
        How many draws to leave out at the start of each chain.
    ax : matplotlib.axes.Axes or sequence of Axes, optional
        The axes to draw on, one for each panel. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes or ndarray of Axes
        The axes that were drawn on. They are an array if `parameter` is a list or picks several
        parameters.

    Examples
    --------
    >>> from bootmix import mcmc, plot
    >>> chains = mcmc.metropolis_hastings(lambda x: -x @ x, [0, 0], 2000, rng=0)
    >>> plot.trace(chains, "x[1]").get_ylabel()
    'x[1]'
    >>> [ax.get_ylabel() for ax in plot.trace(chains, "x")]
    ['x[0]', 'x[1]']
    """
    draws = Draws(chains, discard)
    columns, axes = _panels(draws, parameter, ax)
    diverging = np.flatnonzero(draws.diverging.any(axis=0))
    for j, panel in zip(columns, axes, strict=True):
        labelled_axes(panel, "draw", draws.names[j])
        _by_chain(panel, draws.values[..., j], linewidth=0.5, alpha=0.7)
        if len(diverging):
            style: Any = {"color": "black", "linewidth": 0.8, "label": "divergences"}
            panel.vlines(diverging, 0, 0.05, transform=panel.get_xaxis_transform(), **style)
    return _finished(axes, parameter, len(draws.values))


def autocorrelation(
    chains: Any, parameter: Any = 0, *, max_lag: int = 50, discard: int = 0, ax: Any = None
) -> Any:
    """Plot each chain's autocorrelation against the lag.

    The sooner it falls to zero, the more information each draw adds.

    Parameters
    ----------
    chains : Trace or EnsembleSampler
        The result of a sampler in `bootmix.mcmc`, or an ensemble sampler that has been run.
    parameter : int, str or list of int or str, default 0
        The parameter to show, by its position, by its label, or by one of `Trace.names` or of the
        sampler's `parameter_names`. A list, or the name of an array of parameters, gives a panel
        for each.
    max_lag : int, default 50
        The greatest lag to show.
    discard : int, default 0
        How many draws to leave out at the start of each chain.
    ax : matplotlib.axes.Axes or sequence of Axes, optional
        The axes to draw on, one for each panel. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes or ndarray of Axes
        The axes that were drawn on. They are an array if `parameter` is a list or picks several
        parameters.

    Examples
    --------
    >>> from bootmix import mcmc, plot
    >>> chains = mcmc.metropolis_hastings(lambda x: -x @ x, 0, 500, rng=0)
    >>> plot.autocorrelation(chains).get_xlabel()
    'lag'
    """
    draws = Draws(chains, discard)
    max_lag = whole_number(max_lag, 1, "`max_lag` must be a positive integer.")
    columns, axes = _panels(draws, parameter, ax)
    for j, panel in zip(columns, axes, strict=True):
        covariances = autocovariance(to_unit_range(draws.values[..., j]))[:, : max_lag + 1]
        variances = np.where(covariances[:, :1] > 0, covariances[:, :1], np.nan)
        gap = " " if len(axes) == 1 else "\n"
        labelled_axes(panel, "lag", f"autocorrelation of{gap}{draws.names[j]}")
        _by_chain(panel, covariances / variances)
        panel.axhline(0, color="black", linewidth=0.5)
    return _finished(axes, parameter, len(draws.values))


def _panels(draws: Draws, parameter: Any, ax: Any) -> tuple[list[int], Array]:
    columns = draws.chosen(parameter, "parameter", MOST_PANELS)
    if ax is not None:
        return columns, given_axes(ax, (len(columns),))
    across = math.ceil(math.sqrt(len(columns) / 4))
    down = math.ceil(len(columns) / across)
    size = (2 + 4.4 * across, 0.5 + 1.8 * down) if columns[1:] else None
    figure = pyplot.figure(figsize=size, layout="constrained")
    axes = [figure.add_subplot(down, across, k + 1) for k in range(len(columns))]
    return columns, np.array(axes, object)


def _by_chain(ax: Axes, values: Array, **style: Any) -> None:
    for number, chain in enumerate(values):
        ax.plot(chain, label=f"chain {number}", **style)


def _finished(axes: Array, parameter: Any, n_chains: int) -> Any:
    if 1 < n_chains <= 8:
        axes[0].margins(y=0.15 if len(axes) == 1 else 0.3)
        style: Any = {"fontsize": "small", "columnspacing": 1, "handlelength": 1}
        axes[0].legend(ncols=5, loc="upper right", **style)
    return axes[0] if len(axes) == 1 and is_single(parameter) else axes
