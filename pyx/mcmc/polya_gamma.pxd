# Exact draws of PG(1, c) for many rows at once, by rejection from one inverse Gaussian.
#
# With z = |c| / 2, four times a draw is the time that Brownian motion with drift z takes to leave
# (-1, 1). The proposal x is the time that it takes to reach 1. The ratio of their densities is
# proportional to 1 - 3 q + 5 q^3 - 7 q^6 + ..., where q = exp(-4 / x), and by Jacobi's identity
# that is the cube of (1 - q) (1 - q^2) (1 - q^3) ... The share accepted is 1 / (1 + exp(-2 z)).
#
# The proposal's drift is z rounded down to a grid, and thinning by exp((drift^2 - z^2) x / 2) makes
# up for that. So a draw does not move with the last digits of z, and a chain cannot magnify them.

from libc.math cimport M_PI
from libc.stdint cimport int64_t, uint64_t

from core.elementary cimport exp_nonpositive, logs_of_positive
from core.streams cimport LANES, Lanes, draw_words
from core.vector cimport VEC, bits_of, ceil_div, from_bits, splat, uvec, vec, vmax
from graph.lanes cimport (
    any_lane, blend, is_less, lane_numbers, mask, only, store_chosen, vabs, vfloor, vsqrt,
)


cdef enum:
    MOST_ROWS = 1024  # in one call
    GROUP = 32  # a round of proposals is padded to a multiple of this, whatever the vectors' width
    ROOM = MOST_ROWS + GROUP


cdef inline vec as_uniform(uvec words) noexcept nogil:
    """On (0, 1), from the highest 52 bits, as `uniform` does it."""
    return from_bits(words >> 12 | 0x3ff0000000000000ULL) - (1 - 1.0 / 9007199254740992.0)


cdef inline void to_half_chi_squares(vec* first, vec* second, Py_ssize_t count) noexcept nogil:
    """Replace random words by halved squares of normals, as Box and Muller would draw them."""
    cdef vec logs[2]
    cdef vec angles[2]
    cdef vec sincs[2]
    cdef vec sine
    cdef Py_ssize_t t, u, k
    for t in range(count // 2):
        for u in range(2):
            logs[u] = as_uniform(bits_of(first[2 * t + u]))
            angles[u] = M_PI * (as_uniform(bits_of(second[2 * t + u])) - 0.5)
            sincs[u] = splat(1)
        logs_of_positive(logs, 2)
        for k in range(10, 0, -1):  # which gives the sine to rounding
            for u in range(2):
                sincs[u] = 1 - sincs[u] * (angles[u] * angles[u] * (1.0 / (2 * k * (2 * k + 1))))
        for u in range(2):
            sine = sincs[u] * angles[u]
            first[2 * t + u] = vmax(logs[u] * (0.5 * sine - 0.5), splat(1e-100))
            second[2 * t + u] = vmax(logs[u] * (-0.5 * sine - 0.5), splat(1e-100))


cdef inline void judge(vec level, vec height, vec q, mask* rejected) noexcept nogil:
    """Reject where level exceeds height times the ratio. Factors are taken until that is sure."""
    cdef vec product = 1 - q, power = q * q, upper
    cdef int _
    while True:
        for _ in range(5):
            product, power = product - product * power, power * q
        upper = (height * product) * (product * product)
        # The remaining factors take off at most 3 power / (1 - q) of this.
        if not any_lane(
            is_less(level, upper) & is_less((upper - level) * (1 - q), 3 * power * upper)
        ):
            break
    rejected[0] = is_less(upper, level)  # never at an infinite or NaN tilt, so the rounds end


cdef inline void propose(
    const vec* z, const vec* halves, const uvec* words, vec* draws, mask* rejected
) noexcept nogil:
    """Four vectors of proposals, from the two roots for 1 / x of Michael, Schucany and Haas (1976).

    One uniform picks the root, and its place within that root's share then decides the rejection.
    """
    cdef vec levels[4]
    cdef vec heights[4]
    cdef vec thinning[4]
    cdef vec q[4]
    cdef vec drift, larger, root
    cdef mask is_smaller
    cdef int u
    for u in range(4):
        drift = vfloor(256 * z[u]) * (1.0 / 256)
        larger = drift + halves[u] + vsqrt(halves[u] * (halves[u] + 2 * drift))
        levels[u] = as_uniform(words[u]) * (larger + drift)
        is_smaller = is_less(larger, levels[u])
        levels[u] -= only(is_smaller, larger)
        heights[u] = blend(is_smaller, drift, larger)
        root = blend(is_smaller, drift / larger * drift, larger)
        draws[u] = splat(0.25) / root
        thinning[u] = 2 * (drift - z[u]) * (drift + z[u]) * draws[u]
        q[u] = vmax(-4 * root, splat(-40))  # below which 1 - q rounds to 1
    exp_nonpositive(thinning, 4)
    exp_nonpositive(q, 4)
    for u in range(4):
        judge(levels[u], heights[u] * thinning[u], q[u], rejected + u)


cdef inline void polya_gammas(Lanes* lanes, double* tilts, Py_ssize_t count) noexcept nogil:
    """Replace up to MOST_ROWS tilts by draws. `tilts` has ROOM."""
    cdef double z[ROOM]
    cdef double rows[ROOM]  # that still need a draw. Adding 2^52 puts each in the lowest bits.
    cdef uint64_t words[2 * MOST_ROWS]
    cdef int64_t places[4 * VEC]
    cdef vec draws[4]
    cdef mask rejected[4]
    cdef vec* halves = <vec*> words
    cdef Py_ssize_t i, t, u, n, left = count
    for t in range(ceil_div(count, VEC)):
        (<vec*> z)[t] = 0.5 * vabs((<vec*> tilts)[t])
        (<vec*> rows)[t] = lane_numbers() + (4503599627370496.0 + t * VEC)
    while left:
        for t in range(GROUP // VEC):  # padding, whose proposals are accepted
            (<vec*> (z + left))[t] = splat(1000)
            (<vec*> (rows + left))[t] = splat(4503599627370496.0 + <double> MOST_ROWS)
        n, left = ceil_div(left, GROUP) * (GROUP // VEC), 0
        draw_words(lanes, ~0ULL, words, 2 * n * VEC // LANES)
        to_half_chi_squares(halves, halves + n // 2, n // 2)
        for t in range(n // 4):
            propose(<vec*> z + 4 * t, halves + 4 * t, <uvec*> words + n + 4 * t, draws, rejected)
            for u in range(4):
                (<uvec*> places)[u] = bits_of((<vec*> rows)[4 * t + u]) & 0xffffffffULL
                store_chosen(rows + left, rejected[u], (<vec*> rows)[4 * t + u])
                left += store_chosen(z + left, rejected[u], (<vec*> z)[4 * t + u])
            for i in range(4 * VEC):
                tilts[places[i]] = (<double*> draws)[i]
