"""Stand-ins for pandas' objects. They use pandas only once the user's code has loaded it."""

from bootmix._graph.rules.pandas import (  # noqa: F401
    columns,
    functions,
    groups,
    known,
    methods,
    objects,
    operators,
    selection,
    summaries,
    windows,
)
