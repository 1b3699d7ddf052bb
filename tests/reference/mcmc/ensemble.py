"""The ensemble sampler's moves."""

import numpy as np

from reference.mcmc.metropolis import accepts
from reference.streams import Stream


def ensemble(log_density, walkers, a, n_steps, seed):
    """The stretch move, with the walkers shuffled into two sets at each step."""
    walkers, (n, d) = walkers.copy(), walkers.shape
    for step in range(n_steps):
        stream, order = Stream(seed, 0, step), [*range(0, n, 2), *range(1, n, 2)]
        stream.uniform()  # chooses among moves
        for i in range(1, n):
            j = stream.below(i + 1)
            order[i], order[j] = order[j], order[i]
        first, second = order[: (n + 1) // 2], order[(n + 1) // 2 :]
        for moving, resting in [(first, second), (second, first)]:
            moves = [
                (
                    walkers[resting[stream.below(len(resting))]],
                    (1 + (a - 1) * stream.uniform()) ** 2 / a,
                )
                for _ in moving
            ]
            for i, (partner, z) in zip(moving, moves, strict=True):
                proposed = partner + z * (walkers[i] - partner)
                gain = log_density(proposed) - log_density(walkers[i])
                if accepts(stream, (d - 1) * np.log(z) + gain):
                    walkers[i] = proposed
        yield walkers.copy()
