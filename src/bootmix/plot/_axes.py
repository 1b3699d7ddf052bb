"""What the pictures share: their axes, their labels, and checks of what they are given."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bootmix._runtime.arrays import Array

DATA: dict[str, Any] = {"color": "0.45", "s": 12, "linewidths": 0}


def labelled(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = pyplot.subplots(layout="constrained")[1] if ax is None else ax
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def histogram(ax: Axes, values: Array, **style: Any) -> float:
    """Draw the finite values, and return their standard deviation."""
    values = values[np.isfinite(values)].astype(float)
    if not len(values):
        return 0
    if np.ptp(values) <= 1e-12 * abs(values[0]):  # no bin can be as narrow as rounding error
        reach = 0.01 * abs(values[0])
        ax.hist(values, 1, range=(values[0] - reach, values[0] + reach), **style)
        return 0
    ax.hist(values, min(60, 1 + int(2 * np.sqrt(len(values)))), **style)
    return float(values.std())


def require(thing: Any, attribute: str, what: str) -> None:
    if isinstance(thing, BaseEstimator):
        check_is_fitted(thing)
    if not hasattr(thing, attribute):
        raise TypeError(f"This picture needs {what}, not a {type(thing).__name__}.")


def position(choice: Any, names: Sequence[str], argument: str) -> int:
    """Of something that the user picks by number or by name."""
    if isinstance(choice, Integral) and -len(names) <= int(choice) < len(names):
        return int(choice) % len(names)
    if isinstance(choice, str) and choice in names:
        return names.index(choice)
    shown = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
    raise ValueError(f"`{argument}` must be below {len(names)}, or one of {shown}; not {choice!r}.")


def tick_labels(names: Iterable[Any]) -> list[str]:
    return [f"{name:.3g}" if isinstance(name, float) else str(name) for name in names]
