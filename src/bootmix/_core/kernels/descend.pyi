from typing import Any

from bootmix._core.arrays import Array

def add_predictions(
    trees: list[Any],
    X: Array,
    plain: bool,
    votes: bool,
    skipped: Array | None,
    out: Array,
    n_threads: int,
) -> None: ...
def losses(
    trees: list[Any], X: Array, targets: Array, weights: Array | None, classes: bool, n_threads: int
) -> Array: ...
def pool_leaves(nodes: Array, table: Array) -> None: ...
