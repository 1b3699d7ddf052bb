from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows

LANES: int

def block_moments(
    source: Rows,
    start: int,
    stop: int,
    n_threads: int,
    diagonal: bool,
    offsets: Array,
    means: Array,
    centres: Array,
    factors: Array,
) -> Array: ...
def predict(
    source: Rows,
    start: int,
    stop: int,
    n_threads: int,
    diagonal: bool,
    offsets: Array,
    means: Array,
    centres: Array,
    factors: Array,
) -> tuple[Array, Array, Array]: ...
