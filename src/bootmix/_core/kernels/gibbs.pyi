from collections.abc import Callable

from bootmix._core.arrays import Array
from bootmix.mcmc._driver.state import Schedule
from bootmix.mcmc._driver.target import Compiled

def gibbs_sweeps(
    schedule: Schedule,
    draws: Array,
    n_threads: int,
    blocks: Array,
    members: Array,
    random_scan: bool,
    density: Compiled,
    seeding: int,
    seeding_interval: int,
    call: Callable[[int, int], float] | None,
    **state: Array,
) -> tuple[int, int] | None: ...
