from bootmix._core.arrays import Array
from bootmix._core.kernels.interpreter import Program
from bootmix._core.kernels.schemes import Design
from bootmix._core.seeds import Seed

class Draws:
    def __init__(
        self,
        design: Design,
        n_rows: int,
        members: Array | None,
        starts: Array | None,
        position_of: Array | None,
        cell_of: Array | None,
        position_of_cell: Array | None,
        cell_sizes: Array,
        rows_at: int,
        room: int,
        counts_at: int,
        size_at: int,
    ) -> None: ...

def interpret(
    program: Program,
    draws: list[Draws],
    offsets: Array,
    known: Array,
    seed: Seed,
    units: Array,
    n_threads: int,
) -> tuple[Array, Array]: ...
def cell_counts(draws: Draws, seed: Seed, unit: int) -> Array: ...
