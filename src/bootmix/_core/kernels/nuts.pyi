from collections.abc import Callable

from bootmix._core.arrays import Array
from bootmix.mcmc._driver.state import Schedule

MOST_DEPTH: int

def nuts_steps(
    schedule: Schedule,
    draws: Array,
    statistics: Array,
    n_threads: int,
    recorded: int,
    in_python: Callable[[list[float], float], tuple[float, Array]],
    between_signals: int,
    target_acceptance: float,
    max_depth: int,
    n_tuned: int,
    window_ends: Array,
    axes: Array,
    stretches: Array,
    **state: Array,
) -> None: ...
