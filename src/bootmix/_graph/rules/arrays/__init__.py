"""What every array can do, and the tools that the other rules are written with."""

from bootmix._graph.rules.arrays import (  # noqa: F401
    arithmetic,
    assignment,
    axes,
    complex_parts,
    creation,
    indexing,
    masks,
    pairs,
    reductions,
    results,
    slices,
    terms,
    values,
)
