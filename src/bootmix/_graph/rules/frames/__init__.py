"""Stand-ins for pandas' objects. They use pandas only once the user's code has loaded it."""

from bootmix._graph.rules.frames import functions, groups, known, methods, selection, summaries

__all__ = ["functions", "groups", "known", "methods", "selection", "summaries"]
