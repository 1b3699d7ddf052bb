from bootmix._core.arrays import Array
from bootmix.mcmc._driver.state import Schedule

def linear_steps(
    schedule: Schedule,
    draws: Array,
    n_threads: int,
    origin: Array,
    basis: Array,
    singular: Array,
    targets: Array,
    prior: Array,
    leftover: float,
    shape: float,
    scale: float,
    y_unit: float,
    **state: Array,
) -> None: ...
def logistic_steps(
    schedule: Schedule,
    draws: Array,
    n_threads: int,
    origin: Array,
    basis: Array,
    tiles: Array,
    n_rows: int,
    penalty: Array,
    half_sums: Array,
    dof: float,
    reflection: float,
    version: int,
    **state: Array,
) -> None: ...
