from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows

def block_products(
    X: Rows, Y: Rows, origin: Array, start: int, stop: int, n_threads: int
) -> Array: ...
def block_factors(
    X: Rows, Y: Rows, origin: Array, intercept: bool, start: int, stop: int, n_threads: int
) -> Array: ...
