"""Forwards to `_output.prediction`."""

from bootmix.linear_model._output.prediction import unit_rows

__all__ = ["unit_rows"]
