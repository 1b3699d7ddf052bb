from collections.abc import Callable

from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

def moments(
    X: MatrixView,
    labels: Array | None,
    counts: Array | None,
    origin: Array,
    coef: Array,
    single: bool,
    thread_count: Callable[[float], int],
) -> tuple[float, Array, Array, Array, Array]: ...
def minimise(
    X: MatrixView,
    labels: Array | None,
    counts: Array | None,
    origin: Array,
    coef: Array,
    loss: float,
    variances: Array,
    gradient: Array,
    began_single: bool,
    strengths: Array,
    intercept: bool,
    mean: Array,
    scales: Array,
    rest: Array,
    axes: Array,
    axis_variances: Array,
    axis_strengths: Array,
    decrement_goal: float,
    relative_goal: float,
    slope_goal: float,
    rounding: float,
    max_iter: int,
    memory: int,
    single: bool,
    thread_count: Callable[[float], int],
) -> tuple[Array, float, Array, float, float, int]: ...
