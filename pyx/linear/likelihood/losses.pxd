# The losses on a tile's linear predictors, with their derivatives, in float32 or float64.

from core.elementary cimport exp_nonpositive, log_positive
from core.single cimport fsplat, ftotal, fvec, single_exp, single_log, single_where_less
from core.vector cimport splat, total, vec, where_less

ctypedef fused lanes:
    vec
    fvec


cdef struct Predictors:
    # Each is a strip, or several that lie `pitch` vectors apart, with `count` vectors in use.
    char* chances  # logits, which become probabilities. The first class's is not given.
    char* slopes  # the loss's derivative in each predictor
    char* weights
    char* labels  # or counts
    char* offsets  # for counts
    Py_ssize_t pitch, count


cdef inline lanes constant(double value, const lanes* like) noexcept nogil:
    if lanes is fvec:
        return fsplat(<float> value)
    else:
        return splat(value)


cdef inline lanes if_less(lanes a, lanes b, lanes yes, lanes no) noexcept nogil:
    if lanes is fvec:
        return single_where_less(a, b, yes, no)
    else:
        return where_less(a, b, yes, no)


cdef inline lanes exp_of(lanes x) noexcept nogil:
    if lanes is fvec:
        return single_exp(x)
    else:
        exp_nonpositive(&x, 1)  # it holds for positive numbers too, until it overflows
        return x


cdef inline lanes log_of(lanes x) noexcept nogil:
    if lanes is fvec:
        return single_log(x)
    else:
        return log_positive(x)


cdef inline double total_of(lanes x) noexcept nogil:
    if lanes is fvec:
        return ftotal(x)
    else:
        return total(x)


# Each of these adds to `sums` the loss, and then each class's or the count's total variance.

cdef inline void two_classes(lanes* chances, Predictors tile, double* sums) noexcept nogil:
    cdef lanes zero = constant(0, chances), one = constant(1, chances), loss = zero, variance = zero
    cdef lanes logit, label, weight, size, odds, normaliser, likelier, rarer, slope
    cdef Py_ssize_t t
    for t in range(tile.count):
        logit = chances[tile.pitch + t]
        label, weight = (<lanes*> tile.labels)[t], (<lanes*> tile.weights)[t]
        size = if_less(logit, zero, -logit, logit)
        odds = exp_of(-size)
        normaliser = one + odds
        likelier = one / normaliser
        rarer = odds * likelier
        chances[t] = if_less(logit, zero, likelier, rarer)
        chances[tile.pitch + t] = if_less(logit, zero, rarer, likelier)
        slope = if_less(zero, label, -chances[t], chances[tile.pitch + t])
        (<lanes*> tile.slopes)[t] = weight * slope
        variance += weight * (rarer * likelier)
        # The middle term is what rounding took from the normaliser of a well-fitted row.
        loss += weight * (
            log_of(normaliser) + (odds - (normaliser - one)) * likelier
            + if_less(if_less(zero, label, logit, -logit), zero, size, zero)
        )
    sums[0] += total_of(loss)
    sums[1] += total_of(variance)


cdef inline void many_classes(
    lanes* chances, Predictors tile, Py_ssize_t k, double* sums
) noexcept nogil:
    cdef lanes zero = constant(0, chances), one = constant(1, chances), loss = zero
    cdef lanes half = constant(0.5, chances)
    cdef lanes peak, gap, logit, own_logit, odds, own, others, normaliser, chance, rest, variance
    cdef lanes* labels = <lanes*> tile.labels
    cdef lanes* weights = <lanes*> tile.weights
    cdef lanes* scales = <lanes*> tile.offsets
    cdef lanes* wrong = scales + tile.pitch  # the probability of the other classes
    cdef Py_ssize_t c, t
    for t in range(tile.count):
        peak = own_logit = others = chances[t] = zero
        for c in range(1, k):
            logit = chances[c * tile.pitch + t]
            peak = if_less(peak, logit, logit, peak)
        gap = labels[t]
        for c in range(k):
            logit = chances[c * tile.pitch + t] - peak
            chances[c * tile.pitch + t] = odds = exp_of(logit)
            own_logit = if_less(gap * gap, half, logit, own_logit)
            others = if_less(gap * gap, half, others, others + odds)
            gap -= one
        # A well-fitted row has own = 1, and a loss and a slope that 1 + others would round away.
        own = exp_of(own_logit)
        normaliser = own + others
        scales[t] = one / normaliser
        wrong[t] = others * scales[t]
        rest = (others - (normaliser - own)) * scales[t]
        loss += weights[t] * (log_of(normaliser) + rest - own_logit)
    sums[0] += total_of(loss)
    for c in range(k):
        variance = zero
        for t in range(tile.count):
            chances[c * tile.pitch + t] = chance = chances[c * tile.pitch + t] * scales[t]
            variance += weights[t] * chance * (one - chance)
            if c:
                gap = labels[t] - constant(c, chances)
                (<lanes*> tile.slopes)[(c - 1) * tile.pitch + t] = weights[t] * if_less(
                    gap * gap, half, -wrong[t], chance
                )
        sums[1 + c] += total_of(variance)


cdef inline void poisson(lanes* chances, Predictors tile, double* sums) noexcept nogil:
    """The loss is mean - y log(mean / y), half the deviance plus y, which is positive and as large
    as its own terms. The two strips of `chances` become 1 and the mean, whose product is the
    variance, as it is for two classes."""
    cdef lanes loss = constant(0, chances), variance = loss, y, weight, log_mean, mean, log_y
    cdef lanes least = constant(1e-30 if lanes is fvec else 1e-300, chances)
    cdef lanes most = constant(80 if lanes is fvec else 700, chances)
    cdef Py_ssize_t t
    for t in range(tile.count):
        y, weight = (<lanes*> tile.labels)[t], (<lanes*> tile.weights)[t]
        log_mean = chances[tile.pitch + t] + (<lanes*> tile.offsets)[t]
        log_mean = if_less(most, log_mean, most, log_mean)  # NaN passes through
        mean, log_y = exp_of(log_mean), log_of(if_less(y, least, least, y))
        chances[t], chances[tile.pitch + t] = constant(1, chances), mean
        (<lanes*> tile.slopes)[t] = weight * (mean - y)
        loss += weight * (mean - y * (log_mean - log_y))
        variance += weight * mean
    sums[0] += total_of(loss)
    sums[1] += total_of(variance)
