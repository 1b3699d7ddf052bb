from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

def simulate_path(cumulative: Array, seed: Seed, path: Array, start: int, stop: int) -> None: ...
