from bootmix._core.arrays import Array

class TreeView:
    def __init__(self, nodes: Array, values: Array, columns: Array) -> None: ...

def add_predictions(
    trees: list[TreeView],
    X: Array,
    first_row: int,
    plain: bool,
    votes: bool,
    skipped: Array | None,
    out: Array,
    n_threads: int,
) -> None: ...
def losses(
    trees: list[TreeView], X: Array, y: Array, weights: Array | None, classes: bool, n_threads: int
) -> Array: ...
def pool_leaves(
    nodes: Array, values: Array, weights: Array, counts: Array, squares: Array
) -> int: ...
