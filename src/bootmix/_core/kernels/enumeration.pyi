from typing import Any

def search(
    space: Any, start: int, stop: int, n_threads: int, n_best: int = 0, peak: float = 0
) -> Any: ...
