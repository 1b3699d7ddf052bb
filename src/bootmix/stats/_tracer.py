"""Stand-ins that record what a statistic does to its samples.

A `Column` is elementwise work on one part's rows, done at once. A `Value` is a number for each
resample, worked out later from reductions. An array of those is a NumPy array of objects.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from numbers import Real
from typing import Any, NoReturn
from weakref import ref

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bootmix._runtime.arrays import Array
from bootmix.stats._ranked import Sorted
from bootmix.stats._reductions import typical_values
from bootmix.stats._table import Reduced, Table

RULES: dict[Any, Callable[..., Any]] = {}  # for NumPy's functions; _formulas.py fills it in


class Untraceable(BaseException):
    """Not an Exception, so that the statistic's own `except` does not take it."""


class Slot(int):
    """The number of a step."""


def slots(items: Iterable[Any]) -> list[Any]:
    return [item.slot if isinstance(item, Value) else item for item in items]


class Tape:
    """The values in the order they were made, each as a function and its inputs."""

    def __init__(self, tables: list[Table]) -> None:
        self.tables, self.refusal = tables, ""
        self.steps: list[tuple[Callable[..., Any], Any]] = []
        self.issued: list[ref[Value | Column]] = []  # to find those that the statistic stores

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise Untraceable

    def record(self, function: Callable[..., Any], inputs: tuple[Any, ...] | int) -> "Value":
        """`inputs` are values and constants, or the part whose reductions it reads."""
        self.steps.append((function, inputs if isinstance(inputs, int) else slots(inputs)))
        return Value(self, len(self.steps) - 1)

    def play(self, parts: list[Reduced], outputs: list[Any]) -> list[Any]:
        results: list[Any] = []

        def known(item: Any) -> Any:
            return results[item] if isinstance(item, Slot) else item

        for function, inputs in self.steps:
            given = [parts[inputs]] if isinstance(inputs, int) else map(known, inputs)
            results.append(function(*given))
            # `np.sum` of a list arrives as additions, but counts the truths that they would merge.
            if function is np.add and results[-1].dtype == bool:
                self.refuse("it adds truth values; multiply them by 1 first")
        return list(map(known, outputs))


def _refusing(reason: str) -> Callable[..., NoReturn]:
    return lambda self, *args, **kwargs: self.tape.refuse(reason)


class StandIn(NDArrayOperatorsMixin):
    tape: Tape

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature or ufunc.nout > 1:
            self.tape.refuse(f"it calls {ufunc.__name__}.{method}".removesuffix(".__call__"))
        target = options.pop("out", None)
        # `total += 1` only rebinds a number, but `x += 1` changes an array that others may hold.
        if options or (target and not isinstance(target[0], Value)):
            self.tape.refuse(f"it works in place, or passes options to {ufunc.__name__}")
        return self.apply(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in RULES:
            self.tape.refuse(f"it calls {function.__module__}.{function.__name__}")
        return RULES[function](*args, **options)

    def apply(self, function: Callable[..., Any], *inputs: Any) -> Any:
        """An elementwise function."""
        inputs = tuple(x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs)
        columns = [x for x in inputs if isinstance(x, Column)]
        constant = all(isinstance(x, StandIn | Real | np.bool_) for x in inputs)
        if not columns:
            if constant:
                return self.tape.record(function, inputs)
            boxed = (np.array(x, object) for x in inputs)
            return np.frompyfunc(partial(self.apply_to_numbers, function), len(inputs), 1)(*boxed)
        if not constant:
            self.tape.refuse("it combines a sample with an array that is not resampled")
        if any(isinstance(x, Value) for x in inputs):
            self.tape.refuse("it uses a reduction inside another")
        if len({column.part for column in columns}) > 1:
            self.tape.refuse("it combines the rows of samples that are not paired")
        data = function(*(x.values if isinstance(x, Column) else x for x in inputs))
        return Column(self.tape, columns[0].part, data)

    def apply_to_numbers(self, function: Callable[..., Any], *inputs: Any) -> "Value":
        if not all(isinstance(x, Value | Real | np.bool_) for x in inputs):
            self.tape.refuse(
                f"it does arithmetic on something that is not a number: {inputs!r:.40}"
            )
        return self.tape.record(function, inputs)

    __bool__ = _refusing("it branches on a value")
    __float__ = __int__ = __index__ = __round__ = _refusing(
        "it converts a value to a Python number"
    )


class Value(StandIn):
    def __init__(self, tape: Tape, number: int) -> None:
        self.tape, self.slot = tape, Slot(number)
        tape.issued.append(ref(self))

    def __getattr__(self, name: str) -> Any:
        """On an array of objects, `np.sqrt` calls each one's `sqrt`."""
        if isinstance(ufunc := vars(np).get(name), np.ufunc):
            return partial(self.apply, ufunc, self)
        if name == "round":
            return partial(RULES[np.round], self)
        if name == "item":
            return lambda: self
        if name.startswith("_") or name in ("dtype", "shape", "ndim", "size"):
            raise AttributeError(f"A reduction's stand-in has no {name!r}")
        self.tape.refuse(f"it uses `.{name}` of a reduction")


class Column(StandIn):
    ndim = 1

    def __init__(self, tape: Tape, part: int, values: Array) -> None:
        self.tape, self.part, self.values, self.table = tape, part, values, tape.tables[part]
        tape.issued.append(ref(self))

    @cached_property
    def numbers(self) -> Array:
        if self.values.dtype.kind not in "biu" and self.values.dtype not in (
            np.float32,
            np.float64,
        ):
            self.tape.refuse(f"it reduces values of type {self.values.dtype}")
        numbers = self.values.astype(np.float64, copy=False)
        self.low, self.high = numbers.min(), numbers.max()
        if not -np.inf < self.low <= self.high < np.inf:
            self.tape.refuse("it reduces values that are NaN or infinite")
        if self.values.dtype.kind != "f" and max(-self.low, self.high) > 2**53:
            self.tape.refuse("it reduces integers too large for float64")
        return numbers

    @cached_property
    def centre(self) -> float:
        """A typical value, about which sums do not cancel."""
        return float(typical_values(self.numbers[None])[0])

    @cached_property
    def sorted(self) -> Sorted:
        return Sorted(self.numbers)

    @property
    def size(self) -> Value:
        return self.reduction(lambda reduced: reduced.count * 1.0)

    @property
    def shape(self) -> tuple[Value]:
        return (self.size,)

    def reduction(self, formula: Callable[[Reduced], Any]) -> Value:
        return self.tape.record(formula, self.part)

    def astype(self, dtype: Any) -> Any:
        return self.apply(lambda values: values.astype(dtype), self)

    def __getattr__(self, name: str) -> Any:
        if name in ("sum", "mean", "var", "std", "clip", "round", "dot"):
            return partial(RULES[vars(np)[name]], self)
        if name.startswith("_"):
            raise AttributeError(name)
        self.tape.refuse(f"it uses `.{name}` of a sample")

    __getitem__ = __setitem__ = __iter__ = _refusing("it indexes a sample")
    __array__ = _refusing("it passes a sample to a function that the tracer does not know")
    __len__ = _refusing("it takes `len` of a sample in an inner function; `.size` would compile")

    def __matmul__(self, other: Any) -> Any:
        return RULES[np.dot](self, other)
