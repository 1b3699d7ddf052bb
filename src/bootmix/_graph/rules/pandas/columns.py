"""The columns and the labels of which a computed Series or frame is made.

A column of NumPy's numbers is a stand-in for an array. Any other is `Coded`, and all that is done
to it is done by pandas itself, once, to the data from which its rows come.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import INTEGER, is_picked, without_casts
from bootmix._graph.nodes import Node, value_of
from bootmix._graph.primitives import fits_double
from bootmix._graph.recorder.calls import is_computed, unwrap
from bootmix._graph.recorder.recording import graph, real_value, refuse, require
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.creation import whole
from bootmix._graph.rules.arrays.values import possible_values


def pandas() -> Any:
    return sys.modules["pandas"]


class Coded(NamedTuple):
    """The rows of a real Series at those positions."""

    source: Any
    at: Any


class Labels(NamedTuple):
    """The items of a real Index at those positions.

    Without positions it is the whole Index, and without an Index the positions are the labels.
    """

    source: Any
    at: Any = None

    def taken(self, key: Any) -> "Labels":
        if self.at is None and not is_computed(key):
            return Labels(self.source[unwrap(key)])
        at = row_numbers(len(self.source)) if self.at is None else self.at
        return Labels(None if is_default(self.source) else self.source, at[key])

    def same_as(self, other: "Labels") -> bool:
        """Whether that is so on every resample."""
        if self.at is None or other.at is None:
            return self.at is other.at and self.source.equals(other.source)
        if self.at.node is not other.at.node:
            return False
        if self.source is None or other.source is None:
            return self.source is other.source
        return self.source is other.source or self.source.equals(other.source)

    def known(self) -> Any:
        if self.at is not None:
            refuse("it uses the labels of resampled rows")
        return self.source


def is_default(index: Any) -> bool:
    return type(index) is pandas().RangeIndex and index.start == 0 and index.step == 1


def row_numbers(length: Any) -> Any:
    g = graph()
    return StandIn(g.cast(g.arange(whole(length)), INTEGER))


def default_labels(length: Any) -> Labels:
    if is_computed(length):
        return Labels(None, row_numbers(length))
    return Labels(pandas().RangeIndex(length))


def read_only(array: Any) -> Any:
    array = array.view()
    array.flags.writeable = False
    return array


def column_of(source: Any, rows: Node | None = None) -> Any:
    """Those rows of a real Series, or all of it."""
    g = graph()
    if isinstance(source.dtype, np.dtype) and fits_double(source.dtype):
        values = read_only(source.to_numpy())
        return StandIn(g.take(g.column(values), rows) if rows else values)
    at = row_numbers(len(source))
    return Coded(source, StandIn(g.take(at.node, rows)) if rows else at)


def taken(column: Any, key: Any) -> Any:
    return Coded(column.source, column.at[key]) if type(column) is Coded else column[key]


def source_of(column: Any) -> tuple[Any, Node | None] | None:
    """If it holds only data: a real Series with default labels, and its rows (None for all)."""
    node = (column.at if type(column) is Coded else column).node
    if not (node.constant or is_picked(node)):
        return None
    data, rows = (node, None) if node.constant else node.inputs
    if type(column) is not Coded:
        values = value_of(data)
        return pandas().Series(values, dtype=object if values.dtype == object else None), rows
    source = column.source
    if without_casts(data) is not graph().arange(whole(len(source))):
        source = source.take(value_of(data))
    return source if is_default(source.index) else source.reset_index(drop=True), rows


def is_column(thing: Any) -> bool:
    return type(thing) is Coded or (type(thing) is StandIn and thing.ndim == 1)


def by_pandas(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply a function of real Series, which treats each row apart, to columns of data."""
    found: list[Any] = [source_of(x) if is_column(x) else (unwrap(x), ...) for x in operands]
    if None in found or any(is_computed(x) for x, _ in found):
        refuse("it does to computed values what compiles only for the data's own")
    rows, *others = {rows for _, rows in found if rows is not ...}
    if others:
        refuse("it combines text or other objects from different rows")
    result = function(*(x for x, _ in found))
    if type(result) is not pandas().Series:
        refuse("it makes something other than a Series of a column")
    return column_of(result, rows)


def numeric(column: Any) -> Any:
    if type(column) is Coded:
        refuse(f"it computes with a column of type {column.source.dtype}")
    return column


def as_array(column: Any) -> Any:
    """It may not be changed in place, since whether pandas allows that depends on its version."""
    if type(column) is Coded:
        if getattr(column.source.dtype, "na_value", None) is pandas().NA:
            numeric(column)
        column = StandIn(graph().take(graph().column(np.asarray(column.source)), column.at.node))
    return StandIn(column.value).as_view_of(column)


def as_column(values: Any) -> Any:
    """Of an array or a list."""
    x = lift(values)
    if x.ndim != 1:
        refuse("it makes a column of an array that has not one dimension")
    return StandIn(x.value).as_view_of(x) if fits_double(x.dtype) else by_pandas(lambda s: s, x)


def has_nan(column: Any) -> bool:
    """Whether to look for NaN. If the data do not make any, a point that does is left over."""
    if column.dtype.kind != "f":
        return False
    g, node = graph(), column.node
    if (values := possible_values(node)) is not None:
        return bool(np.isnan(values.min(initial=0)))
    if np.isnan(real_value(total := g.sum(node))):
        return True
    require(g.apply(np.equal, total, total), "a computed column has NaN")
    return False


def is_present(column: Any) -> Any:
    return by_pandas(lambda s: s.notna(), column) if type(column) is Coded else column == column


def without_nan(column: Any) -> Any:
    return column[column == column] if has_nan(numeric(column)) else column


def factorized(column: Any) -> tuple[Any, Any]:
    """Codes, which are -1 where a value is missing, and the sorted Index of all possible values."""
    g = graph()
    if found := source_of(column):
        codes, labels = found[0].factorize(sort=True)
        return StandIn(g.take(g.column(codes), found[1]) if found[1] else codes), labels
    if (values := possible_values(column.node)) is None or has_nan(column):
        refuse("it groups by computed values")
    values = np.unique(values)
    return StandIn(g.searchsorted(g.column(values), column.node)), pandas().Index(values)


def counts_rows(labels: Labels) -> bool:
    """Whether they are 0, 1, 2 and so on."""
    return labels.source is None and without_casts(labels.at.node).op is ops.ARANGE
