# A Gaussian mixture's parameters, the layout of its sufficient statistics, and the M-step.
#
# Unless the covariances are full, a log density is linear in a few features of the row, and the
# moments are products with them, which halves the arithmetic. But that subtracts large terms if a
# mean is many standard deviations from the point the features are measured from. So a model is
# `anchored` only while every mean is within 100 of one point; otherwise each is its own centre.

from libc.math cimport INFINITY, M_PI, fabs, log, sqrt
from libc.string cimport memcpy, memset

from core.enums cimport DIAG, FULL, SPHERICAL, TIED, CovarianceType
from core.enums cimport NOT_FINITE, NOT_POSITIVE, RUNNING, Status
from core.factor cimport cholesky, invert_upper


cdef struct Model:
    # A view of a bootmix.mixture._parameters.Parameters, in scikit-learn's shapes.
    CovarianceType kind
    Py_ssize_t k, d
    double* weights
    double* means
    double* covariances
    double* factors  # U, upper-triangular or diagonal, with precision U U'
    double* centres  # the point that each component's moments are taken about, usually its mean
    double* offsets  # log(weight |U| / (2 pi)^(d / 2))
    bint anchored
    double* coefficients  # if anchored, these give each log weight + log density from the features


cdef struct Moments:
    # Sums over rows, with r the responsibility times the row's weight.
    double* log_likelihood
    double* counts  # r
    double* first  # r (x - centre)
    double* second  # r (x - centre)(x - centre)': its upper triangle, or only its diagonal


cdef inline Py_ssize_t factor_size(const Model* model) noexcept nogil:
    return model.d * model.d if model.kind <= TIED else model.d if model.kind == DIAG else 1


cdef inline Py_ssize_t second_size(const Model* model) noexcept nogil:
    return model.d * model.d if model.kind <= TIED else model.d


cdef inline bint pooled(const Model* model) noexcept nogil:
    """Whether the components share one sum of second moments."""
    return model.anchored and model.kind == TIED


cdef inline Py_ssize_t n_features(const Model* model) noexcept nogil:
    """With z = x - anchor, whitened if TIED: z, then its squares if DIAG, or else their sum."""
    return 2 * model.d if model.kind == DIAG else model.d + 1


cdef inline Py_ssize_t moments_size(const Model* model) noexcept nogil:
    return 1 + model.k * (1 + model.d) + (1 if pooled(model) else model.k) * second_size(model)


cdef inline Moments view_moments(const Model* model, double* sums) noexcept nogil:
    return Moments(sums, sums + 1, sums + 1 + model.k, sums + 1 + model.k * (1 + model.d))


cdef inline const double* factor_of(const Model* model, Py_ssize_t c) noexcept nogil:
    return model.factors + (model.kind != TIED) * c * factor_size(model)


cdef inline double expand_square(Model* model, Py_ssize_t c, const double* anchor) noexcept nogil:
    """Write component c's coefficients, and return its squared distance from the anchor."""
    cdef Py_ssize_t i, j, d = model.d
    cdef double* out = model.coefficients + c * (n_features(model) + 1)
    cdef const double* mean = model.means + c * d
    cdef const double* factor = factor_of(model, c)
    cdef double scale = 1, whitened, distance = 0
    for j in range(d):
        if model.kind == TIED:
            whitened = 0
            for i in range(j + 1):
                whitened += (mean[i] - anchor[i]) * factor[i * d + j]
        else:
            scale = factor[j * (model.kind == DIAG)]
            whitened = (mean[j] - anchor[j]) * scale
        out[j] = whitened * scale
        out[d + j * (model.kind == DIAG)] = -0.5 * scale * scale
        distance += whitened * whitened
    out[n_features(model)] = model.offsets[c] - 0.5 * distance
    return distance


cdef inline void derive(Model* model) noexcept nogil:
    """Work out what the E-step needs from the parameters."""
    cdef Py_ssize_t c, j, heaviest = 0, d = model.d
    cdef Py_ssize_t step = d + 1 if model.kind <= TIED else model.kind == DIAG
    for c in range(model.k):
        model.offsets[c] = log(model.weights[c]) - 0.5 * d * log(2 * M_PI)
        for j in range(d):
            model.offsets[c] += log(factor_of(model, c)[j * step])
        if model.weights[c] > model.weights[heaviest]:
            heaviest = c
    cdef const double* anchor = model.means + heaviest * d
    model.anchored = model.kind != FULL
    for c in range(model.k):
        model.anchored = model.anchored and expand_square(model, c, anchor) < 1e4
    for c in range(model.k):
        centre = anchor if model.anchored else model.means + c * d
        memcpy(model.centres + c * d, centre, d * sizeof(double))


cdef inline double guarded(double count) noexcept nogil:
    """scikit-learn's guard against 0 / 0, which sends an empty component to the origin."""
    return count + 2.220446049250313e-15 * (count < 1e-6)


cdef inline void recentre(
    const Model* model, Moments sums, Py_ssize_t c, const double* mean, double* second
) noexcept nogil:
    """Move component c's share of `second` from the centre it was taken about to the new mean."""
    cdef Py_ssize_t i, j, d = model.d
    cdef const double* first = sums.first + c * d
    cdef const double* centre = model.centres + c * d
    cdef double move, count = sums.counts[c]
    for i in range(d):
        move = mean[i] - centre[i]
        if model.kind > TIED:
            second[i * (model.kind == DIAG)] += move * (count * move - 2 * first[i])
            continue
        for j in range(i, d):
            second[i * d + j] += (count * move - first[i]) * (mean[j] - centre[j]) - move * first[j]


cdef inline bint set_covariance(
    Model* model, Py_ssize_t c, double* second, double count, double reg_covar
) noexcept nogil:
    """From the scatter about the mean, which is overwritten. False if it is not positive."""
    cdef Py_ssize_t i, j, d = model.d, size = factor_size(model)
    cdef double* covariance = model.covariances + c * size
    cdef double* factor = model.factors + c * size
    if model.kind <= TIED:
        for i in range(d):
            for j in range(i, d):
                second[i * d + j] = second[i * d + j] / count + reg_covar * (i == j)
                covariance[i * d + j] = covariance[j * d + i] = second[i * d + j]
        if not cholesky(second, d):
            return False
        invert_upper(second, d, factor)
        return True
    if model.kind == SPHERICAL:
        count *= d
    for j in range(size):
        covariance[j] = second[j] / count + reg_covar
        if not covariance[j] > 0:
            return False
        factor[j] = 1 / sqrt(covariance[j])
    return True


cdef inline Status maximize(
    Model* model, double* moments, double reg_covar, bint* repeat, double* scratch
) noexcept nogil:
    """The M-step, which returns RUNNING unless it fails. It overwrites `moments`.

    A mean that moves by hundreds of standard deviations leaves too few digits in its variance.
    If `repeat` is true on entry, only the centres move then, and it stays true to ask for the
    moments about them. `scratch` holds 2 k d doubles.
    """
    cdef Py_ssize_t c, j, k = model.k, d = model.d, size = second_size(model)
    cdef Py_ssize_t step = d + 1 if model.kind <= TIED else 1
    cdef Py_ssize_t n_covariances = 1 if model.kind == TIED else k
    cdef double* means = scratch
    cdef double* before = scratch + k * d
    cdef double count, own_share, after, all_counts = 0
    cdef Moments sums = view_moments(model, moments)
    cdef bint cancelled = False

    for j in range(1, moments_size(model)):  # the log-likelihood may be infinite
        if not fabs(moments[j]) < INFINITY:
            return NOT_FINITE
    memset(before, 0, k * d * sizeof(double))
    for c in range(k):
        count = guarded(sums.counts[c])
        own_share = sums.counts[c] / count
        all_counts += count
        if model.kind == SPHERICAL:  # only the sum over the columns matters
            for j in range(1, d):
                sums.second[c * size] += sums.second[c * size + j]
                sums.second[c * size + j] = 0
        for j in range(d):
            means[c * d + j] = model.centres[c * d + j] * own_share + sums.first[c * d + j] / count
            if c == 0 or not pooled(model):
                before[c % n_covariances * d + j] += sums.second[c * size + j * step]
        if c >= n_covariances and not pooled(model):
            for j in range(size):
                sums.second[j] += sums.second[c * size + j]
        recentre(model, sums, c, means + c * d, sums.second + c % n_covariances * size)

    for c in range(n_covariances):
        count = all_counts if model.kind == TIED else guarded(sums.counts[c])
        for j in range(d):
            after = sums.second[c * size + j * step] + reg_covar * count
            cancelled |= before[c * d + j] > 1e5 * after
    repeat[0] = repeat[0] and cancelled
    if repeat[0]:
        memcpy(model.centres, means, k * d * sizeof(double))
        model.anchored = False
        return RUNNING

    memcpy(model.means, means, k * d * sizeof(double))
    for c in range(k):
        model.weights[c] = guarded(sums.counts[c]) / all_counts
    for c in range(n_covariances):
        count = all_counts if model.kind == TIED else guarded(sums.counts[c])
        if not set_covariance(model, c, sums.second + c * size, count, reg_covar):
            return NOT_POSITIVE
    derive(model)
    return RUNNING
