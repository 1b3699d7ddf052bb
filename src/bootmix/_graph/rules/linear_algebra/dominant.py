"""The dominant eigenvalue of a matrix with no negative item: a rate of growth, or R0.

By Perron and Frobenius it is real, and greatest both in modulus and in real part. For any positive
vector v it lies between the least and the greatest of (A v) / v, which proves the result.
"""

from typing import Any

import numpy as np

from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.results import Opaque

SQUARINGS = 16
TOLERANCE = 1e-13


def perron_root(a: Any) -> StandIn:
    require_all(a >= 0, "a matrix has a negative item")
    # The root of A + c I stands clear of the others even where A is periodic, as Leslie's may be.
    power = a / a.sum() + np.eye(len(a)) / len(a) ** 2
    for _ in range(SQUARINGS):
        power = power @ power
        power = power * (1 / power.sum())
    vector = power.sum(axis=1)
    ratios = (a @ vector) / vector
    root = ratios.max()
    require_all(root - ratios.min() <= TOLERANCE * root, "a dominant eigenvalue has not settled")
    return root


class Spectrum(Opaque):
    """Complex eigenvalues, or their moduli or real parts. Only the greatest is known."""

    _outranks_arrays = True

    def __init__(self, a: Any, is_real: bool = False) -> None:
        self._a, self._is_real = a, is_real

    @property
    def real(self) -> "Spectrum":
        return Spectrum(self._a, True)

    def __abs__(self) -> "Spectrum":
        return self.real

    def max(self) -> Any:
        return perron_root(self._a) if self._is_real else Greatest(self._a)

    def _adapted(self, function: Any, recorder: Any) -> Any:
        if function in (np.real, np.absolute):
            return lambda a: self.real
        return (lambda a: self.max()) if function in (np.max, np.amax) else None


class Greatest(Opaque):
    """The greatest eigenvalue, whose type is complex if any other is."""

    _outranks_arrays = True

    def __init__(self, a: Any) -> None:
        self.real = perron_root(a)

    def __abs__(self) -> StandIn:
        return self.real

    def _adapted(self, function: Any, recorder: Any) -> Any:
        return (lambda a: self.real) if function in (np.real, np.absolute) else None
