from bootmix._core.arrays import Array
from bootmix._core.kernels.interpreter import Program
from bootmix._core.seeds import Seed

class Design:
    def __init__(
        self,
        n_samples: int,
        n_labels: int,
        reorders: bool,
        ragged: bool,
        still: int,
        total: int,
        cuts: Array,
        homes: Array,
        position_of: Array,
        offset_of: Array,
        members: Array,
        starts: Array,
        bounds: Array,
    ) -> None: ...

def interpret(
    program: Program,
    design: Design,
    rows_at: Array,
    counts_at: Array,
    sizes_at: Array,
    position_of_cell: Array | None,
    seed: Seed,
    units: Array,
    n_threads: int,
) -> tuple[Array, Array]: ...
def rows(
    design: Design, rows_at: Array, width: int, seed: Seed, units: Array, n_threads: int
) -> Array: ...
