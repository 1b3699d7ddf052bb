# Exact samplers for standard distributions, on one random stream.

from libc.math cimport NAN, copysign, exp, fabs, floor, log, log1p, pow, sqrt
from libc.stdint cimport int64_t, uint32_t, uint64_t

from core.streams cimport Stream, next_word


cdef inline double uniform(Stream* stream) noexcept nogil:
    """Uniform on (0, 1), never at an end."""
    return (<int64_t> (next_word(stream) >> 12) + 0.5) * (1.0 / 4503599627370496.0)


cdef extern from *:
    """
    #include <math.h>
    /* The ziggurat: 256 layers of equal area under exp(-x^2 / 2), layer i reaching out to EDGES[i].
       The lowest stands in for the tail too. */
    static double EDGES[257], HEIGHTS[257];
    __attribute__((constructor)) static void stack_layers(void) {
        const double area = 0.004928673233974658, tail = 3.654152885361009;
        EDGES[0] = area / exp(-0.5 * tail * tail), EDGES[1] = tail;
        for (int i = 1; i < 255; i++)
            EDGES[i + 1] = sqrt(-2 * log(area / EDGES[i] + exp(-0.5 * EDGES[i] * EDGES[i])));
        for (int i = 0; i < 257; i++) HEIGHTS[i] = exp(-0.5 * EDGES[i] * EDGES[i]);
    }
    """
    const double EDGES[257]
    const double HEIGHTS[257]
    bint likely(bint condition) nogil  # Cython's own macro


cdef inline double normal_beyond_core(Stream* stream, double x, int layer) noexcept nogil:
    cdef double low, high, excess
    if layer == 0:
        while True:
            excess = -log(uniform(stream)) / EDGES[1]
            if -2 * log(uniform(stream)) > excess * excess:
                return copysign(EDGES[1] + excess, x)
    low, high = HEIGHTS[layer], HEIGHTS[layer + 1]
    return x if low + uniform(stream) * (high - low) < exp(-0.5 * x * x) else NAN


cdef inline double normal(Stream* stream) noexcept nogil:
    """Standard normal, by the ziggurat (Marsaglia and Tsang 2000)."""
    cdef int64_t word
    cdef int layer
    cdef double x
    while True:
        word = <int64_t> next_word(stream)
        layer = word & 255
        x = (word >> 11 | 1) * (1.0 / 4503599627370496.0) * EDGES[layer]
        if likely(fabs(x) < EDGES[layer + 1]):  # so that only the rare path saves registers
            return x
        x = normal_beyond_core(stream, x, layer)
        if x == x:
            return x


cdef inline Py_ssize_t index_below(Stream* stream, uint64_t n) noexcept nogil:
    """Uniform below n < 2^32, as `draw_indices` does it."""
    cdef uint64_t product
    while True:
        product = (next_word(stream) >> 32) * n
        if <uint32_t> product >= n or <uint32_t> product >= (1ULL << 32) % n:
            return product >> 32


cdef inline double gamma(Stream* stream, double shape) noexcept nogil:
    """Gamma with unit scale (Marsaglia and Tsang 2000)."""
    cdef double boost = 1
    if shape < 1:
        boost, shape = pow(uniform(stream), 1 / shape), shape + 1
    if shape == 1:
        return -boost * log(uniform(stream))
    cdef double d = shape - 1.0 / 3, c = 1 / sqrt(9 * d), z, v, u
    while True:
        z = normal(stream)
        v = 1 + c * z
        if v <= 0:
            continue
        v = v * v * v
        u = uniform(stream)
        if u < 1 - 0.0331 * z * z * z * z or log(u) < 0.5 * z * z + d * (1 - v + log(v)):
            return boost * d * v


cdef inline double stirling_error(double k) noexcept nogil:
    """log k! - ((k + 1/2) log(k + 1) - (k + 1) + log(2 pi) / 2), for a whole number k >= 0."""
    cdef double factorial = 1, x = 1 / (k + 1), x2 = x * x
    cdef int i
    if k < 20:
        for i in range(2, <int> k + 1):
            factorial *= i
        return log(factorial) - (k + 0.5) * log(k + 1) + (k + 1) - 0.9189385332046727
    return x * (1.0 / 12 - x2 * (1.0 / 360 - x2 * (1.0 / 1260 - x2 * (1.0 / 1680))))


cdef inline double binomial_by_inversion(Stream* stream, double n, double p) noexcept nogil:
    cdef double k, mass, u
    while True:  # repeats only if rounding leaves u beyond the total mass
        k, mass, u = 0, exp(n * log1p(-p)), uniform(stream)
        while u > mass and mass > 0:
            u -= mass
            mass *= (n - k) * p / ((k + 1) * (1 - p))
            k += 1
        if mass > 0:
            return k


cdef inline double binomial_by_rejection(Stream* stream, double n, double p) noexcept nogil:
    """Transformed rejection with a squeeze (Hormann 1993, BTRS), for n p >= 10 and p <= 1/2."""
    cdef double sd = sqrt(n * p * (1 - p))
    cdef double b = 1.15 + 2.53 * sd, a = -0.0873 + 0.0248 * b + 0.01 * p
    cdef double u, v, edge, k, mode, log_ratio
    while True:
        u = uniform(stream) - 0.5
        v = uniform(stream)
        edge = 0.5 - fabs(u)
        k = floor((2 * a / edge + b) * u + n * p + 0.5)
        if k < 0 or k > n:
            continue
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return k
        # log(P(k) / P(mode)), with Stirling's formula arranged so that no large terms cancel.
        mode = floor((n + 1) * p)
        log_ratio = (
            (mode + 0.5) * log1p((mode - k) / (k + 1))
            + (n - mode + 0.5) * log1p((k - mode) / (n - k + 1))
            + (k - mode) * log((n - k + 1) * p / ((k + 1) * (1 - p)))
            + stirling_error(mode) + stirling_error(n - mode)
            - stirling_error(k) - stirling_error(n - k)
        )
        if log(v * (2.83 + 5.1 / b) * sd / (a / (edge * edge) + b)) <= log_ratio:
            return k


cdef inline Py_ssize_t binomial(Stream* stream, Py_ssize_t n, double p) noexcept nogil:
    cdef double rarer = min(p, 1 - p), k
    if n * rarer < 10:
        k = binomial_by_inversion(stream, n, rarer)
    else:
        k = binomial_by_rejection(stream, n, rarer)
    return <Py_ssize_t> k if p <= 0.5 else n - <Py_ssize_t> k
