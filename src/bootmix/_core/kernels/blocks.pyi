from typing import TypeAlias

from bootmix._core.arrays import Array

Part: TypeAlias = tuple[Array, Array | None, Array | None]

def add_product(
    left: list[Part],
    right: list[Part],
    weights: Array | None,
    out: Array,
    sign: float,
    fresh: bool,
    upper: bool,
    single: bool,
    n_blocks: int,
    n_threads: int,
) -> None: ...
def fill_lower(square: Array, mirror: bool) -> None: ...
def solve_lower(lower: Array, b: Array, n_threads: int) -> None: ...
def solve_vector(upper: Array, b: Array, transposed: bool) -> None: ...
def inverse_norm(upper: Array, scale: Array) -> float: ...
def small_cholesky(square: Array) -> bool: ...
