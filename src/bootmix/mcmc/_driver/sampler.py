"""What every sampler is: a state for each chain, and a way to advance it."""

from typing import Any, TypedDict

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed, keyed_generator
from bootmix.mcmc._driver.target import Target


class Schedule(TypedDict):
    """Which steps to take and keep. Cython converts this to the struct of the same name."""

    seed: Seed
    start: int
    stop: int
    n_warmup: int
    thin: int
    first_chain: int
    first_draw: int


class Sampler:
    """Only `state` and `tuning` may change as it runs: a worker's copy is sent just those two."""

    state: Array  # from `new_state`
    tuning: Any = None  # what warm-up has learnt for all of the chains
    seconds: float  # a guess at one step of one chain
    target: Target | None = None  # if the state has the fields "x" and "log_density"
    parallel: bool | None = False  # whether a user's function starts Numba's threads, if known
    resume_interval = 1  # it can stop and resume only at multiples of this many steps

    def advance(self, schedule: Schedule, draws: Array, threads: int) -> None:
        raise NotImplementedError

    def stuck_parameter(self, still: Array, last: Array) -> str:
        """Say which parameter should have moved and did not, if any. A model may hold some fixed.

        `still` marks those that never moved and `last` is the last draw, as (chain, parameter).
        """
        return ""


def chain_generators(seed: Seed, n_chains: int) -> list[np.random.Generator]:
    """For a user's functions to draw from."""
    return [keyed_generator(seed, c) for c in range(n_chains)]
