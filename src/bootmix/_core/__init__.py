"""What every family stands on: the kernels, threads, seeds, results and their stored form."""
