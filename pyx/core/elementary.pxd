# exp and log on vectors, within two ulp. The C library's take one number at a time.

from core.vector cimport bits_of, from_bits, splat, uvec, vec, where_less


cdef extern from *:
    """
    /* 1 + r + r^2 q(r), highest power first, where q interpolates (e^r - 1 - r) / r^2 at the ten
       Chebyshev nodes of |r| <= log(2) / 2. */
    static const double EXP_POLYNOMIAL[12] = {
        2.510038319586702e-08, 2.7620085455018414e-07, 2.7557268464831627e-06,
        2.4801521302241082e-05, 0.00019841269863050506, 0.001388888891720967,
        0.008333333333330063, 0.041666666666624136, 0.16666666666666669, 0.5000000000000001,
        1, 1,
    };
    """
    const double EXP_POLYNOMIAL[12]


cdef inline void exp_nonpositive(vec* x, int count) noexcept nogil:
    """Replace up to 4 vectors of x <= 0 by e^x, in step, so that none waits on its last result.

    Results below 1e-307 become 0, since subnormals are slow to work with.
    """
    # x = n log 2 + r. Adding 1.5 * 2^52 rounds n, and leaves n + 1023 in the lowest bits.
    cdef double shift = 6755399441055744.0 + 1023
    cdef vec shifted[4]
    cdef vec r[4]
    cdef vec power[4]
    cdef vec n
    cdef int u, k
    for u in range(count):
        shifted[u] = x[u] * 1.4426950408889634 + shift
    for u in range(count):
        n = shifted[u] - shift
        r[u] = (x[u] - n * 0.6931471803691238) - n * 1.9082149292705877e-10
        power[u] = splat(EXP_POLYNOMIAL[0])
    for k in range(1, 12):
        for u in range(count):
            power[u] = power[u] * r[u] + EXP_POLYNOMIAL[k]
    for u in range(count):
        power[u] *= from_bits(bits_of(shifted[u]) << 52)
        x[u] = where_less(x[u], splat(-707), splat(0), power[u])


cdef inline void logs_of_positive(vec* x, int count) noexcept nogil:
    """Replace up to 4 vectors of positive, normal, finite x by log x, in step."""
    cdef vec n[4]
    cdef vec f[4]
    cdef vec s[4]
    cdef vec series[4]
    cdef uvec biased
    cdef int u, k
    # x = 2^n m with m within a factor of sqrt(2) of 1. The offset is the bits of 1 less sqrt(1/2).
    for u in range(count):
        biased = (bits_of(x[u]) + 0x00095f619980c433ULL) >> 52
        n[u] = from_bits(biased | 0x4330000000000000ULL) - (4503599627370496.0 + 1023)
        f[u] = from_bits(bits_of(x[u]) - ((biased - 1023) << 52)) - 1
        s[u], series[u] = f[u] / (2 + f[u]), splat(2.0 / 21)
    # log m = 2 atanh s = 2 s + s z (2/3 + 2/5 z + ...), where z = s^2, and 2 s = f - s f.
    for k in range(9, 0, -1):
        for u in range(count):
            series[u] = series[u] * (s[u] * s[u]) + 2.0 / (2 * k + 1)
    for u in range(count):
        series[u] = s[u] * (f[u] - (s[u] * s[u]) * series[u]) - n[u] * 1.9082149292705877e-10
        x[u] = n[u] * 0.6931471803691238 + (f[u] - series[u])


cdef inline vec log_positive(vec x) noexcept nogil:
    logs_of_positive(&x, 1)
    return x
