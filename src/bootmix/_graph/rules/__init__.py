"""Libraries' functions, said in terms of operations. Importing a module registers its rules."""

from bootmix._graph.rules import arithmetic, creation, frames, indexing, python, reductions, sorting

__all__ = ["arithmetic", "creation", "frames", "indexing", "python", "reductions", "sorting"]
