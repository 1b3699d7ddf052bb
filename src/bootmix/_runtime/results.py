"""A readable `repr` for results."""

from dataclasses import fields
from typing import Any

import numpy as np


def describe(result: Any) -> str:
    lines = [f"{type(result).__name__}("]
    with np.printoptions(threshold=6, edgeitems=2, legacy="1.25"):
        for field in fields(result):
            text = f"    {field.name}={getattr(result, field.name)!r},"
            lines.append(text.replace("\n", "\n" + " " * (len(field.name) + 5)))
    return "\n".join([*lines, ")"])
