from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView
from bootmix.mcmc._driver.state import Schedule

def mixture_sweeps(
    schedule: Schedule,
    draws: Array,
    n_threads: int,
    data: MatrixView,
    concentration: float,
    prior_mean: Array,
    prior_precision: Array,
    dof: float,
    scale: Array,
    draw_weights: bool,
    draw_means: bool,
    draw_covariances: bool,
    **state: Array,
) -> bool: ...
