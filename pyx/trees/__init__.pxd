# Decision trees.
