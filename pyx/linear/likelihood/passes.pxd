# One pass over X for a logistic or Poisson loss and its derivatives.
#
# Class 0 has the logit 0, and each of the m others a row of coefficients, which ends with its
# intercept. Binary and Poisson regression are m = 1. Each tile of rows is read from memory once.

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from bootmix._core.kernels.matrix cimport Rows
from core.single cimport fvec
from core.vector cimport LINE, VEC, ceil_div, line_start, vec
from linear.likelihood.losses cimport Predictors, lanes, many_classes, poisson, two_classes


cdef extern from "../linear/likelihood/products.h" nogil:
    enum: PANEL

    ctypedef struct Strips:
        char* data
        long pitch, length
        bint single

    ctypedef struct Source:
        const char* data
        long row_stride, column_stride, count, d
        const int64_t* subset
        bint single

    void load_strips(Source x, const double* origin, Strips out)
    void predict_strips(Strips x, long d, const void* coef, long m, char* out)
    void add_dots(Strips x, long start, long stop, const char* a, long m, double* out, long stride)
    void add_packed_hessian(
        Strips x, long p, const char* weights, const char* chances, long k, char* panel,
        double* packed,
    )
    long first_packed_column(long row, long pairs)


cdef struct Model:
    Rows rows
    const int32_t* labels  # or NULL, for Poisson regression
    const double* counts  # each followed by its offset, if `has_offsets`
    bint has_offsets
    const double* origin  # from which X is measured
    Py_ssize_t m


cdef enum Extra:
    NOTHING
    MOMENTS  # each column's weighted sum, and then its sum of squares
    HESSIAN  # in packed form


cdef struct Plan:
    bint single  # whether the arithmetic within a tile is in float32
    Extra extra
    Py_ssize_t tile, block  # in rows
    Py_ssize_t width  # of a row of sums for the columns and the intercept
    # The sums are the loss and m + 1 variances, and from these places the gradient and the extra.
    Py_ssize_t gradient_at, extra_at, size
    double seconds  # for a block


cdef inline Model model_of(
    Rows rows, const int32_t[::1] labels, const double[:, ::1] counts, const double[::1] origin,
    Py_ssize_t m,
) except *:
    cdef Model model = Model(rows, NULL, NULL, False, &origin[0], m)
    if rows.n and labels is not None:
        model.labels = &labels[0]
    elif rows.n:
        model.counts, model.has_offsets = &counts[0, 0], counts.shape[1] > 1
    return model


cdef inline Plan plan_pass(const Model* model, bint single, Extra extra) noexcept nogil:
    """Tiles and blocks follow from the sizes alone, so that the bits do not depend on threads."""
    cdef Py_ssize_t n = model.rows.n, p = model.rows.d + 1, m = model.m, row, fewest = 256
    cdef Py_ssize_t pairs = m * (m + 1) // 2, item = 4 if single else 8
    cdef Plan plan
    plan.single, plan.extra, plan.width = single, extra, (p + 3) & ~3
    plan.gradient_at = m + 2
    plan.size = plan.extra_at = plan.gradient_at + m * plan.width
    cdef double seconds = 1e-9 * (item * (0.3 * (m + 2) + 0.005 * m * p) + 0.4 * p)
    if extra == MOMENTS:
        plan.size += 2 * plan.width
    elif extra == HESSIAN:
        for row in range(p * pairs):
            plan.size += plan.width - first_packed_column(row, pairs)
        seconds += 5e-12 * item * (plan.size - plan.extra_at)
        fewest = max(256, min(1024, n // 2))
    # A long tile has fewer totals to take, and a short one stays in the cache.
    plan.tile = 512 if extra == HESSIAN and single and p > 64 else 256
    if extra != HESSIAN:
        while plan.tile > (128 if m > 3 else 64) and plan.tile * p * item > 540_000:
            plan.tile //= 2
    cdef Py_ssize_t most = min(8192, <Py_ssize_t> (0.1 / seconds) + 1)
    plan.block = plan.tile * ceil_div(min(max(n // 16, fewest), most), plan.tile)
    plan.seconds = seconds * max(min(plan.block, n), 1)
    return plan


cdef inline Py_ssize_t strip_bytes(const Plan* plan) noexcept nogil:
    """A spare cache line keeps the strips out of each other's sets."""
    return plan.tile * (4 if plan.single else 8) + 64


cdef inline void fill(floating* strip, double value, long start, long stop) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, stop):
        strip[i] = <floating> value


cdef inline void load_responses(
    const Model* model, Py_ssize_t start, Py_ssize_t count, Strips x, Predictors tile,
    floating* labels,
) noexcept nogil:
    """Also the weights, which are 0 beyond `count`, and the intercept's strip."""
    cdef Py_ssize_t i, row, step = 1 + model.has_offsets
    cdef floating* weights = <floating*> tile.weights
    cdef floating* offsets = <floating*> tile.offsets
    cdef const Rows* rows = &model.rows
    fill(<floating*> (x.data + rows.d * x.pitch), 1, 0, x.length)
    fill(weights, 1, 0, count)
    fill(weights, 0, count, x.length)
    fill(labels, 0, count, x.length)
    if model.labels and not rows.subset:
        for i in range(count):
            labels[i] = <floating> model.labels[start + i]
    elif model.labels:
        for i in range(count):
            labels[i] = <floating> model.labels[rows.subset[start + i]]
    else:
        fill(offsets, 0, count, x.length)
        for i in range(count):
            row = rows.subset[start + i] if rows.subset else start + i
            labels[i] = <floating> model.counts[row * step]
            offsets[i] = <floating> (model.counts[row * step + 1] if model.has_offsets else 0)
    if rows.weights:
        for i in range(count):
            row = rows.subset[start + i] if rows.subset else start + i
            weights[i] = <floating> rows.weights[row]


cdef inline void add_tile(
    const Model* model, const Plan* plan, const void* coef, Strips x, Predictors tile,
    lanes* chances, double* out,
) noexcept nogil:
    cdef Py_ssize_t j, t, d = model.rows.d, m = model.m
    cdef lanes* column
    predict_strips(x, d, coef, m, tile.chances + x.pitch)
    if not model.labels:
        poisson(chances, tile, out)
    elif m == 1:
        two_classes(chances, tile, out)
    else:
        many_classes(chances, tile, m + 1, out)
    # The weights follow the slopes, as the columns' sums follow the gradient.
    add_dots(
        x, 0, plan.width, tile.slopes, m + (plan.extra == MOMENTS), out + plan.gradient_at,
        plan.width,
    )
    if plan.extra == MOMENTS:
        for j in range(d):
            column = <lanes*> (x.data + j * x.pitch)
            for t in range(tile.count):
                column[t] = column[t] * column[t]
        add_dots(x, 0, plan.width, tile.weights, 1, out + plan.extra_at + plan.width, 0)
    elif plan.extra == HESSIAN:
        add_packed_hessian(
            x, d + 1, tile.weights, tile.chances, m + 1, tile.offsets, out + plan.extra_at
        )


cdef inline void sum_block(
    const Model* model, const Plan* plan, const void* coef, Py_ssize_t block, char* scratch,
    double* out,
) noexcept nogil:
    cdef const Rows* rows = &model.rows
    cdef Py_ssize_t start = block * plan.block, stop = min(start + plan.block, rows.n), count
    cdef Py_ssize_t pitch = strip_bytes(plan), m = model.m, unit = VEC * (8 if plan.single else 4)
    cdef char* rest = scratch + plan.width * pitch
    cdef Strips x = Strips(scratch, pitch, 0, plan.single)
    cdef Source source = Source(
        rows.data, rows.row_stride, rows.column_stride, 0, rows.d, NULL, rows.single
    )
    cdef Predictors tile = Predictors(
        rest, rest + (m + 1) * pitch, rest + (2 * m + 1) * pitch, rest + (2 * m + 2) * pitch,
        rest + (2 * m + 3) * pitch, pitch // sizeof(vec), 0,
    )
    memset(out, 0, plan.size * sizeof(double))
    memset(scratch + rows.d * pitch, 0, (plan.width - rows.d) * pitch)
    while start < stop:
        count = min(plan.tile, stop - start)
        tile.count = 4 * ceil_div(count, unit)
        x.length = tile.count // 4 * unit
        source.count = count
        if rows.subset:
            source.subset = rows.subset + start
        else:
            source.data = rows.data + start * rows.row_stride
        load_strips(source, model.origin, x)
        if plan.single:
            load_responses(model, start, count, x, tile, <float*> tile.labels)
            add_tile(model, plan, coef, x, tile, <fvec*> tile.chances, out)
        else:
            load_responses(model, start, count, x, tile, <double*> tile.labels)
            add_tile(model, plan, coef, x, tile, <vec*> tile.chances, out)
        start += count


cdef inline void sum_batch(
    const Model* model, const Plan* plan, const double* coef, Py_ssize_t start, Py_ssize_t stop,
    int n_threads, double* totals,
) except *:
    """Add these blocks to the totals, in order. Block 0 starts them."""
    cdef Py_ssize_t block, j, n_coefficients = model.m * (model.rows.d + 1)
    cdef Py_ssize_t own = (plan.width + 2 * model.m + 3 + PANEL) * strip_bytes(plan) // 8
    cdef Py_ssize_t spaced = plan.size + LINE, kept = max(start, 1)
    cdef double* memory = <double*> PyMem_Malloc(
        8 * (LINE + n_threads * own + (stop - kept) * spaced) + 4 * n_coefficients
    )
    if not memory:
        raise MemoryError
    cdef double* scratch = line_start(memory)
    cdef double* sums = scratch + n_threads * own
    cdef float* narrowed = <float*> (sums + (stop - kept) * spaced)
    cdef const void* typed = <const void*> narrowed if plan.single else <const void*> coef
    with nogil:
        for j in range(n_coefficients * plan.single):
            narrowed[j] = <float> coef[j]
        for block in prange(start, stop, num_threads=n_threads, schedule="dynamic"):
            sum_block(
                model, plan, typed, block, <char*> (scratch + threadid() * own),
                sums + (block - kept) * spaced if block else totals,
            )
        for block in range(stop - kept):
            for j in range(plan.size):
                totals[j] += sums[block * spaced + j]
    PyMem_Free(memory)


cdef inline void run_pass(
    const Model* model, const Plan* plan, const double* coef, object thread_count, double* totals
) except *:
    """`thread_count(seconds)` is asked before each batch, which is when Ctrl-C takes effect."""
    cdef Py_ssize_t start = 0, batch, n_blocks = max(ceil_div(model.rows.n, plan.block), 1)
    cdef int n_threads
    while start < n_blocks:
        n_threads = min(thread_count(plan.seconds * (n_blocks - start)), n_blocks - start)
        batch = <Py_ssize_t> min(0.05 / plan.seconds, 2e5 / plan.size, 1e4) + 1
        batch = min(batch * n_threads, n_blocks - start)
        sum_batch(model, plan, coef, start, start + batch, n_threads, totals)
        start += batch
