# The work on one block of rows, in the `real` and the `lanes` of the file that includes this.

from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from core.elementary cimport log_positive
from core.enums cimport DIAG, TIED
from core.panels cimport HEIGHT, Span
from core.tiles cimport STRIP, STRIP_USED, TILE, Rows, block_end, cell, row_number
from core.vector cimport LINE, VEC, ceil_div, line_start, splat, total, vec, vmax
from mixture.arguments cimport Centres, Output, Responsibilities, Seeds
from mixture.model cimport (
    Fit, Model, Moments, factor_entry, factor_size, factor_start, is_wide, moments_size,
    n_features, pooled, second_size, view_moments,
)
from mixture.sizes cimport FOUR, ONE, THREE, TWO, Size


cdef extern from "../mixture/typed/lanes.h" nogil:
    enum: MANY_REGISTERS, ABREAST

    lanes larger(lanes a, lanes b)
    lanes where_below(lanes a, lanes b, lanes x, lanes y)
    unsigned positive_lanes(lanes x)
    vec as_doubles(const real* x)
    void store_doubles(real* out, vec x)
    void add_four_totals(double* out, lanes a, lanes b, lanes c, lanes d)
    void add_lanes(double* out, lanes x, Py_ssize_t count)
    void transpose_four(const char** lines, long at, real* out, Py_ssize_t stride)
    void fetch_ahead(const void* address)
    int count_bits "__builtin_popcount"(unsigned bits)
    int lowest_bit "__builtin_ctz"(unsigned bits)


cdef enum:
    PANEL = 3 * LANES


include "softmax.pxi"
include "products.pxi"
include "scatter.pxi"
include "narrow.pxi"
include "rows.pxi"
include "wide.pxi"
include "kmeans.pxi"


cdef struct Pass:
    # A wide model has only its shares in the strips of `tile`.
    const Rows* rows
    const Fit* fit
    Tile tile
    WideTile wide
    Py_ssize_t start, count


cdef inline Py_ssize_t pass_doubles(const Model* model) noexcept nogil:
    return wide_doubles(model) if is_wide(model) else tile_doubles(model)


cdef inline Pass begin_pass(
    const Rows* rows, const Fit* fit, Py_ssize_t block, double* scratch
) noexcept nogil:
    cdef Pass work
    work.rows, work.fit, work.start, work.count = rows, fit, block * rows.block, 0
    if is_wide(&fit.model):
        work.tile, work.wide = view_strips(fit.model.k, 0, scratch), view_wide(&fit.model, scratch)
        if sizeof(real) == 4:
            work.tile.base = work.wide.distances + fit.model.k * ROWS
    else:
        work.tile = view_tile(&fit.model, scratch)
    return work


cdef inline bint next_tile(Pass* work, Py_ssize_t block) noexcept nogil:
    cdef const Rows* rows = work.rows
    work.start += work.count
    if work.start >= block_end(rows, block):
        return False
    if is_wide(&work.fit.model):
        work.count = work.wide.rows.count = load_weights(rows, work.start, work.tile)
        load_rows(rows, work.start, work.wide.rows)
        work.wide.rows.ahead = cells_ahead(rows, work.start + work.count)
        return True
    work.count = load_strips(rows, work.start, work.tile)
    work.tile.ahead = cells_ahead(rows, work.start + work.count)
    work.tile.bytes_ahead = work.count * rows.row_stride if work.tile.ahead else 0
    return True


cdef inline void find_log_densities(const Pass* work) noexcept nogil:
    if is_wide(&work.fit.model):
        wide_log_densities(work.fit, work.wide, work.tile)
    else:
        log_densities(&work.fit.model, work.tile)


cdef inline void load_given(const Pass* work, Responsibilities given) noexcept nogil:
    cdef Py_ssize_t i, c, row, k = work.fit.model.k
    cdef real* shares = <real*> work.tile.shares
    cdef const real* weights = <real*> work.tile.weights
    memset(shares, 0, k * STRIP * sizeof(lanes))
    for i in range(work.count):
        row = work.start - given.start + i
        if given.labels:
            shares[given.labels[row] * STRIP * LANES + i] = weights[i]
        else:
            for c in range(k):
                shares[c * STRIP * LANES + i] = <real> (weights[i] * given.shares[row * k + c])


cdef inline void sum_block(
    const Rows* rows, const Fit* fit, Responsibilities given, Py_ssize_t block, double* scratch,
    double* out,
) noexcept nogil:
    cdef const Model* model = &fit.model
    cdef Pass work = begin_pass(rows, fit, block, scratch)
    cdef Moments sums = view_moments(model, out)
    cdef Py_ssize_t c, i
    cdef const real* shares
    memset(out, 0, (sums.second - out if given.kept else moments_size(model)) * sizeof(double))
    work.tile.entropic = fit.variational
    work.tile.cutoff = UNDERFLOW if fit.thorough else NEGLIGIBLE
    while next_tile(&work, block):
        if given.labels or given.shares:
            load_given(&work, given)
            if model.anchored and not is_wide(model):
                make_features(model, work.tile)
        else:
            find_log_densities(&work)
            exponentiate(model, work.tile)
            out[0] += log_likelihood(work.tile, rows.weights != NULL or work.count < ROWS)
            normalise(model, work.tile)
            if is_wide(model) and pooled(model):
                load_rows(rows, work.start, work.wide.rows)
        if is_wide(model):
            add_wide_moments(model, work.wide, work.tile, sums, not given.kept)
        else:
            add_moments(model, work.tile, sums)
        for c in range(model.k if given.kept else 0):
            shares = <real*> (work.tile.shares + c * STRIP)
            for i in range(work.count):
                given.kept[c * rows.n + work.start + i] = shares[i]


cdef inline Py_ssize_t place(const Rows* rows, Py_ssize_t i) noexcept nogil:
    """As `row_number`. The volatile keeps out scatter instructions, which are slow on many CPUs."""
    cdef volatile Py_ssize_t number
    if not rows.subset:
        return i
    number = rows.subset[i]
    return number


cdef inline void store(Output out, Py_ssize_t at, double value) noexcept nogil:
    if out.floats:
        out.floats[at] = <float> value
    else:
        out.doubles[at] = value


cdef inline void store_predictions(const Pass* work, Output out) noexcept nogil:
    cdef const Model* model = &work.fit.model
    cdef Py_ssize_t i, c, row, k = model.k, start = work.start, count = work.count
    cdef Rows rows = work.rows[0]
    cdef Tile tile = work.tile
    cdef double densities[ROWS]
    if out.labels:
        best_components(model, tile)
        for i in range(count):
            out.labels[place(&rows, start + i)] = <int64_t> (<real*> tile.normaliser)[i]
        return
    exponentiate(model, tile)
    if out.by_component:
        normalise(model, tile)
        for i in range(count):
            row = place(&rows, start + i)
            for c in range(k):
                store(out, row * k + c, (<real*> (tile.shares + c * STRIP))[i])
        return
    for i in range(ceil_div(count, VEC)):
        (<vec*> densities)[i] = log_density(tile, i * VEC)
    for i in range(count):
        store(out, place(&rows, start + i), densities[i])


cdef inline Py_ssize_t predict_block(
    const Rows* rows, const Fit* fit, Py_ssize_t block, double* scratch, Output out
) noexcept nogil:
    """Returns the number of rows whose peak is below the floor, which are marked."""
    cdef Pass work = begin_pass(rows, fit, block, scratch)
    cdef Py_ssize_t i, row, n_far = 0
    cdef real floor = <real> out.floor
    cdef unsigned any_far
    work.tile.cutoff = 0 if out.labels else UNDERFLOW if out.by_component else NEGLIGIBLE
    while next_tile(&work, block):
        find_log_densities(&work)
        store_predictions(&work, out)
        for i in range(ROWS // VEC if work.tile.base else 0):
            store_doubles(<real*> work.tile.peak + i * VEC, (<vec*> work.tile.base)[i])
        any_far = 0
        for i in range(STRIP_USED):
            any_far |= positive_lanes(floor - work.tile.peak[i])
        for i in range(work.count if any_far else 0):
            if (<real*> work.tile.peak)[i] < floor:
                n_far, row = n_far + 1, place(rows, work.start + i)
                if out.labels:
                    out.labels[row] = -1
                else:
                    store(out, row * (fit.model.k if out.by_component else 1), NAN)
    return n_far
