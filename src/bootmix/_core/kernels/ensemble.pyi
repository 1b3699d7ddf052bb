from collections.abc import Callable
from typing import Any, NoReturn

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix.mcmc._driver.target import Compiled

MOVE_DTYPE: Any

class Workspace:
    n_done: int
    def __init__(self, moves: Array, roots: Array, n: int, d: int) -> None: ...

def move_walkers(
    work: Workspace,
    coords: Array,
    log_prob: Array,
    seed: Seed,
    first_step: int,
    thin: int,
    density: Compiled,
    on_point: Callable[[Array], Any] | None,
    on_set: Callable[[Array, Array], Array],
    on_move: Callable[[int, int, int], None],
    after_step: Callable[[int], None] | None,
    refuse: Callable[[str, Array, float], NoReturn],
    chain: Array,
    log_probs: Array,
    accepted: Array,
    n_threads: int,
) -> None: ...
