"""SciPy's distributions: tables of the families' formulas, and the methods that use them."""

from bootmix._graph.rules.scipy.distributions import fits, methods, multivariate  # noqa: F401
