# The elementary functions that densities spend their time in, on vectors, within a few ulp.
#
# Each vector formula holds for ordinary arguments. The C library gives the other lanes, so the
# result in one lane never depends on its neighbours.

from libc.math cimport INFINITY, M_PI, NAN, cos, exp, expm1, fabs, log, log1p, rint, sin, tan

from core.elementary cimport EXP_POLYNOMIAL, exp_nonpositive, log_positive, logs_of_positive
from core.enums cimport COS, EXP, EXPM1, GAMMALN, LOG, LOG1P, PSI, SIN
from core.vector cimport VEC, bits_of, ceil_div, from_bits, splat, uvec, vec, vmax
from graph.lanes cimport (
    any_lane, blend, is_equal, is_less, lane_at, lane_bits, lowest_lane, mask,
    no_lane, only, quotient, reciprocal, vabs,
)


cdef extern from "<math.h>" nogil:
    double lgamma_r(double x, int* sign)


cdef extern from "tables.h" nogil:
    vec exp_by_table(vec x)
    vec log_by_table(vec x)


cdef inline mask is_between(double low, vec x, double high) noexcept nogil:
    return is_less(splat(low), x) & is_less(x, splat(high))


cdef inline vec vector_exp(vec x) noexcept nogil:
    if VEC == 8:
        return blend(is_less(x, splat(-707)), splat(0), exp_by_table(vmax(splat(-707), x)))
    exp_nonpositive(&x, 1)  # whose formula holds up to 709 too
    return x


cdef inline vec vector_log(vec x) noexcept nogil:
    return log_by_table(x) if VEC == 8 else log_positive(x)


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
    return vector_log(1 + x) + lost_from_sum(x)


cdef inline void sines(vec* x, int quarter_turns, int count) noexcept nogil:
    """Replace up to 4 vectors by sin(x + `quarter_turns` pi / 2), in step.

    It takes Taylor series within pi / 4 of a multiple of pi / 2.
    """
    cdef vec r[4]
    cdef vec odd[4]
    cdef vec even[4]
    cdef uvec turns[4]
    cdef vec shifted, n, z
    cdef mask is_sine
    cdef double factorial = 20922789888000.0
    cdef int k, u
    for u in range(count):
        # Adding 1.5 * 2^52 rounds n, and leaves it in the lowest bits.
        shifted = x[u] * 0.6366197723675814 + 6755399441055744.0
        n, turns[u] = shifted - 6755399441055744.0, bits_of(shifted) + quarter_turns
        # The first three parts of pi / 2 have 24 bits each, so their products with n are exact.
        r[u] = (x[u] - n * 1.570796251296997) - n * 7.549789415861596e-08
        r[u] = (r[u] - n * 5.390302529957765e-15) - n * 3.2820035428735005e-22
        odd[u], even[u] = splat(1 / 355687428096000.0), splat(1 / factorial)
    for k in range(14, 0, -2):
        factorial /= (k + 1) * (k + 2)
        for u in range(count):
            z = r[u] * r[u]
            odd[u], even[u] = 1 / (factorial * (k + 1)) - odd[u] * z, 1 / factorial - even[u] * z
    for u in range(count):
        z, is_sine = r[u] * r[u], is_equal(from_bits((turns[u] & 1) << 62), splat(0))
        z = blend(is_sine, r[u] - r[u] * z * odd[u], 1 - z * even[u])
        x[u] = from_bits(bits_of(z) ^ ((turns[u] & 2) << 62))


cdef inline vec vector_gammaln(vec x) noexcept nogil:
    """Stirling's series, at x + 8 if x is small. Its error is absolute near the zeros, 1 and 2."""
    cdef mask is_small = is_less(x, splat(8))
    cdef vec z = x + only(is_small, splat(8)), pair = x * (x + 7)
    cdef vec rising = blend(is_small, pair * (pair + 6) * ((pair + 10) * (pair + 12)), splat(1))
    cdef vec w = quotient(splat(1), z, reciprocal(z)), v = w * w
    cdef vec series = 1.0 / 1188 - v * (691.0 / 360360 - v * (1.0 / 156 - v * (3617.0 / 122400)))
    series = w * (1.0 / 12 - v * (1.0 / 360 - v * (1.0 / 1260 - v * (1.0 / 1680 - v * series))))
    return (z - 0.5) * (vector_log(z) - 1) - vector_log(rising) + (0.41893853320467274 + series)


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
    return (vector_log(z) - (0.5 * w + series)) - slope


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


cdef inline vec formula(int opcode, vec x) noexcept nogil:
    if opcode == EXP:
        return vector_exp(x)
    elif opcode == EXPM1:
        return vector_expm1(x)
    elif opcode == LOG:
        return vector_log(x)
    elif opcode == LOG1P:
        return vector_log1p(x)
    elif opcode == GAMMALN:
        return vector_gammaln(x)
    elif opcode == PSI:
        return vector_psi(x)
    sines(&x, opcode == COS, 1)
    return x


cdef inline mask is_ordinary(int opcode, vec x) noexcept nogil:
    if opcode == EXP:
        return is_between(-707, x, 709) | is_less(x, splat(-746))
    elif opcode == EXPM1:
        return is_less(x, splat(709))
    elif opcode == LOG:
        return is_between(1e-307, x, 1e308)
    elif opcode == LOG1P:
        return is_between(-1, x, 1e300)
    elif opcode == GAMMALN or opcode == PSI:
        return is_between(1e-300, x, 1e100)
    return is_less(vabs(x), splat(8e8))


cdef inline vec elementary(int opcode, vec x, unsigned int wanted) noexcept nogil:
    """Only the `wanted` lanes are sure to be right."""
    cdef vec found = formula(opcode, x)
    wanted &= ~lane_bits(is_ordinary(opcode, x))
    return mended(opcode, x, found, wanted) if wanted else found


cdef inline Py_ssize_t in_step(int opcode, const vec* x, Py_ssize_t n, vec* out) noexcept nogil:
    """The commonest functions, on four vectors at a time, so that none waits on its last result.

    Returns how many vectors it did, as it stops at the first argument that is not ordinary.
    """
    cdef vec given[4]
    cdef vec found[4]
    cdef Py_ssize_t i, u
    cdef mask ordinary
    for i in range(0, n // VEC - 3, 4):
        ordinary = ~no_lane()
        for u in range(4):
            given[u] = x[i + u]
            found[u] = 1 + given[u] if opcode == LOG1P else given[u]
            if opcode == EXP:
                ordinary &= is_less(vabs(given[u]), splat(707))
            else:
                ordinary &= is_ordinary(opcode, given[u])
        if any_lane(~ordinary):
            return i
        if opcode == SIN or opcode == COS:
            sines(found, opcode == COS, 4)
        elif VEC == 8:
            for u in range(4):
                found[u] = exp_by_table(found[u]) if opcode == EXP else log_by_table(found[u])
        elif opcode == EXP:
            exp_nonpositive(found, 4)
        else:
            logs_of_positive(found, 4)
        for u in range(4):
            out[i + u] = found[u] + lost_from_sum(given[u]) if opcode == LOG1P else found[u]
    return n // VEC & ~3


cdef inline void logs_of_exps(const vec* y, const vec* x, Py_ssize_t n, vec* out) noexcept nogil:
    """log y, given that y is e^x. That is x, unless y has overflowed or lost digits."""
    cdef Py_ssize_t i
    cdef mask is_moderate
    cdef unsigned int others
    for i in range(ceil_div(n, VEC)):
        is_moderate = is_less(vabs(x[i]), splat(700))
        others = ~lane_bits(is_moderate) & ((1 << min(n - i * VEC, <Py_ssize_t> VEC)) - 1)
        if others:
            out[i] = blend(is_moderate, x[i], elementary(LOG, y[i], others))
        else:
            out[i] = x[i]


cdef inline void elementary_tile(int opcode, const vec* x, Py_ssize_t n, vec* out) noexcept nogil:
    cdef Py_ssize_t i, done = 0
    if opcode == EXP:
        done = in_step(EXP, x, n, out)
    elif opcode == LOG:
        done = in_step(LOG, x, n, out)
    elif opcode == LOG1P:
        done = in_step(LOG1P, x, n, out)
    elif opcode == SIN:
        done = in_step(SIN, x, n, out)
    elif opcode == COS:
        done = in_step(COS, x, n, out)
    for i in range(done, ceil_div(n, VEC)):
        out[i] = elementary(opcode, x[i], (1 << min(n - i * VEC, <Py_ssize_t> VEC)) - 1)
