"""Libraries' functions, said in terms of operations. Importing a module registers its rules."""

from bootmix._graph.rules import (  # noqa: F401
    arrays,
    curves,
    linear_algebra,
    numpy,
    pandas,
    python,
    scipy,
    signals,
    sklearn,
    solvers,
)
