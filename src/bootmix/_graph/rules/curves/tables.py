"""Find where points lie among knots, and look up rows of a table there.

Whatever is known is worked out by NumPy at once, so known points among known knots cost nothing.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import SHORT, NodeArray, lengthened, of_nodes, shortened
from bootmix._graph.recorder.recording import Recording, current, graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.arrays.terms import Term, clipped, where

T = TypeVar("T")
FEW_CUTS = 6  # comparing with each of these is quicker than a search
MOST_CELLS = 2**15
OUTSIDE = "it interpolates outside the range of the knots"
_READ: WeakKeyDictionary[Recording, dict[int, tuple[Any, Any]]] = WeakKeyDictionary()


class Interpolator(Opaque):
    """The base of what stands in for one of SciPy's interpolators."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            refuse(f"it sets `.{name}` of an interpolator")
        super().__setattr__(name, value)


def read_once(read: Callable[[Any], T], known: Any) -> T:
    """What `read` makes of a library's object, which a function may call many times."""
    if not type(known).__module__.startswith(("scipy.", "numpy.")):
        refuse(f"it calls a `{type(known).__name__}`, which may differ from its base class")
    found = _READ.setdefault(current.get(), {})
    if id(known) not in found:
        found[id(known)] = known, read(known)
    return found[id(known)][1]


def known_methods(kind: str, read: Callable[[Any], Interpolator], *names: str) -> None:
    """Record methods of a class of `scipy.interpolate` by those of what `read` makes of it."""

    def method(name: str, known: Any, /, *args: Any, **options: Any) -> Any:
        return getattr(read_once(read, known), name)(*args, **options)

    for name in names:
        rule(f"scipy.interpolate.{kind}.{name}")(partial(method, name))


def read_only(array: Any) -> StandIn:
    """For an array of a library's object, which the graph can then hold without a copy."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return StandIn(view, np.ndarray)


def floats(x: Any) -> Any:
    """In float64, as it is at this moment."""
    x = numbers(x)
    value = astype(x, FLOAT, copy=False).value
    if isinstance(value, NodeArray):
        return StandIn(value, np.ndarray)
    return read_only(value.copy() if value is x.value and value.flags.writeable else value)


def trailing(x: Any, count: int) -> Any:
    """With that many axes added, so that it broadcasts against values that are vectors."""
    return lift(x)[(..., *[None] * count)] if count and np.ndim(x) else x


def replaced(values: Any, mask: Any, other: Any) -> Any:
    is_never = not is_computed(mask) and not np.any(unwrap(mask))
    return values if is_never else np.where(mask, other, values)


def moved_first(values: StandIn, axis: int) -> Any:
    return np.moveaxis(values, axis, 0) if axis % values.ndim else values  # type: ignore[type-var]


def as_result(values: Any, ndim: int = 0, axis: int = 0) -> StandIn:
    """An array of its own, in which the first `ndim` axes, those of the points, start at `axis`."""
    if ndim and axis:
        values = np.moveaxis(values, range(ndim), range(axis, axis + ndim))
    value = lift(values).value
    return StandIn(value if isinstance(value, NodeArray) else value.copy(), np.ndarray)


def require_finite(*arrays: Any) -> None:
    for one in arrays:
        require_all(np.isfinite(one), "a value is not finite")


def require_no_infinity(x: Any) -> None:
    """Whether a polynomial is infinite or NaN there depends on how it is evaluated."""
    require_all(abs(x) != np.inf, "it evaluates a polynomial at infinity")


def _by_comparing(cuts: list[Node], side: str, query: Node) -> Node:
    found: Any = len(cuts)
    for cut in map(Term, cuts):  # counted down, so that NaN comes last
        found = found - (Term(query) < cut if side == "right" else Term(query) <= cut)
    return found.node


def _by_cells(cuts: Array, side: str) -> Callable[[Node], Node] | None:
    """Arithmetic finds a point's cell in an even grid, so fine that no cell holds two cuts."""
    g, gap = graph(), np.diff(cuts).min()
    if not 0 <= (cuts[-1] - cuts[0]) / gap < max(MOST_CELLS, 2 * len(cuts)):
        return None
    origin, scale = cuts[0] - gap / 2, (1 + 1e-9) / gap
    cells = np.floor((cuts - origin) * scale)
    if not (np.diff(cells) > 0).all():
        return None
    before = np.searchsorted(cells, np.arange(cells[-1] + 1)).astype(FLOAT)
    column, is_even = g.column(cuts.copy()), len(before) == len(cuts)

    def search(query: Node) -> Node:
        x = Term(query)
        cell = np.floor(clipped((x - origin) * scale, 0, cells[-1]))
        cell = where(x.equals(x), cell, cells[-1])
        count = cell if is_even else Term(g.take(g.column(before), cell.node))
        cut = Term(g.take(column, count.node))
        return (count + ~(x < cut if side == "right" else x <= cut)).node

    return search


def position(cuts: Any, x: Any, side: str = "right") -> Any:
    """`np.searchsorted` in float64, among cuts that are in order."""
    g, cuts, x = graph(), lift(cuts), lift(x)
    if not is_computed((cuts, x)):
        return lift(np.searchsorted(cuts.value, x.value, side).astype(FLOAT))  # type: ignore[call-overload]
    search: Any = None
    if not is_computed(cuts.size) and cuts.size <= FEW_CUTS:
        if not cuts.size:
            return lift(np.zeros(()))
        search = partial(_by_comparing, list(shortened(cuts.node_array).nodes), side)
    elif current.get().of_parameters and not is_computed(cuts):
        search = _by_cells(cuts.value, side)
    search = search or (lambda query: g.cast(g.searchsorted(cuts.node, query, side), FLOAT))
    return StandIn(x.node_array.map(search))


class Table:
    """Indexing it picks along the first axis, by positions that are in range, of any type.

    The result's long axis is that of the positions, or else the table's last, as for spectra.
    """

    def __init__(self, values: Any) -> None:
        self.values = lift(values)

    @cached_property
    def _columns(self) -> Array:
        return lengthened(self.values.value, 0).nodes[0, ...]

    @cached_property
    def _flat(self) -> Node:
        if isinstance(value := self.values.value, NodeArray):
            return graph().concatenate(list(value.nodes.flat))
        return read_only(value.flatten() if value.flags.writeable else value.ravel()).node

    def __getitem__(self, index: Any) -> Any:
        g, index, value = graph(), lift(index), self.values.value
        if not is_computed((self.values, index)):
            return lift(value[index.value.astype(np.intp)])
        places, shape = index.node_array, self.values.shape[1:]
        has_rows = not isinstance(value, NodeArray) or value.lengths[-1]
        if shape and has_rows and shape[-1] > SHORT and shape[-1] >= index.size:
            places, length = shortened(places), g.constant(shape[-1])
            starts = range(0, math.prod(shape), shape[-1])
            firsts = [g.multiply(place, math.prod(shape)) for place in places.nodes.flat]
            nodes = [g.slice(self._flat, g.plus(x, at), length) for x in firsts for at in starts]
            sizes = (*places.nodes.shape, *shape[:-1], 1)
            return StandIn(of_nodes(nodes, sizes, [*[None] * (len(sizes) - 1), length]))
        nodes = [g.take(x, place) for place in places.nodes.flat for x in self._columns.flat]
        lengths = (*places.lengths, *[None] * len(shape))
        return StandIn(of_nodes(nodes, (*places.nodes.shape, *self._columns.shape), lengths))
