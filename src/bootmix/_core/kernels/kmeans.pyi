from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows

def block_potentials(
    source: Rows, seeds: Array, nearest: Array, keep: bool, start: int, stop: int, n_threads: int
) -> Array: ...
def block_clusters(
    source: Rows,
    origin: Array,
    centres: Array,
    norms: Array,
    labels: Array,
    start: int,
    stop: int,
    n_threads: int,
) -> Array: ...
