from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

def block_potentials(
    source: MatrixView,
    seeds: Array,
    nearest: Array,
    keep: bool,
    start: int,
    stop: int,
    n_threads: int,
) -> Array: ...
def block_clusters(
    source: MatrixView,
    origin: Array,
    centres: Array,
    norms: Array,
    labels: Array,
    start: int,
    stop: int,
    n_threads: int,
) -> Array: ...
