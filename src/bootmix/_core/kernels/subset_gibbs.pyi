from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

SEGMENT_SWEEPS: int

def run_sweeps(
    first_chain: int,
    start: int,
    stop: int,
    n_warmup: int,
    subsets: Array,
    scores: Array,
    moments: Array,
    inclusions: Array,
    variances: Array,
    n_threads: int,
    seed: Seed,
    gram: Array,
    by_size: Array,
    scales: Array,
    power: float,
    offset: float,
    least_rss: float,
    least_pivot: float,
    root: Array | None,
    tolerances: Array | None,
    from_coefficients: Array | None,
    max_size: int,
) -> None: ...
