from typing import Any

from bootmix._core.arrays import Array

TILE_ROWS: int
Opcode: Any  # the enums and their members stand once, in the kernel
Space: Any
Verdict: Any

class Program:
    def __init__(
        self,
        instructions: Array,
        constants: Array,
        functions: list[Any],
        outputs: Array,
        scratch_size: int,
    ) -> None: ...

def evaluate(
    program: Program, offsets: Array, widths: Array, points: Array, n_threads: int
) -> tuple[Array, Array]: ...
