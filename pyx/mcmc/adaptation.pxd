# How warm-up tunes the scales of a random walk: Robbins-Monro steps on their logarithms.
#
# Each function gives the factor for a scale, after `age` steps of tuning. The acceptance rates that
# they aim at are near the best in any dimension (Gelman et al. 1996).

from libc.math cimport exp, sqrt


cdef inline double acceptance_probability(double log_ratio) noexcept nogil:
    return exp(log_ratio) if log_ratio < 0 else 1


cdef inline double rescale_one(double log_ratio, double age) noexcept nogil:
    return exp(3 * (acceptance_probability(log_ratio) - 0.44) / sqrt(1 + age))


cdef inline double rescale_all(double log_ratio, double age, Py_ssize_t d) noexcept nogil:
    return exp((acceptance_probability(log_ratio) - (0.234 + 0.206 / d)) / sqrt(10 + age))
