"""`rows=True`: a pandas or Polars DataFrame as the one sample, whose rows are resampled."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._core.arrays import Array


def the_frame(data: Any) -> Any:
    """The DataFrame that `data` is, or that it holds alone."""
    frame = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    if not (is_pandas(frame) or hasattr(frame, "get_columns")):
        raise TypeError(
            "With `rows=True`, `data` must be one pandas or Polars DataFrame, such as `(frame,)`, "
            f"not {type(frame).__name__}."
        )
    return frame


def is_pandas(frame: Any) -> bool:
    return hasattr(frame, "iloc") and hasattr(frame, "columns")


def rows_of(frame: Any, rows: Array) -> Any:
    return frame.take(rows) if is_pandas(frame) else frame[rows]


def columns_of(frame: Any) -> list[Array]:
    columns = [one for _, one in frame.items()] if is_pandas(frame) else frame.get_columns()
    return [np.asarray(column) for column in columns]


def on_frame(statistic: Callable[..., Any], frame: Any, rows: Array, **options: Any) -> Any:
    return statistic(rows_of(frame, rows), **options)
