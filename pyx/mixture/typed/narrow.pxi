# Log densities and moments for few columns. The tile is transposed, so vectors run along the rows.

cdef inline Py_ssize_t n_factors(const Model* model) noexcept nogil:
    return (1 if model.kind == TIED else model.k) * factor_size(model)


cdef inline Py_ssize_t tile_doubles(const Model* model) noexcept nogil:
    cdef Py_ssize_t converted = n_factors(model) + model.k * (4 * model.d + 2)
    return strips_doubles(model.k, model.d) + (sizeof(real) == 4) * converted


cdef inline const real* typed(const double* values, Py_ssize_t count, real** room) noexcept nogil:
    """The values in the type of the arithmetic. A copy uses up some of the `room`."""
    cdef real* out = room[0]
    cdef Py_ssize_t i
    if sizeof(real) == sizeof(double):
        return <const real*> values
    for i in range(count):
        out[i] = <real> values[i]
    room[0] += count
    return out


cdef inline Tile view_tile(const Model* model, double* scratch) noexcept nogil:
    cdef Tile tile = view_strips(model.k, model.d, scratch)
    cdef real* room = <real*> (scratch + strips_doubles(model.k, model.d))
    cdef Py_ssize_t n_coefficients = model.anchored * model.k * (n_features(model) + 1)
    tile.means = typed(model.means, model.k * model.d, &room)
    tile.centres = typed(model.centres, model.k * model.d, &room)
    tile.factors = typed(model.factors, n_factors(model), &room)
    tile.coefficients = typed(model.coefficients, n_coefficients, &room)
    return tile


cdef inline lanes* features_of(const Model* model, Tile tile) noexcept nogil:
    """They take the place of the rows, unless the moments need those."""
    return tile.centred if model.kind == TIED else tile.x


cdef inline void make_features(const Model* model, Tile tile) noexcept nogil:
    cdef Py_ssize_t j, t, d = model.d
    cdef lanes* linear = features_of(model, tile)
    cdef lanes* squares = linear + d * STRIP
    cdef bint apart = model.kind == DIAG, tied = model.kind == TIED
    cdef lanes z, centre
    if tied:
        whiten(Whitening(tile.x, tile.weighted, tile.centres, tile.factors, d, False, 0, linear))
    for j in range(d):
        centre = broadcast(0 if tied else tile.centres[j])
        for t in range(STRIP_USED):
            z = linear[j * STRIP + t] - centre
            linear[j * STRIP + t] = z
            if apart or j == 0:
                squares[j * STRIP + t] = z * z
            else:
                squares[t] += z * z


cdef inline void diagonal_log_densities(
    const lanes* x, Py_ssize_t d, const real* mean, const real* scales, Py_ssize_t step,
    real offset, lanes* out,
) noexcept nogil:
    cdef lanes sums[8]
    cdef lanes z
    cdef Py_ssize_t t, j, u
    for t in range(0, STRIP_USED, 8):
        for u in range(8):
            sums[u] = broadcast(0)
        for j in range(d):
            for u in range(8):
                z = (x[j * STRIP + t + u] - mean[j]) * scales[j * step]
                sums[u] += z * z
        for u in range(8):
            out[t + u] = larger(offset - 0.5 * sums[u], broadcast(LOWEST))


cdef inline void log_densities(const Model* model, Tile tile) noexcept nogil:
    cdef Py_ssize_t c, d = model.d
    cdef const real* factor
    cdef const real* mean
    cdef lanes* out
    cdef real offset
    if model.anchored:
        make_features(model, tile)
        combine(
            features_of(model, tile), n_features(model), tile.coefficients, model.k, tile.shares
        )
        return
    for c in range(model.k):
        factor, mean = tile.factors + factor_start(model, c), tile.means + c * d
        out, offset = tile.shares + c * STRIP, <real> model.offsets[c]
        if model.kind > TIED or d == 1:
            diagonal_log_densities(tile.x, d, mean, factor, model.kind == DIAG, offset, out)
        else:
            whiten(Whitening(tile.x, tile.centred, mean, factor, d, True, offset, out))


cdef inline void add_few_moments(
    const lanes* x, Size* _, const real* centre, const lanes* shares, double* count, double* first,
    double* second,
) noexcept nogil:
    """For so few columns that the count and all the moments stay in registers."""
    cdef int d = sizeof(Size)
    cdef lanes sums[16]
    cdef lanes gaps[4]
    cdef lanes weighted
    cdef double[16] totals = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t i, j, t
    for i in range((d + 1) * (d + 2) // 2):
        sums[i] = broadcast(0)
    for t in range(STRIP_USED):
        sums[0] += shares[t]
        for j in range(d):
            gaps[j] = x[j * STRIP + t] - centre[j]
            weighted = gaps[j] * shares[t]
            sums[1 + j] += weighted
            for i in range(j + 1):
                sums[1 + d + j * (j + 1) // 2 + i] += weighted * gaps[i]
    add_listed_totals(sums, (d + 1) * (d + 2) // 2, totals)
    count[0] += totals[0]
    for j in range(d):
        first[j] += totals[1 + j]
        for i in range(j + 1):
            second[i * d + j] += totals[1 + d + j * (j + 1) // 2 + i]


cdef inline void add_diagonal_moments(
    const lanes* x, Py_ssize_t d, const real* centre, const lanes* shares, double* first,
    double* second,
) noexcept nogil:
    cdef lanes firsts[4]
    cdef lanes seconds[4]
    cdef lanes gap, weighted
    cdef double count = 0
    cdef Py_ssize_t j, t, u
    for j in range(d % 4):
        add_few_moments(x + j * STRIP, ONE, centre + j, shares, &count, first + j, second + j)
    for j in range(d % 4, d, 4):
        for u in range(4):
            firsts[u] = seconds[u] = broadcast(0)
        for t in range(STRIP_USED):
            for u in range(4):
                gap = x[(j + u) * STRIP + t] - centre[j + u]
                weighted = gap * shares[t]
                firsts[u] += weighted
                seconds[u] += weighted * gap
        add_four_totals(first + j, firsts[0], firsts[1], firsts[2], firsts[3])
        add_four_totals(second + j, seconds[0], seconds[1], seconds[2], seconds[3])


cdef inline void add_matrix_moments(
    const Model* model, Tile tile, Py_ssize_t c, double* first, double* second
) noexcept nogil:
    """From all the rows, or from those that have a share if they are few enough to gather."""
    cdef Py_ssize_t numbers[ROWS]
    cdef real weights[ROWS]
    cdef Py_ssize_t d = model.d
    cdef const lanes* shares = tile.shares + c * STRIP
    cdef Rows rows = Rows(
        <char*> tile.x, sizeof(real) == 4, ROWS, d, sizeof(real), STRIP * sizeof(lanes), ROWS,
        NULL, NULL,
    )
    if count_positive(shares) * (d + 48) < TILE * d:
        add_scatter(
            &rows, Members(list_positive(shares, numbers, weights), &numbers[0], &weights[0]),
            model.centres + c * d, Span(0, d), <real*> tile.centred, first, second,
        )
    else:
        weigh(tile, tile.centres + c * d, shares, d, first)
        add_cross_products(tile.weighted, tile.centred, d, second)


cdef inline void add_anchored_moments(const Model* model, Tile tile, Moments sums) noexcept nogil:
    cdef Py_ssize_t c, k = model.k, d = model.d
    cdef const lanes* linear = features_of(model, tile)
    for c in range(k):
        sums.counts[c] += strip_total(tile.shares + c * STRIP)
    if model.kind == TIED:
        weigh(tile, tile.centres, tile.weights, d, NULL)
        add_cross_products(tile.weighted, tile.centred, d, sums.second)
    else:
        add_products(tile.shares, k, linear + d * STRIP, n_features(model) - d, sums.second, d)
    add_products(tile.shares, k, linear, d, sums.first, d)


cdef inline void add_moments(const Model* model, Tile tile, Moments sums) noexcept nogil:
    """For an anchored model, the tile must hold its features."""
    cdef Py_ssize_t c, d = model.d
    cdef Py_ssize_t few = d if d == 1 or (model.kind <= TIED and d <= 3 + MANY_REGISTERS) else 0
    cdef const lanes* shares
    cdef const real* centre
    cdef double* first
    cdef double* second
    cdef double count
    if model.anchored:
        add_anchored_moments(model, tile, sums)
        return
    for c in range(model.k):
        shares, centre = tile.shares + c * STRIP, tile.centres + c * d
        first, second = sums.first + c * d, sums.second + c * second_size(model)
        if few == 1:
            add_few_moments(tile.x, ONE, centre, shares, sums.counts + c, first, second)
        elif few == 2:
            add_few_moments(tile.x, TWO, centre, shares, sums.counts + c, first, second)
        elif few == 3:
            add_few_moments(tile.x, THREE, centre, shares, sums.counts + c, first, second)
        elif few == 4:
            add_few_moments(tile.x, FOUR, centre, shares, sums.counts + c, first, second)
        else:
            count = strip_total(shares)
            sums.counts[c] += count
            if count and model.kind > TIED:
                add_diagonal_moments(tile.x, d, centre, shares, first, second)
            elif count:
                add_matrix_moments(model, tile, c, first, second)
