"""The methods of SciPy's distributions, plain or frozen, with computed arguments."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import elementwise
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import python_number
from bootmix._graph.rules.arrays.axes import on_data, require_all
from bootmix._graph.rules.arrays.creation import asarray
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.arrays.terms import Term, expect, where

OF_VALUES = "cdf", "sf", "logcdf", "logsf", "pdf", "logpdf", "pmf", "logpmf"
SUMMARIES = "mean", "median", "var", "std"
METHODS = *OF_VALUES, *SUMMARIES, "ppf", "isf", "interval"
OUT_OF_RANGE = "a distribution's parameter is out of range"


class Family(NamedTuple):
    """In its standard form. Each function takes a point and then the shapes, which are positive."""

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
        -np.inf,
        special.ndtr,
        lambda x: special.ndtr(-x),
        special.ndtri,
        lambda q: -special.ndtri(q),
        lambda x: -0.5 * (x * x) - math.log(2 * math.pi) / 2,
    ),
    "t": Family(
        -np.inf,
        lambda x, df: special.stdtr(df, x),
        lambda x, df: special.stdtr(df, -x),
        lambda q, df: special.stdtrit(df, q),
        lambda q, df: -special.stdtrit(df, q),
        _t_logpdf,
    ),
    "chi2": Family(
        0,
        lambda x, df: special.chdtr(df, x),
        lambda x, df: special.chdtrc(df, x),
        lambda q, df: 2 * special.gammaincinv(df / 2, q),
        lambda q, df: special.chdtri(df, q),
        lambda x, df: _gamma_logpdf(x / 2, df / 2) - math.log(2),
    ),
    "f": Family(
        0,
        lambda x, m, n: special.fdtr(m, n, x),
        lambda x, m, n: special.fdtrc(m, n, x),
        lambda q, m, n: special.fdtri(m, n, q),
        lambda q, m, n: special.fdtri(m, n, 1 - q),
        _f_logpdf,
    ),
    "gamma": Family(
        0,
        lambda x, a: special.gammainc(a, x),
        lambda x, a: special.gammaincc(a, x),
        lambda q, a: special.gammaincinv(a, q),
        lambda q, a: special.gammainccinv(a, q),
        _gamma_logpdf,
    ),
    "expon": Family(
        0,
        lambda x: -np.expm1(-x),
        lambda x: np.exp(-x),
        lambda q: -np.log1p(-q),
        lambda q: -np.log(q),
        np.negative,
    ),
    "lognorm": Family(
        0,
        lambda x, s: special.ndtr(np.log(x) / s),
        lambda x, s: special.ndtr(-np.log(x) / s),
        lambda q, s: np.exp(s * special.ndtri(q)),
        lambda q, s: np.exp(-s * special.ndtri(q)),
        lambda x, s: where(
            x <= 0, -np.inf, -((np.log(x) / s) ** 2) / 2 - np.log(s * x * math.sqrt(2 * math.pi))
        ),
    ),
    "weibull_min": Family(
        0,
        lambda x, c: -np.expm1(-np.power(x, c)),
        lambda x, c: np.exp(-np.power(x, c)),
        lambda q, c: np.power(-np.log1p(-q), 1 / c),
        lambda q, c: np.power(-np.log(q), 1 / c),
        lambda x, c: np.log(c) + special.xlogy(c - 1, x) - np.power(x, c),
    ),
}


def _of_family(family: Family, method: str, x: Any, *shapes: Any) -> Any:
    found = getattr(family, "logpdf" if method == "pdf" else method)(x, *shapes)
    if method in ("ppf", "isf") and (shapes or family.lowest == 0):
        ends = (family.lowest, np.inf) if method == "ppf" else (np.inf, family.lowest)
        found = where((x > 0) & (x < 1), found, np.nan)
        return where(x.equals(0), ends[0], where(x.equals(1), ends[1], found))
    if method in ("cdf", "sf") and family.lowest == 0:
        return where(x <= 0, method == "sf", where(x.equals(np.inf), method == "cdf", found))
    if method.endswith("pdf") and family.lowest == 0:
        expect(~x.equals(np.inf), "a density is taken at infinity")
        found = where(x < 0, -np.inf, found)
    return np.exp(found) if method == "pdf" else found


def _inside(q: Any) -> Any:
    expect((q > 0) & (q < 1), "a probability is out of range")
    return q


def _pearson3_ppf(q: Any, skew: Any) -> Any:
    expect(abs(skew) > 1e-4, "a distribution is nearly normal")
    rate = 2 / skew
    return special.gammaincinv(rate * rate, where(skew < 0, 1 - q, _inside(q))) / rate - rate


def _poisson_logpmf(k: Any, mu: Any) -> Any:
    expect((k >= 0) & (k < np.inf) & k.equals(np.floor(k)), "a count is not whole")
    return special.xlogy(k, mu) - special.gammaln(k + 1) - mu


# Each is in its standard form, for where the point or a shape is computed.
FORMULAS: dict[str, Callable[..., Any]] = {
    f"{name}.{method}": partial(_of_family, family, method)
    for name, family in FAMILIES.items()
    for method in ("cdf", "sf", "ppf", "isf", "pdf", "logpdf")
}
FORMULAS |= {
    "norm.logcdf": special.log_ndtr,
    "norm.logsf": lambda x: special.log_ndtr(-x),
    "gamma.mean": lambda a: a,
    "lognorm.mean": lambda s: np.exp(s * s / 2),
    "weibull_min.mean": lambda c: special.gamma(1 + 1 / c),
    "logistic.cdf": special.expit,
    "gumbel_r.cdf": lambda x: np.exp(-np.exp(-x)),
    "beta.ppf": lambda q, a, b: special.betaincinv(a, b, _inside(q)),
    "genextreme.ppf": lambda q, c: -special.boxcox(-np.log(_inside(q)), c),
    "genpareto.ppf": lambda q, c: -special.boxcox1p(-_inside(q), -c),
    "pearson3.ppf": _pearson3_ppf,
    "poisson.logpmf": _poisson_logpmf,
    "poisson.pmf": lambda k, mu: np.exp(_poisson_logpmf(k, mu)),
}
SIGNED_SHAPES = "genextreme", "genpareto", "pearson3"


def _standard(dist: Any, method: str, point: list[Any], shapes: list[Any]) -> Any:
    """The method's value at a location of 0 and a scale of 1."""
    if not is_computed(given := [*point, *shapes]):
        return lift(getattr(dist, method)(*unwrap(given)))
    if (formula := FORMULAS.get(f"{dist.name}.{method}")) is None:
        if point and not any(x.ndim for x in shapes):
            found = on_data(getattr(dist, method), *given)
            if found is not None:
                return found
        name = f"scipy.stats.{dist.name}.{method}"
        refuse(f"`{name}` does not compile with a computed point or shape")

    def value(*nodes: Node) -> Node:
        terms = [Term(node).astype() for node in nodes]
        for one in terms[len(point) :]:
            least = -np.inf if dist.name in SIGNED_SHAPES else 0
            expect((one > least) & (one < np.inf), OUT_OF_RANGE)
        return formula(*terms).node

    return StandIn(elementwise(value, *(x.value for x in given)))


def _parameters(dist: Any, args: tuple[Any, ...], options: dict[str, Any]) -> list[Any]:
    """The shapes, the location and the scale."""
    own: Any = getattr(sys.modules["scipy.stats"], dist.name, None)
    if type(dist) is not type(own):
        refuse("it uses a distribution that is not one of SciPy's own")
    names = *(dist.shapes or "").replace(",", " ").split(), "loc", "scale"
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, args, strict=False)) | options
    if len(args) > len(names) or set(given) != set(names) or set(names[: len(args)]) & set(options):
        refuse("its distribution's parameters are not valid")
    return [numbers(given[name]) for name in names]


def _method(method: str, dist: Any, /, *args: Any, **options: Any) -> Any:
    point: list[Any] = []
    if method not in SUMMARIES:
        first = {"ppf": "q", "isf": "q", "interval": "confidence"}.get(method, "x")
        point, args = [asarray(numbers(args[0] if args else options.pop(first)), FLOAT)], args[1:]
    if method == "interval":
        require_all((point[0] >= 0) & (point[0] <= 1), "a confidence level is out of range")
        levels = (1 - point[0]) / 2, (1 + point[0]) / 2
        return tuple(_method("ppf", dist, q, *args, **options) for q in levels)
    *shapes, loc, scale = _parameters(dist, args, options)
    require_all((scale > 0) & (scale < np.inf), OUT_OF_RANGE)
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


class Frozen(Opaque):
    def __init__(self, dist: Any, /, *args: Any, **options: Any) -> None:
        self._dist, self._parameters = dist, _parameters(dist, args, options)

    def __getattr__(self, name: str) -> Any:
        if name not in METHODS:
            return super().__getattr__(name)
        return lambda *x: _method(name, self._dist, *x, *self._parameters)


def _frozen_method(method: str, frozen: Any, x: Any) -> Any:
    """Of a distribution that was frozen with known parameters."""
    return _method(method, frozen.dist, x, *frozen.args, **frozen.kwds)


for _kind in ("rv_continuous", "rv_discrete"):
    rule(f"scipy.stats.{_kind}.__call__")(Frozen)
    for _one in METHODS:
        rule(f"scipy.stats.{_kind}.{_one}")(partial(_method, _one))
for _one in METHODS:
    rule(f"scipy.stats.distributions.rv_frozen.{_one}")(partial(_frozen_method, _one))


def _fitted(data: Any) -> Any:
    if (x := numbers(data)).dtype.itemsize < 8:
        refuse(f"it fits values of type {x.dtype}")
    require_all(np.isfinite(x), "a value is not finite")
    return asarray(x, FLOAT)


@rule("scipy.stats.norm.fit")
def _fit_normal(data: Any, *, floc: Any = None) -> tuple[Any, ...]:
    x = _fitted(data)
    loc = x.mean() if floc is None else floc
    return loc, np.sqrt(((x - loc) ** 2).mean())


@rule("scipy.stats.expon.fit")
def _fit_exponential(data: Any, *, floc: Any = None) -> tuple[Any, ...]:
    x = _fitted(data)
    if floc is not None:
        require_all(x >= floc, "a value is below the support")
    loc = x.min() if floc is None else floc
    return tuple(python_number(lift(one).node, float) for one in (loc, x.mean() - loc))


@rule("scipy.stats.lognorm.fit")
def _fit_lognormal(data: Any, *, floc: Any) -> tuple[Any, ...]:
    mean, spread = _fit_normal(np.log(_fitted(data) - floc))
    return spread, floc, np.exp(mean)
