# A Gaussian mixture's parameters, the layout of its moments, and the choice of method.
#
# Unless the covariances are full, a log density is linear in a few features of the row, and the
# moments are products with them, which halves the arithmetic. But that subtracts large terms if a
# mean is many standard deviations from the point the features are measured from. So a model is
# `anchored` only while every mean is near one point; otherwise each is its own centre.

from libc.math cimport M_PI, fabs, log
from libc.string cimport memset

from core.enums cimport DIAG, FULL, TIED, CovarianceType
from mixture.variational cimport Posterior, Prior, expected_log_weights


cdef enum:
    WIDE = 48  # from this many columns on, the passes are those of typed/wide.pxi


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


cdef struct Fit:
    # A model, and how it is fitted.
    Model model
    bint variational
    Prior prior
    Posterior posterior
    bint may_be_single  # the rows are float32, and the result need not be finer
    bint single  # the next pass computes in float32
    bint thorough  # no share is negligible, since a variance may rest on the least of them
    const float* single_factors  # unless NULL, a wide model that only predicts has these factors


cdef struct Moments:
    # Sums over rows, with r the responsibility times the row's weight.
    double* log_likelihood  # or, for a variational fit, the entropy of the responsibilities
    double* counts  # r
    double* first  # r (x - centre)
    double* second  # r (x - centre)(x - centre)': its upper triangle, or only its diagonal


cdef inline bint is_wide(const Model* model) noexcept nogil:
    return model.d >= WIDE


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


cdef inline Py_ssize_t factor_start(const Model* model, Py_ssize_t c) noexcept nogil:
    return (model.kind != TIED) * c * factor_size(model)


cdef inline double factor_entry(const Fit* fit, Py_ssize_t at) noexcept nogil:
    return fit.single_factors[at] if fit.single_factors else fit.model.factors[at]


cdef inline double pivot(const Fit* fit, Py_ssize_t c, Py_ssize_t j) noexcept nogil:
    """An entry on the diagonal of component c's factor."""
    cdef Py_ssize_t step = fit.model.d + 1 if fit.model.kind <= TIED else fit.model.kind == DIAG
    return factor_entry(fit, factor_start(&fit.model, c) + j * step)


cdef inline double log_determinant(const Fit* fit, Py_ssize_t c) noexcept nogil:
    """Of component c's factor. Pivots share a log for as long as their product stays in range."""
    cdef double product = 1, logs = 0
    cdef Py_ssize_t j
    for j in range(fit.model.d):
        product *= pivot(fit, c, j)
        if not 1e-100 < product < 1e100:
            logs += log(product)
            product = 1
    return logs + log(product)


cdef inline double expand_square(Model* model, Py_ssize_t c) noexcept nogil:
    """Write component c's coefficients, and return its squared distance from its centre."""
    cdef Py_ssize_t i, j, d = model.d
    cdef double* out = model.coefficients + c * (n_features(model) + 1)
    cdef const double* mean = model.means + c * d
    cdef const double* centre = model.centres + c * d
    cdef const double* factor = model.factors + factor_start(model, c)
    cdef double gap, scale = 1, whitened, distance = 0
    memset(out, 0, d * sizeof(double))
    for i in range(d * (model.kind == TIED)):
        gap = mean[i] - centre[i]
        for j in range(i, d):
            out[j] += gap * factor[i * d + j]
    for j in range(d):
        if model.kind == TIED:
            whitened = out[j]
        else:
            scale = factor[j * (model.kind == DIAG)]
            whitened = (mean[j] - centre[j]) * scale
        out[j] = whitened * scale
        out[d + j * (model.kind == DIAG)] = -0.5 * scale * scale
        distance += whitened * whitened
    out[n_features(model)] = model.offsets[c] - 0.5 * distance
    return distance


cdef inline void set_centres(Fit* fit, Py_ssize_t anchor) noexcept nogil:
    """All to the mean of component `anchor`, or each to its own if that is -1."""
    cdef Py_ssize_t c, j, d = fit.model.d
    cdef const double* mean
    for c in range(fit.model.k):
        mean = fit.model.means + (c if anchor < 0 else anchor) * d
        for j in range(d):
            fit.model.centres[c * d + j] = <float> mean[j] if fit.single else mean[j]


cdef inline bint try_anchor(Fit* fit) noexcept nogil:
    cdef Model* model = &fit.model
    cdef Py_ssize_t c, heaviest = 0
    # A wide model expands no square, so only its moments cancel, and those column by column.
    cdef double farthest = 1e3 * model.d if is_wide(model) else 128 if fit.single else 1e4
    if model.kind == FULL or (is_wide(model) and model.kind != TIED):
        return False
    for c in range(model.k):
        if model.weights[c] > model.weights[heaviest]:
            heaviest = c
    set_centres(fit, heaviest)
    for c in range(model.k):
        if not expand_square(model, c) < farthest:
            return False
    return True


cdef inline bint suits_single(const Fit* fit) noexcept nogil:
    """Whether float32 holds the squares, and each mean to a ten-thousandth of its spread.

    The shares that it neglects must also be small beside the lightest component.
    """
    cdef const Model* model = &fit.model
    cdef bint scaled = is_wide(model) and model.kind > TIED  # then it is rounded with its scale
    cdef Py_ssize_t c, j
    cdef double mean, rounding
    for c in range(model.k):
        if model.weights[c] < 1e-7:
            return False
        for j in range(model.d):
            mean = model.means[c * model.d + j]
            rounding = fabs(6e-8 * mean if scaled else mean - <float> mean)
            if not (1e-9 < pivot(fit, c, j) < 1e6 and rounding * pivot(fit, c, j) < 1e-4):
                return False
    return not (is_wide(model) and model.kind == TIED)


cdef inline void prepare(Fit* fit, bint well_conditioned) noexcept nogil:
    """Work out what the E-step needs from the parameters."""
    cdef Model* model = &fit.model
    cdef Py_ssize_t c
    if fit.variational:
        expected_log_weights(fit.posterior, model.k, model.d, model.offsets)
    for c in range(model.k):
        if not fit.variational:
            model.offsets[c] = log(model.weights[c])
        model.offsets[c] += log_determinant(fit, c) - 0.5 * model.d * log(2 * M_PI)
    fit.single = fit.may_be_single and well_conditioned and not fit.thorough and suits_single(fit)
    model.anchored = try_anchor(fit)
    if fit.single and not (model.anchored or is_wide(model) or model.kind in (FULL, DIAG)):
        fit.single = False  # an anchor saves these more than float32 does
        model.anchored = try_anchor(fit)
    if not model.anchored:
        set_centres(fit, -1)


cdef inline void derive(Model* model) noexcept nogil:
    """As `prepare`, for plain float64."""
    cdef Fit fit
    memset(&fit, 0, sizeof(Fit))
    fit.model = model[0]
    prepare(&fit, False)
    model.anchored = fit.model.anchored


cdef inline void recentre(
    const Model* model, Moments sums, Py_ssize_t c, const double* mean, double* second
) noexcept nogil:
    """Move component c's share of `second` from the centre it was taken about to the new mean."""
    cdef Py_ssize_t i, j, d = model.d
    cdef const double* first = sums.first + c * d
    cdef const double* centre = model.centres + c * d
    cdef double move, pull, count = sums.counts[c]
    for i in range(d):
        move = mean[i] - centre[i]
        pull = count * move - first[i]
        if model.kind > TIED:
            second[i * (model.kind == DIAG)] += move * (pull - first[i])
            continue
        for j in range(i, d):
            second[i * d + j] += pull * (mean[j] - centre[j]) - move * first[j]
