"""Forwards to `_fitting.solution`."""

from bootmix.linear_model._fitting.solution import LeastSquaresFit as Solution
from bootmix.linear_model._fitting.solution import WideRidgeFit as WideRidgeSolution

__all__ = ["Solution", "WideRidgeSolution"]
