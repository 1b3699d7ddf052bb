# The E-step and the sufficient statistics, on one tile of rows.

from core.elementary cimport exp_nonpositive, log_positive
from core.enums cimport DIAG, SPHERICAL, TIED
from core.products cimport add_cross_products, add_products, combine, transform
from core.tiles cimport STRIP, STRIP_USED, squared_distances, strip_total, subtract, weigh
from core.vector cimport line_start, splat, total, vec, vmax
from mixture.model cimport Model, Moments, factor_of, n_features, second_size


cdef struct Tile:
    vec* x  # d strips, as are the next two, which also hold the features of an anchored model
    vec* centred
    vec* weighted
    vec* shares  # k strips: log weight + log density, then responsibility
    vec* weights  # one strip, as are the next two
    vec* peak  # the largest log weight + log density
    vec* normaliser  # so that the mixture's density is exp(peak) * normaliser


cdef inline Py_ssize_t tile_doubles(const Model* model) noexcept nogil:
    return (3 * model.d + model.k + 4) * STRIP * (sizeof(vec) // sizeof(double))


cdef inline Tile view_tile(const Model* model, double* scratch) noexcept nogil:
    cdef vec* x = <vec*> line_start(scratch)
    cdef Py_ssize_t wide = model.d * STRIP
    cdef vec* rest = x + 3 * wide + model.k * STRIP
    return Tile(x, x + wide, x + 2 * wide, x + 3 * wide, rest, rest + STRIP, rest + 2 * STRIP)


cdef inline void make_features(const Model* model, Tile tile) noexcept nogil:
    cdef Py_ssize_t j, t, d = model.d
    cdef vec z
    if model.kind == TIED:
        subtract(tile.x, model.centres, d, tile.weighted)
        transform(tile.weighted, model.factors, d, tile.centred, False)
    else:
        subtract(tile.x, model.centres, d, tile.centred)
    for j in range(d):
        for t in range(STRIP_USED):
            z = tile.centred[j * STRIP + t]
            if model.kind == DIAG or j == 0:
                tile.weighted[j * STRIP + t] = z * z
            else:
                tile.weighted[t] += z * z


cdef inline void log_densities(const Model* model, Tile tile) noexcept nogil:
    cdef Py_ssize_t c, t, d = model.d
    cdef vec* out
    cdef const double* factor
    cdef vec share
    cdef double scale, offset
    if model.anchored:
        make_features(model, tile)
        combine(tile.centred, n_features(model), model.coefficients, model.k, tile.shares)
    for t in range(STRIP_USED):
        tile.peak[t] = splat(-1e308)
    for c in range(model.k):
        out, factor = tile.shares + c * STRIP, factor_of(model, c)
        scale, offset = -0.5, model.offsets[c]
        if model.anchored:
            scale, offset = 1, 0 if model.weights[c] > 0 else offset
        elif model.kind == SPHERICAL or d == 1:
            squared_distances(tile.x, model.means + c * d, NULL, d, out)
            scale *= factor[0] * factor[0]
        elif model.kind == DIAG:
            squared_distances(tile.x, model.means + c * d, factor, d, out)
        else:
            subtract(tile.x, model.means + c * d, d, tile.centred)
            transform(tile.centred, factor, d, out, True)
        for t in range(STRIP_USED):
            # The floor keeps responsibilities finite where a distance overflows.
            share = vmax(out[t] * scale, splat(-1e307)) + offset
            out[t] = share
            tile.peak[t] = vmax(share, tile.peak[t])


cdef inline void exponentiate(const Model* model, Tile tile) noexcept nogil:
    cdef Py_ssize_t c, t, u
    cdef vec shares[4]
    for t in range(STRIP_USED):
        tile.normaliser[t] = splat(0)
    for c in range(model.k):
        for t in range(STRIP_USED // 4):
            for u in range(4):
                shares[u] = tile.shares[c * STRIP + 4 * t + u] - tile.peak[4 * t + u]
            exp_nonpositive(shares, 4)
            for u in range(4):
                tile.shares[c * STRIP + 4 * t + u] = shares[u]
                tile.normaliser[4 * t + u] += shares[u]


cdef inline void normalise(const Model* model, Tile tile) noexcept nogil:
    """Turn the shares into responsibilities times the rows' weights."""
    cdef Py_ssize_t c, t
    cdef vec scale
    for t in range(STRIP_USED):
        scale = tile.weights[t] / tile.normaliser[t]
        for c in range(model.k):
            tile.shares[c * STRIP + t] *= scale


cdef inline double log_likelihood(Tile tile, bint weighted) noexcept nogil:
    cdef Py_ssize_t t, u
    cdef vec product, sums = splat(0)
    if weighted:
        for t in range(STRIP_USED):
            sums += tile.weights[t] * (tile.peak[t] + log_positive(tile.normaliser[t]))
        return total(sums)
    for t in range(STRIP_USED // 16):  # a normaliser is at most k, so 16 can share one log
        product = splat(1)
        for u in range(16):
            product *= tile.normaliser[16 * t + u]
        sums += log_positive(product)
    return total(sums) + strip_total(tile.peak)


cdef inline void add_column_moments(
    const vec* x, double centre, const vec* shares, double* first, double* second
) noexcept nogil:
    cdef vec firsts[4]
    cdef vec seconds[4]
    cdef vec gap, weighted
    cdef Py_ssize_t t, u
    for u in range(4):
        firsts[u] = seconds[u] = splat(0)
    for t in range(STRIP_USED // 4):
        for u in range(4):
            gap = x[4 * t + u] - centre
            weighted = gap * shares[4 * t + u]
            firsts[u] += weighted
            seconds[u] += weighted * gap
    first[0] += total((firsts[0] + firsts[1]) + (firsts[2] + firsts[3]))
    second[0] += total((seconds[0] + seconds[1]) + (seconds[2] + seconds[3]))


cdef inline void add_moments(const Model* model, Tile tile, Moments sums) noexcept nogil:
    """For an anchored model, the tile must hold its features."""
    cdef Py_ssize_t c, j, k = model.k, d = model.d
    cdef const vec* shares
    cdef const double* centre
    cdef double* first
    cdef double* second
    for c in range(k):
        sums.counts[c] += strip_total(tile.shares + c * STRIP)
    if model.anchored:
        if model.kind == TIED:
            weigh(tile.x, model.centres, tile.weights, d, tile.centred, tile.weighted, NULL)
            add_cross_products(tile.weighted, tile.centred, d, sums.second)
        else:
            add_products(tile.shares, k, tile.weighted, n_features(model) - d, sums.second, d)
        add_products(tile.shares, k, tile.centred, d, sums.first, d)
        return
    for c in range(k):
        shares, centre = tile.shares + c * STRIP, model.centres + c * d
        first, second = sums.first + c * d, sums.second + c * second_size(model)
        if model.kind > TIED or d == 1:
            for j in range(d):
                add_column_moments(tile.x + j * STRIP, centre[j], shares, first + j, second + j)
        else:
            weigh(tile.x, centre, shares, d, tile.centred, tile.weighted, first)
            add_cross_products(tile.weighted, tile.centred, d, second)
