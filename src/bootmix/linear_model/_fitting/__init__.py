"""From the data to the coefficients: checks, changes of units, and the solvers."""
