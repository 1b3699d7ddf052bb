from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

class Mixture:
    def __init__(
        self,
        kind: int,
        anchored: bool,
        weights: Array,
        means: Array,
        covariances: Array,
        factors: Array,
        centres: Array,
        derived: Array,
    ) -> None: ...
    @property
    def anchored(self) -> bool: ...

def prepare_e_step(mixture: Mixture) -> None: ...
def block_moments(
    source: MatrixView,
    mixture: Mixture,
    start: int,
    stop: int,
    n_threads: int,
    labels: Array | None = None,
    responsibilities: Array | None = None,
) -> Array: ...
def m_step(
    mixture: Mixture, counts: Array, first: Array, second: Array, reg_covar: float, repeat: bool
) -> tuple[int, bool]: ...
def run_em(
    sources: list[MatrixView],
    mixtures: list[Mixture],
    last_bounds: Array,
    settings: dict[str, float],
    n_threads: int,
) -> list[tuple[int, Array]]: ...
def predict(
    source: MatrixView,
    mixture: Mixture,
    start: int,
    stop: int,
    n_threads: int,
    labels: Array,
    log_density: Array,
    responsibilities: Array,
    floor: float,
) -> bool: ...
