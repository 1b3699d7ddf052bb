"""What results share: an interval, and a readable `repr`. Pickles name this module."""

from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np


class ConfidenceInterval(NamedTuple):
    """The ends of an interval: numbers, or arrays with the shape of the statistic."""

    low: Any
    high: Any


def describe(result: Any) -> str:
    lines = [f"{type(result).__name__}("]
    with np.printoptions(threshold=6, edgeitems=2, legacy="1.25"):
        for field in (field for field in fields(result) if field.repr):
            text = f"    {field.name}={getattr(result, field.name)!r},"
            lines.append(text.replace("\n", "\n" + " " * (len(field.name) + 5)))
    return "\n".join([*lines, ")"])
