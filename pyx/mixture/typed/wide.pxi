# Log densities and moments for many columns, where a row seldom has a share in many components.
#
# With a triangular factor, the first columns of (x - mean) U give a lower bound on the squared
# distance. So a row leaves a component as soon as that bound shows its share to be negligible.

cdef struct WideTile:
    WideRows rows
    WideRows means  # times the scales, for diagonal covariances; whitened, for a pooled one
    WideRows scales
    WideRows centres
    WideRows gaps  # HEIGHT rows less a mean
    real* panels  # columns of a factor, or gathered rows
    double* distances  # squared, for each component and row; then room for `Tile.base`


cdef inline Py_ssize_t wide_doubles(const Model* model) noexcept nogil:
    cdef Py_ssize_t k = model.k, n_rows = ROWS + 3 * k + HEIGHT + TILE * (model.kind <= TIED)
    return strips_doubles(k, 0) + (k + 1) * ROWS + rows_doubles(n_rows, model.d) + LINE


cdef inline WideTile view_wide(const Model* model, double* scratch) noexcept nogil:
    cdef Py_ssize_t c, k = model.k, d = model.d, step = model.kind == DIAG
    cdef double* room = line_start(scratch + strips_doubles(k, 0))
    cdef const double* scales
    cdef WideTile tile
    tile.rows = take_rows(&room, ROWS, d)
    tile.means = take_rows(&room, k, d)
    tile.scales = take_rows(&room, k if model.kind > TIED else 1, d)
    tile.centres = take_rows(&room, k, d)
    tile.gaps = take_rows(&room, HEIGHT, d)
    tile.distances, tile.panels = room, <real*> (room + (k + 1) * ROWS)
    set_row(tile.scales, 0, NULL, NULL, 0)
    for c in range(k):
        set_row(tile.centres, c, model.centres + c * d, NULL, 0)
        if model.kind > TIED:
            scales = model.factors + factor_start(model, c)
            set_row(tile.scales, c, NULL, scales, step)
            set_row(tile.means, c, model.means + c * d, scales, step)
        elif model.anchored:
            set_row(tile.means, c, model.coefficients + c * (n_features(model) + 1), NULL, 0)
        else:
            set_row(tile.means, c, model.means + c * d, NULL, 0)
    return tile


cdef inline void pack_factor(
    const Fit* fit, Py_ssize_t c, Py_ssize_t end, real* out
) noexcept nogil:
    """The PANEL columns before `end`, down to their diagonal. Those before the first are zero."""
    cdef Py_ssize_t i, j, at, d = fit.model.d, corner = factor_start(&fit.model, c) + end - PANEL
    cdef const float* floats = fit.single_factors
    cdef const double* doubles = fit.model.factors
    if end < PANEL:
        memset(out, 0, end * PANEL * sizeof(real))
        for i in range(end):
            for j in range(PANEL - end + i, PANEL):
                out[i * PANEL + j] = <real> factor_entry(fit, corner + i * d + j)
        return
    for i in range(end):
        at = corner + i * d
        if floats:
            for j in range(0, PANEL + 1, 16):
                fetch_ahead(floats + at + 12 * d + j)
            for j in range(PANEL):
                out[i * PANEL + j] = floats[at + j]
        else:
            for j in range(0, PANEL + 1, 8):
                fetch_ahead(doubles + at + 12 * d + j)
            for j in range(PANEL):
                out[i * PANEL + j] = <real> doubles[at + j]


cdef inline void whiten_rows(
    WideTile tile, const Py_ssize_t* numbers, Py_ssize_t count, const real* mean, Py_ssize_t end,
    double* distances,
) noexcept nogil:
    """The packed columns of (x - mean) U, for up to HEIGHT rows.

    Their squares are added to `distances`. If that is NULL, they replace those columns of x.
    """
    cdef lanes z[HEIGHT][3]
    cdef lanes squares[8]
    cdef double[8] totals = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef const lanes* panel = <lanes*> tile.panels
    cdef const real* gaps = tile.gaps.x
    cdef lanes* x
    cdef Py_ssize_t i, v, m, stride = tile.rows.stride
    for i in range(HEIGHT):
        x = <lanes*> (tile.rows.x + numbers[min(i, count - 1)] * stride)
        for v in range(ceil_div(end, LANES)):
            (<lanes*> (tile.gaps.x + i * stride))[v] = x[v] - (<const lanes*> mean)[v]
    for i in range(HEIGHT):
        for v in range(3):
            z[i][v] = broadcast(0)
    for m in range(end - 2 * LANES):
        for i in range(HEIGHT):
            for v in range(3):
                z[i][v] += panel[3 * m + v] * gaps[i * stride + m]
    for m in range(max(end - 2 * LANES, 0), end - LANES):
        for i in range(HEIGHT):
            for v in range(1, 3):
                z[i][v] += panel[3 * m + v] * gaps[i * stride + m]
    for m in range(max(end - LANES, 0), end):
        for i in range(HEIGHT):
            z[i][2] += panel[3 * m + 2] * gaps[i * stride + m]
    if not distances:
        for i in range(HEIGHT):
            x = <lanes*> (tile.rows.x + numbers[min(i, count - 1)] * stride + end - PANEL)
            for v in range(3):
                x[v] = z[i][v]
        return
    for i in range(HEIGHT):
        squares[i] = z[i][0] * z[i][0] + z[i][1] * z[i][1] + z[i][2] * z[i][2]
    add_listed_totals(squares, HEIGHT, totals)
    for i in range(min(count, <Py_ssize_t> HEIGHT)):
        distances[numbers[i]] += totals[i]


cdef inline void whiten_panel(
    const Fit* fit, WideTile tile, Py_ssize_t c, const Py_ssize_t* numbers, Py_ssize_t count,
    Py_ssize_t end, double* distances,
) noexcept nogil:
    cdef const real* mean = tile.means.x + c * tile.means.stride if distances else tile.centres.x
    cdef Py_ssize_t i
    pack_factor(fit, c, end, tile.panels)
    for i in range(ceil_div(count, HEIGHT)):
        whiten_rows(tile, numbers + i * HEIGHT, count - i * HEIGHT, mean, end, distances)


cdef inline void finish_distances(
    const Fit* fit, WideTile tile, Py_ssize_t c, Py_ssize_t* numbers, Py_ssize_t count,
    Py_ssize_t end, double cutoff, double* peaks,
) noexcept nogil:
    """Go on from column `end`, dropping each row that falls below its peak plus the cutoff."""
    cdef double* distances = tile.distances + c * ROWS
    cdef double offset = fit.model.offsets[c]
    cdef Py_ssize_t i, row, kept
    while end < fit.model.d:
        kept = 0
        for i in range(count):
            row = numbers[kept] = numbers[i]
            if offset - 0.5 * distances[row] < peaks[row] + cutoff:
                distances[row] = INFINITY
            else:
                kept += 1
        if not kept:
            return
        count, end = kept, end + PANEL
        whiten_panel(fit, tile, c, numbers, count, end, distances)
    for i in range(count):
        peaks[numbers[i]] = max(peaks[numbers[i]], offset - 0.5 * distances[numbers[i]])


cdef inline void add_matrix_distances(const Fit* fit, WideTile tile, double cutoff) noexcept nogil:
    """Each row finishes first with the component that is nearest in the leading columns."""
    cdef Py_ssize_t numbers[ROWS]
    cdef Py_ssize_t leaders[ROWS]
    cdef double peaks[ROWS]
    cdef Py_ssize_t i, c, count, turn, n = tile.rows.count, d = fit.model.d
    cdef Py_ssize_t end = (d - 1) % PANEL + 1 - PANEL
    cdef double* distances = tile.distances
    cdef bint nearer
    for i in range(n):
        numbers[i], leaders[i], peaks[i] = i, 0, -INFINITY
    while end < 8 + d // 32:
        end += PANEL
        for c in range(fit.model.k):
            whiten_panel(fit, tile, c, numbers, n, end, distances + c * ROWS)
    for c in range(1, fit.model.k):
        for i in range(n):
            nearer = distances[c * ROWS + i] < distances[leaders[i] * ROWS + i]
            leaders[i] = c if nearer else leaders[i]
    for turn in range(2):
        for c in range(fit.model.k):
            count = 0
            for i in range(n):
                numbers[count] = i
                count += (leaders[i] == c) != turn
            finish_distances(fit, tile, c, numbers, count, end, cutoff, peaks)


cdef inline void whiten_in_place(const Fit* fit, WideTile tile) noexcept nogil:
    cdef Py_ssize_t numbers[ROWS]
    cdef Py_ssize_t i, end = fit.model.d
    for i in range(tile.rows.count):
        numbers[i] = i
    while end > 0:
        whiten_panel(fit, tile, 0, numbers, tile.rows.count, end, NULL)
        end -= PANEL


cdef inline void store_log_densities(
    const Model* model, double* distances, Tile strips
) noexcept nogil:
    """Less their peak if there is a `base` for it, since float32 would round their differences."""
    cdef Py_ssize_t c, i
    cdef vec* value
    cdef vec peak
    for i in range(ROWS // VEC):
        peak = splat(LOWEST)
        for c in range(model.k):
            value = <vec*> (distances + c * ROWS) + i
            value[0] = vmax(model.offsets[c] - 0.5 * value[0], splat(LOWEST))
            peak = vmax(value[0], peak)
        if strips.base:
            (<vec*> strips.base)[i] = peak
        else:
            peak = splat(0)
        for c in range(model.k):
            value = <vec*> (distances + c * ROWS) + i
            store_doubles(<real*> (strips.shares + c * STRIP) + i * VEC, value[0] - peak)


cdef inline void wide_log_densities(const Fit* fit, WideTile tile, Tile strips) noexcept nogil:
    """This whitens the rows of a pooled model."""
    cdef const Model* model = &fit.model
    memset(tile.distances, 0, model.k * ROWS * sizeof(double))
    if pooled(model):
        whiten_in_place(fit, tile)
    if model.kind > TIED or pooled(model):
        add_distances(tile.rows, tile.means, tile.scales, tile.distances)
    else:
        add_matrix_distances(fit, tile, strips.cutoff)
    store_log_densities(model, tile.distances, strips)


cdef inline void add_tile_scatter(
    WideTile tile, Members members, const double* centre, double* second
) noexcept nogil:
    cdef Py_ssize_t start, d = tile.rows.d
    cdef Rows rows = Rows(
        <char*> tile.rows.x, sizeof(real) == 4, ROWS, d, tile.rows.stride * sizeof(real),
        sizeof(real), ROWS, NULL, NULL,
    )
    cdef Members some = members
    for start in range(ceil_div(members.count, TILE)):
        some.count = min(members.count - start * TILE, <Py_ssize_t> TILE)
        add_scatter(&rows, some, centre, Span(0, d), tile.panels, NULL, second)
        some.numbers += some.count
        some.weights += some.count


cdef inline void add_wide_moments(
    const Model* model, WideTile tile, Tile strips, Moments sums, bint with_scatter
) noexcept nogil:
    cdef Py_ssize_t numbers[ROWS]
    cdef real weights[ROWS]
    cdef Members members = Members(0, &numbers[0], &weights[0])
    cdef Py_ssize_t c, d = model.d
    cdef double* second
    for c in range(model.k):
        members.count = list_positive(strips.shares + c * STRIP, numbers, weights)
        if not members.count:
            continue
        sums.counts[c] += strip_total(strips.shares + c * STRIP)
        second = sums.second + c * d if model.kind > TIED else NULL
        add_row_moments(
            tile.rows, members, tile.centres.x + c * tile.centres.stride, sums.first + c * d, second
        )
        if with_scatter and model.kind <= TIED and not pooled(model):
            add_tile_scatter(tile, members, model.centres + c * d, sums.second + c * d * d)
    if with_scatter and pooled(model):
        members.count = list_positive(strips.weights, numbers, weights)
        add_tile_scatter(tile, members, model.centres, sums.second)
