from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

def block_potentials(
    source: MatrixView,
    points: Array,
    nearest: Array,
    with_each: Array | None,
    single: bool,
    start: int,
    stop: int,
    n_threads: int,
) -> Array: ...
def block_clusters(
    source: MatrixView,
    origin: Array,
    points: Array,
    norms: Array,
    labels: Array,
    single: bool,
    changes: bool,
    start: int,
    stop: int,
    n_threads: int,
) -> Array: ...
def draw_seeds(
    source: MatrixView, masses: Array, uniforms: Array, k: int, n_trials: int, single: bool
) -> Array | None: ...
def run_lloyd(
    source: MatrixView,
    origin: Array,
    points: Array,
    sums: Array,
    labels: Array,
    single: bool,
    tolerance: float,
    max_iter: int,
) -> int: ...
