from collections.abc import Callable

from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

def derivatives(
    X: MatrixView,
    labels: Array | None,
    counts: Array | None,
    origin: Array,
    coef: Array,
    single: bool,
    thread_count: Callable[[float], int],
) -> tuple[float, Array, Array]: ...
def probabilities(logits: Array, out: Array, n_threads: int) -> None: ...
def likeliest(logits: Array, out: Array, n_threads: int) -> None: ...
