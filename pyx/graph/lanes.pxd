# The declarations of lanes.h. A `uvec` that stands for truth values has all its bits set or none.

from core.vector cimport uvec, vec


cdef extern from "lanes.h" nogil:
    uvec is_less(vec a, vec b)
    uvec is_less_equal(vec a, vec b)
    uvec is_equal(vec a, vec b)
    uvec is_not_equal(vec a, vec b)
    vec blend(uvec mask, vec x, vec y)
    vec only(uvec mask, vec x)
    vec truth(uvec mask)
    vec vabs(vec x)
    vec vsqrt(vec x)
    vec vfloor(vec x)
    vec vrint(vec x)
    vec to_single(vec x)
    double first_lane(vec x)
    double lane_at(vec x, int lane)
    vec lane_numbers()
    uvec clamped_indices(vec x, vec last)
    int store_chosen(double* out, uvec mask, vec x)
    vec running_lanes(vec x)
