"""What results share: an interval, tables, and a readable `repr`."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import Stored

MOST_ROWS = 40
LOCATIONS = ("estimate", "mean", "mode", "low", "high")  # how such a column's heading ends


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


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Stored):
    """A table that prints. `terms` names its rows, and `columns` maps each heading to an array."""

    title: str
    terms: list[str]
    columns: dict[str, Array]
    footer: str

    def __repr__(self) -> str:
        width, unknown = max(map(len, self.terms)), np.zeros(len(self.terms))
        lines = [term.ljust(width) for term in ["", *self.terms]]
        spreads = self.columns.get("std. error", self.columns.get("sd", unknown))
        for name, values in self.columns.items():
            cells = [name, *map(figure, values, spreads if name.endswith(LOCATIONS) else unknown)]
            width = 1 + max(11, *map(len, cells))
            lines = [line + cell.rjust(width) for line, cell in zip(lines, cells, strict=True)]
        return "\n".join([self.title, *lines, self.footer]).rstrip()


def figure(value: float, spread: float) -> str:
    """Four digits, or as many as reach the second digit of the value's uncertainty."""
    resolved = spread > 0 and spread < abs(value) < np.inf
    digits = int(np.floor(np.log10(abs(value))) - np.floor(np.log10(spread))) + 2 if resolved else 0
    return f"{value:.{min(max(digits, 4), 14)}g}"


def indexed(name: str, shape: tuple[int, ...]) -> list[str]:
    """A name for each element, such as "means[0, 1]"."""
    return [f"{name}{list(index) or ''}" for index in np.ndindex(shape)]


def tabulate(title: str, terms: list[str], columns: dict[str, Any], footer: str = "") -> str:
    """How a result prints. Of a long table it shows the first rows."""
    if len(terms) > MOST_ROWS:
        footer = f"... and {len(terms) - MOST_ROWS} more\n{footer}"
    shown = {name: np.ravel(values)[:MOST_ROWS] for name, values in columns.items()}
    return repr(Summary(title, terms[:MOST_ROWS], shown, footer))
