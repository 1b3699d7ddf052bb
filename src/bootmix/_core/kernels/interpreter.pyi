from enum import IntEnum
from typing import Any

from bootmix._core.arrays import Array

TILE_ROWS: int
LANES: int

class Link(IntEnum):
    LINK_END = ...

class Program:
    def __init__(
        self,
        instructions: Array,
        numbers: Array,
        columns: list[Array],
        functions: list[Any],
        outputs: Array,
        scratch_size: int,
        most_lanes: int,
    ) -> None: ...

def evaluate(
    program: Program, offsets: Array, widths: Array, points: Array, n_threads: int
) -> tuple[Array, Array]: ...
