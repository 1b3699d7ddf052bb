from bootmix._core.arrays import Array

def visit_subsets(
    matrix: Array,
    by_size: Array,
    scales: Array,
    power: float,
    offset: float,
    least_rss: float,
    least_pivot: float,
    tolerances: Array | None,
    from_coefficients: Array | None,
    n_free: int,
    start: int,
    stop: int,
    n_best: int,
    peak: float,
    n_threads: int,
) -> tuple[Array, ...]: ...
