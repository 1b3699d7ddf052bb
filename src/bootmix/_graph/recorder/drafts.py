"""A fixed array that is kept as the codes of its items, so that a write costs only what it changes."""

from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.recorder.node_arrays import NodeArray, Value, coded, decoded


class Draft:
    """A view of a draft holds a view of its codes, and shares its `clock`, which counts writes."""

    __slots__ = ("_decoded", "_decoded_at", "clock", "codes", "dtype", "ndim")

    def __init__(self, codes: Array, dtype: np.dtype[Any], clock: list[int]) -> None:
        self.codes, self.dtype, self.ndim, self.clock = codes, dtype, codes.ndim, clock
        self._decoded: Any = None
        self._decoded_at = -1

    @property
    def value(self) -> NodeArray:
        if self._decoded_at != self.clock[0]:
            self._decoded, self._decoded_at = decoded(self.codes), self.clock[0]
        return self._decoded

    def write(self, key: Any, codes: Any) -> None:
        self.codes[key] = codes
        self.clock[0] += 1

    def overwrite(self, value: Value) -> None:
        self.write(..., coded(value))
        if isinstance(value, NodeArray):
            self._decoded, self._decoded_at = value, self.clock[0]
