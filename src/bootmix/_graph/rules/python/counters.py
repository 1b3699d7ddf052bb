"""`collections.Counter` of a column."""

import dis
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from types import GeneratorType
from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import is_computed, is_wrapper, rule
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, count, lift
from bootmix._graph.rules.arrays.arithmetic import choose, python_number
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import whole
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.arrays.values import may_be_nan, possible_values
from bootmix._graph.rules.numpy.counting import unique

MOST_KEYS = 500


class Counts(Opaque):
    def __init__(self, column: StandIn) -> None:
        if may_be_nan(column.node):
            require_all(column == column, "each NaN is a key of its own")
        self._column: Any = StandIn(column.node)

    @cached_property
    def _in_order(self) -> tuple[Any, Any]:
        """The keys and their counts, by first appearance."""
        keys, places, counts = unique(self._column, return_index=True, return_counts=True)
        order = np.argsort(places)
        return keys[order], counts[order]

    @property
    def shape(self) -> tuple[Any, ...]:
        return unique(self._column).shape

    def __getitem__(self, key: Any) -> Any:
        if lift(key).ndim:
            refuse("it looks up a sequence in a `Counter`")
        return count(whole((self._column == key).sum()))

    def __contains__(self, key: Any) -> bool:
        return bool(self[key] > 0)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if (type(default) is int and default == 0) or key in self else default

    def keys(self) -> "View":
        return View(self, lambda key, _: key)

    def values(self) -> "View":
        return View(self, lambda _, n: n)

    def items(self) -> "View":
        return View(self, lambda key, n: (key, n))

    def most_common(self, n: int) -> list[tuple[Any, Any]]:
        keys, counts = self._in_order
        order = np.argsort(-counts, kind="stable")
        return [(keys[order[at]], count(whole(counts[order[at]]))) for at in range(n)]


class View(Opaque):
    """Of the keys, the values or the items, which `part` makes of a key and its count."""

    def __init__(self, counts: Counts, part: Callable[[Any, Any], Any]) -> None:
        self._counts, self._part = counts, part

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._counts.shape

    def _as_array(self) -> Any:
        found = self._part(*self._counts._in_order)
        return super()._as_array() if type(found) is tuple else found

    def __iter__(self) -> Iterator[Any]:
        return Walk(self)


class Walk:
    """It starts only when its first item is taken, so that `sum` can still choose its way."""

    def __init__(self, view: View) -> None:
        self.view, self.has_started = view, False
        self.is_present: Any = None
        self.steps = self._in_order()

    def _in_order(self) -> Iterator[Any]:
        for key, n in zip(*self.view._counts._in_order, strict=True):
            yield self.view._part(key, count(whole(n)))

    def over(self, keys: Any) -> Iterator[Any]:
        """Every key that there may be. One that is absent gets a harmless count of 1."""
        g = graph()
        codes = g.searchsorted(g.column(keys), self.view._counts._column.node)
        counts = g.bincount(codes, 1, len(keys))
        for at, key in enumerate(keys):
            n = StandIn(g.take(counts, at))
            self.is_present = n > 0
            yield self.view._part(key, count(choose(self.is_present, n, 1).node))

    def __iter__(self) -> "Walk":
        return self

    def __next__(self) -> Any:
        self.has_started = True
        return next(self.steps)


def sum_over_counter(items: Any, start: Any) -> Any:
    """The sum of a generator expression over a `Counter`, or None for anything else.

    It needs neither the order of the keys nor their number, which would each take many branches.
    """
    walk: Any = Walk(items) if type(items) is View else None
    if type(items) is GeneratorType and items.gi_frame:
        walk = items.gi_frame.f_locals.get(".0")  # what a generator expression runs over
    if type(walk) is not Walk or walk.has_started:
        return None
    values = possible_values(walk.view._counts._column.node)
    if values is None or len(keys := np.unique(values)) > MOST_KEYS:
        return None
    steps = dis.get_instructions(items.gi_code) if type(items) is GeneratorType else ()
    if any(
        step.opname == "STORE_DEREF" and step.argval in items.gi_code.co_freevars for step in steps
    ):
        return None  # since `:=` carries a value from one key to the next
    walk.steps = walk.over(keys)
    for term in map(lift, walk if type(items) is View else items):
        kept = choose(walk.is_present, term, False)
        is_python = term.kind in (bool, int, float)
        start = start + (python_number(kept.node, type(term.kind(1) + 0)) if is_python else kept)
    return start


@rule(Counter)
def _counter(*args: Any, **options: Any) -> Any:
    if len(args) == 1 and not options and is_wrapper(args[0]) and is_computed(args[0]):
        return Counts(lift(args[0]))
    return Counter(*args, **options)
