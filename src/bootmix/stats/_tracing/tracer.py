"""Stand-ins that record what a statistic does to its samples.

A `Column` is elementwise work on one part's rows, done at once. A `Value` is a number for each
resample, worked out later from reductions, in the type that it would have in Python. An array of
those is a NumPy array of objects.
"""

import operator
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from numbers import Real
from typing import Any, NoReturn
from weakref import ref

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bootmix._core.arrays import Array
from bootmix.stats._reductions.joint import JointReductions, Reduced
from bootmix.stats._reductions.ranked import SortedColumn
from bootmix.stats._reductions.sums import fits_float64, typical_values
from bootmix.stats._resampling.bayesian import DirichletWeights

RULES: dict[Any, Callable[..., Any]] = {}  # for NumPy's functions; rules.py fills it in
PYTHON_NUMBERS = (bool, int, float)


class Untraceable(BaseException):
    """Not an Exception, so that the statistic's own `except` does not take it."""


class Slot(int):
    """The number of a step."""


def slots(items: Iterable[Any]) -> list[Any]:
    return [item.slot if isinstance(item, Value) else item for item in items]


class Tape:
    """The values in the order they were made, each as a function and its inputs."""

    def __init__(self, by_part: list[JointReductions]) -> None:
        self.by_part, self.refusal = by_part, ""
        self.doubt = ""  # why a finished trace may differ from the function on some resample
        self.has_python_truths = False
        self.steps: list[tuple[Callable[..., Any], Any]] = []
        self.issued: list[ref[Value | Column]] = []  # to find those that the statistic stores

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise Untraceable

    def record(self, function: Callable[..., Any], inputs: Any, kind: type) -> "Value":
        """`inputs` are values and constants, or the part whose reductions it reads."""
        self.steps.append((function, inputs if isinstance(inputs, int) else slots(inputs)))
        self.has_python_truths |= kind is bool
        return Value(self, len(self.steps) - 1, kind)

    def record_numpy(self, function: Callable[..., Any], inputs: tuple[Any, ...]) -> "Value":
        """NumPy converts a Python number to the type of the NumPy numbers that it meets."""
        examples = list(map(example_of, inputs))
        if any(isinstance(x, Value) and x.kind in PYTHON_NUMBERS for x in inputs):
            common = np.result_type(*examples).type
            inputs = tuple(
                x.converted(common) if isinstance(x, Value) and x.kind in PYTHON_NUMBERS else x
                for x in inputs
            )
        return self.record(function, inputs, np.asarray(function(*examples)).dtype.type)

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


def example_of(thing: Any) -> Any:
    """A real array or number of the type that a stand-in stands for. Anything else is itself."""
    if isinstance(thing, Column):
        return np.ones(4, thing.values.dtype)
    return thing.kind(1) if isinstance(thing, Value) else thing


def typed(
    rule: Callable[..., Any], original: Callable[..., Any], *args: Any, **options: Any
) -> Any:
    """Apply a reduction's rule, which works in float64, and give the result the original's type."""
    result = rule(*args, **options)
    columns = [x for x in (*args, *options.values()) if isinstance(x, Column)]
    if original is not np.count_nonzero and all(x.values.dtype == np.float64 for x in columns):
        return result
    example = original(*map(example_of, args), **{k: example_of(v) for k, v in options.items()})
    example = example[0] if isinstance(example, tuple) else example
    kind = example.dtype.type if isinstance(example, np.ndarray) else type(example)
    if isinstance(
        columns[0].reductions.resampler, DirichletWeights
    ):  # whose weighted counts are not whole
        return result
    if not issubclass(kind, float | np.floating):
        largest = np.prod([max(1, np.abs(x.numbers).max()) for x in columns])
        if (
            original is not np.count_nonzero
            and largest * columns[0].reductions.resampler.most_rows > 2**52
        ):
            columns[0].tape.doubt = "its integer sums can be too large for float64 to hold exactly"
    convert = np.frompyfunc(lambda value: value.converted(kind), 1, 1)
    if isinstance(result, tuple):
        return type(result)(*(value.converted(kind) for value in result))
    return result.converted(kind) if isinstance(result, Value) else convert(result)


def _convert(kind: type, values: Any) -> Any:
    """Python's ints have no limit, so they are held as floats. NumPy's wrap round."""
    if issubclass(kind, np.integer):
        values = np.asarray(values).astype(np.int64)
    return np.asarray(values).astype(float if kind is int else kind)


def _refusing(name: str, reason: str) -> Callable[..., Any]:
    """The special method `name`, which ends a trace."""
    return lambda self, *args, **options: (
        self.tape.refuse(reason)
        if self._actual is None
        else getattr(self._actual, name)(*args, **options)
    )


def _has_outlived_trace(thing: Any) -> bool:
    return isinstance(thing, StandIn) and thing._actual is not None


class StandIn(NDArrayOperatorsMixin):
    """One that outlives its trace, as in a log of the statistic's calls, acts as its value."""

    tape: Tape
    _actual: Any = None  # what it stood for on the data

    def settle(self, actual: Any) -> None:
        self._actual = actual

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(map(_has_outlived_trace, inputs)):
            options.pop("out", None)
            return getattr(ufunc, method)(
                *(x._actual if _has_outlived_trace(x) else x for x in inputs), **options
            )
        if method != "__call__" or ufunc.signature or ufunc.nout > 1:
            self.tape.refuse(f"it calls {ufunc.__name__}.{method}".removesuffix(".__call__"))
        target = options.pop("out", None)
        # `total += 1` only rebinds a number, but `x += 1` changes an array that others may hold.
        if options or (target and not isinstance(target[0], Value)):
            self.tape.refuse(f"it works in place, or passes options to {ufunc.__name__}")
        return self.apply(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if self._actual is not None:
            return np.empty(0).__array_function__(function, (np.ndarray,), args, options)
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
                return self.tape.record_numpy(function, inputs)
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
        return self.tape.record_numpy(function, inputs)

    __bool__ = _refusing("__bool__", "it branches on a value")
    __float__, __int__, __index__, __round__ = (
        _refusing(f"__{name}__", "it converts a value to a Python number")
        for name in ("float", "int", "index", "round")
    )
    __str__ = _refusing("__str__", "it turns a value into text")
    __format__ = _refusing("__format__", "it turns a value into text")

    def __repr__(self) -> str:
        """It does not end the trace, because debuggers call it."""
        if self._actual is not None:
            return repr(self._actual)
        self.tape.doubt = "it turns a value into text"
        return f"<traced {type(self).__name__.lower()}>"


class Value(StandIn):
    """`kind` is the type of the number that it stands for: one of NumPy's, or one of Python's."""

    def __init__(self, tape: Tape, number: int, kind: type) -> None:
        self.tape, self.slot, self.kind = tape, Slot(number), kind
        tape.issued.append(ref(self))

    def converted(self, kind: type) -> "Value":
        if kind is self.kind:
            return self
        return self.tape.record(partial(_convert, kind), (self,), kind)

    def __getattr__(self, name: str) -> Any:
        """On an array of objects, `np.sqrt` calls each one's `sqrt`."""
        if self._actual is not None:
            return getattr(self._actual, name)
        if isinstance(ufunc := vars(np).get(name), np.ufunc):
            return partial(self.apply, ufunc, self)
        if name == "round":
            return partial(RULES[np.round], self)
        if name == "item":
            return lambda: self.converted(type(self.kind(1).item()))
        if name.startswith("_") or name in ("dtype", "shape", "ndim", "size"):
            raise AttributeError(f"A reduction's stand-in has no {name!r}")
        self.tape.refuse(f"it uses `.{name}` of a reduction")


def _python_operator(name: str, function: Callable[..., Any], reflected: bool) -> Any:
    """An operator on Python's own numbers, such as `len(x) - 1`, follows Python's rules."""
    numpys = getattr(NDArrayOperatorsMixin, name)

    def method(self: Value, *other: Any) -> Any:
        operands = (*other, self) if reflected else (self, *other)
        kinds = [x.kind if isinstance(x, Value) else type(x) for x in operands]
        if any(map(_has_outlived_trace, operands)) or not all(
            kind in PYTHON_NUMBERS for kind in kinds
        ):
            return numpys(self, *other)
        kind = type(function(*map(example_of, operands)))
        if function is operator.pow and isinstance(operands[1], Value):
            kind = float  # as it is for a negative exponent
        if kind is not bool:  # Python counts True as 1
            operands = tuple(
                x.converted(int) if isinstance(x, Value) and x.kind is bool else x for x in operands
            )
        return self.tape.record(function, operands, kind)

    return method


for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():  # noqa: SIM905
    _function = getattr(operator, f"__{_name}__")
    for _prefix in ("", "i", "r"):  # `total += 1` makes a new number, as `total + 1` does
        _method = _python_operator(f"__{_prefix.strip('i')}{_name}__", _function, _prefix == "r")
        setattr(Value, f"__{_prefix}{_name}__", _method)
for _name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "abs", "invert"):
    setattr(
        Value, f"__{_name}__", _python_operator(f"__{_name}__", getattr(operator, _name), False)
    )


class Column(StandIn):
    ndim = 1

    def __init__(self, tape: Tape, part: int, values: Array) -> None:
        self.tape, self.part, self.values, self.reductions = tape, part, values, tape.by_part[part]
        tape.issued.append(ref(self))

    @cached_property
    def numbers(self) -> Array:
        if not fits_float64(self.values):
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
    def sorted(self) -> SortedColumn:
        return SortedColumn(self.numbers)

    @property
    def size(self) -> Any:
        if self._actual is not None:
            return self._actual.size
        return self.tape.record(lambda reduced: np.float64(reduced.count), self.part, int)

    @property
    def shape(self) -> tuple[Value]:
        return (self.size,)

    def reduction(self, formula: Callable[[Reduced], Any]) -> Value:
        return self.tape.record(formula, self.part, np.float64)

    def __getattr__(self, name: str) -> Any:
        if self._actual is not None:
            return getattr(self._actual, name)
        if name == "astype":
            return lambda dtype: self.apply(lambda values: values.astype(dtype), self)
        if name in ("sum", "mean", "var", "std", "clip", "round", "dot"):
            return partial(RULES[vars(np)[name]], self)
        if name.startswith("_"):
            raise AttributeError(name)
        self.tape.refuse(f"it uses `.{name}` of a sample")

    __getitem__, __setitem__, __iter__ = (
        _refusing(f"__{name}__", "it indexes a sample") for name in ("getitem", "setitem", "iter")
    )
    __array__ = _refusing(
        "__array__", "it passes a sample to a function that the tracer does not know"
    )
    __len__ = _refusing(
        "__len__", "it takes `len` of a sample in an inner function; `.size` would compile"
    )

    def __matmul__(self, other: Any) -> Any:
        return np.dot(self, other)
