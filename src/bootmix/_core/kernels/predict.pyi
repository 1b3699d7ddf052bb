from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

def linear_predictor(
    X: MatrixView, coef: Array, intercept: Array, out: Array, limit: float, n_threads: int
) -> bool: ...
