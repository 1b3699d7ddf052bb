from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

FEWEST_WIDE: int

class Mixture:
    anchored: bool
    single: bool
    thorough: bool
    n_moments: int
    def __init__(
        self,
        kind: int,
        anchored: bool,
        may_be_single: bool,
        single: bool,
        thorough: bool,
        weights: Array,
        means: Array,
        covariances: Array,
        factors: Array,
        centres: Array,
        derived: Array,
    ) -> None: ...
    def set_posterior(self, process: bool, table: Array) -> None: ...
    def set_prior(
        self,
        concentration: float,
        mean_precision: float,
        degrees_of_freedom: float,
        mean: Array,
        covariance: Array,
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
    kept: Array | None = None,
) -> Array: ...
def add_scatters(
    source: MatrixView,
    mixture: Mixture,
    shares: Array,
    second: Array,
    start: int,
    stop: int,
    n_threads: int,
) -> None: ...
def m_step(
    mixture: Mixture, moments: Array, reg_covar: float, may_repeat: bool, n_threads: int
) -> tuple[int, bool, float]: ...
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
) -> int: ...
