from typing import Any

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

SEGMENT_SWEEPS: int

def advance(
    space: Any,
    seed: Seed,
    first_chain: int,
    start: int,
    stop: int,
    n_warmup: int,
    subsets: Array,
    scores: Array,
    sums: Array,
    n_threads: int,
) -> None: ...
