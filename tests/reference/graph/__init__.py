"""The interpreter of expression graphs."""
