"""Send the rows of X down compact trees, in batches."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import check_array

from bootmix._core.arrays import Array
from bootmix._core.kernels import descend
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches
from bootmix.ensemble._trees.grower import float32_rows
from bootmix.ensemble._trees.tree import Tree

FLOATS = np.dtype(np.float64), np.dtype(np.float32)
# A thread's tile of rows shares the cache with the tree that they are going down.
TILE_CELLS, FEWEST_ROWS, MOST_ROWS = 2**17, 16, 2**14


def is_plain_matrix(X: Any, model: Any) -> bool:
    """Whether X needs no check or conversion beyond the kernel's own."""
    if type(X) is not np.ndarray or X.dtype not in FLOATS or "feature_names_in_" in vars(model):
        return False
    return X.shape[1:] == (model.n_features_in_,) and len(X) > 0


class Descent:
    """Some trees, ready for the kernel."""

    def __init__(self, trees: list[Tree]) -> None:
        self.views = [tree.view() for tree in trees]
        self.widths = {tree.values.shape[1] for tree in trees}
        self.n_columns = 1 + int(np.concatenate([tree.columns for tree in trees]).view("u4").max())
        self.n_nodes = sum(len(tree.nodes) for tree in trees) / len(trees)
        self.seconds = 2e-9 * math.log2(4 * self.n_nodes) + 5e-10 * max(
            self.widths
        )  # a row, a tree

    def add_predictions(
        self, members: range, X: Any, out: Array, votes: bool, skipped: Array | None = None
    ) -> None:
        """As `Forest.add_predictions`."""
        if self.widths != {out.shape[2]}:
            raise ValueError("The trees do not match the shape of the targets.")
        views = self.views[members.start : members.stop]
        self._run(descend.add_predictions, views, X, votes, skipped, out)

    def leaves(self, X: Any) -> Array:
        """The node that each row reaches, as (row, tree)."""
        out = np.empty((len(self.views), X.shape[0]), np.int64)
        self._run(descend.apply, self.views, X, out)
        return out.T

    def _run(self, kernel: Callable[..., bool], views: list[Any], X: Any, *arguments: Any) -> None:
        (n, d), sparse = X.shape, not isinstance(X, np.ndarray)
        if d < self.n_columns:
            raise ValueError("The trees do not match the shape of X.")
        X = X.tocsr() if sparse else X
        seconds = self.seconds * len(views) + 1e-9 * (X.nnz / n if sparse else d)
        threads = min(thread_count(seconds * n), n)
        tile_rows = min(max(FEWEST_ROWS, TILE_CELLS // d), MOST_ROWS, -(-n // threads))
        tiles = (np.zeros if sparse else np.empty)((threads, tile_rows, d), np.float32)

        def work(start: int, stop: int) -> None:
            rows = X if stop - start == n else X[start:stop]
            if sparse:
                rows = check_array(rows, "csr", dtype=np.float32, ensure_all_finite=False)
            elif rows.dtype not in FLOATS or not rows.flags.aligned:
                rows = float32_rows(rows)
            if not kernel(views, rows, start, tiles, *arguments):
                raise ValueError(
                    "Input X contains infinity or a value too large for dtype('float32')."
                )

        largest = (
            max(threads * tile_rows, 2**22 // d) if not sparse and X.dtype not in FLOATS else n
        )
        run_batches(work, range(n), KernelPace(seconds, largest))
