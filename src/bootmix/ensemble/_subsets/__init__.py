"""The search over subsets of columns behind `LinearBMA`."""
