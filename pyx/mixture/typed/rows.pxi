# Tiles of many columns. They are not transposed, so vectors run along the columns of each row.

cdef struct WideRows:
    # Each row is padded with zeros to a multiple of four vectors, and has a spare panel before it.
    real* x
    Py_ssize_t count, d, stride
    const char* ahead  # unless NULL, the next rows of X, to be fetched while these are worked on


cdef inline Py_ssize_t padded(Py_ssize_t d) noexcept nogil:
    return ceil_div(d, 4 * LANES) * 4 * LANES


cdef inline Py_ssize_t rows_doubles(Py_ssize_t count, Py_ssize_t d) noexcept nogil:
    return count * (padded(d) + PANEL) * sizeof(real) // sizeof(double)


cdef inline WideRows take_rows(double** room, Py_ssize_t count, Py_ssize_t d) noexcept nogil:
    cdef real* first = <real*> room[0] + PANEL
    room[0] += rows_doubles(count, d)
    return WideRows(first, count, d, padded(d) + PANEL, NULL)


cdef inline void set_row(
    WideRows out, Py_ssize_t i, const double* values, const double* scales, Py_ssize_t step
) noexcept nogil:
    """To the values times the scales, whose `step` is 0 or 1. NULL values are all 1."""
    cdef real* row = out.x + i * out.stride
    cdef Py_ssize_t j
    cdef double scale = scales[0] if scales else 1
    if values and step:
        for j in range(out.d):
            row[j] = <real> (values[j] * <real> scales[j])
    elif values:
        for j in range(out.d):
            row[j] = <real> (values[j] * <real> scale)
    else:
        for j in range(out.d):
            row[j] = <real> (scales[j] if step else scale)
    for j in range(out.d, padded(out.d)):
        row[j] = 0


cdef inline const real* column_of(
    const Rows* rows, Py_ssize_t start, Py_ssize_t count, Py_ssize_t j, real* room
) noexcept nogil:
    """Some cells of a column, side by side: where they lie if they are so, or else in `room`."""
    cdef const char* cells = rows.data + start * rows.row_stride + j * rows.column_stride
    cdef Py_ssize_t i, size = 4 if rows.single else 8
    if rows.subset or rows.row_stride != size:
        for i in range(count):
            room[i] = <real> cell(rows, row_number(rows, start + i), j)
        return room
    for i in range(0, count * size + 63, 64):  # they may begin anywhere in a cache line
        fetch_ahead(cells + 12 * rows.column_stride + i)
    if size == <Py_ssize_t> sizeof(real):
        return <const real*> cells
    for i in range(count):  # float64 rows never get float32 arithmetic
        room[i] = (<const float*> cells)[i]
    return room


cdef inline void load_rows(const Rows* rows, Py_ssize_t start, WideRows out) noexcept nogil:
    cdef Py_ssize_t i, j, u, c, d = rows.d, size = 4 if rows.single else 8, whole = out.count & ~3
    cdef real columns[4 * ROWS]
    cdef const char* source[4]
    cdef real* row
    for i in range(out.count):
        for j in range(d // LANES, padded(d) // LANES):
            (<lanes*> (out.x + i * out.stride))[j] = broadcast(0)
    if rows.column_stride == size:
        for i in range(out.count):
            source[0] = rows.data + row_number(rows, start + i) * rows.row_stride
            row = out.x + i * out.stride
            if rows.single:
                for j in range(d):
                    row[j] = (<const float*> source[0])[j]
            else:
                for j in range(d):
                    row[j] = <real> (<const double*> source[0])[j]
        return
    for u in range(0, d, 4):
        j = min(u, d - 4)
        for i in range(4):
            source[i] = <const char*> column_of(rows, start, out.count, j + i, columns + i * ROWS)
        for i in range(0, whole, 4):
            transpose_four(source, i * sizeof(real), out.x + i * out.stride + j, out.stride)
        for i in range(whole, out.count):
            for c in range(4):
                out.x[i * out.stride + j + c] = (<const real*> source[c])[i]


cdef inline void add_some_distances(
    WideRows rows, const real* means, const real* scales, Py_ssize_t scales_step, Size* _,
    double* out,
) noexcept nogil:
    cdef int height = sizeof(Size)
    cdef lanes sums[4][4]
    cdef const lanes* x[4]
    cdef lanes z, mean, scale
    cdef Py_ssize_t i, c, u, v
    cdef const char* ahead = rows.ahead
    for i in range(0, rows.count, 4):
        for u in range(4):
            x[u] = <lanes*> (rows.x + min(i + u, rows.count - 1) * rows.stride)
            for c in range(height):
                sums[c][u] = broadcast(0)
        for v in range(ceil_div(rows.d, LANES)):
            if rows.ahead:
                for u in range(VEC // 2):  # the cache lines of four vectors
                    fetch_ahead(ahead + 64 * u)
                ahead += 4 * sizeof(lanes)
            for c in range(height):
                mean = (<const lanes*> (means + c * rows.stride))[v]
                scale = (<const lanes*> (scales + c * scales_step))[v]
                for u in range(4):
                    z = x[u][v] * scale - mean
                    sums[c][u] += z * z
        for c in range(height):
            add_four_totals(out + c * ROWS + i, sums[c][0], sums[c][1], sums[c][2], sums[c][3])


cdef inline void add_distances(
    WideRows rows, WideRows means, WideRows scales, double* out
) noexcept nogil:
    """out[c, i] += |x[i] * scales[c] - means[c]|^2. One row of scales may serve all the means.

    That takes two multiply-adds, as the expanded square would, and loses half as many digits.
    """
    cdef Py_ssize_t c = 0, k = means.count, step = scales.stride * (scales.count > 1)
    cdef const real* mean
    while c < k:
        mean = means.x + c * means.stride
        if MANY_REGISTERS and k - c >= 4:
            add_some_distances(rows, mean, scales.x + c * step, step, FOUR, out + c * ROWS)
            c += 4
        elif k - c >= 2:
            add_some_distances(rows, mean, scales.x + c * step, step, TWO, out + c * ROWS)
            c += 2
        else:
            add_some_distances(rows, mean, scales.x + c * step, step, ONE, out + c * ROWS)
            c += 1
        rows.ahead = NULL


cdef inline void add_row_moments(
    WideRows rows, Members members, const real* centre, double* first, double* second
) noexcept nogil:
    """Add to `first`, and to the diagonal `second` unless that is NULL."""
    cdef lanes firsts[4]
    cdef lanes seconds[4]
    cdef lanes gap, weighted
    cdef const lanes* x
    cdef Py_ssize_t i, u, j = 0
    while j < rows.d:
        for u in range(4):
            firsts[u] = seconds[u] = broadcast(0)
        for i in range(members.count):
            x = <lanes*> (rows.x + members.numbers[i] * rows.stride + j)
            for u in range(4):
                gap = x[u] - (<const lanes*> (centre + j))[u]
                weighted = gap * members.weights[i]
                firsts[u] += weighted
                seconds[u] += weighted * gap
        for u in range(4):
            add_lanes(first + j + u * LANES, firsts[u], rows.d - j - u * LANES)
            if second:
                add_lanes(second + j + u * LANES, seconds[u], rows.d - j - u * LANES)
        j += 4 * LANES
