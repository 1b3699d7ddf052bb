"""The random variates and elementary functions that the kernels are built from."""

from itertools import islice

import numpy as np
from scipy import stats

from reference import streams


def xoshiro(state, count):
    return list(islice(streams.xoshiro(state), count))


def stream_words(seed, unit, part, count):
    return streams.stream_words(seed, unit, part, count)


def indices(seed, n, count):
    return list(islice(streams.indices(seed, 0, 0, n), count))


def normals(seed, count):
    return _draws(streams.Stream.normal, seed, count)


def gammas(seed, shape, count):
    return _draws(gamma, seed, count, shape)


def binomials(seed, n, p, count):
    return _draws(binomial, seed, count, n, p)


def devroye_draws(seed, tilt, count):
    return _draws(polya_gamma, seed, count, tilt)


def polya_gammas(seed, tilts):
    """PG(1, tilt) by rejection from an inverse Gaussian, in rounds over 1,024 rows at a time."""
    state = streams.state_words(seed, 0, 0)[4:]
    lanes = [streams.xoshiro(state[lane :: streams.LANES]) for lane in range(streams.LANES)]
    uniforms = (
        ((word >> 12) + 0.5) / 2**52 for words in zip(*lanes, strict=True) for word in words
    )
    draws, n = np.empty(len(tilts)), np.arange(2000)[:, None]
    for rows in np.split(np.arange(len(tilts)), range(1024, len(tilts), 1024)):
        while count := len(rows):
            padded, drift = -(-count // 32) * 32, np.abs(tilts[rows]) / 2
            z = np.floor(256 * drift) / 256  # the proposal's drift
            radii, angles, *choices = np.fromiter(uniforms, float, 2 * padded).reshape(4, -1)
            shares = np.cos(np.pi / 2 * angles) ** 2, np.sin(np.pi / 2 * angles) ** 2
            half = (-np.log(radii) * shares).ravel()[:count]  # of a squared normal
            larger = z + half + np.sqrt(half * (half + 2 * z))  # of the two roots for 1 / x
            level = np.ravel(choices)[:count] * (larger + z)
            is_larger = level <= larger
            speed = np.where(is_larger, larger, z**2 / larger)
            ratio = np.prod(-np.expm1(-4 * (n + 1) * speed), axis=0) ** 3
            ratio *= np.exp((z - drift) * (z + drift) / (2 * speed))
            accepted = np.where(is_larger, level < larger * ratio, level - larger < z * ratio)
            draws[rows[accepted]], rows = 0.25 / speed[accepted], rows[~accepted]
    return draws


def exp_and_log(x):
    return np.exp(-x), np.log(x)


def _draws(variate, seed, count, *parameters):
    stream = streams.Stream(seed, 0, 0)
    return np.array([variate(stream, *parameters) for _ in range(count)])


def gamma(stream, shape):
    """Marsaglia and Tsang (2000): the cube of a shifted normal, with a rejection step."""
    if shape < 1:
        return stream.uniform() ** (1 / shape) * gamma(stream, shape + 1)
    if shape == 1:
        return -np.log(stream.uniform())
    d = shape - 1 / 3
    while True:
        z = stream.normal()
        v = (1 + z / np.sqrt(9 * d)) ** 3
        if v > 0 and np.log(stream.uniform()) < z**2 / 2 + d * (1 - v + np.log(v)):
            return d * v


def binomial(stream, n, p):
    """By inversion if the mean is small, and otherwise by transformed rejection (Hormann 1993)."""
    if p > 0.5:
        return n - binomial(stream, n, 1 - p)
    if n * p < 10:
        return int(stats.binom.ppf(stream.uniform(), n, p))
    sd, mode = np.sqrt(n * p * (1 - p)), np.floor((n + 1) * p)
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        u, v = stream.uniform() - 0.5, stream.uniform()
        edge = 0.5 - abs(u)
        k = np.floor((2 * a / edge + b) * u + n * p + 0.5)
        mass, greatest = stats.binom.pmf([k, mode], n, p)
        if v * (2.83 + 5.1 / b) * sd / (a / edge**2 + b) <= mass / greatest:
            return int(k)


def polya_gamma(stream, tilt, cut=0.64):
    """PG(1, tilt), by rejection (Polson, Scott and Windle 2013).

    The envelope is exponential above `cut` and inverse Gaussian below it.
    """
    z = abs(tilt) / 2
    rate = np.pi**2 / 8 + z**2 / 2
    above = np.pi / (2 * rate) * np.exp(-rate * cut)
    below = 2 * stats.norm.cdf((np.array([1, -1]) * cut * z - 1) / np.sqrt(cut)) @ np.exp([-z, z])
    n = np.arange(20)
    while True:
        if stream.uniform() < above / (above + below):
            x = cut - np.log(stream.uniform()) / rate
        else:
            x = inverse_gaussian_below(stream, z, cut)
        decay = np.pi**2 * x / 2 if x > cut else 2 / x
        density_over_envelope = np.sum((-1) ** n * (2 * n + 1) * np.exp(-n * (n + 1) * decay))
        if stream.uniform() <= density_over_envelope:
            return x / 4


def inverse_gaussian_below(stream, z, cut):
    """With mean 1 / z and shape 1, given that it is below `cut`."""
    while z * cut < 1:  # the mean is beyond the cut, so thin the draws for z = 0
        e = -np.log(stream.uniform())
        x = cut / (1 + cut * e) ** 2
        if stream.uniform() < np.exp(-(e**2 * cut + z**2 * x) / 2):
            return x
    while True:  # Michael, Schucany and Haas (1976): one of the two roots for a chi-square draw
        half = stream.normal() ** 2 / (2 * z)
        root = 1 + half + np.sqrt(half * (half + 2))
        x = 1 / (z * root) if stream.uniform() < root / (1 + root) else root / z
        if x < cut:
            return x
