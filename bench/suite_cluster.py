"""Two MPI ranks of one thread against one process of two, and what a checkpoint costs.

Run as a script, it is one side of the first comparison, and prints its best time.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from harness import Case, Peer, Seconds, seconds, size

import bootmix
from bootmix import mcmc
from bootmix.mixture import GaussianMixture
from bootmix.stats import bootstrap


def long_bootstrap():
    x = np.random.default_rng(0).lognormal(size=size(100_000))
    return partial(bootstrap, (x,), np.mean, n_resamples=100_000, rng=0)


def em(comm=None):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(8, 8))
    X = rng.normal(size=(size(1_000_000), 8)) + centres[rng.integers(8, size=size(1_000_000))]
    start = {"weights_init": np.full(8, 1 / 8), "precisions_init": np.tile(np.eye(8), (8, 1, 1))}
    model = GaussianMixture(8, max_iter=40, tol=0, means_init=centres, **start)
    return partial(model.fit, np.array_split(X, comm.size)[comm.rank] if comm else X, comm=comm)


def main(job, ranks):
    warnings.simplefilter("ignore")
    if ranks == "1":
        call = long_bootstrap() if job == "bootstrap" else em()
        print(min(seconds(call) for _ in "ab"))
        return
    from mpi4py import MPI
    from mpi4py.futures import MPICommExecutor

    if job == "em":
        call = em(MPI.COMM_WORLD)
        best = min(MPI.COMM_WORLD.allreduce(seconds(call), MPI.MAX) for _ in "ab")
        print(best if MPI.COMM_WORLD.rank == 0 else "")
        return
    with MPICommExecutor() as pool, bootmix.use_executor(pool):
        if pool:
            call = long_bootstrap()
            print(min(seconds(call) for _ in "ab"))


def launch(job, n_ranks, threads):
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-n", str(n_ranks)] * (n_ranks > 1)
    command = [*mpiexec, sys.executable, __file__, job, str(n_ranks)]
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    return Seconds(subprocess.check_output(command, env=environment, text=True))


def ranks_against_threads(name, job):
    n = int(os.environ["OMP_NUM_THREADS"])
    ours = partial(launch, job, n + (job == "bootstrap"), 1)  # a pool's first rank only waits
    return Case(name, ours, [Peer("bootmix, threads", partial(launch, job, 1, n), 0.85)])


def saving(name, make_call, target=0.97):
    call = make_call()

    def saved():
        with tempfile.TemporaryDirectory() as folder:
            call(checkpoint=f"{folder}/saved")

    return Case(name, saved, [Peer("bootmix, no checkpoint", call, target)])


def regression(sampler, n_draws):
    X = np.random.default_rng(0).normal(size=(size(5000), 10))
    return partial(sampler, X[:, 1:], X[:, 0] + X[:, 1] > 0, n_draws, rng=0)


def cases():
    yield (
        "ranks: mean, n = 100,000, 100,000 resamples",
        partial(ranks_against_threads, job="bootstrap"),
    )
    yield "ranks: EM, 1M x 8, 8 components, 40 iterations", partial(ranks_against_threads, job="em")
    yield "checkpoint: that bootstrap", partial(saving, make_call=long_bootstrap)
    python = partial(mcmc.metropolis_hastings, lambda x: -x @ x / 2, np.zeros(5), 200_000, rng=0)
    python = partial(python, engine="python")
    yield "checkpoint: Metropolis, Python density", partial(saving, make_call=lambda: python)
    logistic = partial(regression, mcmc.sample_logistic_regression, 100_000)
    yield "checkpoint: logistic, 5,000 x 9", partial(saving, make_call=logistic)
    linear = partial(regression, mcmc.sample_linear_regression, 1_000_000)
    yield (
        "checkpoint: linear Gibbs, 350 MB of draws",
        partial(saving, make_call=linear, target=None),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
