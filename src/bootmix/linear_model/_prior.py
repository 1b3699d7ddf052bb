"""Forwards to `_fitting.prior`."""

from bootmix.linear_model._fitting.prior import Prior

__all__ = ["Prior"]
