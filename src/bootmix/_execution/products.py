"""Large matrix products on our own threads, with bits that do not depend on their number.

Threaded BLAS does not keep the bits, and cannot be held to one thread from just any thread. These
take float32 or float64 in any layout without a copy, and centre and weigh it on the way.

With float32 operands the arithmetic is float32 over 256 terms at a time, and those sums are added
in the type of the result. A centre is then rounded to float32, so take one that float32 holds.
"""

from typing import Any, TypeAlias

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView
from bootmix._core.threads import thread_count

# A matrix, a centre for each of its rows, and one for each of its columns.
Part: TypeAlias = tuple[Array, Array | None, Array | None]

SECONDS_PER_TERM = 3e-11
PACKING_TERMS = 24  # copying a number into a panel takes as long as this many terms
BATCH_TERMS = 2**32  # Ctrl-C takes effect between batches
PARTIAL_ENTRIES = 2**19  # the most that the partial sums of a product's blocks may hold


def gram(
    X: Array,
    weights: Array | None = None,
    centre: Array | None = None,
    *,
    beside: Array | None = None,
    ones: bool = False,
    single: bool | None = None,
    mirror: bool = True,
) -> Array:
    """Z' diag(weights) Z in float64, where Z = [X, beside] - centre, and then a column of `ones`.

    `single` chooses float32 arithmetic, as X's type does by default. Without `mirror`, the entries
    below the diagonal are zero.
    """
    d, centre = X.shape[1], _doubles(centre)
    parts: list[Part] = [(_floats(X).T, None if centre is None else centre[:d], None)]
    if beside is not None:
        parts.append((_floats(beside).T, None if centre is None else centre[d:], None))
    if ones:
        parts.append((np.ndarray((1, len(X)), np.float64, np.ones(1), strides=(0, 0)), None, None))
    return _symmetric(parts, _doubles(weights), single, mirror)


def row_gram(
    X: Array, centre: Array | None = None, *, single: bool | None = None, mirror: bool = True
) -> Array:
    """(X - centre) (X - centre)' in float64. The options are those of `gram`."""
    return _symmetric([(_floats(X), None, _doubles(centre))], None, single, mirror)


def matmul(A: Array, B: Array, *, centre: Array | None = None, dtype: Any = None) -> Array:
    """(A - centre) @ B. The arithmetic is float32 if both are, and so by default is the result."""
    A, B = _floats(A), _floats(B)
    single = A.itemsize == B.itemsize == 4
    own = np.dtype(np.float32 if single else np.float64)
    if 0 < B.shape[1] <= 4 and A.size and centre is None and (dtype is None or dtype == own):
        return affine(A, B.T, 0, own)[0]
    out = np.empty((len(A), B.shape[1]), dtype or own)
    _multiply([(A, None, _doubles(centre))], [(B.T, None, None)], None, out, single)
    return out


def affine(
    X: Array, table: Array, levels: Any, dtype: np.dtype[Any], limit: float = np.inf
) -> tuple[Array, bool]:
    """X @ table' + levels in `dtype`, and whether it is all within +-`limit`, from one pass."""
    X, table, constants = _floats(X), np.array(table, dtype, order="C"), np.empty(len(table), dtype)
    constants[:] = levels
    out, view, inside = np.empty((len(X), len(table)), dtype), MatrixView(), True
    terms = (X.shape[1] + 4) * (len(table) + 8)  # for each row, with the cost of reading it
    length = 2048 * max(BATCH_TERMS // 4 // terms // 2048, 1)
    for start in range(0, len(X), length):
        view.view(rows := X[start : start + length], None, None, 0)
        threads = thread_count(SECONDS_PER_TERM * X.itemsize / 12 * terms * len(rows))
        own = out[start : start + length]
        inside &= kernels.predict.linear_predictor(view, table, constants, own, limit, threads)
    return out, inside


def cross(A: Array, B: Array, weights: Array | None = None, centre: Array | None = None) -> Array:
    """A' diag(weights) (B - centre) in float64. It is quickest with the narrower matrix as A."""
    A, B = _floats(A), _floats(B)
    out, single = np.empty((A.shape[1], B.shape[1])), A.itemsize == B.itemsize == 4
    _multiply([(A.T, None, None)], [(B.T, _doubles(centre), None)], _doubles(weights), out, single)
    return out


def subtract_product(out: Array, A: Array, B: Array, upper: bool = False) -> None:
    """out -= A @ B in float64. If `upper`, A is B', and `out` is undefined below its diagonal."""
    _multiply([(A, None, None)], [(B.T, None, None)], None, out, False, upper, subtract=True)


def _symmetric(
    parts: list[Part], weights: Array | None, single: bool | None, mirror: bool
) -> Array:
    size = sum(len(matrix) for matrix, _, _ in parts)
    out = np.empty((size, size))
    single = parts[0][0].itemsize == 4 if single is None else single
    _multiply(parts, parts, weights, out, single, upper=True)
    kernels.blocks.fill_lower(out, mirror)
    return out


def _multiply(
    left: list[Part],
    right: list[Part],
    weights: Array | None,
    out: Array,
    single: bool,
    upper: bool = False,
    subtract: bool = False,
) -> None:
    """Batches and blocks follow from the shapes alone, since they set the order of the sums."""
    (m, n), depth = out.shape, left[0][0].shape[1]
    if not (m and n and depth):
        if not subtract:
            out[:] = 0
        return
    terms = (m * n + PACKING_TERMS * (m + n)) // (1 + upper)  # for each step of the sum
    if not upper and m > 1024 and terms * min(depth, 256) > BATCH_TERMS:
        for rows in slice(m // 2), slice(m // 2, None):
            half = [(A[rows], c if c is None else c[rows], shift) for A, c, shift in left]
            _multiply(half, right, weights, out[rows], single, subtract=subtract)
        return
    length = max(BATCH_TERMS // terms // 256, 1) * 256
    for start in range(0, depth, length):
        steps, count = slice(start, start + length), min(length, depth - start)
        blocks = max(min(count // 512, count * terms // 2**19, PARTIAL_ENTRIES // (m * n), 64), 1)
        kernels.blocks.add_product(
            left if count == depth else _some_steps(left, steps),
            right if count == depth else _some_steps(right, steps),
            None if weights is None else weights[steps],
            out,
            -1.0 if subtract else 1.0,
            not (subtract or start),
            upper,
            single,
            1 << (blocks.bit_length() - 1),
            thread_count(SECONDS_PER_TERM * terms * count / (1 + single)),
        )


def _some_steps(parts: list[Part], steps: slice) -> list[Part]:
    return [(A[:, steps], c, shift if shift is None else shift[steps]) for A, c, shift in parts]


def _floats(matrix: Array) -> Array:
    if matrix.dtype.char in "fd" and matrix.dtype.isnative and matrix.flags.aligned:
        return matrix
    return matrix.astype(np.float32 if matrix.dtype.char == "f" else np.float64)


def _doubles(values: Array | None) -> Array | None:
    if values is None:
        return None
    values = np.ascontiguousarray(values, np.float64)
    return values if values.flags.aligned else values.copy()
