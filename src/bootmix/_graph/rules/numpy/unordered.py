"""Arrays whose order NumPy leaves undefined or that hide items, of which only summaries compile."""

import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import is_computed, rule
from bootmix._graph.recorder.recording import refuse, require_rows
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.axes import at, require_all
from bootmix._graph.rules.arrays.creation import asarray, whole
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Deferred, Opaque
from bootmix._graph.rules.numpy.sorting import sort

SUMMARIES = "sum", "mean", "var", "std", "min", "max", "prod"
ORDER_FREE = [
    getattr(np, name) for name in (*SUMMARIES, "median", "sort", "quantile", "percentile")
]
UNDEFINED = "it depends on an order that NumPy leaves undefined"


class Unordered(Deferred):
    """An array of one dimension, which `make` gives in an order that may not be the real one."""

    def _as_array(self) -> Any:
        refuse(UNDEFINED)

    def _derived(self, value: Any) -> Any:
        return Unordered(lambda: value) if getattr(value, "ndim", 0) else value

    def _summary(self, function: Any, *args: Any, **options: Any) -> Any:
        if any(lift(x).ndim for x in (*args, *options.values()) if x is not self):
            refuse(UNDEFINED)
        return function(*[self._make() if x is self else x for x in args], **options)

    def _apply(self, function: Any, *args: Any, **options: Any) -> Any:
        if function is operator.getitem:
            refuse(UNDEFINED)
        return self._derived(self._summary(function, *args, **options))

    def _adapted(self, function: Any, recorder: Any) -> Any:
        if function in ORDER_FREE:
            return partial(self._summary, recorder)
        is_by_item = type(function) is np.ufunc or function is np.real
        return partial(self._apply, recorder) if is_by_item else recorder

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or any(x is not None for x in options.values()):
            refuse(UNDEFINED)
        return self._apply(ufunc, *inputs)

    def __getattr__(self, name: str) -> Any:
        if name in SUMMARIES:
            return partial(self._summary, getattr(self._make(), name))
        if name in ("shape", "size", "ndim", "dtype", "real"):
            return self._derived(getattr(self._make(), name))
        return super().__getattr__(name)


def in_any_order(items: Any) -> Any:
    """For a function to which the order makes no difference."""
    return items._make() if type(items) is Unordered else items


class Partitioned(Opaque):
    """Only the items at `kth`, and the sets of items between them, are defined."""

    def __init__(self, a: Any, kth: Any, axis: int = -1) -> None:
        self._sorted = sort(a, axis)
        np.take(self._sorted, kth, axis)  # which requires that the positions are in range
        self._axis = axis % self._sorted.ndim
        self._size = n = self._sorted.shape[self._axis]
        places = [self._from_start(k) for k in (kth if lift(kth).ndim else [kth])]
        self._cuts = [0, n, *places, *[k + 1 for k in places]]

    def _from_start(self, place: Any) -> Any:
        if is_computed(place):
            return place + (place < 0) * self._size
        return int(place) + self._size if place < 0 else int(place)

    def _as_array(self) -> Any:
        refuse(UNDEFINED)

    def _require_cut(self, place: Any) -> None:
        if not any(whole(place) is whole(cut) for cut in self._cuts):
            is_cut = reduce(np.logical_or, [lift(place) == cut for cut in self._cuts])
            if not is_cut:  # which makes a guard, if it is computed
                refuse(UNDEFINED)

    def __getitem__(self, key: Any) -> Any:
        *before, key = key if type(key) is tuple else (key,)
        if len(before) != self._axis or not all(
            type(x) is slice and x == slice(None) for x in before
        ):
            refuse(UNDEFINED)
        if type(key) is not slice:
            if lift(key).dtype.kind == "b":
                refuse(UNDEFINED)
            for place in map(self._from_start, key if lift(key).ndim else [key]):
                self._require_cut(place), self._require_cut(place + 1)  # type: ignore[func-returns-value]
            return at(self._sorted, self._axis, key)
        if key.step is not None or self._sorted.ndim > 1:
            refuse(UNDEFINED)
        for end in (key.start, key.stop):
            self._require_cut(0 if end is None else self._from_start(end))
        return Unordered(lambda: self._sorted[key])


rule(np.partition)(Partitioned)


class PartlyMasked(Opaque):
    """A masked array of one dimension."""

    _outranks_arrays = True

    def __init__(self, data: Any, mask: Any) -> None:
        self._kept: Any = StandIn(numbers(data).node)[~asarray(mask, bool)]
        require_rows(whole(self._kept.size), 2)
        require_all(np.isfinite(self._kept), "a masked array has an invalid value")

    def _adapted(self, function: Any, recorder: Any) -> Any:
        name = getattr(function, "__name__", "")
        if function is np.ma.median:
            return lambda a: np.median(self._kept)
        if name in SUMMARIES and function in (getattr(np, name), getattr(np.ma, name)):
            return lambda a, **options: getattr(a, name)(**options)
        return None

    def __getattr__(self, name: str) -> Any:
        if name in SUMMARIES:
            summary = getattr(self._kept, name)
            return lambda axis=None, ddof=0: summary(axis, ddof=ddof) if ddof else summary(axis)
        found = {"compressed": self._kept.copy, "count": lambda: self._kept.size}
        return found.get(name) or super().__getattr__(name)


def _masked_by(test: Any, x: Any, value: Any) -> PartlyMasked:
    return PartlyMasked(x, test(numbers(x), value))


rule("numpy.ma.MaskedArray")(PartlyMasked)
rule("numpy.ma.array")(lambda data, *, mask: PartlyMasked(data, mask))
rule("numpy.ma.masked_where")(lambda condition, a: PartlyMasked(a, condition))
rule("numpy.ma.masked_invalid")(lambda a: PartlyMasked(a, ~np.isfinite(numbers(a))))
for _name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    rule(f"numpy.ma.masked_{_name}")(partial(_masked_by, getattr(np, _name)))
