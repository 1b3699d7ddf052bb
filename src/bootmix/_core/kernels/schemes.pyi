from typing import Any

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

DrawKind: Any  # the enums and their members stand once, in the kernel
RankKind: Any

class Design:
    def __init__(self, kind: int, part: int, edges: Array, length: float) -> None: ...

class RankReduction:
    def __init__(
        self, kind: int, level: float, ordered: Array, order: Array, positives: Array
    ) -> None: ...

def positions(design: Design, seed: Seed, units: Array, n_threads: int) -> Array: ...
def weights(design: Design, seed: Seed, units: Array, n_threads: int) -> Array: ...
def block_sums(
    design: Design, running: Array, seed: Seed, first_unit: int, n_units: int, n_threads: int
) -> Array: ...
def reductions(
    design: Design,
    terms: Array,
    ranked: list[RankReduction],
    seed: Seed,
    first_unit: int,
    n_units: int,
    n_threads: int,
) -> Array: ...
