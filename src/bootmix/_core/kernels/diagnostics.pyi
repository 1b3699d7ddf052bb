from bootmix._core.arrays import Array

PADDING: int

def diagnose(
    draws: Array,
    wanted: dict[str, bool],
    levels: Array,
    scores: Array,
    series: Array,
    runs: Array,
    results: Array,
    n_threads: int,
) -> None: ...
def ess_from_autocovariances(covariances: Array, halves: int, between: float) -> float: ...
