"""Compiled decision trees: growing them, and predicting with them."""
