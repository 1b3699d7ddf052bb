from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

BLOCK_ROWS: int
GROUP_UNITS: int

def resampled_sums(
    columns: Array,
    centres: Array,
    factors: Array,
    seed: Seed,
    first_unit: int,
    n_units: int,
    part: int,
    n_threads: int,
) -> Array: ...
def sums_of_data_sets(
    columns: Array,
    centres: Array,
    factors: Array,
    seeds: Array,
    first_unit: int,
    n_units: int,
    part: int,
    n_threads: int,
) -> Array: ...
def summed_rows(n: int, seed: Seed, unit: int, part: int) -> Array: ...
