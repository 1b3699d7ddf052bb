# Exact draws of PG(1, c), by Devroye's alternating series (Polson, Scott and Windle 2013).
#
# Only a run whose checkpoint has version 1 of the draws uses these.

from libc.math cimport M_PI, M_SQRT1_2, erfc, exp, fabs, log, sqrt

from core.streams cimport Stream
from core.variates cimport normal, uniform


cdef inline double inverse_gaussian_below(Stream* stream, double z, double cut) noexcept nogil:
    """Inverse Gaussian with mean 1 / z and shape 1, given that it is below `cut`."""
    cdef double x, e, half, u
    while z * cut < 1:  # the mean is beyond the cut: thin the case z = 0
        e = -log(uniform(stream))
        x = cut / ((1 + cut * e) * (1 + cut * e))
        half, u = 0.5 * (e * e * cut + z * z * x), uniform(stream)
        if u < 1 - half or (u * (1 + half) < 1 and u < exp(-half)):
            return x
    while True:  # Michael, Schucany and Haas (1976), arranged so that nothing cancels
        e = normal(stream)
        half = 0.5 * e * e / z
        x = 1 + half + sqrt(half * (half + 2))
        x = 1 / (z * x) if uniform(stream) * (1 + x) < x else x / z
        if x < cut:
            return x


cdef enum:
    STEPS = 32  # of the table of shares, for each unit of z
    SHARES = 257


cdef inline double upper_share(double z) noexcept nogil:
    """The envelope is exponential above 0.64, with this share, and inverse Gaussian below."""
    if z > 40:
        return 0  # in floating point
    cdef double rate = 0.125 * M_PI * M_PI + 0.5 * z * z
    cdef double upper = 0.5 * M_PI / rate * exp(z - 0.64 * rate)
    cdef double lower = erfc(M_SQRT1_2 * (1 - 0.64 * z) / 0.8)
    return upper / (upper + lower + exp(2 * z) * erfc(M_SQRT1_2 * (1 + 0.64 * z) / 0.8))


cdef inline void tabulate_shares(double* shares) noexcept nogil:
    cdef int i
    for i in range(SHARES):
        shares[i] = upper_share(<double> i / STEPS)


cdef inline bint falls_above(double u, double z, const double* shares) noexcept nogil:
    """Whether u < upper_share(z). That falls with z, so the table settles nearly every case."""
    cdef int i = <int> min(z * STEPS, SHARES - 1.0)
    if u >= shares[i]:
        return False
    return (i < SHARES - 1 and u < shares[i + 1]) or u < upper_share(z)


cdef inline double polya_gamma(Stream* stream, double tilt, const double* shares) noexcept nogil:
    cdef double z = 0.5 * fabs(tilt), cut = 0.64, x, u, total, decay, term
    cdef int n
    while True:
        if falls_above(uniform(stream), z, shares):
            x = cut - log(uniform(stream)) / (0.125 * M_PI * M_PI + 0.5 * z * z)
        else:
            x = inverse_gaussian_below(stream, z, cut)
        # The density over the envelope is 1 - 3 exp(-2 decay) + 5 exp(-6 decay) - ...
        u, total, n = uniform(stream), 1, 0
        if u < 0.994:  # which is below that, since decay >= 3.125
            return 0.25 * x
        decay = 0.5 * M_PI * M_PI * x if x > cut else 2 / x
        while True:
            n += 1
            term = (2 * n + 1) * exp(-n * (n + 1) * decay)
            total += -term if n % 2 else term
            if n % 2 and u <= total:
                return 0.25 * x
            if not n % 2 and u > total:
                break
