from typing import Any

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix.mcmc._driver.target import Compiled

def advance(
    coords: Array,
    log_prob: Array,
    moves: Array,
    seed: Seed,
    first_step: int,
    thin: int,
    density: Compiled,
    on_point: Any,
    on_set: Any,
    refuse: Any,
    chain: Array,
    log_probs: Array,
    accepted: Array,
    done: Array,
    n_threads: int,
) -> None: ...
