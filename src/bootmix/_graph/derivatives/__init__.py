"""Reverse-mode derivatives of a graph, as more nodes of the same graph."""
