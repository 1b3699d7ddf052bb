"""Interpolation, integration on grids, polynomials and convolution, in NumPy and SciPy."""

from bootmix._graph.rules.curves import (  # noqa: F401
    convolution,
    grids,
    integrals,
    lines,
    polynomials,
    scattered,
    splines,
)
