# The passes of k-means++ and of Lloyd's algorithm, for many columns.

cdef inline Py_ssize_t kmeans_doubles(Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    return rows_doubles(TILE + k + 2, d) + k * ROWS + (k + PANEL) * d + LINE


cdef inline Py_ssize_t rows_at_once(const Rows* rows) noexcept nogil:
    """For one use: so few that they stay in the nearest cache, unless they lie by column."""
    return 2 * HEIGHT if rows.column_stride == (4 if rows.single else 8) else TILE


cdef inline void seed_wide_block(
    const Rows* rows, Py_ssize_t block, Seeds seeds, double* scratch, double* potentials
) noexcept nogil:
    cdef double* room = line_start(scratch)
    cdef WideRows tile = take_rows(&room, TILE, rows.d), ones = take_rows(&room, 1, rows.d)
    cdef WideRows points = take_rows(&room, seeds.count, rows.d)
    cdef Py_ssize_t s, i, start = block * rows.block
    cdef double weight, nearest
    set_row(ones, 0, NULL, NULL, 0)
    for s in range(seeds.count):
        set_row(points, s, seeds.points + s * rows.d, NULL, 0)
    while start < block_end(rows, block):
        tile.count = min(block_end(rows, block) - start, rows_at_once(rows))
        load_rows(rows, start, tile)
        tile.ahead = cells_ahead(rows, start + tile.count)
        for s in range(seeds.count):
            memset(room + s * ROWS, 0, (tile.count + 3 & ~3) * sizeof(double))
        add_distances(tile, points, ones, room)
        for i in range(tile.count):
            weight = rows.weights[row_number(rows, start + i)] if rows.weights else 1
            for s in range(seeds.count):
                nearest = min(weight * room[s * ROWS + i], seeds.nearest[start + i])
                potentials[s] += nearest
                if seeds.with_each:
                    seeds.with_each[s * seeds.stride + start + i] = nearest
        start += tile.count


cdef inline void pack_centres(Centres centres, Py_ssize_t d, real* panels) noexcept nogil:
    cdef Py_ssize_t c, j
    memset(panels, 0, ceil_div(centres.k, PANEL) * PANEL * d * sizeof(real))
    for c in range(centres.k):
        for j in range(d):
            panels[(c - c % PANEL) * d + j * PANEL + c % PANEL] = <real> centres.points[c * d + j]


cdef inline void label_rows(
    WideRows tile, const real* panels, Centres centres, int32_t* labels
) noexcept nogil:
    """Minimise |c|^2 - 2 x.c. `panels` has the centres as columns."""
    cdef lanes dots[3 * HEIGHT]
    cdef const real* lines[HEIGHT]
    cdef double least[HEIGHT]
    cdef double score, best
    cdef const char* ahead = NULL
    cdef Py_ssize_t i, c, label, first, top = 0
    while top < tile.count:
        for i in range(HEIGHT):
            lines[i], least[i] = tile.x + min(top + i, tile.count - 1) * tile.stride, INFINITY
        if tile.ahead:
            ahead = tile.ahead + top * tile.d * sizeof(real)
        first = 0
        while first < centres.k:
            multiply_panel(
                lines, 1, panels + first * tile.d, PANEL, tile.d,
                ceil_div(centres.k - first, LANES), ahead, dots,
            )
            for i in range(min(tile.count - top, <Py_ssize_t> HEIGHT)):
                best, label = least[i], labels[top + i] if first else 0
                for c in range(first, min(first + PANEL, centres.k)):
                    score = centres.norms[c] - 2.0 * (<real*> dots)[i * PANEL + c - first]
                    label = c if score < best else label
                    best = min(score, best)
                least[i], labels[top + i] = best, label
            first += PANEL
            ahead = NULL
        top += HEIGHT


cdef inline void label_by_distances(
    WideRows tile, WideRows points, WideRows ones, double* distances, int32_t* labels
) noexcept nogil:
    cdef Py_ssize_t i, c
    for c in range(points.count):
        memset(distances + c * ROWS, 0, (tile.count + 3 & ~3) * sizeof(double))
    add_distances(tile, points, ones, distances)
    for i in range(tile.count):
        labels[i] = 0
        for c in range(1, points.count):
            if distances[c * ROWS + i] < distances[labels[i] * ROWS + i]:
                labels[i] = c


cdef inline void add_multiple(
    double* out, double weight, const real* row, Py_ssize_t d
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(d):
        out[j] += weight * row[j]


cdef inline void assign_wide_block(
    const Rows* rows, Py_ssize_t block, Centres centres, int32_t* labels, double* scratch,
    double* sums,
) noexcept nogil:
    cdef double* room = line_start(scratch)
    cdef WideRows tile = take_rows(&room, TILE, rows.d), origin = take_rows(&room, 1, rows.d)
    cdef Py_ssize_t i, j, c, last, d = rows.d, start = block * rows.block
    cdef WideRows ones = take_rows(&room, 1, d), points = take_rows(&room, centres.k, d)
    cdef bint few = 2 * centres.k <= LANES  # then most lanes of a panel would be idle
    cdef real* panels = <real*> room
    cdef real* row
    cdef int32_t found[TILE]
    cdef double weight
    set_row(origin, 0, centres.origin, NULL, 0)
    if few:
        set_row(ones, 0, NULL, NULL, 0)
        for c in range(centres.k):
            set_row(points, c, centres.points + c * d, NULL, 0)
    else:
        pack_centres(centres, d, panels)
    while start < block_end(rows, block):
        tile.count = min(block_end(rows, block) - start, rows_at_once(rows))
        load_rows(rows, start, tile)
        tile.ahead = cells_ahead(rows, start + tile.count)
        for i in range(tile.count):
            for j in range(ceil_div(d, LANES)):
                (<lanes*> (tile.x + i * tile.stride))[j] -= (<lanes*> origin.x)[j]
        if few:
            label_by_distances(tile, points, ones, room, found)
        else:
            label_rows(tile, panels, centres, found)
        for i in range(tile.count):
            weight = rows.weights[row_number(rows, start + i)] if rows.weights else 1
            row, last = tile.x + i * tile.stride, labels[start + i] if centres.changes else -1
            labels[start + i] = found[i]
            sums[found[i] * (d + 1) + d] += weight
            if found[i] != last:
                add_multiple(sums + found[i] * (d + 1), weight, row, d)
            if found[i] != last and last >= 0:
                add_multiple(sums + last * (d + 1), -weight, row, d)
        start += tile.count
