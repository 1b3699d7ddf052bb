# The M-step, by maximum likelihood or variational. Its stages leave the parameters as they were
# until every covariance is known to be sound, so that the E-step can be taken again.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memcpy

from core.enums cimport DIAG, NOT_FINITE, NOT_POSITIVE, RUNNING, SPHERICAL, TIED, Status
from mixture.model cimport (
    Fit, Model, Moments, factor_size, log_determinant, pooled, prepare, recentre, second_size,
    view_moments,
)
from mixture.triangles cimport factor, invert, mirror, triangle_doubles
from mixture.variational cimport log_normalisers, update_posterior


cdef struct Step:
    Fit* fit
    Moments sums  # which are overwritten
    double reg_covar
    double* counts  # never zero
    double* means
    double* inflations  # for each covariance, the most that its columns explain one another
    Status status
    bint may_repeat
    bint repeat  # the moments are wanted again, about new centres or more exactly
    double bound  # the first of the moments, plus the other terms of a variational lower bound


cdef inline Py_ssize_t step_doubles(const Model* model) noexcept nogil:
    return model.k * (model.d + 2)


cdef inline Py_ssize_t n_covariances(const Model* model) noexcept nogil:
    return 1 if model.kind == TIED else model.k


cdef inline bint goes_on(const Step* step) noexcept nogil:
    return step.status == RUNNING and not step.repeat


cdef inline void find_means(Step* step) noexcept nogil:
    cdef const Fit* fit = step.fit
    cdef Py_ssize_t c, j, d = fit.model.d
    cdef const double* centre
    cdef const double* first
    cdef double count, own_share, strength = fit.prior.mean_precision
    for c in range(fit.model.k):
        count = step.sums.counts[c]
        centre, first = fit.model.centres + c * d, step.sums.first + c * d
        # scikit-learn's guard against 0 / 0, which sends an empty component to the origin.
        step.counts[c] = count + 2.220446049250313e-15 * (count < 1e-6)
        own_share = count / step.counts[c]
        for j in range(d):
            if fit.variational:  # the prior's mean counts as one more row
                step.means[c * d + j] = centre[j] + (
                    first[j] + strength * (fit.prior.mean[j] - centre[j])
                ) / (count + strength)
            else:
                step.means[c * d + j] = centre[j] * own_share + first[j] / step.counts[c]


cdef inline bint cancels(Step* step, Py_ssize_t c, Py_ssize_t column) noexcept nogil:
    """Whether a variance of covariance c loses too many digits as its means leave their centres."""
    cdef const Model* model = &step.fit.model
    cdef Py_ssize_t m, j, d = model.d, members = model.k if model.kind == TIED else 1
    cdef Py_ssize_t along = d + 1 if model.kind <= TIED else 1
    cdef double move, before = 0, change = 0
    for m in range(c, c + members):
        for j in range(column, d if model.kind == SPHERICAL else column + 1):
            if m == c or not pooled(model):
                before += step.sums.second[m * second_size(model) + j * along]
            move = step.means[m * d + j] - model.centres[m * d + j]
            change += move * (step.sums.counts[m] * move - 2 * step.sums.first[m * d + j])
        change += step.reg_covar * step.counts[m]
    if not fabs(before) < INFINITY or change != change:
        step.status = NOT_FINITE
    if step.fit.variational:
        change += step.fit.prior.covariance[column * along]
    return before > (300 if step.fit.single else 1e5) * (before + change)


cdef inline Step begin_step(
    Fit* fit, double* moments, double reg_covar, bint may_repeat, double* scratch
) noexcept nogil:
    """Find the means. If one moves too far for its variance to be right, only the centres move."""
    cdef Model* model = &fit.model
    cdef Py_ssize_t c, j, k = model.k, d = model.d
    cdef Step step = Step(
        fit, view_moments(model, moments), reg_covar, scratch, scratch + 2 * k, scratch + k,
        RUNNING, may_repeat, False, moments[0],
    )
    cdef bint cancelled = False
    find_means(&step)
    for c in range(n_covariances(model)):
        for j in range(1 if model.kind == SPHERICAL else d):
            cancelled |= cancels(&step, c, j)
    if may_repeat and fit.single and step.status != RUNNING:
        step.status, step.repeat, fit.single = RUNNING, True, False
    elif may_repeat and cancelled and step.status == RUNNING:
        memcpy(model.centres, step.means, k * d * sizeof(double))
        step.repeat, model.anchored, fit.single = True, False, False
    return step


cdef inline void add_prior_row(const Fit* fit, const double* mean, double* second) noexcept nogil:
    cdef Py_ssize_t i, j, d = fit.model.d
    cdef const double* row = fit.prior.mean
    cdef double weighted
    for i in range(d):
        weighted = fit.prior.mean_precision * (row[i] - mean[i])
        if fit.model.kind > TIED:
            second[i * (fit.model.kind == DIAG)] += weighted * (row[i] - mean[i])
            continue
        for j in range(i, d):
            second[i * d + j] += weighted * (row[j] - mean[j])


cdef inline double gather_scatter(const Step* step, Py_ssize_t c, double* second) noexcept nogil:
    """Turn covariance c's second moments into the scatter about its means. Returns their count."""
    cdef const Model* model = &step.fit.model
    cdef Py_ssize_t m, j, size = second_size(model)
    cdef double count = 0
    for j in range(1, size if model.kind == SPHERICAL else 0):
        second[0] += second[j]
    for m in range(c, model.k if model.kind == TIED else c + 1):
        for j in range(size if m > c and not pooled(model) else 0):
            second[j] += step.sums.second[m * size + j]
        recentre(model, step.sums, m, step.means + m * model.d, second)
        if step.fit.variational:
            add_prior_row(step.fit, step.means + m * model.d, second)
        count += step.counts[m]
    return count


cdef inline double singleton_variance(const Step* step, Py_ssize_t c, Py_ssize_t j) noexcept nogil:
    """The rounding of the mean. scikit-learn goes on with such an error, where we would have 0."""
    cdef const Model* model = &step.fit.model
    cdef const double* mean = step.means + c * model.d
    cdef double largest = 0
    cdef Py_ssize_t i
    if not 0.5 < step.counts[c] < 1.5 or (step.may_repeat and not step.fit.thorough):
        return 0
    for i in range(j, model.d if model.kind == SPHERICAL else j + 1):
        largest = max(largest, fabs(mean[i]))
    return (DBL_EPSILON * largest) * (DBL_EPSILON * largest)


cdef inline void find_covariance(const Step* step, Py_ssize_t c, double* scratch) noexcept nogil:
    """Write it, its Cholesky factor in place of its moments, and its inflation or else NaN."""
    cdef const Fit* fit = step.fit
    cdef const Model* model = &fit.model
    cdef Py_ssize_t i, j, at, d = model.d, size = factor_size(model)
    cdef double* second = step.sums.second + c * second_size(model)
    cdef double* covariance = model.covariances + c * size
    cdef double count = gather_scatter(step, c, second)
    # The covariance is scale * scatter + ridge * I + prior_scale * the prior's.
    cdef double scale = 1 / count, ridge = step.reg_covar, prior_scale = 0, inflation = 1
    if fit.variational:
        scale = 1.0 / model.k if model.kind == TIED else 1
        prior_scale = 1 / (fit.prior.degrees_of_freedom + scale * count)
        scale *= prior_scale
        ridge *= scale * count
    if model.kind == SPHERICAL:
        scale /= d
    if model.kind > TIED:
        for j in range(size):
            covariance[j] = second[j] * scale + ridge
            if fit.variational:
                covariance[j] += prior_scale * fit.prior.covariance[j]
            if covariance[j] <= 0:
                covariance[j] = singleton_variance(step, c, j)
            inflation = inflation if covariance[j] > 0 else NAN
        step.inflations[c] = inflation
        return
    for i in range(d):
        for at in range(i * d + i, i * d + d):
            second[at] *= scale
            if fit.variational:
                second[at] += prior_scale * fit.prior.covariance[at]
        second[i * d + i] += ridge
        memcpy(covariance + i * d + i, second + i * d + i, (d - i) * sizeof(double))
    for i in range(0, d, 32):
        mirror(covariance, d, i, min(i + 32, d))
    if not factor(second, d, scratch):
        step.inflations[c] = NAN
        return
    for i in range(d):
        inflation = max(inflation, covariance[i * d + i] / second[i * d + i] / second[i * d + i])
    step.inflations[c] = inflation


cdef inline bint is_well_conditioned(const Step* step) noexcept nogil:
    """Whether every covariance would keep four digits in each direction from sums in float32."""
    cdef Py_ssize_t c
    for c in range(n_covariances(&step.fit.model)):
        if not step.inflations[c] < 1e3:
            return False
    return True


cdef inline void judge_covariances(Step* step) noexcept nogil:
    cdef Py_ssize_t c
    if step.fit.single and step.may_repeat and not is_well_conditioned(step):
        step.repeat, step.fit.single = True, False
        return
    for c in range(n_covariances(&step.fit.model)):
        if not step.inflations[c] > 0:
            step.status = NOT_POSITIVE
    if step.status == NOT_POSITIVE and step.may_repeat and not step.fit.thorough:
        step.status, step.repeat, step.fit.thorough = RUNNING, True, True


cdef inline void set_factor(const Step* step, Py_ssize_t c, double* scratch) noexcept nogil:
    cdef const Model* model = &step.fit.model
    cdef Py_ssize_t j, size = factor_size(model)
    if model.kind <= TIED:
        invert(step.sums.second + c * size, model.d, model.factors + c * size, scratch)
        return
    for j in range(c * size, (c + 1) * size):
        model.factors[j] = 1 / sqrt(model.covariances[j])


cdef inline void end_step(Step* step) noexcept nogil:
    cdef Fit* fit = step.fit
    cdef Model* model = &fit.model
    cdef Py_ssize_t c, k = model.k
    cdef double all_counts = 0
    memcpy(model.means, step.means, k * model.d * sizeof(double))
    for c in range(k):
        all_counts += step.counts[c]
    for c in range(k):
        model.weights[c] = step.counts[c] / all_counts
    if fit.variational:
        update_posterior(fit.posterior, fit.prior, step.counts, k, model.kind == TIED)
        for c in range(k):  # `prepare` overwrites the offsets
            model.offsets[c] = log_determinant(fit, c)
        step.bound += log_normalisers(fit.posterior, k, model.d, model.offsets)
    prepare(fit, is_well_conditioned(step))


cdef inline Py_ssize_t maximize_doubles(const Model* model) noexcept nogil:
    return step_doubles(model) + triangle_doubles(model.d)


cdef inline Step maximize(
    Fit* fit, double* moments, double reg_covar, bint may_repeat, double* scratch
) noexcept nogil:
    """All the stages, on one thread."""
    cdef Step step = begin_step(fit, moments, reg_covar, may_repeat, scratch)
    cdef Py_ssize_t c
    scratch += step_doubles(&fit.model)
    if goes_on(&step):
        for c in range(n_covariances(&fit.model)):
            find_covariance(&step, c, scratch)
        judge_covariances(&step)
    if goes_on(&step):
        for c in range(n_covariances(&fit.model)):
            set_factor(&step, c, scratch)
        end_step(&step)
    return step
