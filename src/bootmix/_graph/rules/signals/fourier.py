"""Discrete Fourier transforms of fixed size, as products with known matrices."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import elementwise
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.complex_parts import COMPLEX, paired
from bootmix._graph.rules.arrays.creation import asarray
from bootmix._graph.rules.arrays.rearranging import moved
from bootmix._graph.rules.curves.tables import floats, require_finite

SHORTEST_SPLIT = 96  # a transform of this many items is quicker as two shorter ones
MOST_PRODUCTS = 1_000_000  # beyond which the library's transform is much faster
Parts = tuple[Any, Any]  # real and imaginary, where None is zero


def _turns(m: int, n: int, period: int, sign: int) -> Any:
    return np.exp(sign * 2j * np.pi * (np.outer(range(m), range(n)) % period) / period)


def _times(product: Any, z: Parts, known: Any) -> Parts:
    (a, b), c, d = z, known.real.copy(), known.imag.copy()
    if b is None:
        return product(a, c), product(a, d)
    return product(a, c) - product(b, d), product(a, d) + product(b, c)


def _each(function: Any, z: Parts) -> Any:
    return tuple([None if x is None else function(x) for x in z])


def _of_rows(z: Parts, sign: int) -> Parts:
    """Each row is cut into a table, which is transformed down, turned, and transformed across."""
    count, n = z[0].shape
    p = max(k for k in range(1, math.isqrt(n) + 1) if n % k == 0) if n >= SHORTEST_SPLIT else 1
    if count * n * (p + (q := n // p)) > MOST_PRODUCTS:
        refuse("it takes a large Fourier transform, which the library does faster")
    if p == 1:
        return _times(np.matmul, z, _turns(n, n, n, sign))

    def transposed(m: int, k: int, z: Parts) -> Any:
        return _each(lambda x: x.reshape(count, m, k).swapaxes(1, 2).reshape(-1, m), z)

    z = _times(np.matmul, transposed(p, q, z), _turns(p, p, p, sign))
    z = _times(np.multiply, z, np.tile(_turns(q, p, n, sign), (count, 1)))
    z = _times(np.matmul, transposed(q, p, z), _turns(q, q, q, sign))
    return _each(lambda x: x.reshape(count, n), transposed(p, q, z))


def _resized(n: int, x: Any) -> Any:
    return np.pad(x, [(0, 0), (0, n - x.shape[1])]) if n > x.shape[1] else x[:, :n]


def _mirrored(z: Parts, n: int) -> Parts:
    """The whole spectrum of n real items, from its first half."""
    rows, (a, b) = (
        np.minimum(np.arange(n), n - np.arange(n)),
        _each(partial(_resized, n // 2 + 1), z),
    )
    signs = np.sign(n / 2 - np.arange(n)) * (rows > 0)
    return a[:, rows], None if b is None else b[:, rows] * signs


def _transform(name: str, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    a, is_inverse = asarray(a), name.startswith("i")
    if not a.fixed_shape or is_computed((n, axis)):
        refuse("it takes a Fourier transform of a size that varies")
    if not (a.dtype.kind in "biu" or a.dtype == FLOAT or (a.dtype == COMPLEX and name != "rfft")):
        refuse(f"it takes a Fourier transform of values of type {a.dtype}")
    a = np.moveaxis(a, axis := normalize_axis_index(axis, a.ndim), -1)
    *others, size = a.shape
    n = (2 * size - 2 if name == "irfft" else size) if n is None else unwrap(n).__index__()
    if a.dtype != COMPLEX:
        require_finite(a)
    z = (a.real, a.imag) if a.dtype == COMPLEX else (floats(a), None)
    z = _each(lambda x: x.reshape(-1, size), z)
    z = _mirrored(z, n) if name == "irfft" else _each(partial(_resized, n), z)
    z = _each(
        lambda x: x[:, : n // 2 + 1 if name == "rfft" else n], _of_rows(z, 2 * is_inverse - 1)
    )
    power = {None: is_inverse, "backward": is_inverse, "ortho": 0.5, "forward": not is_inverse}[
        norm
    ]
    z = _each(lambda x: np.moveaxis((x * (1 / n**power)).reshape(*others, -1), -1, axis).copy(), z)
    return z[0] if name == "irfft" else StandIn(elementwise(paired, z[0].value, z[1].value))


def _in_two_axes(name: str, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    names = "ifft" if name.startswith("i") else "fft", name
    steps = list(zip(names, (None, None) if s is None else s, axes, strict=True))
    for one, n, axis in steps if name == "irfft" else steps[::-1]:
        a = _transform(one, a, n, axis, norm)
    return a


for _name in ("fft", "ifft", "rfft", "irfft"):
    rule(f"numpy.fft.{_name}", f"scipy.fft.{_name}")(partial(_transform, _name))
    rule(f"numpy.fft.{_name}2", f"scipy.fft.{_name}2")(partial(_in_two_axes, _name))
for _name in ("fftshift", "ifftshift"):
    rule(f"numpy.fft.{_name}", f"scipy.fft.{_name}")(
        lambda x, axes=None, *, name=_name: moved(getattr(np.fft, name), x, axes)
    )
