from bootmix._core.arrays import Array
from bootmix._core.kernels.matrix import MatrixView

LANES: int

class Groups:
    n_moments: int
    def __init__(
        self,
        diagonal: bool,
        entropic: bool,
        offsets: Array,
        means: Array,
        centres: Array,
        factors: Array,
    ) -> None: ...

def block_moments(
    source: MatrixView, groups: Groups, start: int, stop: int, n_threads: int
) -> Array: ...
def predict(
    source: MatrixView, groups: Groups, start: int, stop: int, n_threads: int
) -> tuple[Array, Array, Array]: ...
