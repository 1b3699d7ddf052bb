from typing import Any

from bootmix._core.arrays import Array
from bootmix.mcmc._driver.sampler import Schedule

def advance(sampler: Any, schedule: Schedule, draws: Array, n_threads: int) -> bool: ...
