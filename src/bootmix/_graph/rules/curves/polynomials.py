"""Polynomials and series of orthogonal polynomials, with computed coefficients or points."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import rule, unwrap
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.creation import asarray
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.arrays.terms import Term, expect, floating
from bootmix._graph.rules.curves.tables import (
    Interpolator,
    floats,
    read_once,
    require_no_infinity,
)

# P[n + 1] = (a x + b) P[n] - c P[n - 1]. Each family gives a, b and c for an n.
Recurrence = Callable[[int], tuple[float, float, float]]
FAMILIES: dict[tuple[str, str, str], Recurrence] = {
    ("chebyshev", "cheb", "Chebyshev"): lambda n: (2 if n else 1, 0, 1),
    ("legendre", "leg", "Legendre"): lambda n: ((2 * n + 1) / (n + 1), 0, n / (n + 1)),
    ("hermite", "herm", "Hermite"): lambda n: (2, 0, 2 * n),
    ("hermite_e", "herme", "HermiteE"): lambda n: (1, 0, n),
    ("laguerre", "lag", "Laguerre"): lambda n: (-1 / (n + 1), (2 * n + 1) / (n + 1), n / (n + 1)),
}


@rule(np.polyval, "numpy.poly1d.__call__")
def polyval(p: Any, x: Any) -> Any:
    p, x = asarray(p.coeffs if isinstance(unwrap(p), Polynomial | np.poly1d) else p), numbers(x)
    first, *others = p
    found = x * 0 + first  # which is NaN where x is infinite, as in NumPy
    for coefficient in others:
        found = found * x + coefficient
    return found


@rule(np.polyder)
def _polyder(p: Any, m: int = 1) -> Any:
    if isinstance(p, Polynomial):
        return Polynomial(_polyder(p.c, m))
    if (p := numbers(p)).ndim != 1 or not 0 <= m < len(p):
        refuse("it takes a derivative above the degree of a polynomial")
    return p[: len(p) - m] * np.polyder(np.ones(len(p), int), m) if m else p


@rule(np.polyint)
def _polyint(p: Any) -> Any:
    if isinstance(p, Polynomial):
        return Polynomial(_polyint(p.c))
    return np.concatenate([numbers(p) / np.arange(len(p), 0, -1), [0.0]])


@rule(np.poly1d)
class Polynomial(Opaque):
    """For `np.poly1d`, which would drop a leading coefficient of zero."""

    def __init__(self, c_or_r: Any) -> None:
        self.c = self.coef = self.coeffs = self.coefficients = numbers(c_or_r)
        if self.c.ndim != 1:
            refuse("its coefficients are not a vector")
        expect(~Term(lift(self.c[0]).node).equals(0), "a polynomial's leading coefficient is zero")
        self.order = len(self.c) - 1

    def _as_array(self) -> StandIn:
        return self.c

    def __call__(self, val: Any) -> Any:
        return polyval(self.c, val)

    def __getitem__(self, power: int) -> Any:
        return self.c[self.order - power] if 0 <= power <= self.order else self.c.dtype.type(0)

    def __iter__(self) -> Any:
        return iter(self.c)

    deriv, integ = _polyder, _polyint


@rule("numpy.polynomial.polynomial.polyval")
def _power_series(x: Any, c: Any) -> Any:
    if (c := numbers(c)).ndim != 1:
        refuse("it evaluates several polynomials")
    return polyval(c.astype(floating(c))[::-1], x)


@rule(np.vander)
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    if (x := numbers(x)).ndim != 1 or x.dtype != FLOAT:
        refuse("its points are not a vector of float64")
    powers = [x**n if n else np.ones_like(x) for n in range(len(x) if N is None else N)]
    return np.stack(powers if increasing else powers[::-1], -1)


def _members(recurrence: Recurrence, x: Any, count: int) -> Iterator[Any]:
    """The first polynomials of a family. At known points they are known."""
    if (x := numbers(x)).dtype.kind == "f" and x.dtype != FLOAT:
        refuse(f"it evaluates a series at points in {x.dtype}")
    require_no_infinity(x := floats(x))
    before, member = 0.0, x * 0 + 1
    for n in range(count):
        yield member
        a, b, c = recurrence(n)
        before, member = member, (a * x + b if b else a * x) * member - c * before


def _series(recurrence: Recurrence, x: Any, c: Any) -> Any:
    if (c := floats(c)).ndim != 1:
        refuse("it evaluates several polynomials")
    members = _members(recurrence, x, len(c))
    return reduce(add, [one * member for one, member in zip(c, members, strict=True)])


def _design(recurrence: Recurrence, x: Any, deg: int) -> Any:
    return np.stack(list(_members(recurrence, np.atleast_1d(x), deg + 1)), -1)


class Series(Interpolator):
    """For an instance of one of the classes of `numpy.polynomial`."""

    def __init__(
        self, name: str, evaluate: Any, coef: Any, domain: Any = None, window: Any = None
    ) -> None:
        self._kind, self._evaluate = getattr(np.polynomial, name), evaluate
        self._coefficients = floats(coef)
        self._domain = floats(self._kind.domain if domain is None else domain)
        self._window = floats(self._kind.window if window is None else window)

    def __call__(self, arg: Any) -> Any:
        (low, high), (first, final) = self._domain, self._window
        offset, scale = (high * first - low * final) / (high - low), (final - first) / (high - low)
        return self._evaluate(offset + scale * floats(arg), self._coefficients)

    def _linear(self, method: str, m: int) -> "Series":
        """NumPy says what the method makes of each member of the family."""
        ranges = unwrap((self._domain, self._window))
        members = [self._kind(one, *ranges) for one in np.eye(len(self._coefficients))]
        images = [getattr(one, method)(m).coef for one in members]
        matrix = np.array([np.pad(x, (0, max(map(len, images)) - len(x))) for x in images])
        return Series(self._kind.__name__, self._evaluate, self._coefficients @ matrix, *ranges)

    def deriv(self, m: int = 1) -> "Series":
        return self._linear("deriv", m)

    def integ(self, m: int = 1) -> "Series":
        return self._linear("integ", m)


def _register_class(name: str, evaluate: Any) -> None:
    def read(known: Any) -> Series:
        return Series(name, evaluate, known.coef, known.domain, known.window)

    rule(f"numpy.polynomial.{name}")(partial(Series, name, evaluate))
    rule(f"numpy.polynomial.{name}.__call__")(lambda known, arg: read_once(read, known)(arg))


_register_class("Polynomial", _power_series)
rule("numpy.polynomial.polynomial.polyvander")(partial(_design, lambda n: (1, 0, 0)))
for (_module, _prefix, _class), _recurrence in FAMILIES.items():
    _evaluate = rule(f"numpy.polynomial.{_module}.{_prefix}val")(partial(_series, _recurrence))
    _register_class(_class, _evaluate)
    rule(f"numpy.polynomial.{_module}.{_prefix}vander")(partial(_design, _recurrence))
