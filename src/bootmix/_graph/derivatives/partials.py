"""The derivatives of the ufuncs. Each formula takes the result y, and then the arguments."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special as sp

from bootmix._graph.functions.shortcuts import exp_of_minus_size, logaddexp_gap
from bootmix._graph.graph import is_number
from bootmix._graph.recorder.recording import graph
from bootmix._graph.rules.arrays.terms import Term, where

LOG_2, LOG_10, ROOT_PI, ROOT_2PI = math.log(2), math.log(10), math.pi**0.5, math.tau**0.5
Formula = Callable[..., Any] | float | None


def _logistic(x: Any) -> Any:
    """It shares its exponential with the shortcuts for `logaddexp` and `log_expit`."""
    small = Term(exp_of_minus_size(graph(), x.node))
    return where(x < 0, small, 1) / (1 + small)


def _logistic_of_minus(x: Any) -> Any:
    small = Term(exp_of_minus_size(graph(), x.node))
    return where(x < 0, 1, small) / (1 + small)


def _gap(a: Any, b: Any) -> Any:
    return Term(logaddexp_gap(graph(), a.node, b.node))


def _wins(a: Any, b: Any) -> Any:
    """A tie is shared, which with a slope of 0 for |x| at 0 suits formulas that join two sides."""
    return 0.5 * ((b < a).astype() + (b <= a).astype())


def _sign(x: Any) -> Any:
    return (x > 0).astype() - (x < 0).astype()


def _ratio(a: Any, b: Any) -> Any:
    """It is 0 wherever `a` is."""
    return where(a, a / b, 0)


def _power_by_base(y: Any, a: Any, b: Any) -> Any:
    if is_number(b.node, 0):
        return 0
    return b * (a if is_number(b.node, 2) else np.power(a, b - 1))


def _power_by_exponent(y: Any, a: Any, b: Any) -> Any:
    return y * where(a, np.log(a), 0)


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b))


def _t_density(df: Any, x: Any) -> Any:
    return np.exp(-(df + 1) / 2 * np.log1p(x * x / df) - sp.betaln(df / 2, 0.5)) / np.sqrt(df)


def _mean_of_neighbours(bessel: np.ufunc, order: Any, x: Any, sign: int = 1) -> Any:
    return 0.5 * (bessel(order - 1, x) + sign * bessel(order + 1, x))


# A row has a formula for each argument. One that is None is found by `by_differences`.
TABLE: dict[np.ufunc, tuple[Formula, ...]] = {
    np.add: (1, 1),
    np.subtract: (1, -1),
    np.multiply: (lambda y, a, b: b, lambda y, a, b: a),
    np.divide: (lambda y, a, b: 1 / b, lambda y, a, b: -(1 / b) * y),
    np.negative: (-1,),
    np.positive: (1,),
    np.conjugate: (1,),
    np.reciprocal: (lambda y, x: -y * y,),
    np.square: (lambda y, x: 2 * x,),
    np.sqrt: (lambda y, x: 0.5 / y,),
    np.cbrt: (lambda y, x: 1 / 3 / y / y,),
    np.power: (_power_by_base, _power_by_exponent),
    np.float_power: (_power_by_base, _power_by_exponent),
    np.hypot: (lambda y, a, b: _ratio(a, y), lambda y, a, b: _ratio(b, y)),
    np.absolute: (lambda y, x: _sign(x),),
    np.fabs: (lambda y, x: _sign(x),),
    np.copysign: (lambda y, a, b: _sign(a) * _sign(y), 0),
    np.nextafter: (1, 0),
    np.heaviside: (0, lambda y, a, b: a.equals(0)),
    np.maximum: (lambda y, a, b: _wins(a, b), lambda y, a, b: _wins(b, a)),
    np.minimum: (lambda y, a, b: _wins(b, a), lambda y, a, b: _wins(a, b)),
    np.fmax: (lambda y, a, b: _wins(a, b) + np.isnan(b), lambda y, a, b: _wins(b, a) + np.isnan(a)),
    np.fmin: (lambda y, a, b: _wins(b, a) + np.isnan(b), lambda y, a, b: _wins(a, b) + np.isnan(a)),
    np.remainder: (1, lambda y, a, b: -np.rint((a - y) / b)),
    np.fmod: (1, lambda y, a, b: -np.rint((a - y) / b)),
    **dict.fromkeys([np.floor, np.ceil, np.rint, np.trunc, np.sign, np.spacing], (0,)),
    **dict.fromkeys([sp.round, sp.gammasgn], (0,)),
    np.floor_divide: (0, 0),
    np.exp: (lambda y, x: y,),
    np.exp2: (lambda y, x: LOG_2 * y,),
    np.expm1: (lambda y, x: np.exp(x),),
    np.log: (lambda y, x: 1 / x,),
    np.log2: (lambda y, x: 1 / LOG_2 / x,),
    np.log10: (lambda y, x: 1 / LOG_10 / x,),
    np.log1p: (lambda y, x: 1 / (1 + x),),
    np.logaddexp: (
        lambda y, a, b: _logistic(_gap(a, b)),
        lambda y, a, b: _logistic_of_minus(_gap(a, b)),
    ),
    np.logaddexp2: (lambda y, a, b: np.exp2(a - y), lambda y, a, b: np.exp2(b - y)),
    np.sin: (lambda y, x: np.cos(x),),
    np.cos: (lambda y, x: -np.sin(x),),
    np.tan: (lambda y, x: 1 + y * y,),
    np.arcsin: (lambda y, x: 1 / np.sqrt((1 - x) * (1 + x)),),
    np.arccos: (lambda y, x: -1 / np.sqrt((1 - x) * (1 + x)),),
    np.arctan: (lambda y, x: 1 / (1 + x * x),),
    np.arctan2: (
        lambda y, a, b: _ratio(b, a * a + b * b),
        lambda y, a, b: -_ratio(a, a * a + b * b),
    ),
    np.sinh: (lambda y, x: np.cosh(x),),
    np.cosh: (lambda y, x: np.sinh(x),),
    np.tanh: (lambda y, x: (1 - y) * (1 + y),),
    np.arcsinh: (lambda y, x: 1 / np.sqrt(1 + x * x),),
    np.arccosh: (lambda y, x: 1 / np.sqrt((x - 1) * (x + 1)),),
    np.arctanh: (lambda y, x: 1 / ((1 - x) * (1 + x)),),
    **dict.fromkeys([np.deg2rad, np.radians], (math.pi / 180,)),
    **dict.fromkeys([np.rad2deg, np.degrees], (180 / math.pi,)),
    sp.exp10: (lambda y, x: LOG_10 * y,),
    sp.expit: (lambda y, x: y * (1 - y),),
    sp.log_expit: (lambda y, x: _logistic_of_minus(x),),
    sp.logit: (lambda y, x: 1 / (x * (1 - x)),),
    sp.xlogy: (lambda y, a, b: np.log(b), lambda y, a, b: _ratio(a, b)),
    sp.xlog1py: (lambda y, a, b: np.log1p(b), lambda y, a, b: _ratio(a, 1 + b)),
    sp.entr: (lambda y, x: -1 - np.log(x),),
    sp.rel_entr: (lambda y, a, b: 1 + np.log(a / b), lambda y, a, b: -_ratio(a, b)),
    sp.kl_div: (lambda y, a, b: np.log(a / b), lambda y, a, b: 1 - _ratio(a, b)),
    sp.huber: (
        lambda y, a, b: np.maximum(abs(b) - a, 0),
        lambda y, a, b: np.minimum(np.maximum(b, -a), a),
    ),
    sp.boxcox: (lambda y, a, b: np.power(a, b - 1), None),
    sp.boxcox1p: (lambda y, a, b: np.power(1 + a, b - 1), None),
    sp.gamma: (lambda y, x: y * sp.psi(x),),
    sp.gammaln: (lambda y, x: sp.psi(x),),
    sp.loggamma: (lambda y, x: sp.psi(x),),
    sp.betaln: (
        lambda y, a, b: sp.psi(a) - sp.psi(a + b),
        lambda y, a, b: sp.psi(b) - sp.psi(a + b),
    ),
    sp.beta: (
        lambda y, a, b: y * (sp.psi(a) - sp.psi(a + b)),
        lambda y, a, b: y * (sp.psi(b) - sp.psi(a + b)),
    ),
    sp.erf: (lambda y, x: 2 / ROOT_PI * np.exp(-x * x),),
    sp.erfc: (lambda y, x: -2 / ROOT_PI * np.exp(-x * x),),
    sp.erfinv: (lambda y, x: ROOT_PI / 2 * np.exp(y * y),),
    sp.erfcinv: (lambda y, x: -ROOT_PI / 2 * np.exp(y * y),),
    sp.dawsn: (lambda y, x: 1 - 2 * x * y,),
    sp.ndtr: (lambda y, x: np.exp(-0.5 * x * x) / ROOT_2PI,),
    sp.log_ndtr: (lambda y, x: 2 / ROOT_2PI / sp.erfcx(-(0.5**0.5) * x),),
    sp.ndtri: (lambda y, x: ROOT_2PI * np.exp(0.5 * y * y),),
    sp.owens_t: (
        lambda y, h, a: -np.exp(-0.5 * h * h) * sp.erf(a * h * 0.5**0.5) / (2 * ROOT_2PI),
        lambda y, h, a: np.exp(-0.5 * h * h * (1 + a * a)) / (1 + a * a) / math.tau,
    ),
    sp.gammainc: (None, lambda y, a, x: _gamma_density(a, x)),
    sp.gammaincc: (None, lambda y, a, x: -_gamma_density(a, x)),
    sp.gammaincinv: (None, lambda y, a, p: 1 / _gamma_density(a, y)),
    sp.gammainccinv: (None, lambda y, a, p: -1 / _gamma_density(a, y)),
    sp.chdtr: (None, lambda y, df, x: 0.5 * _gamma_density(df / 2, x / 2)),
    sp.chdtrc: (None, lambda y, df, x: -0.5 * _gamma_density(df / 2, x / 2)),
    sp.pdtr: (0, lambda y, k, mean: -_gamma_density(np.floor(k) + 1, mean)),
    sp.pdtrc: (0, lambda y, k, mean: _gamma_density(np.floor(k) + 1, mean)),
    sp.betainc: (None, None, lambda y, a, b, x: _beta_density(a, b, x)),
    sp.betaincc: (None, None, lambda y, a, b, x: -_beta_density(a, b, x)),
    sp.betaincinv: (None, None, lambda y, a, b, p: 1 / _beta_density(a, b, y)),
    sp.betainccinv: (None, None, lambda y, a, b, p: -1 / _beta_density(a, b, y)),
    sp.stdtr: (None, lambda y, df, x: _t_density(df, x)),
    sp.stdtrit: (None, lambda y, df, p: 1 / _t_density(df, y)),
    sp.exp1: (lambda y, x: -np.exp(-x) / x,),
    sp.expi: (lambda y, x: np.exp(x) / x,),
    sp.i0: (lambda y, x: sp.i1(x),),
    sp.i0e: (lambda y, x: sp.i1e(x) - _sign(x) * y,),
    sp.j0: (lambda y, x: -sp.j1(x),),
    sp.y0: (lambda y, x: -sp.y1(x),),
    sp.k0: (lambda y, x: -sp.k1(x),),
    sp.j1: (lambda y, x: sp.j0(x) - where(x, y / x, 0.5),),
    sp.y1: (lambda y, x: sp.y0(x) - y / x,),
    sp.jv: (None, lambda y, v, x: _mean_of_neighbours(sp.jv, v, x, -1)),
    sp.yv: (None, lambda y, v, x: _mean_of_neighbours(sp.yv, v, x, -1)),
    sp.iv: (None, lambda y, v, x: _mean_of_neighbours(sp.iv, v, x)),
    sp.kv: (None, lambda y, v, x: -_mean_of_neighbours(sp.kv, v, x)),
    sp.hyp1f1: (None, None, lambda y, a, b, x: a / b * sp.hyp1f1(a + 1, b + 1, x)),
    sp.hyp2f1: (*[None] * 3, lambda y, a, b, c, x: a * b / c * sp.hyp2f1(a + 1, b + 1, c + 1, x)),
}
TABLE |= {getattr(sp, x.__name__): TABLE[x] for x in (np.log1p, np.expm1, np.exp2, np.cbrt)}

# Where the slope of one of these is zero, its argument is not used, and may be NaN or infinite.
SELECTING = {np.maximum, np.minimum, np.fmax, np.fmin, np.heaviside}
OVERFLOWING = {np.exp, np.expm1, np.exp2, np.cosh, np.sinh}
# The slope of these in the first argument can be infinite where their value is finite.
STEEP = {np.sqrt, np.cbrt, np.power, np.float_power, np.arcsin, np.arccos, np.arccosh}
STEEP |= {sp.xlogy, sp.entr, sp.rel_entr, sp.kl_div}


def by_differences(ufunc: np.ufunc, arguments: list[Any], place: int) -> Any:
    """For a slope with no closed form. Five points on this one function give about ten digits."""
    x = arguments[place]
    step = where(x, np.minimum(abs(x), np.sqrt(abs(x))), 2.0**-6) * 2.0**-11

    def change(count: int) -> Any:
        ends = [x + count * step, x - count * step]
        high, low = (ufunc(*arguments[:place], end, *arguments[place + 1 :]) for end in ends)
        return high - low

    return (8 * change(1) - change(2)) / (12 * step)
