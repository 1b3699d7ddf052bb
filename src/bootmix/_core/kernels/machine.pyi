VARIANTS: tuple[str, ...]
OPENMP: bool
BOUNDSCHECK: bool
COMPILER: str

def max_threads() -> int: ...
