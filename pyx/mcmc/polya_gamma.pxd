# Exact draws of PG(1, c), by Devroye's alternating series (Polson, Scott and Windle 2013).

from libc.math cimport M_PI, M_SQRT1_2, erfc, exp, fabs, log, sqrt

from core.streams cimport Stream
from core.variates cimport normal, uniform


cdef inline double inverse_gaussian_below(Stream* stream, double z, double cut) noexcept nogil:
    """Inverse Gaussian with mean 1 / z and shape 1, given that it is below `cut`."""
    cdef double x, e, half
    while z * cut < 1:  # the mean is beyond the cut: thin the case z = 0
        e = -log(uniform(stream))
        if e * e * cut <= -2 * log(uniform(stream)):
            x = cut / ((1 + cut * e) * (1 + cut * e))
            if uniform(stream) < exp(-0.5 * z * z * x):
                return x
    while True:  # Michael, Schucany and Haas (1976), arranged so that nothing cancels
        e = normal(stream)
        half = 0.5 * e * e / z
        x = 1 + half + sqrt(half * (half + 2))
        x = 1 / (z * x) if uniform(stream) * (1 + x) < x else x / z
        if x < cut:
            return x


cdef inline double polya_gamma(Stream* stream, double tilt) noexcept nogil:
    cdef double z = 0.5 * fabs(tilt), cut = 0.64, rate = 0.125 * M_PI * M_PI + 0.5 * z * z
    # The envelope is exponential above the cut and inverse Gaussian below. Both masses are
    # multiplied by e^z, and for z > 40 the upper one is zero in floating point.
    cdef double upper = 0, lower = 1, x, u, total, decay, term
    cdef int n
    if z < 40:
        upper = 0.5 * M_PI / rate * exp(z - rate * cut)
        lower = erfc(M_SQRT1_2 * (1 - cut * z) / 0.8)
        lower += exp(2 * z) * erfc(M_SQRT1_2 * (1 + cut * z) / 0.8)
    while True:
        if uniform(stream) * (upper + lower) < upper:
            x = cut - log(uniform(stream)) / rate
            decay = 0.5 * M_PI * M_PI * x
        else:
            x = inverse_gaussian_below(stream, z, cut)
            decay = 2 / x
        # The density over the envelope is 1 - 3 exp(-2 decay) + 5 exp(-6 decay) - ...
        u, total, n = uniform(stream), 1, 0
        while True:
            n += 1
            term = (2 * n + 1) * exp(-n * (n + 1) * decay)
            total += -term if n % 2 else term
            if n % 2 and u <= total:
                return 0.25 * x
            if not n % 2 and u > total:
                break
