# The scatter matrix of some listed rows, which are all that a component needs of sparse shares.
#
# The rows are centred, scaled by the roots of their weights, and gathered in panels.

cdef inline void multiply_some(
    const real** lines, Py_ssize_t step, const real* panel, Py_ssize_t panel_step,
    Py_ssize_t depth, const char* ahead, Size* _, lanes* out,
) noexcept nogil:
    cdef int width = sizeof(Size)
    cdef lanes sums[HEIGHT][3]
    cdef Py_ssize_t i, v, m
    for i in range(HEIGHT):
        for v in range(width):
            sums[i][v] = broadcast(0)
    for m in range(depth):
        if ahead:
            fetch_ahead(ahead + m * HEIGHT * sizeof(real))
        for i in range(HEIGHT):
            for v in range(width):
                sums[i][v] += (<const lanes*> (panel + m * panel_step))[v] * lines[i][m * step]
    for i in range(HEIGHT):
        for v in range(width):
            out[3 * i + v] = sums[i][v]


cdef inline void multiply_panel(
    const real** lines, Py_ssize_t step, const real* panel, Py_ssize_t panel_step,
    Py_ssize_t depth, Py_ssize_t width, const char* ahead, lanes* out,
) noexcept nogil:
    """HEIGHT lines times up to three vectors of a panel. Each line has three vectors of `out`.

    As many cells as the lines have are fetched from `ahead` meanwhile, unless that is NULL.
    """
    if width == 1:
        multiply_some(lines, step, panel, panel_step, depth, ahead, ONE, out)
    elif width == 2:
        multiply_some(lines, step, panel, panel_step, depth, ahead, TWO, out)
    else:
        multiply_some(lines, step, panel, panel_step, depth, ahead, THREE, out)


cdef struct Members:
    # Up to TILE rows, with their weights, which `add_scatter` overwrites.
    Py_ssize_t count
    const Py_ssize_t* numbers
    real* weights


cdef inline void gather_panel(
    const Rows* rows, Members members, const double* centre, Py_ssize_t first, real* panel
) noexcept nogil:
    """The members' weights must be roots already."""
    cdef Py_ssize_t i, j, width = min(rows.d - first, <Py_ssize_t> PANEL)
    cdef const char* cells = rows.data + first * rows.column_stride
    cdef const char* row
    cdef real centres[PANEL]
    cdef real root
    for j in range(width):
        centres[j] = <real> centre[first + j]
    if width < PANEL:
        memset(panel, 0, members.count * PANEL * sizeof(real))
    if rows.column_stride == (4 if rows.single else 8):
        for i in range(members.count):
            row, root = cells + members.numbers[i] * rows.row_stride, members.weights[i]
            fetch_ahead(row + PANEL * rows.column_stride + 64)
            if rows.single:
                for j in range(width):
                    panel[i * PANEL + j] = ((<const float*> row)[j] - centres[j]) * root
            else:
                for j in range(width):
                    panel[i * PANEL + j] = (<real> (<const double*> row)[j] - centres[j]) * root
        return
    for j in range(width):
        for i in range(members.count):
            panel[i * PANEL + j] = members.weights[i] * (
                <real> cell(rows, members.numbers[i], first + j) - centres[j]
            )


cdef inline void add_scatter(
    const Rows* rows, Members members, const double* centre, Span columns, real* panels,
    double* first, double* second,
) noexcept nogil:
    """Add to these columns, which begin a panel, of `second` and of `first` unless that is NULL.

    Entries just below the diagonal are added to as well.
    """
    cdef lanes sums[3 * HEIGHT]
    cdef const real* lines[HEIGHT]
    cdef Py_ssize_t i, j = 0, v, top, skipped, width, d = rows.d, count = members.count
    cdef real* panel
    for i in range(count):
        members.weights[i] = <real> sqrt(members.weights[i])
    while j < columns.stop:
        panel, width = panels + j * count, min(ceil_div(d - j, LANES), 3)
        gather_panel(rows, members, centre, j, panel)
        for v in range(width if first else 0):
            sums[0] = broadcast(0)
            for i in range(count):
                sums[0] += (<lanes*> panel)[3 * i + v] * members.weights[i]
            add_lanes(first + j + v * LANES, sums[0], d - j - v * LANES)
        top = 0
        while j >= columns.start and top < min(j + PANEL, d):
            for i in range(HEIGHT):
                lines[i] = panels + (top - top % PANEL) * count + top % PANEL + i
            skipped = max(top - j, 0) // LANES
            multiply_panel(
                lines, PANEL, panel + skipped * LANES, PANEL, count, width - skipped, NULL, sums
            )
            for i in range(min(d - top, <Py_ssize_t> HEIGHT)):
                for v in range(skipped, width):
                    add_lanes(
                        second + (top + i) * d + j + v * LANES, sums[3 * i + v - skipped],
                        d - j - v * LANES,
                    )
            top += HEIGHT
        j += PANEL


cdef inline void add_shared_scatter(
    const Rows* rows, const double* shares, const double* centre, Span columns, double* scratch,
    double* second,
) noexcept nogil:
    """For all the rows, which each have a share. `scratch` has room for a tile in panels."""
    cdef Py_ssize_t numbers[TILE]
    cdef real weights[TILE]
    cdef Members members = Members(0, &numbers[0], &weights[0])
    cdef Py_ssize_t i
    for i in range(rows.n):
        numbers[members.count], weights[members.count] = row_number(rows, i), <real> shares[i]
        members.count += shares[i] > 0
        if members.count == TILE or (members.count and i == rows.n - 1):
            add_scatter(rows, members, centre, columns, <real*> line_start(scratch), NULL, second)
            members.count = 0
