"""The stand-in for an array or a number. All that it can do, it does by looking up a rule."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, Graph, result_type
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import METHODS, NAMED_RULES, PROPERTIES, RULES, Wrapper, call
from bootmix._graph.recorder.catalogue import code_of, item_of
from bootmix._graph.recorder.drafts import Draft
from bootmix._graph.recorder.node_arrays import (
    NodeArray,
    Value,
    as_node_array,
    coded,
    fixed_shape,
    lengthened,
    of_node,
    shortened,
)
from bootmix._graph.recorder.recording import Recording, current, exact, guard, refuse

PYTHON_NUMBERS = bool, int, float
STALE_VIEW = "it uses a view of an array that it has since changed"
# The known arrays that were given computed values, by the id of the array that owns their memory.
_OVERWRITTEN: WeakKeyDictionary[Recording, defaultdict[int, list[Array]]] = WeakKeyDictionary()


def _owner(array: Any) -> int:
    while (base := getattr(array, "base", None)) is not None:
        array = base
    return id(array)


class Link(NamedTuple):
    """How a view follows from its base, and how the base takes in the view's items."""

    read: Callable[[Any], Any]
    write: Callable[[Any, Any], None]


class StandIn(Wrapper):
    """`kind` is the type that it stands for: `np.ndarray`, `np.generic` or one of Python's numbers.

    Python's ints have no limit, so their nodes are float64.
    """

    __slots__ = ("_base", "_link", "_number", "_value", "_version", "kind")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Value | Node | Draft, kind: type | None = None) -> None:
        held: Any = value
        if type(held) is Node:
            number = None if held.length else held
            held = held if number else of_node(held)
        else:
            number = held.nodes.item() if type(held) is NodeArray and not held.lengths else None
        self._value: Any = held  # the node of a number is made an array only when that is needed
        self.kind: type = kind or (np.generic if number or not held.ndim else np.ndarray)
        self._number = number if number and number.dtype is FLOAT else None
        self._base: StandIn | None = None
        self._version = 0

    def as_view_of(self, base: "StandIn", link: Link | None = None) -> "StandIn":
        """Note that it may share memory with `base`.

        Without a `link`, it cannot be changed, nor read once the base has changed.
        """
        if self.kind is np.ndarray and self is not base:
            known = base._current()
            if type(known) is np.ndarray and known.flags.writeable and self._is_computed():
                # NumPy would change the known array in place without this view seeing it.
                base.overwrite(as_node_array(known))
            self._base, self._link, self._version = base, link, base._stamp()
        return self

    @property
    def is_view(self) -> bool:
        return self._base is not None

    def _current(self) -> Any:
        """What it holds, after any change to the array of which it is a view."""
        base = self._base
        if base is not None and type(self._value) is not Draft and base._stamp() != self._version:
            if self._link is None:
                refuse(STALE_VIEW)
            self._value, self._version = self._link.read(base)._current(), base._stamp()
        held = self._value
        if type(held) is np.ndarray and (overwritten := _OVERWRITTEN.get(current.get())):
            for other in overwritten.get(_owner(held), ()):
                if np.may_share_memory(held, other):
                    refuse(STALE_VIEW)
        return held

    def _stamp(self) -> int:
        """It grows with every change."""
        return held.clock[0] if type(held := self._current()) is Draft else self._version

    @property
    def value(self) -> Value:
        """Its nodes, or its array if that depends on no input."""
        if type(held := self._value) is NodeArray and self._base is None:
            return held
        if type(held := self._current()) is Node:
            held = self._value = of_node(held)
        return held.value if type(held) is Draft else held

    @property
    def draft(self) -> Draft | None:
        return held if type(held := self._current()) is Draft else None

    @property
    def fixed_shape(self) -> tuple[int, ...] | None:
        return draft.codes.shape if (draft := self.draft) else fixed_shape(self.value)

    @property
    def codes(self) -> Array:
        """Of the items of a fixed array. They must not be changed."""
        return draft.codes if (draft := self.draft) else coded(self.value)

    def overwrite(self, value: Value | Draft) -> None:
        """Change it in place, and with it the array of which it is a view."""
        if isinstance(old := self._current(), np.ndarray) and not old.flags.writeable:
            refuse("it changes an array that is not its own")
        if type(old) is Draft:
            old.overwrite(value.value if isinstance(value, Draft) else value)
        elif self._base is not None:
            if self._link is None:
                refuse("it changes an array through a view")
            self._link.write(self._base, StandIn(value))
        else:
            if isinstance(old, np.ndarray):
                _OVERWRITTEN.setdefault(current.get(), defaultdict(list))[_owner(old)].append(old)
            self._value, self._version = value, self._version + 1
            if isinstance(value, Draft):
                value.clock[0] = self._version

    @property
    def node_array(self) -> NodeArray:
        return as_node_array(self.value)

    @property
    def node(self) -> Node:
        """Of a number, or of an array of one dimension."""
        if type(self._value) is Node and self._base is None:
            return self._value
        value = self.value
        if type(value) is NodeArray and all(value.lengths) and len(value.lengths) < 2:
            return value.nodes.item()
        if value.ndim > 1:
            refuse(f"it passes an array of {value.ndim} dimensions where one is supported")
        return (lengthened(value, 0) if value.ndim else as_node_array(value)).nodes.item()

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return 0 if type(self._value) is Node else self._value.ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        if type(self._value) is Draft:
            return self._value.codes.shape
        return tuple([size if type(size) is int else count(size) for size in self.value.shape])  # type: ignore[arg-type]

    @property
    def size(self) -> Any:
        first, *others = self.shape or (1,)
        for size in others:
            first = first * size
        return first

    def _is_computed(self) -> bool:
        return isinstance(self._current(), NodeArray | Node | Draft)

    def _original(self) -> Any:
        known: Any = self.value
        if self.kind is np.ndarray:
            return known
        return known[()] if self.kind is np.generic else self.kind(known)

    def _example(self) -> Any:
        if self.kind in PYTHON_NUMBERS:
            return self.kind(1)
        array = np.ones([1] * self.ndim, self.dtype)
        return array if self.kind is np.ndarray else array[()]

    def _as_array(self) -> "StandIn":
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.kind, name):
            raise AttributeError(f"'{self.kind.__name__}' object has no attribute '{name}'")
        if name in PROPERTIES:
            return call(operator.attrgetter(name), (self,), {}, PROPERTIES[name], f".{name}")
        if not callable(getattr(self.kind, name)):
            refuse(f"it uses `.{name}`")
        return partial(_call_method, name, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if (
            method == "__call__"
            and not options
            and (found := of_numbers(ufunc, inputs)) is not None
        ):
            return found
        if any(isinstance(one, Wrapper) and one._outranks_arrays for one in inputs):
            return NotImplemented
        if method == "__call__":
            return call(ufunc, inputs, options)
        rule = RULES.get(getattr(np.ufunc, method))
        name = f"{ufunc.__name__}.{method}"
        return call(getattr(ufunc, method), inputs, options, rule and partial(rule, ufunc), name)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call(function, args, options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self._is_computed():
            refuse("it passes a computed array to code that cannot be followed")
        return np.array(self.value, dtype)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int or type(key) is np.intp:  # as in a loop, which must be quick
            held = self._current()
            if type(held) is Draft:
                if held.ndim == 1:
                    return StandIn(item_of(current.get().graph, held.codes.item(key)))
            elif type(held) is NodeArray:
                if held.lengths == (None,):
                    return StandIn(held.nodes[key])
            elif type(held) is np.ndarray and held.ndim == 1 and held.dtype.kind in "biuf":
                return held[key]
        return RULES[operator.getitem](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        held = self._value
        is_item = type(held) is Draft and type(key) is int and held.dtype is FLOAT
        if is_item and (number := double(g := current.get().graph, value)):
            held.write(key, code_of(g, number))
        else:
            RULES[operator.setitem](self, key, value)

    def __copy__(self) -> "StandIn":
        value = self.value
        return StandIn(value if isinstance(value, NodeArray) else value.copy(), self.kind)

    def __deepcopy__(self, memo: Any) -> "StandIn":
        return self.__copy__()

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool((self == item).any())

    def __bool__(self) -> bool:
        if not self._is_computed():
            return bool(self.value)
        return guard(shortened(self.node_array).nodes.item() if self.ndim else self.node)

    def __index__(self) -> int:
        if self.ndim or not (self.kind in (int, bool) or self.dtype.kind in "iu"):
            raise TypeError("only integers can be converted to an index")
        return exact(self.node)

    def _as_python(self, convert: Callable[..., Any], *options: Any) -> Any:
        if self._is_computed():
            refuse(f"it passes a computed value to `{convert.__name__}` where that is not followed")
        return convert(self.value, *options)

    def __float__(self) -> float:
        return self._as_python(float)

    def __int__(self) -> int:
        return self._as_python(int)

    def __str__(self) -> str:
        return self._as_python(str)

    def __format__(self, spec: str) -> str:
        return self._as_python(format, spec)

    def __repr__(self) -> str:
        """It does not end the recording, because debuggers call it."""
        return f"<recorded {self.kind.__name__}>"

    if TYPE_CHECKING:  # the operators are set below, in a loop

        def _binary(self, other: Any) -> Any: ...
        def __neg__(self) -> Any: ...
        def __eq__(self, other: object) -> Any: ...
        def __ne__(self, other: object) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _binary
        __rfloordiv__ = __rmod__ = _binary
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __matmul__ = __and__ = __or__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = _binary
        __abs__ = __invert__ = __neg__

    def __round__(self, digits: Any = None) -> Any:
        return RULES[round](self, digits)


def _call_method(name: str, x: StandIn, *args: Any, **options: Any) -> Any:
    def method(array: Any, *args: Any, **options: Any) -> Any:
        return getattr(array, name)(*args, **options)

    return call(method, (x, *args), options, METHODS.get(name, False), f".{name}")


def _operator(function: Any, reflected: bool = False) -> Any:
    def method(self: StandIn, *other: Any) -> Any:
        return RULES[operator](function, *((*other, self) if reflected else (self, *other)))

    return method


for _name in "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split():  # noqa: SIM905
    setattr(StandIn, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(StandIn, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), True))
    setattr(StandIn, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__")))
for _name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "abs", "invert"):
    setattr(StandIn, f"__{_name}__", _operator(getattr(operator, _name)))


def double(g: Graph, x: Any) -> Node | None:
    """The node of a number that acts as a float64 beside one. None for anything else."""
    kind = type(x)
    if kind is StandIn:
        return x._number if x.kind is np.generic or x.kind is float else None
    if kind is float or kind is np.float64 or (kind is int and -(2**53) < x < 2**53):
        return g.constant(x)
    return None


def _quick_operator(name: str, ufunc: np.ufunc, reflected: bool) -> Any:
    """Most operations in a loop are on float64 numbers, which need no rule."""
    general, op = getattr(StandIn, name), ops.of_ufunc(ufunc)
    dtype = result_type(ufunc, FLOAT, FLOAT)

    def method(self: StandIn, other: Any) -> Any:
        a, kind = self._number, self.kind
        if a is None or not (kind is np.generic or kind is float):
            return general(self, other)
        if (b := double(g := current.get().graph, other)) is None:
            return general(self, other)
        if reflected:
            a, b = b, a
        if kind is float:
            if type(other) is np.float64 or (type(other) is StandIn and other.kind is np.generic):
                kind = np.generic
            elif dtype is BOOL or (op is ops.DIVIDE and not b.value):  # where Python differs
                return general(self, other)
        return StandIn(g.multiply(a, b) if op is ops.MULTIPLY else g.node(op, (a, b), dtype), kind)

    return method


for _name, _ufunc in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
}.items():
    for _method in (f"__{_name}__", f"__r{_name}__", f"__i{_name}__"):
        setattr(StandIn, _method, _quick_operator(_method, _ufunc, _method[2] == "r"))
for _name, _ufunc in {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}.items():
    setattr(StandIn, f"__{_name}__", _quick_operator(f"__{_name}__", _ufunc, False))


@cache
def _is_on_doubles(ufunc: np.ufunc) -> bool:
    """Whether it has a loop for float64, and no rule of its own."""
    is_plain = ufunc not in RULES and ufunc.__name__ not in NAMED_RULES and ufunc is not np.power
    return is_plain and not ufunc.signature and f"{'d' * ufunc.nin}->d" in ufunc.types


def of_numbers(ufunc: np.ufunc, inputs: Sequence[Any]) -> StandIn | None:
    """The quick way to record a ufunc of float64 numbers that depend on parameters."""
    recording = current.get()
    if not (recording.of_parameters and len(inputs) == ufunc.nin and _is_on_doubles(ufunc)):
        return None
    if not any(type(x) is StandIn and x._number for x in inputs):
        return None
    g = recording.graph
    nodes: Any = [double(g, x) for x in inputs]
    return None if None in nodes else StandIn(g.apply(ufunc, *nodes))


def count(node: Node) -> Any:
    """A whole number as one of Python's ints, as `len` gives."""
    assert node.dtype == FLOAT
    return int(node.value) if node.constant else StandIn(node, int)


def lift(thing: Any) -> StandIn:
    """What `np.asarray` would make of it, but a stand-in for a Python number stays one."""
    if type(thing) is StandIn:
        return thing
    if isinstance(thing, Wrapper):
        return thing._as_array()
    if isinstance(thing, list | tuple):
        return call(np.array, (thing,), {})
    if isinstance(thing, np.ma.MaskedArray | np.matrix):
        refuse(f"it computes with a `{type(thing).__name__}`")
    kind = type(thing) if type(thing) in PYTHON_NUMBERS else None
    return StandIn(np.asarray(thing), kind)
