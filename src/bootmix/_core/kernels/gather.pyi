from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

def resamples(sample: Array, seed: Seed, units: Array, part: int, n_threads: int) -> Array: ...
