"""Start a sampler's chains, run them, and make a trace of their draws."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed, draw_seed, is_given, keyed_generator
from bootmix._core.warning import warn
from bootmix._execution.checkpoint_format import stored_settings
from bootmix._execution.checkpoints import Checkpoint, open_checkpoint
from bootmix._execution.executors import current_pool
from bootmix._execution.jobs import run_resumable
from bootmix._execution.workers import Workers, workers_for
from bootmix._graph.functions.engine import Engine
from bootmix._validation.limits import require_memory
from bootmix._validation.settings import whole_number
from bootmix.mcmc._driver.convergence import FEWEST_DRAWS, NOT_CONVERGED, check_range, find_problem
from bootmix.mcmc._driver.segments import ChainSegment
from bootmix.mcmc._driver.state import Kept, Sampler
from bootmix.mcmc._driver.target import density_engine
from bootmix.mcmc._trace import Trace, trace_of


class ChainRunner:
    """One call of a sampler: how many chains take how many steps, where, and from which seed."""

    def __init__(
        self,
        n_draws: Any,
        n_chains: Any,
        n_warmup: Any,
        thin: Any,
        progress: bool,
        first_step: int = 0,
    ) -> None:
        """The steps before `first_step` were taken by an earlier run, and count as warm-up."""
        self.n_draws = whole_number(n_draws, 1, "`n_draws` must be a positive integer.")
        self.n_chains = whole_number(n_chains, 1, "`n_chains` must be a positive integer.")
        self.n_warmup = whole_number(n_warmup, 0, "`n_warmup` must be a non-negative integer.")
        self.first_step, self.n_warmup = first_step, first_step + self.n_warmup
        self.thin = whole_number(thin, 1, "`thin` must be a positive integer.")
        require_memory(1000 * self.n_chains, f"`n_chains={self.n_chains:.6g}`")
        self.progress = progress
        self.settings = {"n_chains": self.n_chains, "n_warmup": self.n_warmup, "thin": self.thin}
        self.checkpoint: Checkpoint | None = None
        self.workers: Workers | None = None
        self.chosen: Engine | None = None
        self.labels: dict[str, list[str]] | None = None  # of some blocks' items

    @property
    def n_steps(self) -> int:
        return self.n_warmup + self.n_draws * self.thin

    def allocate(
        self, blocks: dict[str, tuple[int, ...]], scratch: int = 0, statistics: Sequence[str] = ()
    ) -> None:
        """Make `draws` for blocks of these shapes. Each chain needs `scratch` numbers besides."""
        n_parameters = sum(map(math.prod, blocks.values()))
        if self.n_chains * 250 > self.n_draws:  # which is further from 4 chains of 1,000 draws
            cause = f"`n_chains={self.n_chains:.6g}`, with {self.n_draws:.6g} draws each,"
        else:
            cause = f"`n_draws={self.n_draws:.6g}`, for each of {self.n_chains} chains,"
        width = n_parameters + len(statistics)
        require_memory(8 * self.n_chains * ((self.n_draws + 8) * width + scratch), cause)
        self.blocks, self.draws = blocks, np.empty((self.n_chains, self.n_draws, n_parameters))
        self.statistics = list(statistics)
        self.kept = Kept(self.draws, np.empty((self.n_chains, self.n_draws, len(statistics))))

    def engine(self, wanted: Any, checkpoint: Any, calls_per_step: int = 1) -> Engine:
        """For the user's density. A run that was begun without recording it goes on that way."""
        n_steps = self.n_chains * (self.n_steps - self.first_step)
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
        shape = self.n_chains, -1, self.draws.shape[2] + len(self.statistics)
        header: dict[str, Any] = {"data": data, "settings": self.settings, "shape": shape}
        header |= {"dtype": np.float64, "seed": self.seed, "own_seed": is_given(rng)}
        header["layout"] = {"blocks": self.blocks, "statistics": self.statistics}
        header["layout"] |= {"labels": self.labels} if self.labels else {}
        if "bounds" in data:
            header["layout"]["bounds"] = {name: _as_json(x) for name, x in data["bounds"].items()}
        with open_checkpoint(checkpoint, function, **header) as self.checkpoint:
            self.seed = self.checkpoint.seed
            yield self.seed

    def run(self, sampler: Sampler, start: int = 0) -> None:
        """Go to the end, from step `start` if the warm-up has reached that."""
        steps = range(max(start, self.first_step), self.n_steps)
        self._run_segment(sampler, self.kept, steps, self.n_warmup, self.thin, is_last=True)

    def warm_up(self, sampler: Sampler, steps: range, thin: int) -> Array:
        """Take these steps, and return one in `thin` of them on the free scale."""
        n = max(1, len(steps) // thin)
        window = Kept(*(np.zeros((self.n_chains, n, array.shape[2])) for array in self.kept))
        self._run_segment(sampler, window, steps, steps.start, thin, is_last=False)
        return window.draws[..., : sampler.state["x"].shape[1]]

    def _run_segment(
        self, sampler: Sampler, kept: Kept, steps: range, n_warmup: int, thin: int, is_last: bool
    ) -> None:
        if self.workers is None and (pool := current_pool()):
            self.workers = workers_for(pool, sampler)
        label = ("sampling" if is_last else "warm-up") if self.progress else None
        schedule: Any = {"seed": self.seed, "n_warmup": n_warmup, "thin": thin}
        schedule |= {"start": steps.start, "stop": steps.stop, "first_chain": 0, "first_draw": 0}
        first = self.first_step
        segment = ChainSegment(sampler, kept, steps, first, schedule, self.workers, is_last, label)
        run_resumable(segment, steps, self.checkpoint, is_first=steps.start == first)

    def trace(self, sampler: Sampler, accepted: Array | None = None, problem: str = "") -> Trace:
        """Warn of the caller's `problem` or others. `accepted` counts steps after warm-up."""
        running_off = check_range(self.draws, sampler.parameters) if sampler.parameters else ""
        rate = np.ones(self.n_chains) if accepted is None else accepted / (self.n_draws * self.thin)
        engine = (self.chosen.name, self.chosen.reason) if self.chosen else ("compiled", None)
        more: dict[str, Any] = dict(zip(("engine", "engine_reason"), engine, strict=True))
        if sampler.name:
            more["_ending"] = sampler.ending() | {"n_steps": self.n_steps}
        trace = trace_of(*self.kept, self.statistics, rate, self.blocks, labels=self.labels, **more)
        problems = [problem]
        if self.n_draws >= FEWEST_DRAWS:
            problems = [
                running_off,
                *sampler.problems(trace),
                problem or find_problem(trace, sampler, self.thin),
            ]
        for text in filter(None, problems):
            warn(f"{NOT_CONVERGED}. {text}")
        return trace


def _as_json(bounds: Any) -> Any:
    """A word, or the lows and the highs with None for no bound."""
    if isinstance(bounds, str):
        return bounds
    ends = np.array(bounds).astype(object)
    ends[np.isinf(bounds)] = None
    return ends.tolist()


def chain_generators(seed: Seed, n_chains: int, first_step: int = 0) -> list[np.random.Generator]:
    """For a user's functions to draw from."""
    return [keyed_generator(seed, c, *[first_step] * bool(first_step)) for c in range(n_chains)]
