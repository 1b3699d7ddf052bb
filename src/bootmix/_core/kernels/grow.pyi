from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

def _scratch_words(n: int, n_draws: int, d: int, width: int, max_depth: int) -> int: ...
def grow_trees(
    sorted_entries: Array,
    targets: Array,
    weights: Array | None,
    width: int,
    limits: dict[str, int],
    criterion: int,
    draws: Array,
    columns: Array,
    seed: Seed,
    first_unit: int,
    scratch: Array,
) -> list[tuple[bytes, bytes, bytes]]: ...
