# The variational posterior of a Gaussian mixture, as scikit-learn has it.
#
# Its means and covariances are those of a `Model`. Its E-step is EM's, with other log weights.

from libc.math cimport M_LN2, log


cdef extern from "math.h" nogil:
    double lgamma_r(double x, int* sign)  # `lgamma` writes to a global


cdef struct Prior:
    double concentration, mean_precision, degrees_of_freedom
    const double* mean
    const double* covariance  # in the shape of one component's


cdef struct Posterior:
    # Each array has an entry for each component.
    bint process  # the weights break a stick, rather than follow a Dirichlet distribution
    double* concentrations
    double* remainders  # for a process, the second parameter of each break's beta distribution
    double* mean_precisions
    double* degrees_of_freedom


cdef inline double log_gamma(double x) noexcept nogil:
    cdef int sign
    return lgamma_r(x, &sign)


cdef inline double digamma(double x) noexcept nogil:
    """For positive x, by the recurrence up to 12 and then the asymptotic series."""
    cdef double v, series, steps = 0
    while x < 12 and x > 0:
        steps += 1 / x
        x += 1
    v = 1 / (x * x)
    series = 1.0 / 240 - v * (1.0 / 132 - v * (691.0 / 32760 - v / 12))
    series = 1.0 / 12 - v * (1.0 / 120 - v * (1.0 / 252 - v * series))
    return log(x) - 0.5 / x - v * series - steps


cdef inline void update_posterior(
    Posterior posterior, Prior prior, const double* counts, Py_ssize_t k, bint tied
) noexcept nogil:
    cdef Py_ssize_t c
    cdef double later = 0
    for c in range(k - 1, -1, -1):
        posterior.concentrations[c] = (1 if posterior.process else prior.concentration) + counts[c]
        posterior.remainders[c] = prior.concentration + later
        posterior.mean_precisions[c] = prior.mean_precision + counts[c]
        later += counts[c]
    for c in range(k):
        posterior.degrees_of_freedom[c] = prior.degrees_of_freedom + (
            later / k if tied else counts[c]
        )


cdef inline void expected_log_weights(
    Posterior posterior, Py_ssize_t k, Py_ssize_t d, double* out
) noexcept nogil:
    """E log weight, plus what the doubt about a mean and a precision adds to each log density."""
    cdef Py_ssize_t c, j
    cdef double whole = 0, unbroken = 0, degrees
    for c in range(k):
        whole += posterior.concentrations[c]
    for c in range(k):
        if posterior.process:
            whole = posterior.concentrations[c] + posterior.remainders[c]
        out[c] = digamma(posterior.concentrations[c]) - digamma(whole) + unbroken
        if posterior.process:
            unbroken += digamma(posterior.remainders[c]) - digamma(whole)
        degrees = posterior.degrees_of_freedom[c]
        out[c] += 0.5 * d * (M_LN2 - log(degrees) - 1 / posterior.mean_precisions[c])
        for j in range(d):
            out[c] += 0.5 * digamma(0.5 * (degrees - j))


cdef inline double log_normalisers(
    Posterior posterior, Py_ssize_t k, Py_ssize_t d, const double* log_determinants
) noexcept nogil:
    """The lower bound less the entropy of the responsibilities, up to a constant.

    The determinants are those of the precisions' factors.
    """
    cdef Py_ssize_t c, j
    cdef double degrees, whole = 0, bound = 0
    for c in range(k):
        degrees = posterior.degrees_of_freedom[c]
        bound += degrees * (log_determinants[c] + 0.5 * d * (M_LN2 - log(degrees)))
        for j in range(d):
            bound += log_gamma(0.5 * (degrees - j))
        bound += log_gamma(posterior.concentrations[c])
        bound -= 0.5 * d * log(posterior.mean_precisions[c])
        whole += posterior.concentrations[c]
        if posterior.process:
            bound += log_gamma(posterior.remainders[c])
            bound -= log_gamma(posterior.concentrations[c] + posterior.remainders[c])
    return bound if posterior.process else bound - log_gamma(whole)
