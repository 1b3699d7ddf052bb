from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

def statistic_terms(
    scores: Array,
    loadings: Array,
    webb: bool,
    seed: Seed,
    first_unit: int,
    n_units: int,
    n_threads: int,
) -> Array: ...
