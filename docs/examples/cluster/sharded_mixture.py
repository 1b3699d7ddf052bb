"""Fit one mixture to rows that are spread over the ranks."""

import numpy as np
from mpi4py import MPI

from bootmix.mixture import GaussianMixture

comm = MPI.COMM_WORLD
# In a real job each rank reads its own file. Here each has only one of the two components.
X = np.random.default_rng(comm.rank).normal(5 * (comm.rank % 2), size=(100_000, 4))
model = GaussianMixture(2, random_state=0).fit(X, comm=comm)
if comm.rank == 0:
    print("means:", np.sort(model.means_[:, 0]).round().astype(int))
