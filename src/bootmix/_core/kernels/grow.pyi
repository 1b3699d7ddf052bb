from typing import Any

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

def scratch_words(grower: Any, n_draws: int) -> int: ...
def grow(
    grower: Any, draws: Array, columns: Array, seed: Seed, first_unit: int, scratch: Array
) -> list[tuple[bytes, bytes]]: ...
