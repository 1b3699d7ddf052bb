"""Draws for the parameters at which Numba's own lose their distribution to rounding.

Each takes an `rng`, which is Numba's `np.random` or a Generator. Where it can, it uses the same
random numbers as the draw that it stands in for.
"""

# mypy: allow-untyped-decorators

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

TINY = 1e-300  # below this, a float is about to lose digits
HUGE = 1e11  # from this shape or mean on, a rejection test is a difference of nearly equal numbers
MOST = 2.0**63 - 1024  # the largest float that is an int64


@register_jitable
def gamma(rng: Any, shape: float, scale: float) -> float:
    if shape == 0 or scale == 0:
        return 0.0
    if not shape > HUGE:
        return rng.gamma(shape, scale)
    # Marsaglia and Tsang's (2000) proposal, of which fewer than 1 in `shape` would be rejected.
    step = rng.standard_normal() / (3 * math.sqrt(shape - 1 / 3))
    return scale * (shape - 1 / 3 + (shape - 1 / 3) * step * (3 + step * (3 + step)))


@register_jitable
def _share(log_part: float, log_rest: float) -> float:
    ratio = math.exp(-abs(log_part - log_rest))
    return (1.0 if log_part > log_rest else ratio) / (1 + ratio)


@register_jitable
def _log_of_gamma(rng: Any, value: float, shape: float) -> float:
    """Given that it is under TINY, a gamma variate's log is that of TINY less an exponential."""
    return math.log(value) if value >= TINY else math.log(TINY) - rng.standard_exponential() / shape


@register_jitable
def beta_by_gammas(rng: Any, a: float, b: float) -> float:
    part, rest = gamma(rng, a, 1.0), gamma(rng, b, 1.0)
    if part > 1e-280 or min(part, rest) >= TINY:
        return part / (part + rest)
    return _share(_log_of_gamma(rng, part, a), _log_of_gamma(rng, rest, b))


@register_jitable
def beta_by_powers(rng: Any, a: float, b: float) -> float:
    """Johnk's method, which a Generator uses for small shapes."""
    while max(a, b) <= 1:
        u, v = rng.random(), rng.random()
        part, rest = u ** (1 / a), v ** (1 / b)
        if part < 1e-280 and min(part, rest) < TINY and part + rest <= 1:
            return _share(math.log(u) / a, math.log(v) / b)
        if part + rest <= 1:
            return part / (part + rest)
    return beta_by_gammas(rng, a, b)


@register_jitable
def chisquare(rng: Any, df: float) -> float:
    return gamma(rng, df / 2, 2.0)


@register_jitable
def f(rng: Any, dfnum: float, dfden: float) -> float:
    return chisquare(rng, dfnum) / dfnum / (chisquare(rng, dfden) / dfden)


@register_jitable
def poisson(rng: Any, lam: float) -> int:
    if not lam > HUGE:
        return rng.poisson(lam)
    if lam > 0.999 * MOST:
        raise ValueError("poisson(): lam is too large for the draw to be an integer")
    # The count of arrivals by time `lam`: draw the time of an early one, and count on from it.
    count = 0
    while lam > HUGE:
        early = int(lam - 40 * math.sqrt(lam))
        count, lam = count + early, lam - gamma(rng, float(early), 1.0)
    return count + rng.poisson(lam)


@register_jitable
def negative_binomial(rng: Any, n: float, p: float) -> int:
    return poisson(rng, gamma(rng, n, (1 - p) / p))


@register_jitable
def binomial(rng: Any, n: int, p: float) -> int:
    """The count of n uniforms below p. While n is large, draw the middle one and halve n."""
    count, n = 0, int(n)
    while n > 10**8:
        rank = n // 2
        middle = beta_by_gammas(rng, float(rank), float(n + 1 - rank))
        if middle <= p:
            count, n, p = count + rank, n - rank, (p - middle) / (1 - middle)
        else:
            n, p = rank - 1, p / middle
    return count + rng.binomial(n, p)


@register_jitable
def geometric(rng: Any, p: float) -> int:
    return int(min(max(np.ceil(rng.standard_exponential() / -math.log1p(-p)), 1), MOST))


@register_jitable
def wald(rng: Any, mean: float, scale: float) -> float:
    """Michael, Schucany and Haas (1976), with the root that needs no subtraction."""
    half = mean / scale * rng.standard_normal() ** 2 / 2
    root = 1 + half + math.sqrt(half) * math.sqrt(half + 2)
    return mean / root if rng.random() <= 1 / (1 + 1 / root) else mean * root


@register_jitable
def vonmises(rng: Any, mu: float, kappa: float) -> float:
    """Between -pi and pi, as NumPy's is. Numba's is between 0 and 2 pi."""
    if not kappa >= 0:
        raise ValueError("vonmises(): kappa < 0, but it must not be negative")
    if kappa < 1:
        angle = math.pi * (2 * rng.random() - 1)
        while rng.standard_exponential() < kappa * (1 - math.cos(angle)):
            angle = math.pi * (2 * rng.random() - 1)
    else:  # 1 - cos(angle) is at least 2 (angle / pi)^2, so a normal density lies above
        while True:
            z = rng.standard_normal()
            angle = z * math.pi / (2 * math.sqrt(kappa))
            excess = 2 * kappa * math.sin(angle / 2) ** 2 - z * z / 2
            if abs(angle) <= math.pi and rng.standard_exponential() >= excess:
                break
    angle += mu
    return angle if abs(angle) <= math.pi else (angle + math.pi) % (2 * math.pi) - math.pi


@register_jitable
def dirichlet(rng: Any, alpha: Any) -> Any:
    """From the logs of gamma variates, since at small shapes they could all underflow."""
    logs = np.full(len(alpha), -np.inf)
    for j, shape in enumerate(np.asarray(alpha)):
        if not shape >= 0:
            raise ValueError("dirichlet(): alpha < 0, but no concentration may be negative")
        if shape >= 1:
            logs[j] = math.log(gamma(rng, shape, 1.0))
        elif shape > 0:
            logs[j] = math.log(rng.gamma(shape + 1.0, 1.0)) - rng.standard_exponential() / shape
    largest = max(logs)
    for j in range(len(logs)):
        logs[j] = math.exp(logs[j] - largest)
    logs /= sum(logs)
    return logs


@register_jitable
def multinomial(rng: Any, n: int, pvals: Any) -> Any:
    """Numba's fails if rounding takes a category's share of what is left above 1."""
    counts, left, rest = np.zeros(len(pvals), np.int64), int(n), 1.0
    shares = np.asarray(pvals)
    for j in range(len(counts) - 1):
        if not 0 <= shares[j] <= rest + 1e-6:
            raise ValueError("multinomial(): pvals must be non-negative, and sum to 1")
        counts[j] = binomial(rng, left, shares[j] / rest) if shares[j] < rest else left
        left, rest = left - counts[j], rest - shares[j]
    counts[-1] = left
    return counts


@register_jitable
def categorical(rng: Any, n: int, size: Any, replace: bool, p: Any) -> Any:
    """The indices that NumPy's `choice` draws with `p`, which Numba's does not take."""
    shares = np.asarray(p).astype(np.float64)
    if len(shares) != n or not (shares.min() >= 0 and abs(shares.sum() - 1) < 1e-6):
        raise ValueError("choice(): p must have a non-negative number for each of a, and sum to 1")
    if not replace:
        raise ValueError("choice(): with @njit, p needs replace=True. Remove @njit to use both")
    ends = np.cumsum(shares)
    return np.searchsorted(ends / ends[-1], rng.random(size), side="right")
