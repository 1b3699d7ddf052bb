from bootmix._core.arrays import Array

MOST_COMPONENTS: int

def fit_mixtures(
    points: Array, log_weights: Array, edges: Array, most: int, n_forced: int, n_threads: int
) -> tuple[Array, Array, Array]: ...
