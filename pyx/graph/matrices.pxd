# Products, factorisations and triangular solves, on columns that hold a matrix row after row.
#
# Each halves its matrix until a block fits in registers, so that most of the work is a product.
# A row's last vector reaches into the next row, or into the spare doubles that follow a column.
# Those lanes are stored back as they were read.

from libc.math cimport NAN, fabs, sqrt
from libc.string cimport memcpy, memset

from core.enums cimport MatrixWork
from core.vector cimport VEC, add_totals, ceil_div, splat, total, transpose_pairs, vec
from graph.columns cimport within
from graph.lanes cimport blend, is_equal, lane_numbers, mask, only


cdef enum:
    BLOCK = 8  # the rows of a triangle that is not halved again
    DEPTH = 96  # the rows of a panel, a few vectors wide, that stays in the nearest cache
    STREAMS = 16  # the rows that a matrix times a vector reads side by side


cdef struct Strided:
    # A matrix or its transpose, so one of the steps is 1.
    const double* start
    Py_ssize_t down, across


cdef inline Strided strided(const double* x, Py_ssize_t down, Py_ssize_t across) noexcept nogil:
    cdef Strided a
    a.start, a.down, a.across = x, down, across
    return a


cdef inline Strided corner(Strided a, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """The part of it that begins at that item."""
    return strided(a.start + row * a.down + column * a.across, a.down, a.across)


cdef inline Py_ssize_t first_half(Py_ssize_t n, Py_ssize_t unit) noexcept nogil:
    return ceil_div(n, 2 * unit) * unit


cdef inline void add_block(
    double* c, Py_ssize_t stride, Strided a, const double* b, Py_ssize_t b_stride, Py_ssize_t k,
    double sign, mask last, int height, int width,
) noexcept nogil:
    """c += sign a b, on `height` rows of `width` vectors. Both are constants once inlined."""
    cdef vec sums[4][4]
    cdef vec* row
    cdef vec factor
    cdef Py_ssize_t i, j, t
    for i in range(height):
        for j in range(width):
            sums[i][j] = splat(0)
    for t in range(k):
        for i in range(height):
            factor = splat(a.start[i * a.down + t * a.across])
            for j in range(width):
                sums[i][j] += factor * (<const vec*> (b + t * b_stride))[j]
    for i in range(height):
        row = <vec*> (c + i * stride)
        for j in range(width):
            factor = sign * sums[i][j] + row[j]
            row[j] = factor if j < width - 1 else blend(last, factor, row[j])


cdef inline void add_panel(
    double* c, Py_ssize_t stride, Strided a, Strided b, Py_ssize_t m, Py_ssize_t k, double sign,
    mask last, int width,
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i + 4 <= m:
        add_block(c + i * stride, stride, corner(a, i, 0), b.start, b.down, k, sign, last, 4, width)
        i += 4
    while i < m:
        add_block(c + i * stride, stride, corner(a, i, 0), b.start, b.down, k, sign, last, 1, width)
        i += 1


cdef inline void transpose(
    const double* a, Py_ssize_t a_stride, Py_ssize_t m, Py_ssize_t n, double* out, Py_ssize_t stride
) noexcept nogil:
    """Of m rows and n columns."""
    cdef const char* rows[4]
    cdef Py_ssize_t i, j, u
    for i in range(0, m - 3, 4):
        for u in range(4):
            rows[u] = <const char*> (a + (i + u) * a_stride)
        for j in range(0, n - 1, 2):
            transpose_pairs(rows, 8 * j, out + j * stride + i, out + (j + 1) * stride + i)
    for i in range(m):
        for j in range(n & ~1 if i < m & ~3 else 0, n):
            out[j * stride + i] = a[i * a_stride + j]


cdef inline void add_product(
    double* c, Py_ssize_t stride, Strided a, Strided b, Py_ssize_t m, Py_ssize_t k, Py_ssize_t n,
    double sign, bint upper_only,
) noexcept nogil:
    """c += sign a b, of m by k by n. With `upper_only`, what is below the diagonal is undefined."""
    cdef double memory[DEPTH * 32 + 8]
    cdef double* packed = <double*> ((<size_t> memory + 63) & ~(<size_t> 63))
    cdef Strided left, panel
    cdef Py_ssize_t part, top, first, depth, columns, width, rows, t, j
    cdef Py_ssize_t widest = 4 if VEC == 8 else 3  # as many as leave the sums in registers
    cdef const vec* row
    cdef mask last
    for part in range(ceil_div(k, DEPTH)):
        top, first = part * DEPTH, 0
        left, depth = corner(a, 0, top), min(k - top, <Py_ssize_t> DEPTH)
        while first < n:
            panel, columns = corner(b, top, first), min(n - first, widest * VEC)
            width, rows = ceil_div(columns, VEC), min(m, first + columns) if upper_only else m
            last = within(width - 1, columns)
            if b.across != 1:
                for t in range(depth):
                    (<vec*> packed)[widest * t + width - 1] = splat(0)
                transpose(panel.start, b.across, columns, depth, packed, widest * VEC)
                panel = strided(packed, widest * VEC, 1)
            elif rows > 16:
                for t in range(depth):
                    row = <const vec*> (panel.start + t * b.down)
                    for j in range(widest):
                        if j < width:
                            (<vec*> packed)[widest * t + j] = row[j]
                panel = strided(packed, widest * VEC, 1)
            if width == 4 == widest:
                add_panel(c + first, stride, left, panel, rows, depth, sign, last, 4)
            elif width == 3:
                add_panel(c + first, stride, left, panel, rows, depth, sign, last, 3)
            elif width == 2:
                add_panel(c + first, stride, left, panel, rows, depth, sign, last, 2)
            else:
                add_panel(c + first, stride, left, panel, rows, depth, sign, last, 1)
            first += columns


cdef inline void add_dots(
    double* c, const double* a, Py_ssize_t stride, const vec* x, Py_ssize_t k, double sign,
    int height,
) noexcept nogil:
    """c += sign a x, for one row or four."""
    cdef vec sums[4]
    cdef Py_ssize_t i, t, whole = (k - 1) // VEC
    cdef mask last = within(whole, k)
    for i in range(height):
        sums[i] = only(last, (<const vec*> (a + i * stride))[whole] * x[whole])
    for t in range(whole):
        for i in range(height):
            sums[i] += (<const vec*> (a + i * stride))[t] * x[t]
    if height == 4:
        add_totals(c, sign * sums[0], sign * sums[1], sign * sums[2], sign * sums[3])
    else:
        c[0] += sign * total(sums[0])


cdef inline void add_times_vector(
    double* c, Strided a, const double* x, Py_ssize_t m, Py_ssize_t k, double sign
) noexcept nogil:
    """c += sign a x, of m by k."""
    cdef Py_ssize_t i, part, top, depth
    cdef const double* b
    cdef Strided factors
    if a.across == 1:
        for i in range(0, m - 3, 4):
            add_dots(c + i, a.start + i * a.down, a.down, <const vec*> x, k, sign, 4)
        for i in range(m & ~3, m):
            add_dots(c + i, a.start + i * a.down, a.down, <const vec*> x, k, sign, 1)
        return
    for part in range(ceil_div(k, STREAMS)):
        top = part * STREAMS
        b, depth = a.start + top * a.across, min(k - top, <Py_ssize_t> STREAMS)
        factors, i = strided(x + top, 0, 1), 0
        while m - i > 3 * VEC:
            add_block(c + i, 0, factors, b + i, a.across, depth, sign, within(3, m - i), 1, 4)
            i += 4 * VEC
        while i < m:
            add_block(c + i, 0, factors, b + i, a.across, depth, sign, within(0, m - i), 1, 1)
            i += VEC


cdef inline void multiply(
    Strided a, Strided b, Py_ssize_t m, Py_ssize_t k, Py_ssize_t n, double* out
) noexcept nogil:
    memset(out, 0, m * n * sizeof(double))
    if n == 1:
        add_times_vector(out, a, b.start, m, k, 1)
    elif m == 1:
        add_times_vector(out, strided(b.start, b.across, b.down), a.start, n, k, 1)
    else:
        add_product(out, n, a, b, m, k, n, 1, False)


cdef inline void substitute(
    Strided t, double* b, Py_ssize_t stride, Py_ssize_t n, Py_ssize_t m, bint is_unit
) noexcept nogil:
    """Forward, through at most BLOCK rows. The loops' ends are constants, so that they unroll."""
    cdef double factors[BLOCK][BLOCK]
    cdef double numbers[BLOCK]
    cdef vec x[BLOCK]
    cdef vec* row
    cdef Py_ssize_t i, j, column
    cdef mask kept
    for i in range(BLOCK):
        if i < n:
            factors[i][i] = 1 if is_unit else 1 / t.start[i * (t.down + t.across)]
            for j in range(i):
                factors[i][j] = -t.start[i * t.down + j * t.across]
    if m == 1:
        for i in range(BLOCK):
            if i < n:
                numbers[i] = b[i * stride]
                for j in range(i):
                    numbers[i] += factors[i][j] * numbers[j]
                numbers[i] *= factors[i][i]
                b[i * stride] = numbers[i]
        return
    for column in range(ceil_div(m, VEC)):
        kept = within(column, m)
        for i in range(BLOCK):
            if i < n:
                row = <vec*> (b + i * stride) + column
                x[i] = row[0]
                for j in range(i):
                    x[i] += factors[i][j] * x[j]
                x[i] *= factors[i][i]
                row[0] = blend(kept, x[i], row[0])


cdef inline void solve(
    Strided t, double* b, Py_ssize_t stride, Py_ssize_t n, Py_ssize_t m, bint is_lower, bint is_unit
) noexcept nogil:
    """Overwrites the n by m matrix b with its solution. Only the triangle of t is used."""
    cdef Py_ssize_t half = first_half(n, BLOCK)
    cdef Py_ssize_t first = 0 if is_lower else half, size = half if is_lower else n - half
    cdef Py_ssize_t second = half - first
    if n <= BLOCK:
        if not is_lower:  # read backward, an upper triangle is a lower one
            t = strided(corner(t, n - 1, n - 1).start, -t.down, -t.across)
            b, stride = b + (n - 1) * stride, -stride
        substitute(t, b, stride, n, m, is_unit)
        return
    solve(corner(t, first, first), b + first * stride, stride, size, m, is_lower, is_unit)
    if stride == 1:
        add_times_vector(b + second, corner(t, second, first), b + first, n - size, size, -1)
    else:
        add_product(
            b + second * stride, stride, corner(t, second, first),
            strided(b + first * stride, stride, 1), n - size, size, m, -1, False,
        )
    solve(corner(t, second, second), b + second * stride, stride, n - size, m, is_lower, is_unit)


cdef inline bint factor_block(double* a, Py_ssize_t stride, Py_ssize_t n) noexcept nogil:
    """As U' D U, so that no square root holds up the row after it."""
    cdef double rows[BLOCK][BLOCK]
    cdef double scaled[BLOCK][BLOCK]
    cdef double inverse, root
    cdef Py_ssize_t i, j, k
    for i in range(BLOCK):
        if i < n:
            for j in range(i, BLOCK):
                rows[i][j] = a[i * stride + j] if j < n else 0
                for k in range(i):
                    rows[i][j] -= scaled[k][i] * rows[k][j]
            if not rows[i][i] > 0:
                return False
            inverse, root = 1 / rows[i][i], sqrt(rows[i][i])
            a[i * stride + i] = root
            for j in range(i + 1, BLOCK):
                scaled[i][j] = rows[i][j] * inverse
                if j < n:
                    a[i * stride + j] = scaled[i][j] * root
    return True


cdef inline bint factor_upper(double* a, Py_ssize_t stride, Py_ssize_t n) noexcept nogil:
    """Overwrites the upper triangle with U, where a = U' U. False if there is no such U."""
    cdef Py_ssize_t half = first_half(n, BLOCK)
    if n <= BLOCK:
        return factor_block(a, stride, n)
    if not factor_upper(a, stride, half):
        return False
    solve(strided(a, 1, stride), a + half, stride, half, n - half, True, False)
    add_product(
        a + half * (stride + 1), stride, strided(a + half, 1, stride), strided(a + half, stride, 1),
        n - half, half, n - half, -1, True,
    )
    return factor_upper(a + half * (stride + 1), stride, n - half)


cdef inline void fill_below_diagonal(const double* a, Py_ssize_t n, double* out) noexcept nogil:
    """With the items of a, or with zeros if that is NULL."""
    cdef Py_ssize_t i, j
    cdef vec* row
    for i in range(n):
        row = <vec*> (out + i * n)
        for j in range(ceil_div(i, VEC)):
            row[j] = blend(within(j, i), (<const vec*> (a + i * n))[j] if a else splat(0), row[j])


cdef inline void cholesky(const double* a, Py_ssize_t n, bint is_clean, double* out) noexcept nogil:
    """Below the diagonal are zeros if it `is_clean`, and otherwise the items of a."""
    cdef Py_ssize_t i
    memcpy(out, a, n * n * sizeof(double))
    if factor_upper(out, n, n):
        fill_below_diagonal(<const double*> NULL if is_clean else a, n, out)
    else:
        for i in range(n * n):
            out[i] = NAN


cdef inline void unfactor(
    const double* u, double* a, Py_ssize_t stride, Py_ssize_t n
) noexcept nogil:
    """`factor_upper` in reverse, from the adjoint of U to twice the symmetric one of U' U."""
    cdef Py_ssize_t i, j, k, half = first_half(n, BLOCK), rest = n - half
    cdef Strided beside = strided(u + half, stride, 1)
    cdef double inverse, item
    if n <= BLOCK:
        for i in range(n - 1, -1, -1):
            inverse = 1 / u[i * stride + i]
            for j in range(i + 1, n):
                item = a[i * stride + j]
                for k in range(i + 1, n):
                    item -= u[i * stride + k] * a[j * stride + k]
                a[i * stride + j] = a[j * stride + i] = item * inverse
                a[i * stride + i] -= u[i * stride + j] * item * inverse
            a[i * stride + i] *= inverse
        return
    cdef double* last = a + half * (stride + 1)
    unfactor(u + half * (stride + 1), last, stride, rest)
    add_product(a + half, stride, beside, strided(last, stride, 1), half, rest, rest, -1, False)
    solve(strided(u, stride, 1), a + half, stride, half, rest, False, False)
    transpose(a + half, stride, half, rest, last - half, stride)
    add_product(a, stride, beside, strided(last - half, stride, 1), half, rest, half, -1, True)
    unfactor(u, a, stride, half)


cdef inline void cholesky_adjoint(
    const double* u, const double* adjoint, Py_ssize_t n, bint is_clean, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    memcpy(out, adjoint, n * n * sizeof(double))
    unfactor(u, out, n, n)
    for i in range(n):
        out[i * n + i] *= 0.5
    fill_below_diagonal(<const double*> NULL if is_clean else adjoint, n, out)


cdef inline void exchange_rows(double* a, Py_ssize_t n, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
    """The order of the rows follows the matrix, and the sign of that order comes last."""
    cdef double* order = a + n * n
    cdef Py_ssize_t j
    for j in range(n):
        a[i * n + j], a[k * n + j] = a[k * n + j], a[i * n + j]
    order[i], order[k], order[n] = order[k], order[i], -order[n]


cdef inline void eliminate_panel(
    double* a, Py_ssize_t n, Py_ssize_t first, Py_ssize_t width
) noexcept nogil:
    """Of at most one vector's columns."""
    cdef Py_ssize_t i, k, best
    cdef double greatest, inverse
    cdef vec pivot_row, factor
    cdef vec* row
    cdef mask own, after
    for k in range(first, first + width):
        best, greatest = k, fabs(a[k * n + k])
        for i in range(k + 1, n):
            if fabs(a[i * n + k]) > greatest:
                best, greatest = i, fabs(a[i * n + k])
        if best != k:
            exchange_rows(a, n, k, best)
        inverse, pivot_row = 1 / a[k * n + k] if greatest else 1, (<vec*> (a + k * n + first))[0]
        own = is_equal(lane_numbers(), splat(k - first))
        after = within(0, width) & ~within(0, k - first + 1)
        for i in range(k + 1, n):
            row, factor = <vec*> (a + i * n + first), splat(a[i * n + k] * inverse)
            row[0] = blend(after, row[0] - factor * pivot_row, blend(own, factor, row[0]))


cdef inline void eliminate(
    double* a, Py_ssize_t n, Py_ssize_t first, Py_ssize_t width
) noexcept nogil:
    """LU with partial pivoting, of `width` columns from the `first`."""
    cdef Py_ssize_t half = first_half(width, VEC)
    cdef double* top = a + first * (n + 1)
    if width <= VEC:
        eliminate_panel(a, n, first, width)
        return
    eliminate(a, n, first, half)
    solve(strided(top, n, 1), top + half, n, half, width - half, True, True)
    add_product(
        top + half * (n + 1), n, strided(top + half * n, n, 1), strided(top + half, n, 1),
        n - first - half, half, width - half, -1, False,
    )
    eliminate(a, n, first + half, width - half)


cdef inline Strided stored(
    const double* x, Py_ssize_t m, Py_ssize_t n, bint is_transposed
) noexcept nogil:
    return strided(x, 1, m) if is_transposed else strided(x, n, 1)


cdef inline void run_on_matrices(
    const double* a, const double* b, const double* settings, double* out
) noexcept nogil:
    """`settings` holds a MatrixWork, and then the node's parameter as _graph/matrices.py has it."""
    cdef MatrixWork work = <MatrixWork> <int> settings[0]
    cdef Py_ssize_t i, k, n, m = <Py_ssize_t> settings[1]
    if work == MatrixWork.MATMUL:
        k, n = <Py_ssize_t> settings[2], <Py_ssize_t> settings[3]
        multiply(stored(a, m, k, settings[4] != 0), stored(b, k, n, settings[5] != 0), m, k, n, out)
    elif work == MatrixWork.TRANSPOSE:
        n = <Py_ssize_t> settings[2]
        transpose(a, n, m, n, out, m)
    elif work == MatrixWork.TRIANGULAR_SOLVE:
        n = <Py_ssize_t> settings[2]
        memcpy(out, b, m * n * sizeof(double))
        solve(stored(a, m, m, settings[3] != 0), out, n, m, n, settings[4] != 0, settings[5] != 0)
    elif work == MatrixWork.CHOLESKY_ADJOINT:
        cholesky_adjoint(a, b, m, settings[2] != 0, out)
    elif work == MatrixWork.CHOLESKY:
        cholesky(a, m, settings[2] != 0, out)
    else:
        memcpy(out, a, m * m * sizeof(double))
        for i in range(m):
            out[m * m + i] = i
        out[m * m + m] = 1
        eliminate(out, m, 0, m)
