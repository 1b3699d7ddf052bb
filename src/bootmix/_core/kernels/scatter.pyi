from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

def block_products(
    X: MatrixView, Y: MatrixView, origin: Array, start: int, stop: int, n_threads: int
) -> Array: ...
def block_factors(
    X: MatrixView,
    Y: MatrixView,
    origin: Array,
    intercept: bool,
    start: int,
    stop: int,
    n_threads: int,
) -> Array: ...
