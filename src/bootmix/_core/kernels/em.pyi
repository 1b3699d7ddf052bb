from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

class Mixture:
    anchored: bool
    n_moments: int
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

_Start = tuple[MatrixView, float, Mixture, float]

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
    mixture: Mixture, moments: Array, reg_covar: float, repeat: bool
) -> tuple[int, bool]: ...
def run_em(
    starts: list[_Start], settings: dict[str, float], n_threads: int
) -> list[tuple[int, Array]]: ...
def predict(
    source: MatrixView,
    mixture: Mixture,
    out: Array,
    by_component: bool,
    floor: float,
    start: int,
    stop: int,
    n_threads: int,
) -> bool: ...
