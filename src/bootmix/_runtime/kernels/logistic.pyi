from bootmix._runtime.arrays import Array
from bootmix._runtime.rows import Rows

def block_derivatives(
    source: Rows,
    labels: Array,
    origin: Array,
    coefficients: Array,
    start: int,
    stop: int,
    n_threads: int,
) -> Array: ...
