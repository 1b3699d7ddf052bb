"""Run a sampler's chains in batches, and look over what they drew."""

import math
import warnings
from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

from bootmix._runtime.arrays import Array, numeric_array, require_memory, whole_number
from bootmix._runtime.batches import KernelPace, run_batches
from bootmix._runtime.seeds import Seed
from bootmix._runtime.threads import thread_count
from bootmix.mcmc._diagnostics import plain_rhat
from bootmix.mcmc._trace import Trace

# A cache line between the chains' rows of state, so that their threads share none.
PADDING = 16


class Schedule(TypedDict):
    start: int
    stop: int
    n_warmup: int
    thin: int


Advance = Callable[[Schedule, Array, int], object]


class Plan:
    """How many chains take how many steps."""

    def __init__(
        self, n_draws: Any, n_chains: Any, n_warmup: Any, thin: Any, progress: bool
    ) -> None:
        self.n_draws = whole_number(n_draws, 1, "`n_draws` must be a positive integer.")
        self.n_chains = whole_number(n_chains, 1, "`n_chains` must be a positive integer.")
        self.n_warmup = whole_number(n_warmup, 0, "`n_warmup` must be a non-negative integer.")
        self.thin = whole_number(thin, 1, "`thin` must be a positive integer.")
        self.progress = progress

    def allocate(self, n_parameters: int) -> Array:
        shape = (self.n_chains, self.n_draws, n_parameters)
        require_memory(8 * math.prod(shape), f"`n_draws={self.n_draws:.6g}`")
        return np.empty(shape)

    def run(
        self, advance: Advance, draws: Array, seconds: float, start: int = 0, granule: int = 1
    ) -> None:
        """Go from step `start` to the end. `seconds` guesses at one step of one chain."""
        steps = range(start, self.n_warmup + self.n_draws * self.thin)
        self.run_steps(
            advance, draws, seconds, steps, self.n_warmup, self.thin, "sampling", granule
        )

    def run_steps(
        self,
        advance: Advance,
        draws: Array,
        seconds: float,
        steps: range,
        n_warmup: int,
        thin: int,
        label: str,
        granule: int = 1,
    ) -> None:
        """Batches are whole multiples of `granule` steps."""
        seconds *= self.n_chains * granule

        def work(start: int, stop: int) -> None:
            first, last = (
                steps.start + start * granule,
                min(steps.start + stop * granule, steps.stop),
            )
            threads = min(self.n_chains, thread_count(seconds * (stop - start)))
            advance(Schedule(start=first, stop=last, n_warmup=n_warmup, thin=thin), draws, threads)

        units = range(-(-len(steps) // granule))
        run_batches(work, units, KernelPace(seconds), label if self.progress else None)

    def starts(self, x0: Any) -> Array:
        """(chain, parameter), from a start that they share or one each."""
        x = numeric_array(x0, "`x0`").astype(np.float64)
        if x.ndim > 2 or not x.size or (x.ndim == 2 and len(x) != self.n_chains):
            raise ValueError(
                f"`x0` must be a number, a vector, or a row for each of {self.n_chains} chains, "
                f"not shape {x.shape}."
            )
        if not np.isfinite(x).all():
            raise ValueError("`x0` contains NaN or infinity.")
        return np.broadcast_to(x, (self.n_chains, np.atleast_1d(x).shape[-1])).copy()

    def trace(
        self, draws: Array, accepted: Array | None, blocks: dict[str, tuple[int, ...]]
    ) -> Trace:
        """Warn of chains that are stuck or disagree. `accepted` counts steps after warm-up."""
        steps = self.n_draws * self.thin
        rate = np.ones(self.n_chains) if accepted is None else accepted / steps
        trace = Trace(draws, rate, blocks)
        if self.n_draws >= 50 and (problem := _problem(trace, self.thin)):
            warnings.warn(problem, RuntimeWarning, stacklevel=4)
        return trace


def _problem(trace: Trace, thin: int) -> str:
    # The full diagnostics can cost more than the sampling; this catches the gross failures.
    some = trace.draws[:, :: max(1, trace.draws.shape[1] // 200)]
    stuck = (trace.acceptance_rate * thin < 0.01) | (some == some[:, :1]).all(axis=(1, 2))
    if stuck.any():
        return (
            f"Chains {np.flatnonzero(stuck).tolist()} are stuck: they moved on under 1% of their "
            "draws. Use a longer warm-up, another start, or another proposal or method."
        )
    half, moved = some.shape[1] // 2, some - some[:1, :1]
    with np.errstate(all="ignore"):
        values = np.nan_to_num(plain_rhat(np.concatenate([moved[:, :half], moved[:, -half:]])))
    if values.max() > 1.1:
        return (
            f"The chains disagree about {trace.names[values.argmax()]}, with R-hat "
            f"{values.max():.3g}. Run them for longer; the posterior may also have several modes."
        )
    return ""


def chain_generators(seed: Seed, n_chains: int) -> list[np.random.Generator]:
    """For a user's functions to draw from."""
    return [np.random.default_rng([seed["low"], seed["high"], c]) for c in range(n_chains)]
