"""Interpolation, integration on grids and polynomials, in NumPy and SciPy."""

from bootmix._graph.rules.curves import (  # noqa: F401
    grids,
    integrals,
    lines,
    polynomials,
    scattered,
    splines,
)
