"""What the pictures share: their axes, their labels, and checks of what they are given."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

DATA: dict[str, Any] = {"color": "0.45", "s": 12, "linewidths": 0}


def labelled(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = pyplot.subplots(layout="constrained")[1] if ax is None else ax
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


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


def feature_names(model: Any, d: int) -> list[str]:
    return [str(name) for name in getattr(model, "feature_names_in_", [f"x{j}" for j in range(d)])]
