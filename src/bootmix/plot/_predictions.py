"""`predictive_band`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bootmix._core.arrays import Array
from bootmix._validation.arrays import numeric_array, sample_array
from bootmix._validation.settings import check_confidence_level
from bootmix.mcmc import Trace
from bootmix.mcmc._traces.calling import UsersFunction
from bootmix.plot._axes import DATA_STYLE, labelled_axes, literal_text_style
from bootmix.plot._draws import as_list


def predictive_band(
    x: Any,
    predictions: Any = None,
    f: Callable[..., Any] | None = None,
    *,
    y: Any = None,
    x_observed: Any = None,
    confidence_level: Any = 0.95,
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the median of your own model's predictions at each x, with a pointwise band.

    Parameters
    ----------
    x : array_like of shape (n,) or (n, 1)
        Where the predictions are made. These are numbers or dates, in any order.
    predictions : array_like, dict of array_like or Trace, optional
        What `Trace.map` returns, of shape (chain, draw, n) or (draw, n), or the trace to call it
        on. Each entry of a dict has its own band, named by its key. If this is left out, the first
        argument is taken as the predictions, and is drawn against 0, 1, 2 and so on.
    f : callable, optional
        With a trace, the function to map over its draws, which returns a prediction at each x. If
        it takes one more argument than it would be given, `x` is put first among its `args`.
    y : array_like, optional
        If given, the observed data is drawn too.
    x_observed : array_like, optional
        Where y was observed, if that was not at x.
    confidence_level : float or list of float, default 0.95
        The share of the draws that a band holds, with equal tails. A list gives nested bands.
    args : tuple, optional
        More positional arguments for `f`. They come before named parameters, or after a vector of
        parameters.
    kwargs : dict, optional
        More keyword arguments for `f`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix import mcmc, plot
    >>> x, y = np.arange(4), np.array([1, 3, 4, 8])
    >>> log_density = lambda a, b: -np.sum((y - a - b * x) ** 2) / 2
    >>> trace = mcmc.nuts(log_density, {"a": 0, "b": 0}, 2000, rng=0)
    >>> plot.predictive_band(x, trace, lambda x, a, b: a + b * x, y=y).get_xlabel()
    'x'
    """
    levels = sorted(map(check_confidence_level, as_list(confidence_level)), reverse=True)
    if isinstance(x, str | Mapping | Trace):
        raise TypeError(
            f"This picture needs an array first, not a {type(x).__name__}. Pass the values of `x`, "
            "and then `predictions`."
        )
    if predictions is None:
        predictions = np.atleast_1d(numeric_array(x, "`predictions`"))
        x = np.arange(predictions.shape[-1])
    grid = _variable(x, "`x`")
    if not len(grid) or (grid != grid).any():
        raise ValueError("`x` must have at least one value, and none that is missing.")
    if isinstance(predictions, Trace) != (f is not None):
        raise TypeError("Give either an array of `predictions`, or a Trace and the function `f`.")
    if f is not None:
        given = UsersFunction(f, args, kwargs, "`f`")
        args = (grid,) * _takes_x(given, predictions) + given.args
        predictions = predictions.map(f, args=args, kwargs=kwargs)
    named = predictions if isinstance(predictions, Mapping) else {"": predictions}
    tails = [0.5, *(end for level in levels for end in ((1 - level) / 2, (1 + level) / 2))]
    order = np.argsort(grid, kind="stable")
    curves = {str(name): _quantiles(own, len(grid), tails)[:, order] for name, own in named.items()}
    observed = _observed(grid, x_observed, y)

    ax = labelled_axes(ax, _name(x, _name(x_observed, "x")), _name(y, "y"))
    if observed:
        ax.scatter(*observed, label="data", zorder=3, **DATA_STYLE)
    for name, (median, *ends) in curves.items():
        prefix = f"{name}: " * bool(name)
        (line,) = ax.plot(grid[order], median, label=f"{prefix}median")
        for level, low, high in zip(levels, ends[::2], ends[1::2], strict=True):
            style: Any = {"color": line.get_color(), "linewidth": 0}
            style["alpha"] = 0.45 - 0.3 * level  # so that the legend tells the bands apart
            ax.fill_between(grid[order], low, high, label=f"{prefix}{100 * level:g}% band", **style)
    for text in ax.legend().get_texts():
        text.set(**literal_text_style([text.get_text()]))
    return ax


def _takes_x(f: UsersFunction, trace: Trace) -> bool:
    if trace._is_named is not False:
        if f.blocks_taken(trace.blocks):
            return False
        with_x = UsersFunction(f.function, (None, *f.args), f.kwargs, f.noun)
        if with_x.blocks_taken(trace.blocks):
            return True
    return not (f.takes_vector or trace._is_named)


def _variable(values: Any, name: str) -> Array:
    array = sample_array(values, name)
    if array.dtype.kind not in "MO":  # which are dates
        array = numeric_array(array, name).astype(float)
    if not array.ndim or array.size != len(array):
        raise ValueError(f"{name} must be one variable, but has shape {array.shape}.")
    return array.ravel()


def _quantiles(predictions: Any, n: int, shares: list[float]) -> Array:
    values = numeric_array(predictions, "`predictions`")
    if values.ndim not in (2, 3) or values.shape[-1] != n or not values.size:
        raise ValueError(
            f"`predictions` must have shape (chain, draw, {n}) or (draw, {n}), with a value for "
            f"each x, not {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError(
            "`predictions` contains NaN or infinity. Check that the model is defined at every "
            "`x`, for every draw."
        )
    return np.quantile(values.reshape(-1, n).astype(float), shares, axis=0, overwrite_input=True)


def _observed(grid: Array, x: Any, y: Any) -> tuple[Array, Array] | None:
    if y is None:
        if x is not None:
            raise ValueError(
                "`x_observed` needs `y`. Pass the observed values as `y`, or leave out "
                "`x_observed`."
            )
        return None
    x, y = grid if x is None else _variable(x, "`x_observed`"), _variable(y, "`y`")
    if len(x) != len(y):
        raise ValueError(
            f"`y` has {len(y)} values for {len(x)} of x. Pass `x_observed`, with one for each."
        )
    return x, y


def _name(values: Any, default: str) -> str:
    return str(next(iter(getattr(values, "columns", [getattr(values, "name", None) or default]))))
