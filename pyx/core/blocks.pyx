"""Large products and triangular solves, cut into pieces that one thread each computes."""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport M_PI, fmod, sqrt
from libc.string cimport memset

from core.factor cimport cholesky
from core.panels cimport (
    DEPTH, HEIGHT, Operand, Part, Product, Span, multiply, product_scratch, substitute,
)
from core.vector cimport LINE, VEC, ceil_div, line_start, splat, total, vec

cdef enum:
    PANEL = 48  # a whole number of panels, in every variant and type
    LARGEST_PIECE = 16 * PANEL


cdef const double* address(const double[::1] values, Py_ssize_t size) except? NULL:
    if values is None:
        return NULL
    if values.shape[0] != size:
        raise ValueError("A centre or the weights do not match the matrix.")
    return &values[0]


cdef Py_ssize_t describe(list parts, Py_ssize_t depth, Operand* operand) except -1:
    """Fill in the operand, and return its number of lines."""
    cdef Py_buffer view
    cdef Part* part
    cdef Py_ssize_t lines = 0
    if len(parts) > 3:
        raise ValueError("An operand has at most three parts.")
    operand.n_parts, operand.weights = 0, NULL
    for matrix, line_centre, step_centre in parts:
        if matrix.dtype.char not in "fd" or matrix.shape[1:] != (depth,):
            raise ValueError("The operands must be matrices of floats, of one depth.")
        PyObject_GetBuffer(matrix, &view, PyBUF_STRIDES)
        part = &operand.parts[operand.n_parts]
        part.data, part.single, part.lines = <char*> view.buf, view.itemsize == 4, view.shape[0]
        part.line_stride, part.step = view.strides[0], view.strides[1]
        PyBuffer_Release(&view)
        part.line_centre = address(line_centre, part.lines)
        part.step_centre = address(step_centre, depth)
        operand.n_parts += 1
        lines += part.lines
    return lines


cdef inline Span piece(Py_ssize_t number, Py_ssize_t size, Py_ssize_t whole) noexcept nogil:
    return Span(number * size, min((number + 1) * size, whole))


cdef inline Py_ssize_t even_size(Py_ssize_t whole, Py_ssize_t most) noexcept nogil:
    """The whole number of panels that cuts `whole` evenly into pieces of at most `most`."""
    return ceil_div(ceil_div(whole, ceil_div(whole, most)), PANEL) * PANEL


cdef void multiply_piece(
    Product product, Span rows, Span columns, Span steps, double* partial, Py_ssize_t width,
    double* scratch,
) noexcept nogil:
    if partial:
        product.out, product.out_single, product.out_stride = <char*> partial, False, width
        product.fresh = True
    multiply(&product, rows, columns, steps, scratch)


def add_product(
    list left, list right, const double[::1] weights, floating[:, :] out, double sign,
    bint fresh, bint upper, bint single, Py_ssize_t n_blocks, int n_threads,
):
    """Add sign * L diag(weights) R' to `out`, whose rows are contiguous; or set it, if `fresh`.

    L and R stack their parts, each a matrix with a centre for its rows and one for its columns.
    If `upper`, they are the same, and entries below the diagonal are left undefined. `single` asks
    for float32 arithmetic. The sum is cut into about `n_blocks`, which are added in order.
    """
    cdef Product product
    cdef Py_ssize_t depth = left[0][0].shape[1], i, j, task, block
    cdef Py_ssize_t m = describe(left, depth, &product.left)
    cdef Py_ssize_t n = describe(right, depth, &product.right)
    if (m, n) != (out.shape[0], out.shape[1]) or not (m and n and depth):
        raise ValueError("`out` does not match the operands, or they are empty.")
    if n > 1 and out.strides[1] != sizeof(floating):
        raise ValueError("The rows of `out` must be contiguous.")
    product.left.weights = address(weights, depth)
    product.single, product.upper, product.fresh, product.sign = single, upper, fresh, sign
    product.out, product.out_single = <char*> &out[0, 0], floating is float
    product.out_stride = out.strides[0] // <Py_ssize_t> sizeof(floating)

    cdef Py_ssize_t length = ceil_div(ceil_div(depth, n_blocks), DEPTH) * DEPTH
    n_blocks = ceil_div(depth, length)
    # Large pieces are packed less often, but every thread needs a few.
    cdef Py_ssize_t wanted = 1 if n_threads == 1 else ceil_div(2 * n_threads, n_blocks)
    cdef Py_ssize_t side = LARGEST_PIECE
    wanted *= 1 + (upper and wanted > 1)
    while side > PANEL and ceil_div(m, side) * ceil_div(n, side) < wanted:
        side -= PANEL
    cdef Py_ssize_t height = even_size(m, side), width = even_size(n, side)
    cdef Py_ssize_t down = ceil_div(m, height), across = ceil_div(n, width)
    n_threads = min(n_threads, down * across * n_blocks)

    cdef Py_ssize_t room = product_scratch(min(height, m), min(width, n), depth)
    cdef double[::1] memory = np.empty(n_threads * room + (n_blocks - 1) * m * n + 1)
    cdef double* partials = &memory[n_threads * room]
    for task in prange(
        down * across * n_blocks, nogil=True, num_threads=n_threads, schedule="dynamic"
    ):
        block = task % n_blocks
        i = task // n_blocks // across
        # The pieces on the diagonal are half the work, so they come last in each row.
        j = across - 1 - task // n_blocks % across
        if j >= i or not upper:
            multiply_piece(
                product, piece(i, height, m), piece(j, width, n), piece(block, length, depth),
                partials + (block - 1) * m * n if block else NULL, n, &memory[threadid() * room],
            )
    cdef floating* row
    with nogil:
        for i in range(m * (n_blocks > 1)):
            row = &out[i, 0]
            for block in range(n_blocks - 1):
                for j in range(i * upper, n):
                    row[j] += partials[(block * m + i) * n + j]


def fill_lower(double[:, :] square, bint mirror):
    """Set the entries below the diagonal to those above it if `mirror`, and otherwise to zero."""
    cdef Py_ssize_t band, i, j, size = square.shape[0]
    with nogil:
        if mirror:
            for band in range(ceil_div(size, 16)):
                for i in range(16 * band, size):
                    for j in range(16 * band, min(16 * band + 16, i)):
                        square[i, j] = square[j, i]
        else:
            for i in range(size):
                if square.strides[1] == 8:
                    memset(&square[i, 0], 0, 8 * i)
                else:
                    for j in range(i):
                        square[i, j] = 0


def solve_lower(const double[:, :] lower, double[:, :] b, int n_threads):
    """Overwrite `b`, whose rows are contiguous, with the solution of `lower` X = `b`."""
    cdef Py_ssize_t size = b.shape[0], width = b.shape[1], j
    if lower.shape[0] != size or lower.shape[1] != size or (width > 1 and b.strides[1] != 8):
        raise ValueError("The triangle does not match `b`, or the rows of `b` are not contiguous.")
    cdef double[:, ::1] scratch = np.empty((n_threads, 3 * VEC * (size + HEIGHT) + LINE))
    for j in prange(0, width, 3 * VEC, nogil=True, num_threads=n_threads, schedule="dynamic"):
        substitute(
            &lower[0, 0], lower.strides[0] // 8, lower.strides[1] // 8, size,
            &b[0, j], b.strides[0] // 8, min(width - j, 3 * VEC),
            line_start(&scratch[threadid(), 0]),
        )


cdef void solve_one(
    const double* upper, Py_ssize_t stride, Py_ssize_t size, double* x, bint transposed
) noexcept nogil:
    cdef Py_ssize_t i, j, whole
    cdef const double* row
    cdef double value
    cdef vec sums
    if transposed:
        for i in range(size):
            row = upper + i * stride
            value = x[i] = x[i] / row[i]
            for j in range(i + 1, size):
                x[j] -= value * row[j]
        return
    for i in range(size - 1, -1, -1):
        row, sums, whole = upper + i * stride, splat(0), (size - i - 1) // VEC
        for j in range(whole):
            sums += (<vec*> (row + size))[-1 - j] * (<vec*> (x + size))[-1 - j]
        value = x[i] - total(sums)
        for j in range(i + 1, size - whole * VEC):
            value -= row[j] * x[j]
        x[i] = value / row[i]


def solve_vector(const double[:, :] upper, double[::1] b, bint transposed):
    """Overwrite `b` with the solution of R x = b, or of R' x = b. R's rows are contiguous."""
    cdef Py_ssize_t size = b.shape[0]
    if upper.shape[0] != size or upper.shape[1] != size or (size > 1 and upper.strides[1] != 8):
        raise ValueError("The triangle does not match `b`, or its rows are not contiguous.")
    with nogil:
        solve_one(&upper[0, 0], upper.strides[0] // 8, size, &b[0], transposed)


def inverse_norm(const double[:, :] upper, const double[::1] scale):
    """Estimate the 2-norm of the inverse of R'R / (scale scale'), by the power method.

    That errs on the low side, so it is doubled. It is NaN or infinite for a singular R.
    """
    cdef Py_ssize_t size = scale.shape[0], i, _
    if upper.shape[0] != size or upper.shape[1] != size or (size > 1 and upper.strides[1] != 8):
        raise ValueError("The triangle does not match `scale`, or its rows are not contiguous.")
    cdef double[::1] x = np.empty(size)
    cdef double squares = 0, before = 0
    with nogil:
        for i in range(size):  # a start that no pattern in the data can match
            x[i] = fmod(sqrt((i + 2) * 1e6 * M_PI), 1) - 0.5
        for _ in range(2):
            for i in range(size):
                x[i] *= scale[i]
            solve_one(&upper[0, 0], upper.strides[0] // 8, size, &x[0], True)
            before = squares = 0
            for i in range(size):
                before += x[i] * x[i]
            solve_one(&upper[0, 0], upper.strides[0] // 8, size, &x[0], False)
            for i in range(size):
                x[i] *= scale[i]
                squares += x[i] * x[i]
    return 2 * squares / before


def small_cholesky(double[:, ::1] square):
    """Overwrite the upper triangle of A with R, where A = R'R. False if A is not positive."""
    return cholesky(&square[0, 0], square.shape[0])
