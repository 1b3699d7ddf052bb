"""A correlated normal pair, compiled. It is a module so that workers can import it."""

import numba


@numba.njit
def log_density(x, rho):
    return rho * x[0] * x[1] - (x[0] ** 2 + x[1] ** 2) / 2


@numba.njit
def first(x, rng, rho):
    return rng.normal(rho * x[1], 1.0)
