from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows
from bootmix.mcmc._driver.sampler import Schedule

def mixture_sweeps(
    schedule: Schedule,
    draws: Array,
    n_threads: int,
    data: Rows,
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
