"""Plain NumPy definitions of what each kernel computes."""
