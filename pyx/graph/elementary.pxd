# The elementary functions that densities spend their time in, on vectors, within a few ulp.
#
# Each vector formula holds for ordinary arguments. The C library gives the other lanes, so the
# result in one lane never depends on its neighbours.

from libc.math cimport INFINITY, M_PI, NAN, cos, exp, expm1, fabs, log, log1p, rint, sin, tan

from core.elementary cimport EXP_POLYNOMIAL, exp_nonpositive, log_positive, logs_of_positive
from core.enums cimport COS, EXP, EXPM1, GAMMALN, LOG, LOG1P, PSI, SIN
from core.vector cimport (
    VEC, any_bit, bits_of, ceil_div, from_bits, splat, total, usplat, uvec, vec, vmax, vmin,
)
from graph.columns cimport within
from graph.lanes cimport (
    any_lane, blend, exp_by_table, is_equal, is_less, lane_at, lane_bits, lowest_lane, mask,
    no_lane, only, quotient, reciprocal, vabs,
)


cdef extern from "<math.h>" nogil:
    double lgamma_r(double x, int* sign)


cdef inline mask is_between(double low, vec x, double high) noexcept nogil:
    return is_less(splat(low), x) & is_less(x, splat(high))


cdef inline vec vector_exp(vec x) noexcept nogil:
    if VEC == 8:
        return blend(is_less(x, splat(-707)), splat(0), exp_by_table(vmax(splat(-707), x)))
    exp_nonpositive(&x, 1)  # whose formula holds up to 709 too
    return x


cdef inline vec vector_expm1(vec x) noexcept nogil:
    cdef vec series = splat(EXP_POLYNOMIAL[0])
    cdef int k
    for k in range(1, 10):
        series = series * x + EXP_POLYNOMIAL[k]
    return blend(is_less(vabs(x), splat(0.346)), x * (1 + x * series), vector_exp(x) - 1)


cdef inline vec lost_from_sum(vec x) noexcept nogil:
    """What rounding 1 + x takes from its logarithm."""
    cdef vec rounded = 1 + x
    return quotient(x - (rounded - 1), rounded, reciprocal(rounded))


cdef inline vec vector_log1p(vec x) noexcept nogil:
    return log_positive(1 + x) + lost_from_sum(x)


cdef inline vec vector_sin(vec x, int quarter_turns) noexcept nogil:
    """sin(x + `quarter_turns` pi / 2), from Taylor series within pi / 4 of a multiple of pi / 2."""
    # Adding 1.5 * 2^52 rounds n, and leaves it in the lowest bits.
    cdef vec shifted = x * 0.6366197723675814 + 6755399441055744.0, n = shifted - 6755399441055744.0
    cdef uvec turns = bits_of(shifted) + quarter_turns
    # The first three parts of pi / 2 have 24 bits each, so their products with n are exact.
    cdef vec r = (x - n * 1.570796251296997) - n * 7.549789415861596e-08
    r = (r - n * 5.390302529957765e-15) - n * 3.2820035428735005e-22
    cdef vec z = r * r, odd = splat(1 / 355687428096000.0), even = splat(1 / 20922789888000.0)
    cdef double factorial = 20922789888000.0
    cdef int k
    for k in range(14, 0, -2):
        factorial /= (k + 1) * (k + 2)
        odd, even = 1 / (factorial * (k + 1)) - odd * z, 1 / factorial - even * z
    cdef mask is_sine = is_equal(from_bits((turns & 1) << 62), splat(0))
    return from_bits(bits_of(blend(is_sine, r - r * z * odd, 1 - z * even)) ^ ((turns & 2) << 62))


cdef inline vec vector_gammaln(vec x) noexcept nogil:
    """Stirling's series, at x + 8 if x is small. Its error is absolute near the zeros, 1 and 2."""
    cdef mask is_small = is_less(x, splat(8))
    cdef vec z = x + only(is_small, splat(8)), pair = x * (x + 7)
    cdef vec rising = blend(is_small, pair * (pair + 6) * ((pair + 10) * (pair + 12)), splat(1))
    cdef vec w = quotient(splat(1), z, reciprocal(z)), v = w * w
    cdef vec series = 1.0 / 1188 - v * (691.0 / 360360 - v * (1.0 / 156 - v * (3617.0 / 122400)))
    series = w * (1.0 / 12 - v * (1.0 / 360 - v * (1.0 / 1260 - v * (1.0 / 1680 - v * series))))
    return (z - 0.5) * (log_positive(z) - 1) - log_positive(rising) + (0.41893853320467274 + series)


cdef inline vec vector_psi(vec x) noexcept nogil:
    """The derivative of the formula for `gammaln`. Its error is absolute near its zero."""
    cdef mask is_small = is_less(x, splat(8))
    cdef vec z = x + only(is_small, splat(8)), pair = x * (x + 7)
    cdef vec first = pair * (pair + 6), second = (pair + 10) * (pair + 12)
    cdef vec slope = (2 * x + 7) * ((2 * pair + 6) * second + first * (2 * pair + 22))
    cdef vec rising = blend(is_small, first * second, splat(1))
    cdef vec w = quotient(splat(1), z, reciprocal(z)), v = w * w
    cdef vec series = 1.0 / 132 - v * (691.0 / 32760 - v * (1.0 / 12 - v * (3617.0 / 8160)))
    series = v * (1.0 / 12 - v * (1.0 / 120 - v * (1.0 / 252 - v * (1.0 / 240 - v * series))))
    slope = quotient(only(is_small, slope), rising, reciprocal(rising))
    return (log_positive(z) - (0.5 * w + series)) - slope


cdef inline double unusual_psi(double x) noexcept nogil:
    if not x < 1e100:
        return log(x)
    if fabs(x) <= 1e-300:
        return -1 / x
    if x == rint(x):
        return NAN
    return lane_at(vector_psi(splat(1 - x)), 0) - M_PI / tan(M_PI * (x - rint(x)))


cdef inline double by_library(int opcode, double x) noexcept nogil:
    cdef int sign
    if opcode == EXP:
        return exp(x)
    elif opcode == EXPM1:
        return expm1(x)
    elif opcode == LOG:
        return log(x)
    elif opcode == LOG1P:
        return log1p(x)
    elif opcode == SIN:
        return sin(x)
    elif opcode == COS:
        return cos(x)
    elif opcode == PSI:
        return unusual_psi(x)
    elif fabs(x) == INFINITY:  # this case and the next are as in SciPy's `gammaln`
        return x
    return INFINITY if fabs(1 / x) == INFINITY else lgamma_r(x, &sign)


cdef inline vec mended(int opcode, vec x, vec found, unsigned int lanes) noexcept nogil:
    while lanes:
        (<double*> &found)[lowest_lane(lanes)] = by_library(opcode, lane_at(x, lowest_lane(lanes)))
        lanes &= lanes - 1
    return found


cdef inline vec elementary(int opcode, vec x, unsigned int wanted) noexcept nogil:
    """Only the `wanted` lanes are sure to be right."""
    cdef vec found
    cdef mask ordinary
    if opcode == EXP:
        found, ordinary = vector_exp(x), is_between(-707, x, 709) | is_less(x, splat(-746))
    elif opcode == EXPM1:
        found, ordinary = vector_expm1(x), is_less(x, splat(709))
    elif opcode == LOG:
        found, ordinary = log_positive(x), is_between(1e-307, x, 1e308)
    elif opcode == LOG1P:
        found, ordinary = vector_log1p(x), is_between(-1, x, 1e300)
    elif opcode == GAMMALN:
        found, ordinary = vector_gammaln(x), is_between(1e-300, x, 1e100)
    elif opcode == PSI:
        found, ordinary = vector_psi(x), is_between(1e-300, x, 1e100)
    else:
        found, ordinary = vector_sin(x, opcode == COS), is_less(vabs(x), splat(8e8))
    wanted &= ~lane_bits(ordinary)
    return mended(opcode, x, found, wanted) if wanted else found


cdef inline Py_ssize_t in_step(int opcode, const vec* x, Py_ssize_t count, vec* out) noexcept nogil:
    """The commonest functions, on four vectors at a time, so that none waits on its last result.

    Returns how many it did, as it stops at the first argument that is not ordinary.
    """
    cdef vec found[4]
    cdef Py_ssize_t i, u
    cdef mask ordinary
    for i in range(0, count - 3, 4):
        ordinary = ~no_lane()
        for u in range(4):
            found[u] = 1 + x[i + u] if opcode == LOG1P else x[i + u]
            if opcode == EXP:
                ordinary &= is_less(vabs(found[u]), splat(707))
            else:
                ordinary &= is_between(1e-307, found[u], 1e300)
        if any_lane(~ordinary):
            return i
        if opcode == EXP and VEC == 8:
            for u in range(4):
                found[u] = exp_by_table(found[u])
        elif opcode == EXP:
            exp_nonpositive(found, 4)
        else:
            logs_of_positive(found, 4)
        for u in range(4):
            out[i + u] = found[u] + lost_from_sum(x[i + u]) if opcode == LOG1P else found[u]
    return count & ~3


cdef inline void elementary_tile(int opcode, const vec* x, Py_ssize_t n, vec* out) noexcept nogil:
    cdef Py_ssize_t i, done = 0
    if opcode == EXP:
        done = in_step(EXP, x, n // VEC, out)
    elif opcode == LOG:
        done = in_step(LOG, x, n // VEC, out)
    elif opcode == LOG1P:
        done = in_step(LOG1P, x, n // VEC, out)
    for i in range(done, ceil_div(n, VEC)):
        out[i] = elementary(opcode, x[i], (1 << min(n - i * VEC, <Py_ssize_t> VEC)) - 1)


cdef inline vec padded(const vec* x, Py_ssize_t i, Py_ssize_t n, double pad) noexcept nogil:
    return blend(within(i, n), x[i], splat(pad))


cdef inline void split_off(vec x, vec* product, uvec* exponents) noexcept nogil:
    """x is 2^e m with m near 1, as in `log_positive`. The product takes m, and the sum takes e."""
    cdef uvec exponent = ((bits_of(x) + 0x00095f619980c433ULL) >> 52) - 1023
    product[0] *= from_bits(bits_of(x) - (exponent << 52))
    exponents[0] += exponent


cdef inline double sum_of_logs(const vec* x, Py_ssize_t n) noexcept nogil:
    """Of a tile. It takes one log, of a product whose powers of two are kept apart.

    Values within a factor of 2^128 of 1 are first multiplied in fours, which cannot overflow.
    """
    cdef vec value, product = splat(1)
    cdef uvec distances, exponents = usplat(0)
    cdef mask odd = no_lane()
    cdef Py_ssize_t i, u, done = 0
    cdef double found = 0
    while done + 4 <= n // VEC:
        distances = usplat(0)
        for u in range(4):
            distances |= bits_of(x[done + u]) - (895ULL << 52)
        if any_bit(distances & 0xf000000000000000ULL):
            break
        split_off((x[done] * x[done + 1]) * (x[done + 2] * x[done + 3]), &product, &exponents)
        done += 4
    for i in range(done, ceil_div(n, VEC)):
        value = x[i] if i < n // VEC else padded(x, i, n, 1)
        odd |= ~is_between(1e-307, value, 1e308)
        split_off(value, &product, &exponents)
    if any_lane(odd):
        for i in range(n):
            found += log((<const double*> x)[i])
        return found
    value = from_bits(exponents + 0x4338000000000000ULL) - 6755399441055744.0  # 1.5 * 2^52
    return total(value * 0.6931471805599453 + log_positive(product))


cdef inline vec compounded(vec a, vec b) noexcept nogil:
    """(1 + a)(1 + b) - 1."""
    return a * (1 + b) + b


cdef inline double sum_of_log1ps(const vec* x, Py_ssize_t n) noexcept nogil:
    """Of a tile. The product of the 1 + x is held less 1, which keeps its digits if no x < 0."""
    cdef vec value, excess = splat(0), least = splat(0)
    cdef Py_ssize_t i, count = ceil_div(n, VEC), fours = n // (4 * VEC)
    for i in range(0, 4 * fours, 4):
        value = compounded(compounded(x[i], x[i + 1]), compounded(x[i + 2], x[i + 3]))
        excess = compounded(excess, value)
        least = vmin(vmin(vmin(x[i], x[i + 1]), vmin(x[i + 2], x[i + 3])), least)
    for i in range(4 * fours, count):
        value = x[i] if i < n // VEC else padded(x, i, n, 0)
        excess, least = compounded(excess, value), vmin(value, least)
    if not any_lane(is_less(least, splat(0)) | ~is_less(excess, splat(1e300))):
        return total(vector_log1p(excess))
    value = splat(0)
    for i in range(count):
        value += only(within(i, n), elementary(LOG1P, x[i], lane_bits(within(i, n))))
    return total(value)
