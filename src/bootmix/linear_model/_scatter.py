"""Forwards to `_fitting.scatter`."""

from bootmix.linear_model._fitting.scatter import Scatter, reduce_rows

__all__ = ["Scatter", "reduce_rows"]
