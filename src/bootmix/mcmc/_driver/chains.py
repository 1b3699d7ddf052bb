"""Start a sampler's chains, run them, and make a trace of their draws."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed, draw_seed, is_given, keyed_generator
from bootmix._execution.checkpoint_format import stored_settings
from bootmix._execution.checkpoints import Checkpoint, open_checkpoint
from bootmix._execution.executors import current_pool
from bootmix._execution.jobs import run_resumable
from bootmix._execution.workers import Workers, workers_for
from bootmix._graph.functions.engine import Engine
from bootmix._validation.arrays import finite_array
from bootmix._validation.limits import require_memory
from bootmix._validation.settings import whole_number
from bootmix.mcmc._driver.convergence import FEWEST_DRAWS, NOT_CONVERGED, find_problem
from bootmix.mcmc._driver.segments import ChainSegment
from bootmix.mcmc._driver.state import Sampler
from bootmix.mcmc._driver.target import density_engine
from bootmix.mcmc._trace import Trace


class ChainRunner:
    """One call of a sampler: how many chains take how many steps, where, and from which seed."""

    def __init__(
        self, n_draws: Any, n_chains: Any, n_warmup: Any, thin: Any, progress: bool
    ) -> None:
        self.n_draws = whole_number(n_draws, 1, "`n_draws` must be a positive integer.")
        self.n_chains = whole_number(n_chains, 1, "`n_chains` must be a positive integer.")
        self.n_warmup = whole_number(n_warmup, 0, "`n_warmup` must be a non-negative integer.")
        self.thin = whole_number(thin, 1, "`thin` must be a positive integer.")
        require_memory(1000 * self.n_chains, f"`n_chains={self.n_chains:.6g}`")
        self.progress = progress
        self.settings = {"n_chains": self.n_chains, "n_warmup": self.n_warmup, "thin": self.thin}
        self.checkpoint: Checkpoint | None = None
        self.workers: Workers | None = None
        self.chosen: Engine | None = None

    def allocate(self, blocks: dict[str, tuple[int, ...]], scratch: int = 0) -> None:
        """Make `draws` for blocks of these shapes. Each chain needs `scratch` numbers besides."""
        n_parameters = sum(map(math.prod, blocks.values()))
        if self.n_chains * 250 > self.n_draws:  # which is further from 4 chains of 1,000 draws
            cause = f"`n_chains={self.n_chains:.6g}`, with {self.n_draws:.6g} draws each,"
        else:
            cause = f"`n_draws={self.n_draws:.6g}`, for each of {self.n_chains} chains,"
        require_memory(8 * self.n_chains * ((self.n_draws + 8) * n_parameters + scratch), cause)
        self.blocks, self.draws = blocks, np.empty((self.n_chains, self.n_draws, n_parameters))

    def engine(self, wanted: Any, checkpoint: Any, calls_per_step: int = 1) -> Engine:
        """For the user's density. A run that was begun without recording it goes on that way."""
        n_steps = self.n_chains * (self.n_warmup + self.n_draws * self.thin)
        self.chosen = density_engine(wanted, n_steps * calls_per_step)
        if (stored := stored_settings(checkpoint)) and not stored.get("may_record"):
            self.chosen.why_not_recorded = "the run that it continues was begun there"
        elif self.chosen.wanted != "python":
            self.settings["may_record"] = True
        return self.chosen

    @contextmanager
    def begin(self, function: str, rng: Any, checkpoint: Any, **data: Any) -> Iterator[Seed]:
        """Gives the seed. `data` is what else a checkpoint must have in common with the call."""
        self.seed = draw_seed(rng)
        if checkpoint is None:
            yield self.seed
            return
        shape = self.n_chains, -1, self.draws.shape[2]
        header: dict[str, Any] = {"data": data, "settings": self.settings, "shape": shape}
        header |= {"dtype": np.float64, "seed": self.seed, "own_seed": is_given(rng)}
        with open_checkpoint(checkpoint, function, **header) as self.checkpoint:
            self.seed = self.checkpoint.seed
            yield self.seed

    def run(self, sampler: Sampler, start: int = 0) -> None:
        """Go from step `start` to the end."""
        steps = range(start, self.n_warmup + self.n_draws * self.thin)
        self.run_segment(sampler, self.draws, steps, self.n_warmup, self.thin, is_last=True)

    def run_segment(
        self, sampler: Sampler, draws: Array, steps: range, n_warmup: int, thin: int, is_last: bool
    ) -> None:
        if self.workers is None and (pool := current_pool()):
            self.workers = workers_for(pool, sampler)
        label = ("sampling" if is_last else "warm-up") if self.progress else None
        schedule: Any = {"seed": self.seed, "n_warmup": n_warmup, "thin": thin}
        schedule |= {"start": steps.start, "stop": steps.stop, "first_chain": 0, "first_draw": 0}
        segment = ChainSegment(sampler, draws, steps, schedule, self.workers, is_last, label)
        run_resumable(segment, steps, self.checkpoint, is_first=steps.start == 0)

    def starts(self, x0: Any) -> Array:
        """(chain, parameter), from a start that they share or one each."""
        x = finite_array(x0, "`x0`")
        if x.ndim > 2 or not x.size or (x.ndim == 2 and len(x) != self.n_chains):
            raise ValueError(
                f"`x0` must be a number, a vector, or a row for each of {self.n_chains} chains, "
                f"not shape {x.shape}."
            )
        return np.broadcast_to(x, (self.n_chains, np.atleast_1d(x).shape[-1])).copy()

    def trace(self, sampler: Sampler, accepted: Array | None = None, problem: str = "") -> Trace:
        """Warn of the caller's `problem` or another. `accepted` counts steps after warm-up."""
        rate = np.ones(self.n_chains) if accepted is None else accepted / (self.n_draws * self.thin)
        engine = (self.chosen.name, self.chosen.reason) if self.chosen else ("compiled", None)
        trace = Trace(self.draws, rate, self.blocks, *engine)
        if not problem and self.n_draws >= FEWEST_DRAWS:
            problem = find_problem(trace, sampler, self.thin)
        if problem:
            warnings.warn(f"{NOT_CONVERGED}. {problem}", RuntimeWarning, stacklevel=4)
        return trace


def chain_generators(seed: Seed, n_chains: int) -> list[np.random.Generator]:
    """For a user's functions to draw from."""
    return [keyed_generator(seed, c) for c in range(n_chains)]
