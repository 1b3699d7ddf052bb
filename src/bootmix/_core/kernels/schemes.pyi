from typing import Any

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

def positions(scheme: Any, seed: Seed, units: Array, n_threads: int) -> Array: ...
def weights(scheme: Any, seed: Seed, units: Array, n_threads: int) -> Array: ...
def block_sums(
    scheme: Any, running: Array, seed: Seed, first_unit: int, n_units: int, n_threads: int
) -> Array: ...
def reductions(
    scheme: Any,
    terms: Array,
    questions: list[tuple[Any, Array]],
    seed: Seed,
    first_unit: int,
    n_units: int,
    n_threads: int,
) -> Array: ...
