"""Send rows down grown trees, and sum what the leaves hold."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport log, log2
from libc.stdint cimport int32_t, int64_t, uint32_t

from trees.crown cimport (
    PANEL, PANEL_STRIDE, Crown, CrownSplit, find_panel_leaves, list_crown, measure_crown,
)
from trees.nodes cimport Node
from trees.rows cimport (
    HAS_INFINITY, HAS_NAN, Matrix, is_tile, load_panels, load_rows, prefetch, spread_sparse,
    survey,
)
from trees.walkers cimport BLOCK, Tile, Tree, find_leaves


cdef struct Output:
    # Each pointer is to an array of (tree, row), or is NULL.
    Py_ssize_t n, width
    const unsigned char* skipped
    int64_t* leaves
    double* sums  # with `width` entries for each row
    bint apart  # whether each tree has its own sums
    bint votes


cdef class TreeView:
    """A tree's arrays, checked for their types and kept alive while a kernel reads them.

    The leaves' `counts` of rows tell which paths are common, and affect only the speed.
    """

    cdef const Node[::1] nodes
    cdef const double[:, ::1] values
    cdef Tree tree
    cdef object counts
    cdef bytearray crown_splits
    cdef readonly tuple arrays
    cdef readonly Py_ssize_t n_nodes, width, last_column

    def __init__(self, nodes, values, counts=None):
        cdef Py_ssize_t i
        self.nodes, self.values = self.arrays = nodes, values
        self.n_nodes, self.width = self.nodes.shape[0], self.values.shape[1]
        for i in range(self.n_nodes):
            self.last_column = max(self.last_column, <Py_ssize_t> <uint32_t> self.nodes[i].feature)
        self.tree.nodes, self.tree.values = &self.nodes[0], &self.values[0, 0]
        self.tree.n_nodes, self.tree.balanced_depth = self.n_nodes, (len(values) - 1).bit_length()
        self.counts = counts

    cdef double crown_depth(self) except -1:
        """The mean number of splits that a row meets in the crown, which is chosen on first use."""
        if self.crown_splits is not None:
            return self.tree.crown.depth_within
        cdef double[::1] reach = np.empty(self.n_nodes)
        cdef const double[::1] counts = (
            np.ones(self.values.shape[0]) if self.counts is None
            else np.ascontiguousarray(self.counts, np.float64)
        )
        if counts.shape[0] != self.values.shape[0]:
            raise ValueError("A tree needs one count for each leaf.")
        cdef Crown crown = measure_crown(self.tree.nodes, self.n_nodes, &counts[0], &reach[0])
        cdef bytearray splits = bytearray(crown.n_splits * sizeof(CrownSplit))
        crown.splits = <CrownSplit*> <char*> splits
        if not list_crown(self.tree.nodes, self.n_nodes, &reach[0], <CrownSplit*> crown.splits):
            crown = Crown(NULL, 0, 0, 0)
        if self.crown_splits is None:  # NumPy may have let another thread get there first
            self.tree.crown, self.crown_splits = crown, splits
        return crown.depth_within


cdef class RowsView:
    """A float32 or float64 matrix with any strides, or a sparse one of float32 in CSR form."""

    cdef const float[:, :] singles
    cdef const double[:, :] doubles
    cdef const Py_ssize_t[::1] starts, columns, chosen
    cdef Matrix matrix

    def __init__(self, X, chosen=None):
        self.matrix.n, self.matrix.d = X.shape
        if chosen is not None:
            self.chosen = chosen
            self.matrix.n, self.matrix.chosen = len(chosen), &self.chosen[0]
        if not isinstance(X, np.ndarray):  # with one cell more, since it may have none
            self.starts = X.indptr.astype(np.intp)
            self.columns = np.append(X.indices, 0).astype(np.intp, copy=False)
            self.matrix.starts, self.matrix.columns = &self.starts[0], &self.columns[0]
            X = np.append(X.data, np.float32(0))[None]
        self.matrix.row_step, self.matrix.column_step = X.strides
        self.matrix.is_double = X.itemsize == 8
        if self.matrix.is_double:
            self.doubles = X
            self.matrix.cells = <const char*> &self.doubles[0, 0]
        else:
            self.singles = X
            self.matrix.cells = <const char*> &self.singles[0, 0]


cdef bytearray view_trees(list[TreeView] trees):
    """An array of `Tree`."""
    cdef bytearray memory = bytearray(len(trees) * sizeof(Tree))
    cdef Tree* out = <Tree*> <char*> memory
    cdef TreeView view
    cdef Py_ssize_t t
    for t, view in enumerate(trees):
        out[t] = view.tree
    return memory


cdef inline Py_ssize_t likeliest(const double* shares, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t k, best = 0
    for k in range(1, width):
        best = k if shares[k] > shares[best] else best
    return best


cdef inline void record(
    Tree tree, const int32_t* found, Py_ssize_t n, Output out, Py_ssize_t t, Py_ssize_t first_row
) noexcept nogil:
    """Write out the leaves that tree number t has found for n rows."""
    cdef Py_ssize_t i, k, at = t * out.n + first_row, width = out.width
    cdef const double* values
    if out.leaves:
        for i in range(n):
            out.leaves[at + i] = found[i]
        return
    cdef double* sums = out.sums + (at if out.apart else first_row) * width
    if width == 1 and not out.votes and not out.skipped:
        for i in range(n):
            sums[i] += tree.values[tree.nodes[found[i]].leaf]
        return
    if width == 2 and not out.votes and not out.skipped:
        for i in range(n):
            values = tree.values + 2 * tree.nodes[found[i]].leaf
            sums[2 * i], sums[2 * i + 1] = sums[2 * i] + values[0], sums[2 * i + 1] + values[1]
        return
    for i in range(n):
        if out.skipped and out.skipped[at + i]:
            continue
        values = tree.values + tree.nodes[found[i]].leaf * width
        if out.votes:
            sums[i * width + likeliest(values, width)] += 1
        else:
            for k in range(width):
                sums[i * width + k] += values[k]


cdef void descend_tile(
    const Tree* trees, Py_ssize_t n_trees, Tile tile, Output out, Py_ssize_t first_row
) noexcept nogil:
    """A tree at a time, which then stays in cache, or several if the rows are few."""
    cdef int32_t found[BLOCK]
    cdef Py_ssize_t i, row, t = 0, together = 1 if tile.n >= 48 else BLOCK // tile.n
    cdef Tile block = tile
    cdef int extra_depth = 0
    cdef const unsigned char* skipped = NULL
    while t < n_trees:
        together, row = min(together, n_trees - t), 0
        while row < tile.n:
            block.x, block.n = tile.x + row * tile.d, min(<Py_ssize_t> BLOCK, tile.n - row)
            if out.skipped:
                skipped = out.skipped + t * out.n + first_row + row
            find_leaves(trees + t, together, block, skipped, out.n, &extra_depth, found)
            for i in range(together):
                record(trees[t + i], found + i * block.n, block.n, out, t + i, first_row + row)
            row += BLOCK
        t += together


cdef inline void prefetch_part(
    const void* array, Py_ssize_t n_bytes, Py_ssize_t part, Py_ssize_t n_parts
) noexcept nogil:
    """Fetch one of the array's equal parts, unless it is more than a panel's rows would read."""
    cdef Py_ssize_t line, n_lines = n_bytes // 64
    if n_lines <= PANEL // 2 * n_parts:
        for line in range(n_lines * part // n_parts, n_lines * (part + 1) // n_parts):
            prefetch(<const char*> array + 64 * line)


cdef void descend_panels(
    const Tree* trees, Py_ssize_t n_trees, Tile tile, Output out, Py_ssize_t first_row
) noexcept nogil:
    """As `descend_tile`, for rows as `load_panels` leaves them. Each tree fetches the next."""
    cdef int32_t found[PANEL]
    cdef Py_ssize_t t, k, n, n_panels = (tile.n - 1) // PANEL + 1
    cdef Crown crown
    cdef Tree ahead
    for t in range(n_trees):
        crown, ahead = trees[t].crown, trees[min(t + 1, n_trees - 1)]
        for k in range(n_panels):
            prefetch_part(ahead.nodes, ahead.n_nodes * sizeof(Node), k, n_panels)
            prefetch_part(ahead.values, ahead.n_nodes // 2 * out.width * 8, k, n_panels)
            n = min(<Py_ssize_t> PANEL, tile.n - k * PANEL)
            find_panel_leaves(
                trees[t].nodes, crown.splits, crown.n_splits, <int> min(crown.depth_below, 32) + 1,
                tile.x + k * PANEL_STRIDE * tile.d, n, tile.has_nan, found,
            )
            record(trees[t], found, n, out, t, first_row + k * PANEL)


cdef bint panels_pay(list[TreeView] views, const Matrix* X, Py_ssize_t tile_rows) except -1:
    """Whether the trees' crowns save more than it costs to transpose the rows."""
    cdef TreeView view
    cdef double depth = 0
    if X.starts or min(X.n, tile_rows) < PANEL:
        return False
    for view in views:
        depth += view.crown_depth()
    return depth >= X.d + X.d * PANEL // tile_rows + 8  # small tiles use a crown less often


cdef bint descend_all(
    list[TreeView] views, RowsView rows, Py_ssize_t first_row, Output out, float[:, :, ::1] tiles
):
    """Each thread has one of the `tiles`, which hold zeros if the rows are sparse."""
    cdef const Matrix* X = &rows.matrix
    cdef bint in_panels = not out.skipped and panels_pay(views, X, tiles.shape[1])
    cdef bytearray memory = view_trees(views)
    cdef const Tree* trees = <const Tree*> <char*> memory
    cdef Py_ssize_t part, start, n, n_trees = len(views), n_threads = tiles.shape[0]
    cdef Py_ssize_t n_parts = min(X.n, ((X.n - 1) // (tiles.shape[1] * n_threads) + 1) * n_threads)
    cdef bint in_place = is_tile(X)
    cdef float* tile
    cdef int found, faults = 0
    cdef Py_ssize_t n_panels = X.n // n_parts // PANEL + 1
    cdef float[:, ::1] panels
    if in_panels:  # with room to start at a cache line
        panels = np.zeros((n_threads, n_panels * PANEL_STRIDE * X.d + 16), np.float32)
    for part in prange(n_parts, nogil=True, num_threads=n_threads, schedule="dynamic"):
        start, tile = X.n * part // n_parts, &tiles[threadid(), 0, 0]
        n = X.n * (part + 1) // n_parts - start
        if in_panels:
            tile = <float*> ((<size_t> &panels[threadid(), 0] + 63) // 64 * 64)
            found = load_panels(X, start, n, &tiles[threadid(), 0, 0], tile)
        elif in_place:
            tile = <float*> X.cells + start * X.d
            found = survey(tile, n * X.d)
        else:
            found = load_rows(X, start, n, tile)
        faults |= found & HAS_INFINITY
        (descend_panels if in_panels else descend_tile)(
            trees, n_trees, Tile(tile, n, X.d, found & HAS_NAN), out, first_row + start
        )
        if X.starts:
            spread_sparse(X, start, n, True, tile)
    return not faults


def add_predictions(
    list[TreeView] trees, X, Py_ssize_t first_row, float[:, :, ::1] tiles, bint votes,
    const unsigned char[:, ::1] skipped, double[:, :, ::1] sums, chosen=None,
):
    """Add each tree's values or votes to `sums[tree]`, or in order to `sums[0]` if that is all.

    X, or else `X[chosen]`, holds the rows from `first_row` on. Nothing is added where
    `skipped[tree, row]`. Returns whether those rows, as float32, are free of infinities.
    """
    cdef Output out = Output(
        sums.shape[1], sums.shape[2], NULL, NULL, &sums[0, 0, 0], sums.shape[0] > 1, votes
    )
    if skipped is not None:
        out.skipped = &skipped[0, 0]
    return descend_all(trees, RowsView(X, chosen), first_row, out, tiles)


def apply(
    list[TreeView] trees, X, Py_ssize_t first_row, float[:, :, ::1] tiles, int64_t[:, ::1] leaves
):
    """Set `leaves[tree, row]` to the node that the row reaches. Otherwise as `add_predictions`."""
    cdef Output out = Output(leaves.shape[1], 0, NULL, &leaves[0, 0], NULL, False, False)
    return descend_all(trees, RowsView(X), first_row, out, tiles)


cdef void add_losses(
    const Tree* tree, Tile data, Py_ssize_t width, const double* targets, const double* weights,
    bint classes, double* out,
) noexcept nogil:
    cdef int32_t found[BLOCK]
    cdef Py_ssize_t i, k, start = 0
    cdef double gap, weight, first = 0
    cdef const double* values
    cdef Tile block = data
    cdef int extra_depth = 0
    while start < data.n:
        block.x, block.n = data.x + start * data.d, min(<Py_ssize_t> BLOCK, data.n - start)
        find_leaves(tree, 1, block, NULL, 0, &extra_depth, found)
        for i in range(block.n):
            values = tree.values + tree.nodes[found[i]].leaf * width
            weight = weights[start + i] if weights else 1
            if classes:
                first += weight * (likeliest(values, width) != targets[start + i])
                continue
            gap = targets[(start + i) * width] - values[0]
            first += weight * gap * gap
            for k in range(1, width):
                gap = targets[(start + i) * width + k] - values[k]
                out[k] += weight * gap * gap
        start += BLOCK
    out[0] = first


def losses(
    list[TreeView] trees, const float[:, ::1] X, const double[:, ::1] y,
    const double[::1] weights, bint classes, int n_threads,
):
    """For each tree, the weight of the rows that it misclassifies, or its squared errors."""
    cdef bytearray memory = view_trees(trees)
    cdef const Tree* each = <const Tree*> <char*> memory
    cdef TreeView first = trees[0]
    cdef Py_ssize_t t, n = X.shape[0], d = X.shape[1], width = first.values.shape[1]
    cdef Tile data = Tile(&X[0, 0], n, d, survey(&X[0, 0], n * d) & HAS_NAN)
    cdef const double* w = NULL
    if weights is not None:
        w = &weights[0]
    result = np.zeros((len(trees), width + 8))
    cdef double[:, ::1] out = result
    for t in prange(out.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        add_losses(each + t, data, width, &y[0, 0], w, classes, &out[t, 0])
    return result[:, : 1 if classes else width]


def impurity_decreases(
    const Node[::1] nodes, const double[:, ::1] values, const double[::1] weights, bint entropy,
    double[::1] out,
):
    """Add to each feature's entry of `out` the weighted fall in impurity at its splits.

    For squared error and for Gini's index, that is the sum of squares between the two children.
    The formula for `entropy` holds for Poisson's deviance too.
    """
    cdef Py_ssize_t node, k, top = -1, width = values.shape[1]
    # A stack of subtrees, each as its mean values and then its weight.
    cdef double[:, ::1] stack = np.empty((values.shape[0], width + 1))
    cdef double left, right, share, mean, fall
    with nogil:
        for node in range(nodes.shape[0] - 1, -1, -1):
            if nodes[node].leaf >= 0:
                top += 1
                for k in range(width):
                    stack[top, k] = values[nodes[node].leaf, k]
                stack[top, width] = weights[nodes[node].leaf]
                continue
            top, fall = top - 1, 0
            share = stack[top, width] / (stack[top, width] + stack[top + 1, width])  # the right's
            stack[top, width] += stack[top + 1, width]
            for k in range(width):
                left, right = stack[top + 1, k], stack[top, k]
                stack[top, k] = mean = left + share * (right - left)
                if not entropy:
                    fall += share * (1 - share) * (right - left) * (right - left)
                if entropy and left > 0 and mean > 0:
                    fall += (1 - share) * left * log2(left / mean)
                if entropy and right > 0 and mean > 0:
                    fall += share * right * log2(right / mean)
            out[nodes[node].feature] += stack[top, width] * fall


def pool_leaves(
    const Node[::1] nodes, double[:, ::1] values, double[::1] weights, int32_t[::1] counts,
    double[::1] squares, bint poisson=False,
):
    """Set each inner node's entries from those of its children, and return the tree's depth."""
    cdef int32_t[::1] heights = np.zeros(nodes.shape[0], np.int32)
    cdef Py_ssize_t node, left, right, child, k
    cdef double share, gap
    for node in range(nodes.shape[0] - 1, -1, -1):
        if nodes[node].leaf >= 0:
            continue
        left, right = node + 1, nodes[node].right
        weights[node], counts[node] = weights[left] + weights[right], counts[left] + counts[right]
        squares[node] = squares[left] + squares[right]
        heights[node] = 1 + max(heights[left], heights[right])
        share = weights[right] / weights[node]
        for k in range(values.shape[1]):
            gap = values[right, k] - values[left, k]
            values[node, k] = values[left, k] + share * gap
            if not poisson:
                squares[node] += weights[left] * share * gap * gap
        if poisson:
            for child in left, right:
                gap = log(values[child, 0] / values[node, 0])
                squares[node] += weights[child] * values[child, 0] * gap
    return heights[0]
