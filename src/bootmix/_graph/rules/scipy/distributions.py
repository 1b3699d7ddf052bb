"""The methods of SciPy's continuous distributions, plain or frozen, with computed arguments."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.node_arrays import elementwise
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.arrays.terms import Term, expect, where

METHODS = "cdf", "sf", "ppf", "isf", "pdf", "logpdf", "interval"


class Family(NamedTuple):
    """In its standard form. Each function takes a point and then the shapes, which are positive."""

    shapes: tuple[str, ...]
    lowest: float  # the start of the support, which has no upper end
    cdf: Callable[..., Any]
    sf: Callable[..., Any]
    ppf: Callable[..., Any]
    isf: Callable[..., Any]
    logpdf: Callable[..., Any]


def _t_logpdf(x: Any, df: Any) -> Any:
    height = np.log(special.poch(df / 2, 0.5)) - np.log(df * math.pi) / 2
    return height - (df + 1) / 2 * np.log1p(x * x / df)


def _gamma_logpdf(x: Any, a: Any) -> Any:
    return special.xlogy(a - 1, x) - x - special.gammaln(a)


def _f_logpdf(x: Any, m: Any, n: Any) -> Any:
    height = m / 2 * np.log(m / n) - special.betaln(m / 2, n / 2)
    return height + special.xlogy(m / 2 - 1, x) - (m + n) / 2 * np.log1p(m * x / n)


FAMILIES = {
    "norm": Family(
        (),
        -np.inf,
        special.ndtr,
        lambda x: special.ndtr(-x),
        special.ndtri,
        lambda q: -special.ndtri(q),
        lambda x: -0.5 * (x * x) - math.log(2 * math.pi) / 2,
    ),
    "t": Family(
        ("df",),
        -np.inf,
        lambda x, df: special.stdtr(df, x),
        lambda x, df: special.stdtr(df, -x),
        lambda q, df: special.stdtrit(df, q),
        lambda q, df: -special.stdtrit(df, q),
        _t_logpdf,
    ),
    "chi2": Family(
        ("df",),
        0,
        lambda x, df: special.chdtr(df, x),
        lambda x, df: special.chdtrc(df, x),
        lambda q, df: 2 * special.gammaincinv(df / 2, q),
        lambda q, df: special.chdtri(df, q),
        lambda x, df: _gamma_logpdf(x / 2, df / 2) - math.log(2),
    ),
    "f": Family(
        ("dfn", "dfd"),
        0,
        lambda x, m, n: special.fdtr(m, n, x),
        lambda x, m, n: special.fdtrc(m, n, x),
        lambda q, m, n: special.fdtri(m, n, q),
        lambda q, m, n: special.fdtri(m, n, 1 - q),
        _f_logpdf,
    ),
}


def _value(family: Family, method: str, *nodes: Node) -> Node:
    x, *shapes, loc, scale = (Term(node).astype() for node in nodes)
    for one in (*shapes, scale):
        expect((one > 0) & (one < np.inf), "a distribution's parameter is out of range")
    if method in ("ppf", "isf"):
        ends = (family.lowest, np.inf) if method == "ppf" else (np.inf, family.lowest)
        z = getattr(family, method)(x, *shapes)
        if shapes:
            z = where((x > 0) & (x < 1), z, np.nan)
            z = where(x.equals(0), ends[0], where(x.equals(1), ends[1], z))
        return (z * scale + loc).node
    z = (x - loc) / scale
    if method in ("cdf", "sf"):
        found = getattr(family, method)(z, *shapes)
        if family.lowest == 0:
            found = where(z <= 0, method == "sf", where(z.equals(np.inf), method == "cdf", found))
        return found.node
    found = family.logpdf(z, *shapes)
    if family.lowest == 0:
        expect(~z.equals(np.inf), "a density is taken at infinity")
        found = where(z < 0, -np.inf, found)
    return (np.exp(found) / scale if method == "pdf" else found - np.log(scale)).node


def _parameters(family: Family, args: tuple[Any, ...], options: dict[str, Any]) -> list[StandIn]:
    names = *family.shapes, "loc", "scale"
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, args, strict=False)) | options
    if len(args) > len(names) or set(given) != set(names) or set(names[: len(args)]) & set(options):
        refuse("its distribution's parameters are not valid")
    return [numbers(given[name]) for name in names]


def _method(family: Family, method: str, /, *args: Any, **options: Any) -> Any:
    first = {"ppf": "q", "isf": "q", "interval": "confidence"}.get(method, "x")
    x = numbers(args[0] if args else options.pop(first))
    if method == "interval":
        expect(Term(lift(((x >= 0) & (x <= 1)).all()).node), "a confidence level is out of range")
        return tuple(_method(family, "ppf", q / 2, *args[1:], **options) for q in (1 - x, 1 + x))
    values = [one.value for one in (x, *_parameters(family, args[1:], options))]
    return StandIn(elementwise(partial(_value, family, method), *values))


class Frozen(Opaque):
    def __init__(self, family: Family, /, *args: Any, **options: Any) -> None:
        self._family, self._parameters = family, _parameters(family, args, options)

    def __getattr__(self, name: str) -> Any:
        if name not in METHODS:
            return super().__getattr__(name)
        return lambda x: _method(self._family, name, x, *self._parameters)


def _frozen_method(method: str, frozen: Any, x: Any) -> Any:
    """Of a distribution that was frozen with known parameters."""
    for name, family in FAMILIES.items():
        if type(frozen.dist) is type(getattr(sys.modules["scipy.stats"], name)):
            return _method(family, method, x, *frozen.args, **frozen.kwds)
    refuse(f"it uses the distribution `{frozen.dist.name}`, which does not compile")


for _name, _family in FAMILIES.items():
    rule(f"scipy.stats.{_name}.__call__")(partial(Frozen, _family))
    for _one in METHODS:
        rule(f"scipy.stats.{_name}.{_one}")(partial(_method, _family, _one))
for _one in METHODS:
    rule(f"scipy.stats.distributions.rv_frozen.{_one}")(partial(_frozen_method, _one))
