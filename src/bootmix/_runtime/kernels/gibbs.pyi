from typing import Any

from bootmix._runtime.arrays import Array
from bootmix.mcmc._sampler import Schedule

def advance(sampler: Any, schedule: Schedule, draws: Array, n_threads: int) -> None: ...
