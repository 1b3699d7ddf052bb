# A tile's strips, and the way from its log densities to its responsibilities.

cdef struct Tile:
    lanes* x  # d strips, as are the next two. They also hold the features of an anchored model.
    lanes* centred
    lanes* weighted
    lanes* shares  # k strips: log weight + log density, then responsibility
    lanes* weights  # one strip, as are the next two
    lanes* peak  # the largest log weight + log density
    lanes* normaliser  # so that the mixture's density is exp(peak) * normaliser
    double* base  # unless NULL, what has been taken from each row's log densities and its peak
    const real* means  # these four are the model's, in the type of the arithmetic
    const real* centres
    const real* factors
    const real* coefficients
    real cutoff  # a share this far below the peak is zero
    bint entropic  # if so, peak + log(normaliser) becomes the entropy of the responsibilities
    const char* ahead  # the next tile's cells, to be fetched while this one's are worked on
    Py_ssize_t bytes_ahead


cdef inline Py_ssize_t strips_doubles(Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    return (3 * d + k + 4) * STRIP * VEC


cdef inline Tile view_strips(Py_ssize_t k, Py_ssize_t d, double* scratch) noexcept nogil:
    cdef lanes* x = <lanes*> line_start(scratch)
    cdef lanes* rest = x + (3 * d + k) * STRIP
    return Tile(
        x, x + d * STRIP, x + 2 * d * STRIP, x + 3 * d * STRIP, rest, rest + STRIP,
        rest + 2 * STRIP, NULL, NULL, NULL, NULL, NULL, NEGLIGIBLE, False, NULL, 0,
    )


cdef inline Py_ssize_t load_weights(const Rows* rows, Py_ssize_t start, Tile tile) noexcept nogil:
    """Returns how many rows the tile has. Those that pad it have weight 0."""
    cdef Py_ssize_t i, count = min(block_end(rows, start // rows.block) - start, <Py_ssize_t> ROWS)
    cdef real* weights = <real*> tile.weights
    for i in range(STRIP_USED):
        tile.weights[i] = broadcast(1)
    if rows.weights:
        for i in range(count):
            weights[i] = <real> rows.weights[row_number(rows, start + i)]
    for i in range(count, ROWS):
        weights[i] = 0
    return count


cdef inline const char* cells_ahead(const Rows* rows, Py_ssize_t start) noexcept nogil:
    """Where the rows from `start` on lie, or NULL unless they lie end to end."""
    if rows.subset or rows.row_stride != rows.d * (4 if rows.single else 8):
        return NULL
    return rows.data + start * rows.row_stride


cdef inline void exponentiate(const Model* model, Tile tile) noexcept nogil:
    cdef lanes peaks[4]
    cdef lanes shares[4]
    cdef lanes sums[4]
    cdef lanes surprises[4]
    cdef Py_ssize_t c, t, u, line, fetched = 0, k = model.k
    cdef Py_ssize_t lines = ceil_div(tile.bytes_ahead, 64 * k * (TILE // VEC // 4))
    cdef lanes* strips
    for t in range(0, STRIP_USED, 4):
        strips = tile.shares + t
        for u in range(4):
            peaks[u] = strips[u]
            sums[u] = surprises[u] = broadcast(0)
        for c in range(1, k):
            for u in range(4):
                peaks[u] = larger(strips[c * STRIP + u], peaks[u])
        for c in range(k):
            for line in range(lines):
                fetch_ahead(tile.ahead + fetched + 64 * line)
            fetched += 64 * lines
            for u in range(4):
                shares[u] = strips[c * STRIP + u] - peaks[u]
            exponentials(shares, tile.cutoff)
            if tile.entropic:
                for u in range(4):
                    surprises[u] -= shares[u] * (strips[c * STRIP + u] - peaks[u])
            for u in range(4):
                strips[c * STRIP + u] = shares[u]
                sums[u] += shares[u]
        for u in range(4):
            tile.normaliser[t + u] = sums[u]
            tile.peak[t + u] = surprises[u] / sums[u] if tile.entropic else peaks[u]


cdef inline void normalise(const Model* model, Tile tile) noexcept nogil:
    """Turn the shares into responsibilities times the rows' weights."""
    cdef lanes scales[4]
    cdef Py_ssize_t c, t, u, k = model.k
    for t in range(0, STRIP_USED, 4):
        for u in range(4):
            scales[u] = tile.weights[t + u] / tile.normaliser[t + u]
        for c in range(k):
            for u in range(4):
                tile.shares[c * STRIP + t + u] *= scales[u]


cdef inline vec log_density(Tile tile, Py_ssize_t row) noexcept nogil:
    """Of VEC rows, from this one on."""
    cdef vec normaliser = as_doubles(<real*> tile.normaliser + row)
    cdef vec peak = as_doubles(<real*> tile.peak + row)
    if sizeof(real) == 4 and tile.base:
        peak += (<vec*> (tile.base + row))[0]
    return peak + log_positive(normaliser)


cdef inline double log_likelihood(Tile tile, bint weighted) noexcept nogil:
    cdef vec products[4]
    cdef vec peaks[4]
    cdef vec sums = splat(0)
    cdef Py_ssize_t i, t, u, at
    if weighted or tile.base:
        for i in range(ROWS // VEC):
            sums += as_doubles(<real*> tile.weights + i * VEC) * log_density(tile, i * VEC)
        return total(sums)
    for i in range(ROWS // VEC // 16):  # a normaliser is at most k, so 16 can share one log
        for u in range(4):
            products[u], peaks[u] = splat(1), splat(0)
        for t in range(4):
            for u in range(4):
                at = (16 * i + 4 * t + u) * VEC
                products[u] *= as_doubles(<real*> tile.normaliser + at)
                peaks[u] += as_doubles(<real*> tile.peak + at)
        sums += log_positive((products[0] * products[1]) * (products[2] * products[3]))
        sums += (peaks[0] + peaks[1]) + (peaks[2] + peaks[3])
    return total(sums)


cdef inline void best_components(const Model* model, Tile tile) noexcept nogil:
    """Find the peaks, and put their components in the normalisers. The first of a tie wins."""
    cdef lanes peaks[4]
    cdef lanes labels[4]
    cdef lanes share
    cdef Py_ssize_t c, t, u, k = model.k
    for t in range(0, STRIP_USED, 4):
        for u in range(4):
            peaks[u], labels[u] = tile.shares[t + u], broadcast(0)
        for c in range(1, k):
            for u in range(4):
                share = tile.shares[c * STRIP + t + u]
                labels[u] = where_below(peaks[u], share, broadcast(c), labels[u])
                peaks[u] = larger(share, peaks[u])
        for u in range(4):
            tile.peak[t + u], tile.normaliser[t + u] = peaks[u], labels[u]


cdef inline double strip_total(const lanes* strip) noexcept nogil:
    cdef lanes sums[4]
    cdef Py_ssize_t t, u
    for u in range(4):
        sums[u] = strip[u]
    for t in range(4, STRIP_USED, 4):
        for u in range(4):
            sums[u] += strip[t + u]
    return lanes_total((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline Py_ssize_t count_positive(const lanes* strip) noexcept nogil:
    cdef Py_ssize_t t, count = 0
    for t in range(STRIP_USED):
        count += count_bits(positive_lanes(strip[t]))
    return count


cdef inline Py_ssize_t list_positive(
    const lanes* strip, Py_ssize_t* numbers, real* values
) noexcept nogil:
    """Write the rows that are above zero and their values, and return how many there are."""
    cdef Py_ssize_t t, count = 0
    cdef unsigned bits
    for t in range(STRIP_USED):
        bits = positive_lanes(strip[t])
        while bits:
            numbers[count] = t * LANES + lowest_bit(bits)
            values[count] = (<const real*> strip)[numbers[count]]
            count += 1
            bits &= bits - 1
    return count
