VARIANTS: tuple[str, ...]
OPENMP: bool
BOUNDSCHECK: bool
COMPILER: str

def max_threads() -> int: ...
def shares_of_waiting(n_threads: int, least: float) -> list[float]: ...
