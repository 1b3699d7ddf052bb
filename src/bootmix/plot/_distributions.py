"""A picture of a bootstrap's resamples."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bootmix._core.results import figure, indexed
from bootmix.plot._axes import histogram, labelled_axes, position, require
from bootmix.stats._names import entry_names
from bootmix.stats._results import BootstrapResult


def bootstrap_distribution(result: Any, which: int | str = 0, *, ax: Axes | None = None) -> Axes:
    """Plot a histogram of a bootstrap distribution, with the estimate and its interval.

    Parameters
    ----------
    result : BootstrapResult or RegressionBootstrapResult
        The result of `bootstrap`, bootmix's or SciPy's, or of `bootstrap_regression`. For a
        regression, the interval is drawn at 95%.
    which : int or str, default 0
        The entry of the statistic, or the coefficient, to show, by its position or its name.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix import plot, stats
    >>> plot.bootstrap_distribution(stats.bootstrap((range(50),), np.std)).get_ylabel()
    'resamples'
    """
    kind = getattr(result, "_kind", "interval")
    if hasattr(result, "coef_distribution"):
        kind = "95% percentile interval" if result._test is None else "95% interval"
        draws, ends, estimate = result.coef_distribution, result.confidence_interval(), result.coef
        names = [str(name) for name in result.feature_names or indexed("coef", estimate.shape)]
    else:
        require(result, "bootstrap_distribution", "the result of a bootstrap")
        draws, ends = result.bootstrap_distribution, result.confidence_interval
        names, estimate = indexed("statistic", draws.shape[:-1]), getattr(result, "estimate", None)
        if isinstance(result, BootstrapResult) and which not in names:
            names = entry_names(result)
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
