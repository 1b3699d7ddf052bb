"""What libraries return besides arrays: tuples with named parts, and values worked out on use."""

import operator
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import Wrapper, call
from bootmix._graph.recorder.recording import refuse, require
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.creation import stack


class Opaque(Wrapper):
    """A computed object whose type cannot be tested."""

    def _is_computed(self) -> bool:
        return True

    def _example(self) -> Any:
        refuse("it tests the type of a library's result")

    def _as_array(self) -> Any:
        refuse("it makes an array of a library's result")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"it uses `.{name}` of a library's result")

    def __eq__(self, other: object) -> Any:
        refuse("it compares a library's result")


class Deferred(Opaque):
    """Acts as the array that `make` gives, which is called only if it is used.

    So a part of a result that is unpacked and then ignored costs nothing and requires nothing.
    """

    _outranks_arrays = True

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = cache(make)

    def _as_array(self) -> Any:
        return self._make()

    def _derived(self, value: Any) -> Any:
        """What the user's code gets for a value that is computed from this one."""
        return value

    def _apply(self, function: Any, *args: Any, **options: Any) -> Any:
        arrays = [x._as_array() if isinstance(x, Deferred) else x for x in args]
        return self._derived(function(*arrays, **options))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._as_array(), name)
        return partial(self._apply, found) if callable(found) else self._derived(found)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self._apply(getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call(function, args, options)

    def __bool__(self) -> bool:
        return bool(self._as_array())

    def __iter__(self) -> Iterator[Any]:
        return map(self._derived, self._as_array())


def _operator(function: Any, reflected: bool = False) -> Any:
    def method(self: Deferred, *other: Any) -> Any:
        return self._apply(function, *((*other, self) if reflected else (self, *other)))

    return method


for _name in ("add", "sub", "mul", "truediv", "pow", "and", "or"):
    setattr(Deferred, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(Deferred, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), True))
    setattr(Deferred, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__")))
for _name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "abs", "invert", "getitem"):
    setattr(Deferred, f"__{_name}__", _operator(getattr(operator, _name)))


class Masked(Deferred):
    """A masked array with nothing masked. NumPy would mask what is not finite, so none may be."""

    def _derived(self, value: Any) -> Any:
        if type(value) is not StandIn or not value.ndim:
            return value
        if value.dtype.kind == "f":
            require(lift(np.isfinite(value).all()).node, "a masked array has an invalid value")
        return Masked(lambda: value)


def unavailable(what: str) -> Deferred:
    return Deferred(lambda: refuse(f"it uses {what}, which does not compile"))


class Result(Opaque):
    """A tuple of the `fields`. Each part is made by its function when it is first read.

    Those that are `costly` add conditions or cannot be computed, so unpacking defers them.
    """

    def __init__(self, fields: str, parts: dict[str, Callable[[], Any]], costly: str = "") -> None:
        self._fields, self._parts, self._costly = tuple(fields.split()), parts, costly.split()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._parts:
            return super().__getattr__(name)
        vars(self)[name] = found = self._parts[name]()
        return found

    def __getitem__(self, key: Any) -> Any:
        return tuple(self)[key] if type(key) is slice else getattr(self, self._fields[key])

    def __iter__(self) -> Iterator[Any]:
        for name in self._fields:
            read = partial(getattr, self, name)
            yield Deferred(read) if name in self._costly else read()

    def _as_array(self) -> StandIn:
        return stack([getattr(self, name) for name in self._fields])
