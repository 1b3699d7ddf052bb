from collections.abc import Callable

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

def grow_trees(
    X: Array,
    ranks: Array | None,
    higher: Array | None,
    sorted_lists: Array | None,
    levels: Array,
    any_missing: bool,
    methods: dict[str, int],
    targets: Array,
    weights: Array | None,
    width: int,
    two_classes: bool,
    balanced: bool,
    criterion: int,
    limits: dict[str, float],
    draws: Array,
    columns: Array,
    seed: Seed,
    first_unit: int,
    scratch_of: Callable[[int, int], Array],
    n_threads: int,
) -> list[tuple[Array, Array, Array, Array, Array] | None]: ...
