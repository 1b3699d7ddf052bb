"""Run a function on stand-ins for its arrays, which record what it does as a graph."""
