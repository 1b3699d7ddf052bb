from collections.abc import Callable

from bootmix._core.arrays import Array
from bootmix._core.kernels.interpreter import Program

class Paths:
    def __init__(self, d: int, width: int) -> None: ...
    def add(
        self,
        program: Program,
        offsets: Array,
        takes_column: bool,
        n_guards: int,
        parent: int,
        guard: int,
    ) -> None: ...
    def address(self, resolve: Callable[[list[float]], float]) -> int: ...

def follow_paths(
    paths: Paths, points: Array, n_threads: int, n_lanes: int = ...
) -> tuple[Array, Array]: ...
