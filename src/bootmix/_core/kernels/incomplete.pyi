from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

LANES: int

def block_moments(
    source: MatrixView,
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
    source: MatrixView,
    start: int,
    stop: int,
    n_threads: int,
    diagonal: bool,
    offsets: Array,
    means: Array,
    centres: Array,
    factors: Array,
) -> tuple[Array, Array, Array]: ...
