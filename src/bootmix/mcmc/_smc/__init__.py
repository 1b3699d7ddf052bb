"""Sequential Monte Carlo: the prior, the model, one run, and the runs together."""
