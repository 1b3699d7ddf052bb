"""What the rules for NumPy share: work on the data's own rows, on short axes, and for pandas."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import METHODS, Rule, Wrapper, is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import NodeArray, of_nodes, picked, sources
from bootmix._graph.recorder.recording import graph, refuse, require
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.creation import asarray


def on_data(function: Callable[..., Any], a: StandIn, *args: Any, **options: Any) -> StandIn | None:
    """If `a` is only rows of the data, apply to the data a real function that keeps its axes."""
    if is_computed((args, options)) or not (found := sources(a.value)):
        return None
    array, axis, rows = found
    return StandIn(picked(function(array, *unwrap(args), **unwrap(options)), axis, rows))


def require_all(truths: Any, reason: str) -> None:
    truths = lift(truths)
    require(lift(truths.all() if truths.ndim else truths).node, reason)


def unlabelled(a: Any) -> StandIn:
    """For a function that would give a Series back, where a rule gives an array."""
    if isinstance(a, Wrapper) and a._outranks_arrays:
        refuse("it passes values with labels")
    return asarray(a)


def at(a: StandIn, axis: int, item: Any) -> Any:
    return a[(*[slice(None)] * axis, item)]


def is_across(a: StandIn, axis: int) -> bool:
    """Whether the axis is a short one, which runs across columns."""
    value = a.value
    return isinstance(value, NodeArray) and bool(value.long_axes) and not value.lengths[axis]


def across(a: StandIn, axis: int, function: Callable[[list[Node]], list[Node]]) -> StandIn:
    """Apply a function to each list of the nodes along a short axis."""
    node_array = a.node_array
    moved = np.moveaxis(node_array.nodes, axis, -1)
    nodes = [x for row in moved.reshape(-1, moved.shape[-1]) for x in function(list(row))]
    shape = [*moved.shape[:-1], len(nodes) // math.prod(moved.shape[:-1])]
    found = of_nodes(nodes, shape, node_array.lengths)
    return StandIn(found._replace(nodes=np.moveaxis(found.nodes, -1, axis)))


def last(x: Node) -> Node:
    assert x.length
    return graph().take(x, graph().plus(x.length, -1))


def with_method(*functions: Any, tables: bool = False) -> Callable[[Rule], Rule]:
    """As `rule`, for functions that NumPy hands to the method of the same name.

    That matters for a Series, whose methods skip NaN and keep the index. A DataFrame's method has
    another default axis, so it is called only if `tables` says that there is no axis.
    """
    name = functions[0].__name__

    def register(recorder: Rule) -> Rule:
        def dispatch(a: Any, *args: Any, **options: Any) -> Any:
            if not (isinstance(a, Wrapper) and a._outranks_arrays):
                return recorder(a, *args, **options)
            if not tables and lift(a).ndim > 1:
                refuse(f"it passes a table with labels to `{name}`")
            return getattr(a, name)(*args, **options)

        rule(*functions)(dispatch)
        METHODS[name] = recorder
        return recorder

    return register
