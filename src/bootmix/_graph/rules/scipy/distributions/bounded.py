"""The continuous families whose support has two ends."""

from typing import Any

import numpy as np
from scipy import special

from bootmix._graph.rules.arrays.terms import where
from bootmix._graph.rules.scipy.distributions.family import (
    UNIT,
    Family,
    binomial_mass,
    log,
    pick,
    power,
    times,
    xlogy,
)
from bootmix._graph.rules.scipy.distributions.unbounded import normal


def _beta_pdf(x: Any, a: Any, b: Any) -> Any:
    found = np.exp(binomial_mass(a, b, x) - np.log(x * (1 - x))) * (a * b / (a + b))
    for end, near, far in [(0, a, b), (1, b, a)]:
        found = pick(x.equals(end), pick(near < 1, np.inf, pick(near > 1, 0, far)), found)
    return found


def _normal_mass(a: Any, b: Any) -> Any:
    """Its logarithm. An interval in the upper tail is reflected, which keeps its digits."""
    low, high = special.log_ndtr(pick(a > 0, -b, a)), special.log_ndtr(pick(a > 0, -a, b))
    return high + np.log1p(-np.exp(low - high))


def _truncnorm_tail(is_upper: bool, x: Any, a: Any, b: Any) -> Any:
    below, above = (_normal_mass(*ends) - _normal_mass(a, b) for ends in [(a, x), (x, b)])
    own, other = (above, below) if is_upper else (below, above)
    return where(own > -0.1, np.log1p(-np.exp(other)), own)


def _truncnorm_ppf(q: Any, a: Any, b: Any) -> Any:
    share, end = pick(a < 0, np.log(q), np.log1p(-q)), pick(a < 0, a, -b)
    found = special.ndtri_exp(np.logaddexp(special.log_ndtr(end), share + _normal_mass(a, b)))
    return pick(a < 0, found, -found)


def _triang_pdf(x: Any, c: Any) -> Any:
    return where((x < c) | c.equals(1), 2 * x / c, 2 * (1 - x) / (1 - c))


def _ends(a: Any, b: Any) -> tuple[Any, Any]:
    return a, b


FAMILIES = {
    "uniform": Family(lambda x: [], cdf=lambda x: x, ppf=lambda q: q, support=UNIT),
    "loguniform": Family(
        lambda x, a, b: [-log(x), -np.log(np.log(b) - np.log(a))],
        cdf=lambda x, a, b: (np.log(x) - np.log(a)) / (np.log(b) - np.log(a)),
        ppf=lambda q, a, b: np.exp(np.log(a) + q * (np.log(b) - np.log(a))),
        support=_ends,
        valid=lambda a, b: [a > 0, b > a],
    ),
    "beta": Family(
        lambda x, a, b: [xlogy(a - 1, x), times(b - 1, np.log1p(-x)), -special.betaln(a, b)],
        pdf=_beta_pdf,
        cdf=lambda x, a, b: special.betainc(a, b, x),
        sf=lambda x, a, b: special.betaincc(a, b, x),
        ppf=lambda q, a, b: special.betaincinv(a, b, q),
        isf=lambda q, a, b: special.betainccinv(a, b, q),
        support=UNIT,
    ),
    "powerlaw": Family(
        lambda x, a: [pick(x.equals(0) & (a < 1), -np.inf, xlogy(a - 1, x)), np.log(a)],
        logcdf=lambda x, a: a * log(x),
        sf=lambda x, a: -np.expm1(a * log(x)),
        ppf=lambda q, a: power(q, 1 / a),
        support=UNIT,
    ),
    "triang": Family(
        lambda x, c: [np.log(_triang_pdf(x, c))],
        pdf=_triang_pdf,
        cdf=lambda x, c: where(x < c, x * x / c, (x * x - 2 * x + c) / (c - 1)),
        ppf=lambda q, c: where(q < c, np.sqrt(c * q), 1 - np.sqrt((1 - c) * (1 - q))),
        support=UNIT,
        valid=lambda c: [c >= 0, c <= 1],
    ),
    "truncnorm": Family(
        lambda x, a, b: [*normal(x), -_normal_mass(a, b)],
        logcdf=lambda x, a, b: _truncnorm_tail(False, x, a, b),
        logsf=lambda x, a, b: _truncnorm_tail(True, x, a, b),
        ppf=_truncnorm_ppf,
        isf=lambda q, a, b: -_truncnorm_ppf(q, -b, -a),
        support=_ends,
        valid=lambda a, b: [a < b],
    ),
    "truncexpon": Family(
        lambda x, b: [-x, -np.log(-np.expm1(-b))],
        cdf=lambda x, b: np.expm1(-x) / np.expm1(-b),
        sf=lambda x, b: (np.exp(-b) - np.exp(-x)) / np.expm1(-b),
        ppf=lambda q, b: -np.log1p(q * np.expm1(-b)),
        isf=lambda q, b: -np.log(np.exp(-b) - q * np.expm1(-b)),
        support=lambda b: (0, b),
        valid=lambda b: [b > 0],
    ),
}
FAMILIES["reciprocal"] = FAMILIES["loguniform"]
