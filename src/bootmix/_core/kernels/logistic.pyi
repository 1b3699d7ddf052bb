from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

def block_derivatives(
    X: MatrixView, labels: Array, origin: Array, coef: Array, start: int, stop: int, n_threads: int
) -> Array: ...
def block_poisson_derivatives(
    X: MatrixView, counts: Array, origin: Array, coef: Array, start: int, stop: int, n_threads: int
) -> Array: ...
