"""SciPy's adaptive solvers, which call a function of the user's, unrolled step by step."""

from bootmix._graph.rules.solvers import initial_values, quadrature, roots  # noqa: F401
