"""What results share: an interval, tables, and a readable `repr`. Pickles name this module."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from bootmix._runtime.arrays import Array

MOST_ROWS = 40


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
class Summary:
    """A table that prints. `terms` names its rows, and `columns` maps each heading to an array."""

    title: str
    terms: list[str]
    columns: dict[str, Array]
    footer: str

    def __repr__(self) -> str:
        width = max(map(len, self.terms))
        lines = [self.title, " " * width + "".join(f"{name:>12}" for name in self.columns)]
        for term, *values in zip(self.terms, *self.columns.values(), strict=True):
            lines.append(term.ljust(width) + "".join(f" {value:>11.4g}" for value in values))
        return "\n".join([*lines, self.footer]).rstrip()


def indexed(name: str, shape: tuple[int, ...]) -> list[str]:
    """A name for each element, such as "means[0, 1]"."""
    return [f"{name}{list(index) or ''}" for index in np.ndindex(shape)]


def tabulate(title: str, terms: list[str], columns: dict[str, Any], footer: str = "") -> str:
    """How a result prints. Of a long table it shows the first rows."""
    if len(terms) > MOST_ROWS:
        footer = f"... and {len(terms) - MOST_ROWS} more\n{footer}"
    shown = {name: np.ravel(values)[:MOST_ROWS] for name, values in columns.items()}
    return repr(Summary(title, terms[:MOST_ROWS], shown, footer))
