from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed

def propose(
    points: Array,
    boundary: int,
    weights: Array,
    means: Array,
    whitenings: Array,
    dof: float,
    step_size: float,
    seed: Seed,
    number: int,
    prior: int,
    likelihood: int,
    proposed: Array,
    log_priors: Array,
    log_likelihoods: Array,
    log_mixtures: Array,
    thresholds: Array,
    n_threads: int,
) -> None: ...
def accept(
    points: Array,
    log_priors: Array,
    log_likelihoods: Array,
    proposed: Array,
    new_priors: Array,
    new_likelihoods: Array,
    thresholds: Array,
    power: float,
    floor: float,
) -> tuple[int, int]: ...
def next_rise(log_likelihoods: Array, most: float, share: float) -> float: ...
def greatest_correlation(before: Array, after: Array) -> float: ...
