"""Find the classes in columns of labels without sorting them, and count the rows of each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, is_picked
from bootmix._graph.nodes import Node, value_of
from bootmix._graph.recorder.recording import graph, real_value, refuse, require
from bootmix._graph.rules.sklearn.inputs import known, require_none, require_positive, total

FEW = 16  # the most bins that are taken as a number each
SAMPLE = 256
CLASS_MISSING = "a class is missing"


def _scattered(values: Array) -> Array:
    """The step is prime, so that it is out of phase with any pattern in the rows."""
    return values[np.arange(SAMPLE) * 1_000_003 % len(values)]


def _by_search(values: Array) -> tuple[Array, Array]:
    classes = np.unique(_scattered(values))
    codes = classes.searchsorted(values)
    missed = classes.take(codes, mode="clip") != values
    if not missed.any():
        return classes, codes
    found = np.union1d(classes, values[missed])
    codes = found.searchsorted(classes).take(codes, mode="clip")
    codes[missed] = found.searchsorted(values[missed])
    return found, codes


def _of_integers(values: Array) -> tuple[list[Any], Array]:
    low, high = int(values.min()), int(values.max())
    if high - low > 2**16 or high >= 2**63:
        classes, codes = _by_search(values)
        return classes.tolist(), codes
    offsets = np.subtract(values, low, dtype=np.intp) if low else values
    if high - low < 2:
        return list(range(low, high + 1)), offsets
    offsets = offsets.astype(np.intp, copy=False)
    seen = np.bincount(_scattered(offsets), minlength=high - low + 1) > 0
    if seen.all() or (seen := np.bincount(offsets) > 0).all():
        return list(range(low, high + 1)), offsets
    return (np.flatnonzero(seen) + low).tolist(), (seen.cumsum() - 1).take(offsets)


def _one_of_each(values: Array, codes: Array, n_codes: int) -> Array:
    places = np.empty(n_codes, np.intp)
    places[codes] = np.arange(len(values))
    return values[places]


def _of_text(values: Array) -> tuple[list[Any], Array]:
    """A long column is coded by a 16-bit hash, unless two of its labels share one."""
    if len(values) > 10_000 and values.itemsize:
        letters = np.ascontiguousarray(values).view(np.uint32).reshape(len(values), -1)
        factors = np.full(letters.shape[1], 2_654_435_761).cumprod(dtype=np.uint32)
        hashes, codes = _of_integers(letters @ factors >> 16)
        classes = _one_of_each(values, codes, len(hashes))
        if np.array_equal(classes.take(codes).view(np.uint32), letters.ravel()):
            return classes.tolist(), codes
    classes, codes = _by_search(values)
    return classes.tolist(), codes


def _of_objects(values: Array) -> tuple[list[Any], Array]:
    addresses = np.frombuffer(values.tobytes(), np.intp)
    shared = None
    if len(np.unique(_scattered(addresses))) < SAMPLE // 4:  # the rows share a few objects
        distinct, shared = _by_search(addresses)
        values = _one_of_each(values, shared, len(distinct))
    items = values.tolist()
    numbers = {item: code for code, item in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(numbers.__getitem__, items), np.intp, len(items))
    classes = [item if isinstance(item, str) else None for item in numbers]
    return classes, codes if shared is None else codes.take(shared)


def encoded(values: Array) -> tuple[list[Any], Array]:
    """The distinct values, with None for those that are no labels, and each row's place there."""
    if values.dtype.kind in "biu":
        return _of_integers(values)
    if values.dtype.kind == "O":
        return _of_objects(values)
    if values.dtype.kind == "U":
        return _of_text(values)
    if values.dtype.kind != "f":
        refuse(f"it takes values of type {values.dtype} as labels")
    whole = values.astype(np.int64)
    if (valid := whole == values).all():
        return _of_integers(whole)
    found, codes = _of_integers(np.where(valid, whole, whole[valid.argmax()]))
    return [*found, None], np.where(valid, codes, len(found))


# It takes a function from a list of labels to an array, and gives that function of each row.
Recode = Callable[[Callable[[list[Any]], Array]], Node]


def _labels_in(x: Node) -> tuple[list[Any], Recode]:
    """The labels that a column can hold."""
    g = graph()
    if x.constant:
        classes, codes = encoded(np.atleast_1d(value_of(x)))

        def looked_up(function: Any) -> Node:
            table = function(classes)
            if not x.length:
                return g.constant(table[0], table.dtype)
            is_same = table.tolist() == list(range(len(table)))
            return g.column(codes.astype(table.dtype) if is_same else table.take(codes))

        return classes, looked_up
    if x.op in (ops.TAKE, ops.COMPRESS, ops.SLICE, ops.REPEAT, ops.FULL):
        classes, recode = _labels_in(x.inputs[0])
        return classes, lambda f: g.make(
            x.op, (inner := recode(f), *x.inputs[1:]), inner.dtype, x.parameter
        )
    if x.op is ops.CAST and x.inputs[0].dtype == BOOL and x.dtype.kind in "iuf":
        x = x.inputs[0]
    if x.dtype == BOOL:

        def either(function: Any) -> Node:
            table = function([0, 1])
            if table.tolist() == [0, 1]:
                return g.cast(x, table.dtype)
            return g.where(x, *[g.constant(one, table.dtype) for one in table[::-1]])

        return [0, 1], either
    if x.op is ops.WHERE and all(one.dtype.kind == x.dtype.kind for one in x.inputs[1:]):
        (first, then), (second, otherwise) = map(_labels_in, x.inputs[1:])
        return first + second, lambda f: g.where(x.inputs[0], then(f), otherwise(f))
    if x.dtype.kind not in "iuf":
        refuse("it computes labels that are text")
    # Any set of classes would be right, because a row of another class is noticed.
    classes = [one for one in encoded(real_value(x))[0] if one is not None]
    listed = g.column(np.array([*classes, np.nan]))
    places = g.searchsorted(listed, g.cast(x, FLOAT))
    require_none(g.apply(np.not_equal, g.take(listed, places), x), "it computes a rare label")
    return classes, lambda f: g.take(g.column(f(classes)), places)


def given_labels(labels: Any) -> list[Any]:
    array = np.asarray(known(labels))
    if array.ndim != 1 or not len(array) or isinstance(labels, str):
        refuse("its labels are not a list")
    classes = encoded(array)[0]
    if None in classes or len(classes) != len(array):
        refuse("its labels are repeated or are not classes")
    return array.tolist()


class Classes:
    """The `classes` that some columns can hold, in order, and the columns as `codes` into those."""

    def __init__(self, *columns: Node) -> None:
        self.columns = columns
        found = list(map(_labels_in, columns))
        self._recoders = [recode for _, recode in found]
        for labels, recode in found:
            if None in labels:
                invalid = recode(lambda labels: np.array([one is None for one in labels]))
                require_none(invalid, "a label is missing or is not whole")
        self._list(list({one for labels, _ in found for one in labels} - {None}))
        self.classes.sort()

    def _list(self, classes: list[Any]) -> None:
        if len({isinstance(one, str) for one in classes}) != 1:
            refuse("its labels are not all text or all whole numbers")
        self.classes = classes

    def put_first(self, labels: list[Any]) -> None:
        listed = set(labels)
        self._list([*labels, *[one for one in self.classes if one not in listed]])

    def mask(self, label: Any, column: int = 0) -> Node:
        return self._recoders[column](lambda labels: np.array([one == label for one in labels]))

    def codes(self) -> list[Node]:
        """In a type that holds a code for each pair of classes too."""
        places = {one: code for code, one in enumerate(self.classes)}
        dtype = np.int8 if len(places) < 12 else np.int16 if len(places) < 182 else np.int64
        return [
            recode(lambda labels: np.array([places.get(one, 0) for one in labels], dtype))
            for recode in self._recoders
        ]

    def limit_to(self, labels: list[Any]) -> None:
        """Take just these as the classes, and require that no row has another."""
        self.put_first(labels)
        if len(self.classes) > len(labels):
            for codes in self.codes():
                require_none(
                    graph().apply(np.less_equal, len(labels), codes), "a class is unlisted"
                )
        self.classes = list(labels)

    def limit_to_seen(self) -> None:
        """Leave out the classes that the data lack, as a subgroup of the rows may."""
        if not all(is_picked(x) and x.inputs[1].op is ops.INPUT_COLUMN for x in self.columns):
            codes = np.concatenate([real_value(x) for x in self.codes()])
            self.limit_to([self.classes[code] for code in np.flatnonzero(np.bincount(codes))])

    def limit_to_two(self) -> None:
        if len(self.classes) > 2:
            self.limit_to_seen()
        if len(self.classes) > 2:
            refuse("it has more than two classes")


def binned(codes: Node, weights: Node | None, size: int, few: bool | None = None) -> list[Node]:
    """The weight of each code below `size`: a number for each if they are few, or else a column."""
    g = graph()
    counts = g.bincount(codes, weights or 1, size)
    return [g.take(counts, at) for at in range(size)] if few or size <= FEW else [counts]


def paired(first: Node, second: Node, width: int) -> Node:
    g = graph()
    return g.add(g.multiply(first, g.constant(width, first.dtype)), second)


def require_present(counts: list[Node]) -> None:
    g = graph()
    for count in counts:
        if count.length:
            require(g.apply(np.equal, total([g.apply(np.less_equal, count, 0)]), 0), CLASS_MISSING)
        else:
            require_positive(count, CLASS_MISSING)
