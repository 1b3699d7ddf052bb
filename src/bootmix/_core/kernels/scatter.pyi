from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

def block_products(
    X: MatrixView, Y: MatrixView, origin: Array, start: int, stop: int, n_threads: int
) -> Array: ...
def typical(X: MatrixView, counted: Array | None, out: Array) -> None: ...
def add_outer(square: Array, vector: Array, factor: float, ridge: float) -> None: ...
def centre_rows(
    X: MatrixView,
    origin: Array,
    share: float,
    out: Array,
    offset: Array,
    squares: Array,
    n_threads: int,
) -> None: ...
def block_residuals(
    X: MatrixView,
    Y: MatrixView,
    origin: Array,
    coefficients: Array,
    start: int,
    stop: int,
    n_threads: int,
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
