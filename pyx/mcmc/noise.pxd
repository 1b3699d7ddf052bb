# The random numbers of several Metropolis steps at once, with a lane for each step's stream.
#
# A lane gives exactly what `normal` and `uniform` give on its stream.

from libc.stdint cimport uint64_t

from core.elementary cimport log_positive
from core.streams cimport Stream, step_lanes
from core.variates cimport EDGES, normal, normal_beyond_core
from core.vector cimport VEC, from_bits, uvec, vec
from graph.lanes cimport is_less, lane_bits, lowest_lane, vabs
from mcmc.chains cimport Schedule, open_step


cdef extern from "vector.h" nogil:
    """
    /* The highest 53 bits as a signed number that is made odd. */
    static inline vec odd_integers(uvec words) {
        typedef int64_t signed_words VECTOR_OF(VEC);
        return __builtin_convertvector((signed_words) words >> 11 | 1, vec);
    }

    /* For each lane's lowest byte, the table's item there and the next. A gather is slower. */
    static inline void neighbours(const double* table, uvec words, vec* first, vec* second) {
        #if VEC == 8  /* A load from the upper half of a fresh store would stall. */
        uint64_t bytes = _mm_cvtsi128_si64(_mm512_cvtepi64_epi8((__m512i) words));
        #define AT(lane) (*(const pair*) (table + (bytes >> 8 * (lane) & 255)))
        #else
        uint64_t places[VEC];
        *(uvec*) places = words & 255;
        __asm__("" : "+m"(places));  /* Loading them back is quicker than extracting them. */
        #define AT(lane) (*(const pair*) (table + places[lane]))
        #endif
        #define BOTH(lane) _mm256_set_m128d(AT(lane + 2), AT(lane))
        #if VEC == 8
        vec even = _mm512_insertf64x4(_mm512_castpd256_pd512(BOTH(0)), BOTH(4), 1);
        vec odd = _mm512_insertf64x4(_mm512_castpd256_pd512(BOTH(1)), BOTH(5), 1);
        *first = _mm512_unpacklo_pd(even, odd), *second = _mm512_unpackhi_pd(even, odd);
        #elif VEC == 4
        *first = _mm256_unpacklo_pd(BOTH(0), BOTH(1));
        *second = _mm256_unpackhi_pd(BOTH(0), BOTH(1));
        #else
        *first = (vec){AT(0)[0], AT(1)[0]}, *second = (vec){AT(0)[1], AT(1)[1]};
        #endif
    }
    """
    vec odd_integers(uvec words)
    void neighbours(const double* table, uvec words, vec* first, vec* second)


cdef inline void finish_normals(
    uint64_t* states, const uint64_t* words, unsigned int lanes, double* out
) noexcept nogil:
    """For the few lanes that fell outside the ziggurat's core. `states` is word-major."""
    cdef Stream stream
    cdef int k, lane
    while lanes:
        lane, lanes = lowest_lane(lanes), lanes & (lanes - 1)
        for k in range(4):
            stream.state[k] = states[k * VEC + lane]
        out[lane] = normal_beyond_core(&stream, out[lane], words[lane] & 255)
        if out[lane] != out[lane]:
            out[lane] = normal(&stream)
        for k in range(4):
            states[k * VEC + lane] = stream.state[k]


cdef inline void draw_noise(
    Schedule schedule, Py_ssize_t chain, Py_ssize_t step, bint across_chains, Py_ssize_t n_normals,
    double* normals, Py_ssize_t stride, double* log_uniforms,
) noexcept nogil:
    """For VEC steps of a chain, or one step of VEC chains. Their j-th normals are at j `stride`."""
    cdef Stream stream
    cdef uvec held[5]
    cdef uvec states[4]
    cdef uvec words
    cdef vec outer, inner, x
    cdef Py_ssize_t j, k, lane
    cdef unsigned int beyond
    for lane in range(VEC):
        k = lane * across_chains
        open_step(&stream, schedule, chain + k, step + lane - k)
        for k in range(4):
            (<uint64_t*> held)[k * VEC + lane] = stream.state[k]
    for k in range(4):
        states[k] = held[k]
    for j in range(n_normals):
        words = step_lanes(states)
        neighbours(EDGES, words, &outer, &inner)
        x = odd_integers(words) * (1.0 / 4503599627370496.0) * outer
        (<vec*> (normals + j * stride))[0] = x
        beyond = lane_bits(is_less(vabs(x), inner)) ^ ((1 << VEC) - 1)
        if beyond:
            for k in range(4):
                held[k] = states[k]
            held[4] = words
            finish_normals(<uint64_t*> held, <uint64_t*> (held + 4), beyond, normals + j * stride)
            for k in range(4):
                states[k] = held[k]
    x = from_bits(step_lanes(states) >> 12 | 0x3ff0000000000000ULL) - (1 - 1.0 / 9007199254740992.0)
    (<vec*> log_uniforms)[0] = log_positive(x)
