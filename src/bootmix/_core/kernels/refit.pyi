from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import RegressionScheme
from bootmix._core.seeds import Seed

def refits(
    tiles: Array,
    n: int,
    groups: Array | None,
    n_groups: int,
    penalty: Array,
    scheme: RegressionScheme,
    seed: Seed,
    first_unit: int,
    n_units: int,
    n_threads: int,
) -> Array: ...
def likelihood_refits(
    tiles: Array,
    n: int,
    groups: Array | None,
    n_groups: int,
    penalty: Array,
    poisson: bool,
    start: Array,
    resampled: bool,
    scheme: RegressionScheme,
    seed: Seed,
    first_unit: int,
    n_units: int,
    n_threads: int,
) -> Array: ...
