# The declarations of lanes.h.

from core.vector cimport uvec, vec


cdef extern from "lanes.h" nogil:
    ctypedef unsigned long long mask  # a truth value for each lane

    mask no_lane()
    bint any_lane(mask chosen)
    unsigned int lane_bits(mask chosen)
    int lowest_lane "__builtin_ctz"(unsigned int bits)
    mask is_less(vec a, vec b)
    mask is_less_equal(vec a, vec b)
    mask is_equal(vec a, vec b)
    mask is_not_equal(vec a, vec b)
    vec blend(mask chosen, vec x, vec y)
    vec only(mask chosen, vec x)
    vec truth(mask chosen)
    vec vabs(vec x)
    vec vsqrt(vec x)
    vec vfloor(vec x)
    vec vrint(vec x)
    vec to_single(vec x)
    vec rounded_product(vec a, vec b)
    vec reciprocal(vec b)
    vec quotient(vec a, vec b, vec inverse)
    double lane_at(vec x, int lane)
    vec lane_numbers()
    uvec clamped_indices(vec x, vec last)
    long take_nearby(const double* table, long size, const uvec* at, long count, vec* out)
    vec across(vec x, int bit)
    vec last_lane(vec x)
    void store_lanes(double* out, unsigned int lanes, vec x)
    int store_chosen(double* out, mask chosen, vec x)
    vec lanes_before(vec x)
