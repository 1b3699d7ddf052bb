"""Python's built-in functions, and those of its standard library."""

from bootmix._graph.rules.python import (  # noqa: F401
    callbacks,
    containers,
    counters,
    functions,
)
