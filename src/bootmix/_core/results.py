"""What results share: an interval, tables, and a readable `repr`."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import Stored

MOST_ROWS = 40
LOCATIONS = ("estimate", "mean", "mode", "low", "high")  # how such a column's heading ends


class ConfidenceInterval(NamedTuple):
    """A named tuple that holds the two ends of an interval.

    Parameters
    ----------
    low : float or ndarray
        The lower end. An array has the shape of the statistic.
    high : float or ndarray
        The upper end, with the same shape.

    Attributes
    ----------
    low, high : float or ndarray
        The ends, as given.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import bootstrap
    >>> interval = bootstrap((range(51),), np.mean, rng=0).confidence_interval
    >>> low, high = interval
    >>> print(round(interval.low), round(high))
    21 29
    """

    low: Any
    high: Any


def describe(result: Any) -> str:
    lines = [f"{type(result).__name__}("]
    with np.printoptions(threshold=6, edgeitems=2, legacy="1.25"):
        for name in (one.name for one in fields(result) if one.repr):
            text = f"    {name}={getattr(result, name)!r},"
            lines.append(text.replace("\n", "\n" + " " * (len(name) + 5)))
    return "\n".join([*lines, ")"])


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Stored):
    """A table of estimates that prints neatly, as the `summary` methods return it.

    Parameters
    ----------
    title : str
        The line above the table.
    terms : list of str
        The name of each row.
    columns : dict of str to ndarray
        For each heading, an array with a value for each row.
    footer : str
        The text below the table.
    labels : list of str, optional
        Where some rows have a label besides their term, the label of every row. A row without one
        repeats its term.

    Attributes
    ----------
    title, terms, columns, footer, labels
        The parameters, as given.

    Examples
    --------
    >>> from bootmix.linear_model import LinearRegression
    >>> table = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 4, 8]).summary()
    >>> print(table.terms[-1], table.columns["estimate"][-1].round(1))
    x0 2.2
    """

    title: str
    terms: list[str]
    columns: dict[str, Array]
    footer: str
    labels: list[str] | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        pairs = zip(self.terms, self.labels or self.terms, strict=True)
        rows = [term if label == term else f"{term} {label}" for term, label in pairs]
        width, unknown = max(map(len, rows)), np.zeros(len(rows))
        lines = [row.ljust(width) for row in ["", *rows]]
        spreads = self.columns.get("std. error", self.columns.get("sd", unknown))
        for name, values in self.columns.items():
            cells = [name, *map(figure, values, spreads if name.endswith(LOCATIONS) else unknown)]
            width = 1 + max(11, *map(len, cells))
            lines = [line + cell.rjust(width) for line, cell in zip(lines, cells, strict=True)]
        return "\n".join([self.title, *lines, self.footer]).rstrip()

    def to_frame(self) -> Any:
        """Convert the table to a pandas DataFrame.

        Returns
        -------
        pandas.DataFrame
            The columns, indexed by the terms. Any labels are in a column named "label".

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> table = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 4, 8]).summary()
        >>> print(table.to_frame().loc["x0", "estimate"].round(1))
        2.2
        """
        import pandas  # type: ignore[import-untyped]

        labels = {"label": self.labels} if self.labels else {}
        return pandas.DataFrame(labels | self.columns, self.terms)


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
