"""Run a search on the compiled form of a user's function, or else on the function itself."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.functions.compiled import NotCompiled
from bootmix._graph.functions.engine import Engine
from bootmix._graph.functions.recording import Call

Height = Callable[[Array], float]
T = TypeVar("T")


def search_engine(noun: str, wanted: str, d: int) -> Engine:
    return Engine(noun, wanted, n_calls=200 + 50 * d * d)  # a rough guess at a search


def run_search(
    search: Callable[[Height], T], engine: Engine, call: Call, in_python: Height, start: Array
) -> T:
    """The highest point and the last are checked, and after a mismatch it is all done again."""
    engine.compile(call, start)
    if compiled := engine.compiled:
        best, highest, last = start, -np.inf, start

        def height(x: Array) -> float:
            nonlocal best, highest, last
            if (value := float(compiled.value(x))) > -np.inf:
                last = x.copy()
                if value > highest:
                    best, highest = last, value
            return value

        try:
            found = search(height)
            compiled.confirm(points := np.array([best, last]), compiled.values(points))
        except NotCompiled as refusal:
            engine.fall_back(refusal)
        else:
            return found
    return search(in_python)
