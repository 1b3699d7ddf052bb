"""The methods of SciPy's distributions of one variable, plain or frozen."""

import sys
from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import elementwise
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import choose
from bootmix._graph.rules.arrays.axes import on_data, require_all
from bootmix._graph.rules.arrays.creation import asarray
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.scipy.distributions import bounded, discrete, positive, unbounded
from bootmix._graph.rules.scipy.distributions.formulas import Member, has_formula

FAMILIES = unbounded.FAMILIES | positive.FAMILIES | bounded.FAMILIES | discrete.FAMILIES
OF_VALUES = "cdf", "sf", "logcdf", "logsf", "pdf", "logpdf", "pmf", "logpmf"
SUMMARIES = "mean", "median", "var", "std"
METHODS = *OF_VALUES, *SUMMARIES, "ppf", "isf", "interval"
POINT_NAMES = {"ppf": "q", "isf": "q", "interval": "confidence", "pmf": "k", "logpmf": "k"}
ZERO, ONE = np.array(0.0), np.array(1.0)


def _is_discrete(dist: Any) -> bool:
    return isinstance(dist, sys.modules["scipy.stats"].rv_discrete)


def _by_formula(dist: Any, method: str, point: list[Any], parameters: list[Any]) -> Any:
    """None if the tables have no formula for it."""
    family, method = FAMILIES.get(dist.name), method.replace("pmf", "pdf")
    if family is None or not has_formula(family, method):
        return None
    is_discrete, is_log, side = _is_discrete(dist), "log" in method, method.removeprefix("log")

    def value(*nodes: Node) -> Node:
        member = Member(family, is_discrete, nodes[len(point) :])
        if method == "mean":
            return member.mean().node
        if method in ("ppf", "isf"):
            return member.quantile(nodes[0], method == "isf").node
        if side == "pdf":
            return member.density(nodes[0], is_log).node
        return member.tail(nodes[0], side, is_log).node

    return StandIn(elementwise(value, *(lift(x).value for x in (*point, *parameters))))


def _standard(dist: Any, method: str, point: list[Any], shapes: list[Any]) -> Any:
    """The method's value at a location of 0 and a scale of 1."""
    if not is_computed(given := [*point, *shapes]):
        return lift(getattr(dist, method)(*unwrap(given)))
    found = _by_formula(dist, method, point, [*shapes, ZERO, ONE])
    if found is None and point and not any(x.ndim for x in shapes):
        found = on_data(getattr(dist, method), *given)
    if found is None:
        name = f"scipy.stats.{dist.name}.{method}"
        refuse(f"`{name}` does not compile with a computed point or shape")
    return found


def _parameters(dist: Any, args: tuple[Any, ...], options: dict[str, Any]) -> list[Any]:
    """The shapes, the location and the scale, which is 1 for a discrete family."""
    own: Any = getattr(sys.modules["scipy.stats"], dist.name, None)
    if type(dist) is not type(own) or (dist.a, dist.b) != (own.a, own.b):
        refuse("it uses a distribution that is not one of SciPy's own")
    defaults = {"loc": ZERO} if _is_discrete(dist) else {"loc": ZERO, "scale": ONE}
    names = *(dist.shapes or "").replace(",", " ").split(), *defaults
    given = defaults | dict(zip(names, args, strict=False)) | options
    if len(args) > len(names) or set(given) != set(names) or set(names[: len(args)]) & set(options):
        refuse("its distribution's parameters are not valid")
    return [numbers(given[name]) for name in names] + [lift(ONE)] * _is_discrete(dist)


def _value(method: str, dist: Any, point: list[Any], parameters: list[Any]) -> Any:
    if method in OF_VALUES and (found := _by_formula(dist, method, point, parameters)) is not None:
        return found
    point = [asarray(x, FLOAT) for x in point]
    if method == "interval":
        require_all((point[0] >= 0) & (point[0] <= 1), "a confidence level is out of range")
        levels = (1 - point[0]) / 2, (1 + point[0]) / 2
        return tuple(_value("ppf", dist, [q], parameters) for q in levels)
    *shapes, loc, scale = parameters
    if is_computed(scale):
        require_all(scale != np.inf, "a distribution's scale is infinite")
        scale = choose(scale > 0, scale, np.nan)
    else:
        require_all((scale > 0) & (scale < np.inf), "a distribution's scale is out of range")
    if method in OF_VALUES:
        found = _standard(dist, method, [lift((point[0] - loc) / scale)], shapes)
        if method == "logpdf":
            return found - np.log(scale * np.float64(1))
        return found / scale if method == "pdf" else found
    if method == "median":
        method, point = "ppf", [lift(0.5)]
    found = _standard(dist, method, point, shapes) * scale
    if method in ("var", "std"):
        return (found * scale if method == "var" else found) + 0 * loc  # which passes on a NaN
    return found + loc


def _point(method: str, default: str, args: tuple[Any, ...], options: dict[str, Any]) -> list[Any]:
    """The method's first argument, unless it has none. It is taken out of the options."""
    if method in SUMMARIES:
        return []
    return [numbers(args[0] if args else options.pop(POINT_NAMES.get(method, default)))]


def _method(method: str, dist: Any, /, *args: Any, **options: Any) -> Any:
    point = _point(method, "k" if _is_discrete(dist) else "x", args, options)
    return _value(method, dist, point, _parameters(dist, args[len(point) :], options))


class Frozen(Opaque):
    def __init__(self, dist: Any, /, *args: Any, **options: Any) -> None:
        self._dist, self._parameters = dist, _parameters(dist, args, options)

    def __getattr__(self, name: str) -> Any:
        if name not in METHODS or not hasattr(self._dist, name):
            return super().__getattr__(name)
        return partial(self._call, name)

    def _call(self, method: str, /, *args: Any, **options: Any) -> Any:
        point = _point(method, "x", args, options)
        if options or len(args) > len(point):
            refuse("it gives parameters to a frozen distribution")
        return _value(method, self._dist, point, self._parameters)


def _frozen_method(method: str, frozen: Any, /, *args: Any, **options: Any) -> Any:
    """Of a distribution that was frozen with known parameters."""
    return Frozen(frozen.dist, *frozen.args, **frozen.kwds)._call(method, *args, **options)


for _kind in ("rv_continuous", "rv_discrete"):
    rule(f"scipy.stats.{_kind}.__call__", f"scipy.stats.{_kind}.freeze")(Frozen)
    for _one in METHODS:
        rule(f"scipy.stats.{_kind}.{_one}")(partial(_method, _one))
for _one in METHODS:
    rule(f"scipy.stats.distributions.rv_frozen.{_one}")(partial(_frozen_method, _one))
