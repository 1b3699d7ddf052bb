# Sums of logarithms, which take one log, of a product, when their loop is over.
#
# So the sum so far has two parts. One is `logs`, which takes the product's powers of two and any
# terms that cannot be multiplied safely. The other is the log of what is left of the product.

from libc.math cimport M_LN2, log

from core.enums cimport LOG1P
from core.vector cimport (
    VEC, any_bit, bits_of, ceil_div, from_bits, splat, total, usplat, uvec, vec, vmin,
)
from graph.columns cimport within
from graph.elementary cimport elementary, is_between, vector_log1p
from graph.lanes cimport across, any_lane, blend, is_less, lane_at, lane_bits, mask, no_lane, only


cdef inline vec padded(const vec* x, Py_ssize_t i, Py_ssize_t n, double pad) noexcept nogil:
    return x[i] if i < n // VEC else blend(within(i, n), x[i], splat(pad))


cdef inline vec split_off(vec x, uvec* exponents) noexcept nogil:
    """x is 2^e m, with m within a factor of sqrt(2) of 1. It adds up e, and returns m."""
    cdef uvec exponent = ((bits_of(x) + 0x00095f619980c433ULL) >> 52) - 1023
    exponents[0] += exponent
    return from_bits(bits_of(x) - (exponent << 52))


cdef inline vec as_doubles(uvec exponents) noexcept nogil:
    return from_bits(exponents + 0x4338000000000000ULL) - 6755399441055744.0  # 1.5 * 2^52


cdef inline void add_logs(const vec* x, Py_ssize_t n, double* logs, double* rest) noexcept nogil:
    """Of a tile. Values within 2^128 of 1 are multiplied in fours, which cannot overflow."""
    cdef vec value, product = splat(1)
    cdef uvec distances, exponents = usplat(0), last = usplat(0)
    cdef mask odd = no_lane()
    cdef Py_ssize_t i = 0, u
    while i + 4 <= n // VEC:
        distances = usplat(0)
        for u in range(4):
            distances |= bits_of(x[i + u]) - (895ULL << 52)
        if any_bit(distances & 0xf000000000000000ULL):
            break
        product *= split_off((x[i] * x[i + 1]) * (x[i + 2] * x[i + 3]), &exponents)
        i += 4
    for i in range(i, ceil_div(n, VEC)):
        value = padded(x, i, n, 1)
        odd |= ~is_between(1e-307, value, 1e308)
        product *= split_off(value, &exponents)
    if any_lane(odd):
        for i in range(n):
            logs[0] += log((<const double*> x)[i])
        return
    for u in range(3):
        if 1 << u < VEC:
            product *= across(product, 1 << u)
    rest[0] = lane_at(split_off(product * rest[0], &last), 0)
    logs[0] += M_LN2 * (total(as_doubles(exponents)) + lane_at(as_doubles(last), 0))


cdef inline vec compounded(vec a, vec b) noexcept nogil:
    """(1 + a)(1 + b) - 1."""
    return a * (1 + b) + b


cdef inline void add_log1ps(const vec* x, Py_ssize_t n, double* logs, double* rest) noexcept nogil:
    """Of a tile. The product of the 1 + x is held less 1, which keeps its digits if no x < 0."""
    cdef vec value, excess = splat(0), least = splat(0)
    cdef uvec exponent = usplat(0)
    cdef Py_ssize_t i, count = ceil_div(n, VEC), fours = n // (4 * VEC)
    for i in range(0, 4 * fours, 4):
        value = compounded(compounded(x[i], x[i + 1]), compounded(x[i + 2], x[i + 3]))
        excess = compounded(excess, value)
        least = vmin(vmin(vmin(x[i], x[i + 1]), vmin(x[i + 2], x[i + 3])), least)
    for i in range(4 * fours, count):
        value = padded(x, i, n, 0)
        excess, least = compounded(excess, value), vmin(value, least)
    if any_lane(is_less(least, splat(0)) | ~is_less(excess, splat(1e300))):
        value = splat(0)
        for i in range(count):
            value += only(within(i, n), elementary(LOG1P, x[i], lane_bits(within(i, n))))
        logs[0] += total(value)
    elif any_lane(is_less(splat(1e37), excess)):
        logs[0] += total(vector_log1p(excess))
    else:
        for i in range(3):
            if 1 << i < VEC:
                excess = compounded(excess, across(excess, 1 << i))
        excess = compounded(excess, splat(rest[0]))
        if lane_at(excess, 0) > 1e6:
            excess = split_off(1 + excess, &exponent) * 2 - 1
            logs[0] += M_LN2 * (lane_at(as_doubles(exponent), 0) - 1)
        rest[0] = lane_at(excess, 0)
