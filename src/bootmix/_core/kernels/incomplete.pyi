from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows
from bootmix.mixture._incomplete import ByLane

LANES: int

def block_moments(
    source: Rows, by_lane: ByLane, start: int, stop: int, n_threads: int
) -> Array: ...
def describe(source: Rows, by_lane: ByLane, start: int, stop: int, n_threads: int) -> Array: ...
