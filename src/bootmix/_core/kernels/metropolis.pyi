from collections.abc import Callable
from typing import Any

from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import Adaptation
from bootmix.mcmc._driver.state import Schedule
from bootmix.mcmc._driver.target import Compiled

LANES: int

def metropolis_steps(
    schedule: Schedule,
    draws: Array,
    statistics: Array,
    n_threads: int,
    density: Compiled,
    n_ahead: int,
    on_rows: Callable[[Array], Any],
    refuse: Callable[..., Any],
    draw_proposals: Callable[[int], None] | None,
    log_proposals: Callable[[int, int], tuple[float, float]] | None,
    factor: Array | None,
    mode: Adaptation,
    first_step: int,
    **state: Array,
) -> None: ...
def _call_compiled(density: Compiled, x: Array) -> float: ...
