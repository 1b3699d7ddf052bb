from bootmix._runtime.arrays import Array
from bootmix._runtime.seeds import Seed

def resamples(sample: Array, seed: Seed, units: Array, part: int, n_threads: int) -> Array: ...
