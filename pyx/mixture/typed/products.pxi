# Products of strips. Constant sizes keep each small block of sums in registers.

cdef inline void add_rectangle(
    const lanes* a, const lanes* b, Size* _, double* out, Py_ssize_t stride
) noexcept nogil:
    """out[i, j] += a[i] . b[j] for i < height and j < 4."""
    cdef int height = sizeof(Size)
    cdef lanes sums[4][4]
    cdef Py_ssize_t i, j, t
    for i in range(height):
        for j in range(4):
            sums[i][j] = broadcast(0)
    for t in range(STRIP_USED):
        for j in range(4):
            for i in range(height):
                sums[i][j] += a[i * STRIP + t] * b[j * STRIP + t]
    for i in range(height):
        add_four_totals(out + i * stride, sums[i][0], sums[i][1], sums[i][2], sums[i][3])


cdef inline void add_four_columns(
    const lanes* a, Py_ssize_t height, const lanes* b, double* out, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while MANY_REGISTERS and height - i >= 4:
        add_rectangle(a + i * STRIP, b, FOUR, out + i * stride, stride)
        i += 4
    while height - i == 3 or height - i > 4:
        add_rectangle(a + i * STRIP, b, THREE, out + i * stride, stride)
        i += 3
    while height - i >= 2:
        add_rectangle(a + i * STRIP, b, TWO, out + i * stride, stride)
        i += 2
    if i < height:
        add_rectangle(a + i * STRIP, b, ONE, out + i * stride, stride)


cdef inline void add_products(
    const lanes* a, Py_ssize_t height, const lanes* b, Py_ssize_t width, double* out,
    Py_ssize_t stride,
) noexcept nogil:
    """out[i, j] += a[i] . b[j]. There must be three more strips after those of `a`."""
    cdef double column[4]
    cdef Py_ssize_t i, j, u
    for j in range(0, width - 3, 4):
        add_four_columns(a, height, b + j * STRIP, out + j, stride)
    for j in range(width & ~3, width):
        for i in range(0, height, 4):
            memset(column, 0, sizeof(column))
            add_rectangle(b + j * STRIP, a + i * STRIP, ONE, column, 0)
            for u in range(min(4, height - i)):
                out[(i + u) * stride + j] += column[u]


cdef inline void add_listed_totals(lanes* sums, int count, double* out) noexcept nogil:
    """Totals cost less by fours, so both arrays have room for a multiple of four."""
    cdef int i
    for i in range(count, (count + 3) & ~3):
        sums[i] = broadcast(0)
    for i in range(0, count, 4):
        add_four_totals(out + i, sums[i], sums[i + 1], sums[i + 2], sums[i + 3])


cdef inline void add_triangle(
    const lanes* a, const lanes* b, Size* _, double* out, Py_ssize_t stride
) noexcept nogil:
    cdef int size = sizeof(Size)
    cdef lanes sums[12]
    cdef double[12] totals = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t i, j, t
    for i in range(size * (size + 1) // 2):
        sums[i] = broadcast(0)
    for t in range(STRIP_USED):
        for j in range(size):
            for i in range(j + 1):
                sums[j * (j + 1) // 2 + i] += a[i * STRIP + t] * b[j * STRIP + t]
    add_listed_totals(sums, size * (size + 1) // 2, totals)
    for j in range(size):
        for i in range(j + 1):
            out[i * stride + j] += totals[j * (j + 1) // 2 + i]


cdef inline void add_cross_products(
    const lanes* a, const lanes* b, Py_ssize_t d, double* out
) noexcept nogil:
    """out[i, j] += a[i] . b[j], on and above the diagonal of a d x d `out`."""
    cdef Py_ssize_t j, first = d % 4
    if first == 1:
        add_triangle(a, b, ONE, out, d)
    elif first == 2:
        add_triangle(a, b, TWO, out, d)
    elif first == 3:
        add_triangle(a, b, THREE, out, d)
    for j in range(first, d, 4):
        add_four_columns(a, j, b + j * STRIP, out + j, d)
        add_triangle(a + j * STRIP, b + j * STRIP, FOUR, out + j * d + j, d)


cdef inline void weigh_columns(
    Tile tile, const real* centre, const lanes* weights, Py_ssize_t first, Size* _, double* totals
) noexcept nogil:
    cdef int width = sizeof(Size)
    cdef lanes sums[4]
    cdef lanes centres[4]
    cdef lanes gap, weight
    cdef Py_ssize_t t, u, at
    for u in range(width):
        sums[u], centres[u] = broadcast(0), broadcast(centre[first + u])
    for t in range(STRIP_USED):
        weight = weights[t]
        for u in range(width):
            at = (first + u) * STRIP + t
            gap = tile.x[at] - centres[u]
            tile.centred[at] = gap
            gap *= weight
            tile.weighted[at] = gap
            sums[u] += gap
    if totals and width == 4:
        add_four_totals(totals + first, sums[0], sums[1], sums[2], sums[3])
    elif totals:
        totals[first] += lanes_total(sums[0])


cdef inline void weigh(
    Tile tile, const real* centre, const lanes* weights, Py_ssize_t d, double* totals
) noexcept nogil:
    """Write x - centre and w (x - centre), and add the latter's totals unless they are NULL."""
    cdef Py_ssize_t j
    for j in range(d % 4):
        weigh_columns(tile, centre, weights, j, ONE, totals)
    for j in range(d % 4, d, 4):
        weigh_columns(tile, centre, weights, j, FOUR, totals)


cdef struct Whitening:
    # z = (x - mean) U, for an upper-triangular U. `gaps` is room for d strips.
    const lanes* x
    lanes* gaps
    const real* mean
    const real* upper
    Py_ssize_t d
    bint squared  # if so, `out` is one strip of offset - |z|^2 / 2, and otherwise it is z
    real offset
    lanes* out


cdef inline lanes take_gap(const Whitening* job, Py_ssize_t j, Py_ssize_t t) noexcept nogil:
    cdef lanes gap = job.x[j * STRIP + t] - job.mean[j]
    job.gaps[j * STRIP + t] = gap
    return gap


cdef inline void whiten_columns(Whitening job, Py_ssize_t first, Size* _) noexcept nogil:
    cdef int width = sizeof(Size)
    cdef lanes z[4][ABREAST]
    cdef lanes gap
    cdef Py_ssize_t t, i, j, u, d = job.d
    cdef const real* corner = job.upper + first * d + first
    cdef bint last = first + width == d
    for t in range(STRIP_USED // ABREAST):
        # The corner's rows are written out, since compilers do not unroll so large a triangle.
        for u in range(ABREAST):
            gap = take_gap(&job, first, ABREAST * t + u)
            for j in range(width):
                z[j][u] = gap * corner[j]
        for u in range(ABREAST * (width > 1)):
            gap = take_gap(&job, first + 1, ABREAST * t + u)
            for j in range(1, width):
                z[j][u] += gap * corner[d + j]
        for u in range(ABREAST * (width > 2)):
            gap = take_gap(&job, first + 2, ABREAST * t + u)
            for j in range(2, width):
                z[j][u] += gap * corner[2 * d + j]
        for u in range(ABREAST * (width > 3)):
            z[3][u] += take_gap(&job, first + 3, ABREAST * t + u) * corner[3 * d + 3]
        for i in range(first):
            for j in range(width):
                for u in range(ABREAST):
                    z[j][u] += job.gaps[i * STRIP + ABREAST * t + u] * job.upper[i * d + first + j]
        if not job.squared:
            for j in range(width):
                for u in range(ABREAST):
                    job.out[(first + j) * STRIP + ABREAST * t + u] = z[j][u]
            continue
        for u in range(ABREAST):
            z[0][u] *= z[0][u]
            for j in range(1, width):
                z[0][u] += z[j][u] * z[j][u]
        if first:
            for u in range(ABREAST):
                z[0][u] += job.out[ABREAST * t + u]
        if last:
            for u in range(ABREAST):
                z[0][u] = larger(job.offset - 0.5 * z[0][u], broadcast(LOWEST))
        for u in range(ABREAST):
            job.out[ABREAST * t + u] = z[0][u]


cdef inline void whiten(Whitening job) noexcept nogil:
    cdef Py_ssize_t j, first = job.d % 4
    if first == 1:
        whiten_columns(job, 0, ONE)
    elif first == 2:
        whiten_columns(job, 0, TWO)
    elif first == 3:
        whiten_columns(job, 0, THREE)
    for j in range(first, job.d, 4):
        whiten_columns(job, j, FOUR)


cdef inline void combine_some(
    const lanes* features, Py_ssize_t size, const real* coefficients, Size* _, lanes* out
) noexcept nogil:
    cdef int height = sizeof(Size)
    cdef lanes sums[4][4]
    cdef Py_ssize_t i, j, u
    for i in range(height):
        for u in range(4):
            sums[i][u] = broadcast(coefficients[i * (size + 1) + size])
    for j in range(size):
        for u in range(4):
            for i in range(height):
                sums[i][u] += features[j * STRIP + u] * coefficients[i * (size + 1) + j]
    for i in range(height):
        for u in range(4):
            out[i * STRIP + u] = larger(sums[i][u], broadcast(LOWEST))


cdef inline void combine(
    const lanes* features, Py_ssize_t size, const real* coefficients, Py_ssize_t k, lanes* out
) noexcept nogil:
    """k log densities that are linear in the features. Each has its constant after its slopes."""
    cdef Py_ssize_t c, t, step = size + 1
    for t in range(0, STRIP_USED, 4):
        c = 0
        while MANY_REGISTERS and k - c >= 4:
            combine_some(features + t, size, coefficients + c * step, FOUR, out + c * STRIP + t)
            c += 4
        while k - c == 3 or k - c > 4:
            combine_some(features + t, size, coefficients + c * step, THREE, out + c * STRIP + t)
            c += 3
        while k - c >= 2:
            combine_some(features + t, size, coefficients + c * step, TWO, out + c * STRIP + t)
            c += 2
        if c < k:
            combine_some(features + t, size, coefficients + c * step, ONE, out + c * STRIP + t)
