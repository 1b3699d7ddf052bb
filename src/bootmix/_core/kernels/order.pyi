from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

def counted_order_statistics(
    ordered: Array,
    order: Array,
    ranks: Array,
    seed: Seed,
    first_unit: int,
    n_units: int,
    part: int,
    n_threads: int,
) -> Array: ...
def spaced_order_statistics(
    ordered: Array,
    ranks: Array,
    seed: Seed,
    first_unit: int,
    n_units: int,
    part: int,
    n_threads: int,
) -> Array: ...
