"""Complex arithmetic as arithmetic on real and imaginary parts, which the interpreter can hold."""

from functools import reduce
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT, Graph, is_picked
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.recording import graph, refuse, require

COMPLEX = np.dtype(np.complex128)
REAL_PART = ops.Operation("real", lambda z: z.real, "rows")
IMAGINARY_PART = ops.Operation("imag", lambda z: z.imag, "rows")
# It never reaches the interpreter, because whatever leads back to real numbers takes it apart.
PAIR = ops.Operation("complex", lambda real, imaginary: real + 1j * imaginary, "rows")
# The operations that only move items, and the places of the inputs that hold those.
MOVES: dict[ops.Operation, Any] = {
    ops.WHERE: [1, 2],
    ops.PUT: [0, 2],
    ops.CONCATENATE: range(2**32),
}
MOVES |= {op: [0] for op in (ops.TAKE, ops.SLICE, ops.COMPRESS, ops.EACH, ops.TILED)}
_PARTS: WeakKeyDictionary[Graph, dict[Node, Any]] = WeakKeyDictionary()


def paired(real: Node, imaginary: Node) -> Node:
    return graph().make(PAIR, (real, imaginary), COMPLEX)


def _is_data(z: Node) -> bool:
    return z.constant or (is_picked(z) and z.length is not None)


def _require_off_cut(a: Node, b: Node) -> None:
    """There the sign of a zero would choose the branch."""
    g = graph()
    is_on = g.apply(np.logical_and, g.apply(np.less_equal, a, 0), g.apply(np.equal, b, 0))
    count = g.sum(is_on) if is_on.length else is_on
    require(g.apply(np.equal, count, 0), "a complex number lies on a branch cut")


def _parts(z: Node) -> Any:
    """A loop may use each value twice, so each is taken apart only once."""
    if z not in (found := _PARTS.setdefault(graph(), {})):
        found[z] = _taken_apart(z)
    return found[z]


def _taken_apart(z: Node) -> Any:
    g, ufunc = graph(), z.op.meaning
    if z.dtype.kind != "c":
        return g.cast(z, FLOAT), g.constant(0.0)
    if z.dtype != COMPLEX:
        refuse(f"it computes with values of type {z.dtype}")
    if _is_data(z):
        return [g.make(op, (z,), FLOAT) for op in (REAL_PART, IMAGINARY_PART)]
    if z.op is PAIR:
        return z.inputs
    if z.op in (ops.CAST, ops.FULL):
        return _parts(z.inputs[0])
    if z.op in MOVES:
        halves = [
            [g.full(part, x.length) for part in _parts(x)] if place in MOVES[z.op] else [x, x]
            for place, x in enumerate(z.inputs[:-1] if z.op is ops.CONCATENATE else z.inputs)
        ]
        if z.op is ops.CONCATENATE:
            return [g.concatenate(list(half)) for half in zip(*halves, strict=True)]
        return [g.make(z.op, half, FLOAT, z.parameter) for half in zip(*halves, strict=True)]
    if ufunc in (np.exp, np.conjugate, np.negative):
        a, b = _parts(z.inputs[0])
        if ufunc is np.exp:
            return [g.multiply(g.apply(np.exp, a), g.apply(wave, b)) for wave in (np.cos, np.sin)]
        return g.apply(ufunc, a), g.apply(np.negative, b)
    if ufunc is np.square:
        return _parts(g.multiply(z.inputs[0], z.inputs[0]))
    if ufunc is np.log:
        a, b = _parts(z.inputs[0])
        _require_off_cut(a, b)
        return g.apply(np.log, g.apply(np.hypot, a, b)), g.apply(np.arctan2, b, a)
    if ufunc in (np.power, np.sqrt):
        base, exponent = (*z.inputs, g.constant(0.5))[:2]
        if exponent.constant and not exponent.length and exponent.value in range(1, 9):
            return _parts(reduce(g.multiply, [g.cast(base, COMPLEX)] * int(exponent.value.real)))
        return _parts(g.apply(np.exp, g.multiply(exponent, g.apply(np.log, g.cast(base, COMPLEX)))))
    if ufunc not in (np.add, np.subtract, np.multiply, np.divide):
        refuse(f"it applies `{z.op.name}` to computed complex numbers")
    (a, b), (c, d) = map(_parts, z.inputs)
    if ufunc in (np.add, np.subtract):
        return g.apply(ufunc, a, c), g.apply(ufunc, b, d)
    if z.inputs[1].dtype.kind != "c":
        return g.apply(ufunc, a, c), g.apply(ufunc, b, c)
    if ufunc is np.divide:
        size = g.apply(np.hypot, c, d)
        c, d = (g.divide(g.divide(x, size), size) for x in (c, g.apply(np.negative, d)))
    return g.subtract(g.multiply(a, c), g.multiply(b, d)), g.add(g.multiply(a, d), g.multiply(b, c))


def parts(z: Node) -> list[Node]:
    """Its real and imaginary parts. NumPy has its own rules for those that are not finite."""
    g = graph()
    found = [g.full(part, z.length) for part in _parts(z)]
    if not _is_data(z):
        zero = g.multiply(g.add(*found), 0)
        zero = g.sum(zero) if zero.length else zero
        require(g.apply(np.equal, zero, 0), "a complex number is not finite")
    return found


def real_part(z: Node) -> Node:
    """That of Faddeeva's function is Voigt's profile, above the real axis."""
    if z.op.meaning is not special.wofz or _is_data(z):
        return parts(z)[0]
    g, (x, y) = graph(), parts(z.inputs[0])
    y = y.inputs[0] if y.op is ops.FULL else y
    require(g.apply(np.less, 0, g.min(y) if y.length else y), "`wofz` is not above the real axis")
    return g.multiply(g.apply(special.voigt_profile, x, 0.5**0.5, y), np.pi**0.5)
