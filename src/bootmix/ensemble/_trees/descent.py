"""Send the rows of X down compact trees, in batches."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from bootmix._core.arrays import Array
from bootmix._core.kernels import descend
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches
from bootmix.ensemble._trees.grower import float32_rows
from bootmix.ensemble._trees.tree import Tree

FLOATS = np.dtype(np.float64), np.dtype(np.float32)


def is_plain_matrix(X: Any, model: Any) -> bool:
    """Whether X needs no check or conversion beyond the kernel's own."""
    if type(X) is not np.ndarray or X.dtype not in FLOATS or "feature_names_in_" in vars(model):
        return False
    return X.shape[1:] == (model.n_features_in_,) and len(X) > 0


class Descent:
    def __init__(self, trees: list[Tree]) -> None:
        self.trees = trees

    def add_predictions(
        self, members: range, X: Any, out: Array, votes: bool, skipped: Array | None = None
    ) -> None:
        trees, (n, d) = self.trees[members.start : members.stop], X.shape
        for tree in trees:
            if tree.values.shape[1] != out.shape[2] or tree.columns.view("u4").max() >= d:
                raise ValueError("The trees do not match the shape of X and of the targets.")
        all_columns = np.arange(d, dtype=np.int32).tobytes()
        in_order = all(tree.columns.tobytes() == all_columns for tree in trees)
        views, seconds = [tree.view() for tree in trees], 2e-8 * len(trees)
        X = X.tocsr() if issparse(X) else float32_rows(X)

        def work(start: int, stop: int) -> None:
            rows = float32_rows(X[start:stop].toarray()) if issparse(X) else X[start:stop]
            plain = in_order and not np.isnan(rows.min())
            threads = thread_count(seconds * len(rows))
            descend.add_predictions(views, rows, start, plain, votes, skipped, out, threads)

        # A thread's rows share the cache with the tree that they are going down.
        largest = max(256, min(2**14, 2**18 // d)) * thread_count()
        run_batches(work, range(n), KernelPace(seconds, 2**22 // d + 1 if issparse(X) else largest))
