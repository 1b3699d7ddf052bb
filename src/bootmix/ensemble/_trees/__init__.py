"""Compiled decision trees: growing them, and predicting with them."""

from bootmix.ensemble._trees.tree import Tree as Tree  # where the pickles of 0.1.0 look for it
