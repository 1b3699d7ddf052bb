"""SciPy's statistics, distributions and distances."""

from bootmix._graph.rules.scipy import (  # noqa: F401
    correlations,
    distances,
    distributions,
    mean_tests,
    ranks,
    special_functions,
    summaries,
    sums,
    tables,
)
