from bootmix._runtime.arrays import Array
from bootmix._runtime.seeds import Seed

def simulate(cumulative: Array, seed: Seed, path: Array, start: int, stop: int) -> None: ...
