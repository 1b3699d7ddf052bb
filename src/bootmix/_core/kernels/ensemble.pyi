from collections.abc import Callable
from typing import Any, NoReturn

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix.mcmc._driver.target import Compiled

MOVE_DTYPE: Any

def move_walkers(
    coords: Array,
    log_prob: Array,
    moves: Array,
    seed: Seed,
    first_step: int,
    thin: int,
    density: Compiled,
    on_point: Callable[[Array], Any] | None,
    on_set: Callable[[Array, Array], Any],
    refuse: Callable[[str, Array, float], NoReturn],
    chain: Array,
    log_probs: Array,
    accepted: Array,
    done: Array,
    n_threads: int,
) -> None: ...
