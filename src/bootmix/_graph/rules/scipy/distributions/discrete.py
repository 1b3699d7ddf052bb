"""The discrete families. Every formula is given a whole number for its point."""

from typing import Any

import numpy as np
from scipy import special

from bootmix._graph.rules.scipy.distributions.family import (
    POSITIVE,
    UNIT,
    Family,
    above_underflow,
    binomial_mass,
    log_of_tail,
    never,
    pick,
    power,
    times,
    total,
    xlogy,
)


def is_whole(x: Any) -> Any:
    return x.equals(np.floor(x))


def _bernoulli(k: Any, p: Any) -> list[Any]:
    if p.node.length:  # so that each row takes one logarithm
        return [np.log(pick(k.equals(1), p, 1 - p))]
    return [pick(k.equals(1), np.log(p), np.log1p(-p))]


def _binom(k: Any, n: Any, p: Any) -> list[Any]:
    ways = special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))
    return [ways, xlogy(k, p), times(n - k, np.log1p(-p))]


def _nbinom(k: Any, n: Any, p: Any) -> list[Any]:
    ways = [special.gammaln(n + k), -special.gammaln(k + 1), -special.gammaln(n)]
    return [*ways, n * np.log(p), times(k, np.log1p(-p))]


def _nbinom_logcdf(k: Any, n: Any, p: Any) -> Any:
    return log_of_tail(special.betainc(n, k + 1, p), lambda j: special.betaincc(n, j + 1, p), k)


def _log_ways(n: Any, k: Any) -> Any:
    return -np.log(n + 1) - special.betaln(n - k + 1, k + 1)


def _betabinom(k: Any, n: Any, a: Any, b: Any) -> list[Any]:
    return [_log_ways(n, k), special.betaln(k + a, n - k + b), -special.betaln(a, b)]


def _hypergeom_pmf(k: Any, size: Any, good: Any, drawn: Any) -> Any:
    """A ratio of binomial masses at any one probability. This one makes them large."""
    p, bad = drawn / size, size - good
    both = binomial_mass(k, good - k, p) + binomial_mass(drawn - k, bad - drawn + k, p)
    return np.exp(both - binomial_mass(drawn, size - drawn, p))


def _skellam(k: Any, a: Any, b: Any) -> list[Any]:
    bessel = above_underflow(np.log(special.ive(abs(k), 2 * np.sqrt(a * b))))
    terms = [bessel, k / 2 * np.log(a / b), -((np.sqrt(a) - np.sqrt(b)) ** 2)]
    never(total(terms) < -100, "a mass is so small that SciPy may take it for 0")
    return terms


def _from_mass(pmf: Any, **others: Any) -> Family:
    return Family(lambda *given: [np.log(pmf(*given))], pmf, **others)


FAMILIES = {
    "bernoulli": Family(
        _bernoulli,
        pdf=lambda k, p: pick(k.equals(1), p, 1 - p),
        cdf=lambda k, p: 1 - p,
        sf=lambda k, p: p,
        support=UNIT,
        valid=lambda p: [p >= 0, p <= 1],
    ),
    "binom": Family(
        _binom,
        pdf=lambda k, n, p: np.exp(binomial_mass(k, n - k, p)),
        cdf=lambda k, n, p: special.betaincc(k + 1, n - k, p),
        sf=lambda k, n, p: special.betainc(k + 1, n - k, p),
        support=lambda n, p: (0, n),
        valid=lambda n, p: [n >= 0, is_whole(n), p >= 0, p <= 1],
    ),
    "poisson": Family(
        lambda k, mu: [xlogy(k, mu), -special.gammaln(k + 1), -mu],
        cdf=special.pdtr,
        sf=special.pdtrc,
        support=POSITIVE,
        valid=lambda mu: [mu >= 0],
    ),
    "nbinom": Family(
        _nbinom,
        pdf=lambda k, n, p: n / (n + k) * np.exp(binomial_mass(n, k, p)),
        cdf=lambda k, n, p: special.betainc(n, k + 1, p),
        sf=lambda k, n, p: special.betaincc(n, k + 1, p),
        logcdf=_nbinom_logcdf,
        support=POSITIVE,
        valid=lambda n, p: [n > 0, p > 0, p <= 1],
    ),
    "geom": Family(
        lambda k, p: [times(k - 1, np.log1p(-p)), np.log(p)],
        cdf=lambda k, p: -np.expm1(k * np.log1p(-p)),
        logsf=lambda k, p: k * np.log1p(-p),
        support=(1, np.inf),
        valid=lambda p: [p > 0, p <= 1],
    ),
    "betabinom": Family(
        _betabinom,
        support=lambda n, a, b: (0, n),
        valid=lambda n, a, b: [n >= 0, is_whole(n), a > 0, b > 0],
    ),
    "randint": _from_mass(
        lambda k, low, high: 1 / (high - low),
        cdf=lambda k, low, high: (k - low + 1) / (high - low),
        support=lambda low, high: (low, high - 1),
        valid=lambda low, high: [high > low, is_whole(low), is_whole(high)],
    ),
    "hypergeom": Family(
        lambda k, m, n, j: [_log_ways(n, k), _log_ways(m - n, j - k), -_log_ways(m, j)],
        pdf=_hypergeom_pmf,
        support=lambda m, n, j: (np.maximum(j - (m - n), 0), np.minimum(n, j)),
        valid=lambda m, n, j: [m > 0, n >= 0, j >= 0, n <= m, j <= m, *map(is_whole, (m, n, j))],
    ),
    "skellam": Family(_skellam),
    "zipf": _from_mass(
        lambda k, a: power(k, -a) / special.zeta(a, 1),
        support=(1, np.inf),
        valid=lambda a: [a > 1],
    ),
    "logser": _from_mass(
        lambda k, p: power(p, k) / k / -np.log1p(-p),
        support=(1, np.inf),
        valid=lambda p: [p > 0, p < 1],
    ),
}
