"""The continuous families whose support has a lower end and no upper one."""

import math
from typing import Any

import numpy as np
from scipy import special

from bootmix._graph.rules.arrays.terms import where
from bootmix._graph.rules.scipy.distributions.family import (
    LOG_2,
    LOG_PI,
    LOG_ROOT_2PI,
    POSITIVE,
    Family,
    above_underflow,
    log,
    pick,
    power,
    xlogy,
)

ROOT_2 = math.sqrt(2)


def _positive(logpdf: Any, **others: Any) -> Family:
    return Family(logpdf, support=POSITIVE, **others)


def _from_gamma(logpdf: Any, shape: Any, forth: Any, back: Any) -> Family:
    """Of an x for which `forth(x, *shapes)` rises, and has a gamma distribution of that shape."""
    return _positive(
        logpdf,
        cdf=lambda x, *s: special.gammainc(shape(*s), forth(x, *s)),
        sf=lambda x, *s: special.gammaincc(shape(*s), forth(x, *s)),
        ppf=lambda q, *s: back(special.gammaincinv(shape(*s), q), *s),
        isf=lambda q, *s: back(special.gammainccinv(shape(*s), q), *s),
    )


def _from_hazard(logpdf: Any, hazard: Any, inverse: Any, has_logsf: bool = True) -> Family:
    """With that cumulative hazard. Where SciPy has no `logsf` of its own, that underflows."""
    return _positive(
        logpdf,
        cdf=lambda x, *s: -np.expm1(-hazard(x, *s)),
        sf=lambda x, *s: np.exp(-hazard(x, *s)),
        logsf=(lambda x, *s: -hazard(x, *s)) if has_logsf else None,
        ppf=lambda q, *s: inverse(-np.log1p(-q), *s),
        isf=lambda q, *s: inverse(-np.log(q), *s),
    )


def _same(x: Any, *shapes: Any) -> Any:
    return x


def _chi2(x: Any, df: Any) -> list[Any]:
    return [xlogy(df / 2 - 1, x), -0.5 * x, -special.gammaln(df / 2), -LOG_2 / 2 * df]


def _chi(x: Any, df: Any) -> list[Any]:
    return [xlogy(df - 1, x), -0.5 * (x * x), -special.gammaln(df / 2), LOG_2 * (1 - df / 2)]


def _nakagami(x: Any, nu: Any) -> list[Any]:
    return [xlogy(2 * nu - 1, x), -nu * (x * x), nu * np.log(nu), -special.gammaln(nu), LOG_2]


def _f(x: Any, m: Any, n: Any) -> list[Any]:
    height = [m / 2 * np.log(m / n), -special.betaln(m / 2, n / 2)]
    return [*height, xlogy(m / 2 - 1, x), -(m + n) / 2 * np.log1p(m / n * x)]


def _betaprime_tail(is_upper: bool, x: Any, a: Any, b: Any) -> Any:
    """From the beta's point that is nearer to 0, which keeps more digits."""
    is_far = x > 1
    given = where(is_far, b, a), where(is_far, a, b), where(is_far, 1, x) / (1 + x)
    return where(is_far.equals(is_upper), special.betainc(*given), special.betaincc(*given))


def _invgauss_tail(sign: int, x: Any, mu: Any) -> Any:
    first = special.log_ndtr(sign / np.sqrt(x) * (x / mu - 1))
    second = 2 / mu + special.log_ndtr(-1 / np.sqrt(x) * (x / mu + 1))
    return first + np.log1p(sign * np.exp(second - first))


def _fisk(x: Any, c: Any) -> list[Any]:
    inside = -(c + 1) * log(x) - 2 * np.log1p(power(x, -c))
    return [np.log(c), pick(x.equals(0), xlogy(c - 1, x), inside)]


def _fisk_pdf(x: Any, c: Any) -> Any:
    inside = c * power(x, -(c + 1)) / (1 + power(x, -c)) ** 2
    return pick(x.equals(0), c * np.exp(xlogy(c - 1, x)), inside)


def _rice(x: Any, b: Any) -> Any:
    return x * np.exp(-0.5 * (x - b) ** 2) * special.i0e(x * b)


FAMILIES = {
    "gamma": _from_gamma(
        lambda x, a: [xlogy(a - 1, x), -x, -special.gammaln(a)], _same, _same, _same
    )._replace(mean=_same),
    "chi2": _from_gamma(_chi2, lambda df: df / 2, lambda x, _: x / 2, lambda y, _: 2 * y),
    "chi": _from_gamma(
        _chi, lambda df: df / 2, lambda x, _: x * x / 2, lambda y, _: np.sqrt(2 * y)
    ),
    "maxwell": _from_gamma(
        lambda x: [2 * log(x), -0.5 * (x * x), LOG_2 - LOG_ROOT_2PI],
        lambda: 1.5,
        lambda x: x * x / 2,
        lambda y: np.sqrt(2 * y),
    ),
    "nakagami": _from_gamma(
        _nakagami, _same, lambda x, nu: nu * x * x, lambda y, nu: np.sqrt(y / nu)
    ),
    "invgamma": _positive(
        lambda x, a: [-(a + 1) * log(x), -1 / x, -special.gammaln(a)],
        cdf=lambda x, a: special.gammaincc(a, 1 / x),
        sf=lambda x, a: special.gammainc(a, 1 / x),
        ppf=lambda q, a: 1 / special.gammainccinv(a, q),
        isf=lambda q, a: 1 / special.gammaincinv(a, q),
        is_open=True,
    ),
    "expon": _from_hazard(lambda x: [-x], _same, _same),
    "weibull_min": _from_hazard(
        lambda x, c: [xlogy(c - 1, x), -power(x, c), np.log(c)], power, lambda h, c: power(h, 1 / c)
    )._replace(
        pdf=lambda x, c: c * np.exp(xlogy(c - 1, x)) * np.exp(-power(x, c)),
        mean=lambda c: special.gamma(1 + 1 / c),
    ),
    "rayleigh": _from_hazard(
        lambda x: [log(x), -0.5 * (x * x)], lambda x: 0.5 * (x * x), lambda h: np.sqrt(2 * h)
    )._replace(is_open=True),
    "lomax": _from_hazard(
        lambda x, c: [-(c + 1) * np.log1p(x), np.log(c)],
        lambda x, c: c * np.log1p(x),
        lambda h, c: np.expm1(h / c),
    ),
    "gompertz": _from_hazard(
        lambda x, c: [x, -c * np.expm1(x), np.log(c)],
        lambda x, c: c * np.expm1(x),
        lambda h, c: np.log1p(h / c),
        has_logsf=False,
    ),
    "pareto": _from_hazard(
        lambda x, b: [above_underflow(-(b + 1) * log(x)), np.log(b)],
        lambda x, b: b * log(x),
        lambda h, b: np.exp(h / b),
        has_logsf=False,
    )._replace(support=(1, np.inf), pdf=lambda x, b: b * power(x, -(b + 1))),
    "lognorm": _positive(
        lambda x, s: [-0.5 / (s * s) * log(x) ** 2, -log(x), -np.log(s), -LOG_ROOT_2PI],
        cdf=lambda x, s: special.ndtr(log(x) / s),
        sf=lambda x, s: special.ndtr(log(x) / -s),
        logcdf=lambda x, s: special.log_ndtr(log(x) / s),
        logsf=lambda x, s: special.log_ndtr(log(x) / -s),
        ppf=lambda q, s: np.exp(s * special.ndtri(q)),
        isf=lambda q, s: np.exp(-s * special.ndtri(q)),
        mean=lambda s: np.exp(s * s / 2),
        is_open=True,
    ),
    "halfnorm": _positive(
        lambda x: [-0.5 * (x * x), LOG_2 - LOG_ROOT_2PI],
        cdf=lambda x: special.erf(x / ROOT_2),
        sf=lambda x: 2 * special.ndtr(-x),
        ppf=lambda q: special.ndtri((1 + q) / 2),
        isf=lambda q: -special.ndtri(q / 2),
    ),
    "halfcauchy": _positive(
        lambda x: [-np.log1p(x * x), LOG_2 - LOG_PI],
        cdf=lambda x: 2 / math.pi * np.arctan(x),
        sf=lambda x: 2 / math.pi * np.arctan2(1, x),
        ppf=lambda q: np.tan(math.pi / 2 * q),
        isf=lambda q: 1 / np.tan(math.pi / 2 * q),
    ),
    "f": _positive(
        _f,
        cdf=lambda x, m, n: special.fdtr(m, n, x),
        sf=lambda x, m, n: special.fdtrc(m, n, x),
        ppf=lambda q, m, n: special.fdtri(m, n, q),
    ),
    "betaprime": _positive(
        lambda x, a, b: [xlogy(a - 1, x), -(a + b) * np.log1p(x), -special.betaln(a, b)],
        cdf=lambda x, a, b: _betaprime_tail(False, x, a, b),
        sf=lambda x, a, b: _betaprime_tail(True, x, a, b),
        is_open=True,
    ),
    "invgauss": _positive(
        lambda x, mu: [-1.5 * log(x), (x / mu - 1) ** 2 / (-2 * x), -LOG_ROOT_2PI],
        logcdf=lambda x, mu: _invgauss_tail(1, x, mu),
        logsf=lambda x, mu: _invgauss_tail(-1, x, mu),
        is_open=True,
    ),
    "fisk": _positive(
        _fisk,
        pdf=_fisk_pdf,
        logcdf=lambda x, c: -np.log1p(power(x, -c)),
        logsf=lambda x, c: np.log1p(-1 / (1 + power(x, -c))),
        ppf=lambda q, c: power(1 / q - 1, -1 / c),
        isf=lambda q, c: power(q / (1 - q), -1 / c),
    ),
    "rice": _positive(
        lambda x, b: [np.log(_rice(x, b))],
        pdf=_rice,
        cdf=lambda x, b: special.chndtr(x * x, 2, b * b),
        ppf=lambda q, b: np.sqrt(special.chndtrix(q, 2, b * b)),
        valid=lambda b: [b >= 0],
    ),
}
