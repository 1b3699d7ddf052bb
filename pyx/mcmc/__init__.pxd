# The Markov chain kernels.
