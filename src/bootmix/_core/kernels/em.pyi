from collections.abc import Sequence

from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows
from bootmix.mixture._em import Progress, Rules, Run
from bootmix.mixture._parameters import Parameters

def prepare(parameters: Parameters) -> None: ...
def block_moments(
    source: Rows,
    parameters: Parameters,
    start: int,
    stop: int,
    n_threads: int,
    labels: Array | None = None,
    shares: Array | None = None,
) -> Array: ...
def finish_iteration(
    parameters: Parameters, totals: Array, rules: Rules, progress: Progress
) -> Progress: ...
def iterate(
    sources: Sequence[Rows], runs: Sequence[Run], rules: Rules, n_passes: int, n_threads: int
) -> None: ...
def predict(
    source: Rows,
    parameters: Parameters,
    start: int,
    stop: int,
    n_threads: int,
    labels: Array,
    log_density: Array,
    shares: Array,
    floor: float,
) -> bool: ...
