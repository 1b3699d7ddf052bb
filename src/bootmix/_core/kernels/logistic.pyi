from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

def block_derivatives(
    source: MatrixView,
    labels: Array,
    origin: Array,
    coefficients: Array,
    start: int,
    stop: int,
    n_threads: int,
) -> Array: ...
