"""What the pictures share: their axes, their labels, and checks of what they are given."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array

DATA_STYLE: dict[str, Any] = {"color": "0.45", "s": 12, "linewidths": 0}


def labelled_axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = pyplot.subplots(layout="constrained")[1] if ax is None else ax
    ax.set_xlabel(xlabel, **literal_text_style([xlabel]))
    ax.set_ylabel(ylabel, **literal_text_style([ylabel]))
    return ax


def given_axes(ax: Any, shape: tuple[int, ...]) -> Array:
    """The user's axes, for a picture that has a panel at each place of this shape."""
    axes = np.array(ax, object)
    if axes.size != np.prod(shape) or not all(isinstance(one, Axes) for one in axes.flat):
        size = " x ".join(map(str, shape))
        raise ValueError(f"`ax` must hold {size} Matplotlib axes, one for each panel, or be None.")
    return axes.reshape(shape)


def literal_text_style(names: Iterable[Any]) -> dict[str, Any]:
    """The style that keeps Matplotlib from reading dollar signs in these names as mathtext."""
    return {"parse_math": False} if any("$" in str(name) for name in names) else {}


def histogram(ax: Axes, values: Array, **style: Any) -> float:
    """Draw the finite values, and return their standard deviation."""
    values = values[np.isfinite(values)].astype(float)
    if not len(values):
        return 0
    if np.ptp(values) <= 1e-13 * abs(values[0]):  # no bin can be as narrow as rounding error
        reach = 0.01 * abs(values[0])
        ax.hist(values, 1, range=(values[0] - reach, values[0] + reach), **style)
        return 0
    ax.hist(values, min(60, 1 + int(2 * np.sqrt(len(values)))), **style)
    return float(np.ptp(values) * to_unit_range(values).std())


def to_unit_range(values: Array) -> Array:
    """The values shifted and scaled to a range of 1, so that their squares stay in range."""
    values = values.astype(float)
    finite = values[np.isfinite(values)]
    return (values - finite[0]) / (np.ptp(finite) or 1) if len(finite) else values


def require(thing: Any, attribute: str, what: str) -> None:
    if isinstance(thing, BaseEstimator):
        check_is_fitted(thing)
    if not hasattr(thing, attribute):
        raise TypeError(
            f"This picture needs {what}, not a {type(thing).__name__}. Check the first argument."
        )


def position(choice: Any, names: Sequence[str], argument: str) -> int:
    """The index of something that the user picks by number or by name."""
    if isinstance(choice, Integral) and -len(names) <= int(choice) < len(names):
        return int(choice) % len(names)
    if isinstance(choice, str) and choice in names:
        return names.index(choice)
    shown = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
    raise ValueError(f"`{argument}` must be below {len(names)}, or one of {shown}; not {choice!r}.")


def name_ticks(axis: Axis, names: Iterable[Any]) -> None:
    """Put the names at 0, 1, 2 and so on."""
    labels = [f"{name:.3g}" if isinstance(name, float) else str(name) for name in names]
    axis.set_ticks(range(len(labels)), labels, **literal_text_style(labels))
