from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows

def block_derivatives(
    source: Rows,
    labels: Array,
    origin: Array,
    coefficients: Array,
    start: int,
    stop: int,
    n_threads: int,
) -> Array: ...
