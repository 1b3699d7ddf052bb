"""Forwards to `_fitting.data`."""

from bootmix.linear_model._fitting.data import FLOATS, encode_classes, new_rows, regression_data

__all__ = ["FLOATS", "encode_classes", "new_rows", "regression_data"]
