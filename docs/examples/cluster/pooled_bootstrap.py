"""Spread a bootstrap over a pool of ranks, and resume it if the job is run again."""

import numpy as np
from mpi4py.futures import MPIPoolExecutor

import bootmix
from bootmix.stats import bootstrap

if __name__ == "__main__":
    x = np.random.default_rng(0).lognormal(size=100_000)
    with MPIPoolExecutor() as pool, bootmix.use_executor(pool):
        result = bootstrap((x,), np.mean, checkpoint="mean.checkpoint")
    print(f"standard error: {result.standard_error:.3f}")
