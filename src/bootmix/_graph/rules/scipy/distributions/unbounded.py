"""The continuous families on the whole line, and those of extreme values."""

import math
import sys
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from bootmix._graph.rules.arrays.terms import expect, where
from bootmix._graph.rules.scipy.distributions.family import (
    LOG_2,
    LOG_PI,
    LOG_ROOT_2PI,
    Family,
    above_underflow,
    never,
    pick,
    power,
    times,
    total,
    vanishing,
)


def _symmetric(logpdf: Any, cdf: Any, ppf: Any, logcdf: Any = None, pdf: Any = None) -> Family:
    return Family(
        logpdf,
        pdf,
        cdf=cdf,
        sf=lambda x, *shapes: cdf(-x, *shapes),
        logcdf=logcdf,
        logsf=logcdf and (lambda x: logcdf(-x)),
        ppf=ppf,
        isf=lambda q, *shapes: -ppf(q, *shapes),
        has_limits=True,
    )


def normal(x: Any) -> list[Any]:
    return [-0.5 * (x * x), -LOG_ROOT_2PI]


def _t(x: Any, df: Any) -> list[Any]:
    height = [np.log(special.poch(df / 2, 0.5)), -np.log(df * math.pi) / 2]
    return [*height, -(df + 1) / 2 * np.log1p(x * x / df)]


def _cauchy(x: Any) -> list[Any]:
    never((x * x).equals(np.inf), "a square overflows")
    return [-np.log1p(x * x), -LOG_PI]


def _gennorm_cdf(x: Any, beta: Any) -> Any:
    tail = special.gammaincc(1 / beta, power(abs(x), beta)) / 2
    return where(x > 0, 1 - tail, tail)


def _gennorm_ppf(q: Any, beta: Any) -> Any:
    size = special.gammainccinv(1 / beta, 2 * np.minimum(q, 1 - q))
    return np.sign(q - 0.5) * power(size, 1 / beta)


def _skewnorm_cdf(x: Any, a: Any) -> Any:
    found = special.ndtr(x) - 2 * special.owens_t(x, a)
    never((found < 1e-6) & (a > 0) & (x > -np.inf), "SciPy finds a tail by integrating")
    return found


@cache
def _exponnorm_avoids_cancellation() -> bool:
    """SciPy's does from version 1.18, for k < 1."""
    with np.errstate(all="ignore"):
        return bool(sys.modules["scipy.stats"].exponnorm.logpdf(-np.inf, 0.5) == -np.inf)


def _exponnorm(x: Any, k: Any) -> list[Any]:
    """The terms of the log of k times the density."""
    terms = [(0.5 / k - x) / k, special.log_ndtr(x - 1 / k)]
    if not _exponnorm_avoids_cancellation():
        return terms
    # Far in the normal's tail the two cancel, and the series of Mills' ratio gives what is left.
    is_far = (k < 1) & (1 / k - x > 100)
    inverse = 1 / pick(is_far, 1 / k - x, 100.0)
    r = inverse * inverse
    ratio = inverse * (1 - r * (1 - r * (3 - 15 * r)))
    return [pick(is_far, total([*normal(x), np.log(ratio)]), total(terms))]


def _vonmises(x: Any, kappa: Any) -> list[Any]:
    return [-2 * kappa * np.sin(0.5 * x) ** 2, -np.log(2 * math.pi * special.i0e(kappa))]


def _log1p_over(c: Any, x: Any) -> Any:
    """log(1 + c x) / c, or its limit, in a form that has the right slope in c there."""
    limit = x if c.node.constant else x - vanishing(c, x * x) / 2
    return pick(c.equals(0), limit, np.log1p(c * x) / c)


def _genextreme(x: Any, c: Any) -> list[Any]:
    exponent = -_log1p_over(-c, x)
    found = (1 - c) * exponent - np.exp(exponent)
    at_end = pick(c.equals(1) & x.equals(1), 0, -np.inf)
    return [where(np.isinf(exponent), at_end, found)]


def _pearson3_ppf(q: Any, skew: Any) -> Any:
    expect(abs(skew) > 1e-4, "a distribution is nearly normal")
    rate = 2 / skew
    return special.gammaincinv(rate * rate, where(skew < 0, 1 - q, q)) / rate - rate


def _finite(shape: Any) -> list[Any]:
    return [np.isfinite(shape)]


FAMILIES = {
    "norm": _symmetric(normal, special.ndtr, special.ndtri, special.log_ndtr),
    "t": _symmetric(_t, lambda x, df: special.stdtr(df, x), lambda q, df: special.stdtrit(df, q)),
    "cauchy": _symmetric(
        _cauchy,
        lambda x: np.arctan2(1, -x) / math.pi,
        lambda q: np.sign(q - 0.5) / np.tan(math.pi * np.minimum(q, 1 - q)),
        pdf=lambda x: 1 / math.pi / (1 + x * x),
    ),
    "laplace": _symmetric(
        lambda x: [above_underflow(-abs(x)), -LOG_2],
        lambda x: where(x > 0, 1 - np.exp(-abs(x)) / 2, np.exp(-abs(x)) / 2),
        lambda q: where(q > 0.5, -np.log(2 * (1 - q)), np.log(2 * q)),
        pdf=lambda x: 0.5 * np.exp(-abs(x)),
    ),
    "logistic": _symmetric(
        lambda x: [-abs(x), -2 * np.log1p(np.exp(-abs(x)))],
        special.expit,
        special.logit,
        special.log_expit,
    ),
    "gennorm": _symmetric(
        lambda x, beta: [np.log(beta / 2), -special.gammaln(1 / beta), -power(abs(x), beta)],
        _gennorm_cdf,
        _gennorm_ppf,
    ),
    "skewnorm": Family(
        lambda x, a: [*normal(x), LOG_2, special.log_ndtr(times(a, x))],
        cdf=_skewnorm_cdf,
        sf=lambda x, a: _skewnorm_cdf(-x, -a),
        valid=_finite,
    ),
    "exponnorm": Family(
        lambda x, k: [*_exponnorm(x, k), -np.log(k)],
        cdf=lambda x, k: special.ndtr(x) - np.exp(total(_exponnorm(x, k))),
        sf=lambda x, k: special.ndtr(-x) + np.exp(total(_exponnorm(x, k))),
    ),
    "vonmises": Family(_vonmises, valid=lambda kappa: [kappa >= 0]),
    "vonmises_line": Family(
        _vonmises, support=(-math.pi, math.pi), valid=lambda kappa: [kappa >= 0]
    ),
    "pearson3": Family(ppf=_pearson3_ppf, valid=_finite),
    "gumbel_r": Family(
        lambda x: [-x, -np.exp(-x)],
        logcdf=lambda x: -np.exp(-x),
        sf=lambda x: -np.expm1(-np.exp(-x)),
        ppf=lambda q: -np.log(-np.log(q)),
        isf=lambda q: -np.log(-np.log1p(-q)),
        has_limits=True,
    ),
    "gumbel_l": Family(
        lambda x: [x, -np.exp(x)],
        cdf=lambda x: -np.expm1(-np.exp(x)),
        logsf=lambda x: -np.exp(x),
        ppf=lambda q: np.log(-np.log1p(-q)),
        isf=lambda q: np.log(-np.log(q)),
        has_limits=True,
    ),
    "genextreme": Family(
        _genextreme,
        logcdf=lambda x, c: -np.exp(-_log1p_over(-c, x)),
        sf=lambda x, c: -np.expm1(-np.exp(-_log1p_over(-c, x))),
        ppf=lambda q, c: -special.boxcox(-np.log(q), c),
        isf=lambda q, c: -special.boxcox(-np.log1p(-q), c),
        support=lambda c: (pick(c < 0, 1 / c, -np.inf), pick(c > 0, 1 / c, np.inf)),
        valid=_finite,
    ),
    "genpareto": Family(
        lambda x, c: [times(-(c + 1), _log1p_over(c, x))],
        cdf=lambda x, c: -np.expm1(-_log1p_over(c, x)),
        logsf=lambda x, c: -_log1p_over(c, x),
        ppf=lambda q, c: -special.boxcox1p(-q, -c),
        isf=lambda q, c: -special.boxcox(q, -c),
        support=lambda c: (0, pick(c < 0, -1 / c, np.inf)),
        valid=_finite,
    ),
}
