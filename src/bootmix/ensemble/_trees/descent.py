"""Send the rows of X down compact trees, in batches."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_array

from bootmix._core.arrays import Array
from bootmix._core.kernels import descend
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches
from bootmix._validation.estimators import FLOATS
from bootmix.ensemble._trees.grower import float32_rows

# A thread's tile of rows shares the cache with the tree that they are going down. A larger tree is
# dearer to fetch, and so gets a larger tile.
TILE_CELLS, TILE_ROWS = (2**17, 2**19), (16, 2**15)
WIDE = 256  # columns
INFINITE = (
    "Input X contains infinity or a value too large for dtype('float32'). "
    "Trees read X as float32, so clip or rescale such values."
)


def _is_strided(X: Array) -> bool:
    return X.dtype in FLOATS and not X.flags.c_contiguous


def _refuse_infinity(cells: Array) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(cells.sum(dtype=np.float32)) and np.isinf(np.float32(cells)).any():
            raise ValueError(INFINITE)


class Descent:
    """Some trees, ready for the kernel."""

    def __init__(self, views: list[descend.TreeView]) -> None:
        self.views, self.widths = views, {view.width for view in views}
        self.last_column = max(view.last_column for view in views)
        n_nodes = sum(view.n_nodes for view in views) // len(views)
        self.n_splits = n_nodes // 2 * len(views)
        self.tile_cells = min(max(32 * n_nodes, TILE_CELLS[0]), TILE_CELLS[1])
        self.seconds = 2e-9 * math.log2(4 * n_nodes) + 5e-10 * max(self.widths)  # for a row's tree

    def add_predictions(
        self, members: range, X: Any, out: Array, votes: bool, skipped: Array | None = None
    ) -> None:
        """As `Forest.add_predictions`."""
        if self.widths != {out.shape[2]}:
            raise ValueError(
                "The trees do not match the shape of the targets. "
                "Put in `estimators_` only trees with the ensemble's targets or classes."
            )
        if skipped is not None or not self._sorting_pays(len(members), X, out):
            self._run(descend.add_predictions, members, X, votes, skipped, out)
            return
        # Rows that are neighbours in one tree are near each other in the rest, so a tile of them
        # needs only a part of each tree.
        self._run(descend.apply, members[:1], X, leaves := np.empty((1, len(X)), np.int64))
        coarse = (leaves[0] * 2**16 // (leaves.max() + 1)).astype(np.uint16)
        order = np.argsort(coarse, kind="stable")
        sums = out.take(order, axis=1)
        self._run(descend.add_predictions, members, X, votes, None, sums, order=order)
        out[:, order] = sums

    def leaves(self, X: Any) -> Array:
        """The node that each row reaches, as (row, tree)."""
        out = np.empty((len(self.views), X.shape[0]), np.int64)
        self._run(descend.apply, range(len(out)), X, out)
        return out.T

    def _sorting_pays(self, n_trees: int, X: Any, out: Array) -> bool:
        """It does for many large trees, if the rows fill several tiles and are quick to fetch."""
        if not (self.tile_cells == TILE_CELLS[1] and n_trees >= 30 and isinstance(X, np.ndarray)):
            return False
        is_plain = X.dtype in FLOATS and X.flags.c_contiguous and X.flags.aligned
        return is_plain and X.size >= 4 * TILE_CELLS[0] and out.size <= 8 * len(X)

    @cached_property
    def _narrowed(self) -> tuple[Array, list[descend.TreeView]]:
        """The columns that the trees read, and the same trees for an X that has only those."""
        columns = np.unique(np.concatenate([view.arrays[0]["feature"] for view in self.views]))
        views = []
        for nodes, values in (view.arrays for view in self.views):
            renumbered = nodes.copy()
            renumbered["feature"] = np.searchsorted(columns, nodes["feature"])
            views.append(descend.TreeView(renumbered, values))
        return columns, views

    def _run(
        self,
        kernel: Callable[..., bool],
        members: range,
        X: Any,
        *arguments: Any,
        order: Any = None,
    ) -> None:
        (n, d), sparse = X.shape, not isinstance(X, np.ndarray)
        if d <= self.last_column:
            raise ValueError(
                "The trees do not match the shape of X. "
                "They split on a column that X lacks, so pass the columns of their fit."
            )
        X, views = X.tocsr() if sparse else X, self.views
        # Spreading out or transposing the columns that no tree reads would take most of the time.
        if d >= WIDE and (sparse or (self.n_splits < d / 4 and _is_strided(X))):
            _refuse_infinity(X.data if sparse else X)
            columns, views = self._narrowed
            X, d = X[:, columns], len(columns)
        views = views[members.start : members.stop]
        seconds = self.seconds * len(views) + 1e-9 * (X.nnz / n if sparse else d)
        threads = min(thread_count(seconds * n), n)
        cells = self.tile_cells if order is None else TILE_CELLS[0]
        tile_rows = min(max(cells // d, TILE_ROWS[0]), TILE_ROWS[1], -(-n // threads))
        tiles = (np.zeros if sparse else np.empty)((threads, tile_rows, d), np.float32)
        converts = not sparse and not (X.dtype in FLOATS and X.flags.aligned)

        def work(start: int, stop: int) -> None:
            chosen = () if order is None else (order[start:stop],)
            rows = X if chosen or stop - start == n else X[start:stop]
            if sparse and rows.dtype != np.float32:
                rows = check_array(rows, "csr", dtype=np.float32, ensure_all_finite=False)
            elif converts:
                rows = float32_rows(rows)
            if not kernel(views, rows, start, tiles, *arguments, *chosen):
                raise ValueError(INFINITE)

        largest = max(threads * tile_rows, 2**22 // d) if converts else n
        run_batches(work, range(n), KernelPace(seconds, largest))
