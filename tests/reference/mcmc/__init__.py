"""Twins of the kernels in pyx/mcmc/. Given a `seed`, they draw the kernels' random numbers."""
