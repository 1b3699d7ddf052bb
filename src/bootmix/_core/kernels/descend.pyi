from typing import Any

from bootmix._core.arrays import Array

class TreeView:
    arrays: tuple[Array, Array]
    n_nodes: int
    width: int
    last_column: int
    def __init__(self, nodes: Array, values: Array, counts: Array | None = None) -> None: ...

def add_predictions(
    trees: list[TreeView],
    X: Any,
    first_row: int,
    tiles: Array,
    votes: bool,
    skipped: Array | None,
    sums: Array,
    chosen: Array | None = None,
) -> bool: ...
def apply(trees: list[TreeView], X: Any, first_row: int, tiles: Array, leaves: Array) -> bool: ...
def impurity_decreases(
    nodes: Array, values: Array, weights: Array, entropy: bool, out: Array
) -> None: ...
def losses(
    trees: list[TreeView], X: Array, y: Array, weights: Array | None, classes: bool, n_threads: int
) -> Array: ...
def pool_leaves(
    nodes: Array,
    values: Array,
    weights: Array,
    counts: Array,
    squares: Array,
    poisson: bool = False,
) -> int: ...
