"""Complex arithmetic as arithmetic on real and imaginary parts, which the interpreter can hold."""

from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT, is_picked
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.recording import graph, refuse, require

COMPLEX = np.dtype(np.complex128)
REAL_PART = ops.Operation("real", lambda z: z.real, "rows")
IMAGINARY_PART = ops.Operation("imag", lambda z: z.imag, "rows")
# It never reaches the interpreter, because whatever leads back to real numbers takes it apart.
PAIR = ops.Operation("complex", lambda real, imaginary: real + 1j * imaginary, "rows")


def paired(real: Node, imaginary: Node) -> Node:
    return graph().make(PAIR, (real, imaginary), COMPLEX)


def _is_data(z: Node) -> bool:
    return z.constant or (is_picked(z) and z.length is not None)


def _parts(z: Node) -> Any:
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
    if ufunc in (np.exp, np.conjugate, np.negative):
        a, b = _parts(z.inputs[0])
        if ufunc is np.exp:
            return [g.multiply(g.apply(np.exp, a), g.apply(wave, b)) for wave in (np.cos, np.sin)]
        return g.apply(ufunc, a), g.apply(np.negative, b)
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
