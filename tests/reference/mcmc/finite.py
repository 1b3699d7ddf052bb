"""A Markov chain on finitely many states."""

import numpy as np

from reference.streams import Stream


def simulate_path(P, state, n_steps, seed):
    for step in range(1, n_steps + 1):
        yield state
        state = np.searchsorted(P[state].cumsum(), Stream(seed, 0, step).uniform(), "right")
