"""A user's NumPy function as an expression graph, which a kernel can run."""
