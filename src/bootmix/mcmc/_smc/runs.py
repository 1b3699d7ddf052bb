"""Do the independent runs: here or on an executor, and from or into a checkpoint."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed, keyed_generator
from bootmix._core.threads import thread_count
from bootmix._execution.batches import CachePace, Pace
from bootmix._execution.checkpoint_format import Record
from bootmix._execution.checkpoints import Checkpoint
from bootmix._execution.executors import current_pool, use_executor
from bootmix._execution.jobs import run_job
from bootmix._execution.workers import workers_for
from bootmix._graph.functions.compiled import NotCompiled
from bootmix.mcmc._smc.model import Model, Particles
from bootmix.mcmc._smc.tempering import Outcome, Run, temper

USUAL_SWEEPS = 60  # of a run
N_CHECKED = 8  # points from the prior, and again from a stored run, that a resume evaluates


@dataclass
class Tempering:
    """The job whose unit is a run. Run k draws from the stream (seed, 1, k)."""

    model: Model
    n_particles: int
    seed: Seed

    @property
    def seconds(self) -> float:
        return USUAL_SWEEPS * self.n_particles * (self.model.point_seconds + 2e-7)

    @property
    def pace(self) -> Callable[[], Pace]:
        return partial(CachePace, 1, 1)  # one run at a time

    def compute(self, start: int, stop: int) -> list[Run]:
        streams = (keyed_generator(self.seed, 1, k) for k in range(start, stop))
        return [temper(self.model, self.n_particles, rng) for rng in streams]


@dataclass
class Runs:
    """The `Resumable` work. A record's state has a run's outcome, and then its particles."""

    job: Tempering
    probes: Array  # some draws from the prior, by which a changed model is noticed
    progress: str | None
    done: list[Run] = field(default_factory=list)

    def restore(self, records: list[Record], checkpoint: Checkpoint) -> int:
        n, d = self.job.n_particles, self.job.model.prior.n_free
        for record in records:
            ends = np.cumsum([len(Outcome._fields), n * d, n, n])
            outcome, points, *values, probed = np.split(record.state.copy(), ends)
            self.done.append(Run(Particles(points.reshape(n, d), *values), Outcome(*outcome)))
            if record.start == 0:
                particles = self.done[0].particles
                places = particles.points.argmin(axis=0), particles.points.argmax(axis=0)
                some = particles.take(np.transpose(places).ravel()[: 4 * N_CHECKED])
                stored = np.concatenate([*some[1:], probed])
                again = np.concatenate([*self._values(some.points), *self._values(self.probes)])
                checkpoint.confirm(again, stored, _spread(stored))
        return len(self.done)

    def trial(self) -> tuple[Array, Array]:
        values = np.concatenate(self._values(self.probes))
        return values, _spread(values)

    def run(self, units: range, save: Callable[[Record], None] | None, longest: float) -> None:
        model = self.job.model

        def keep(start: int, stop: int, runs: list[Run]) -> None:
            for number, run in enumerate(runs, start):
                if save:
                    model.confirm(run.particles)
                    save(self._record(number, run))
                self.done.append(run)

        while len(self.done) < units.stop:
            rest = range(len(self.done), units.stop)
            try:
                if model.engine.compiled:
                    with self._side_by_side(len(rest)):
                        run_job(self.job, rest, keep, self.progress, longest)
                    if not save:
                        model.confirm(Particles.joined([run.particles for run in self.done]))
                else:
                    self.share_calls()
                    with use_executor(None):
                        run_job(self.job, rest, keep, self.progress)
            except NotCompiled as refusal:
                model.fall_back(refusal)
                if not save:  # when that happens can depend on the workers, and the answer must not
                    self.done.clear()

    @contextmanager
    def _side_by_side(self, n_runs: int) -> Iterator[None]:
        """Divide the threads among the runs, if the sweeps are short and there is no executor.

        Threads that met after each short sweep would mostly wait, above all on a busy machine.
        """
        model, count = self.job.model, math.gcd(n_runs, thread_count())
        if count == 1 or current_pool() or not model.addresses(self.job.n_particles)[0]:
            yield
            return
        with ThreadPoolExecutor(count) as threads, use_executor(threads):
            try:
                yield
            finally:
                model.is_abandoned = True
                threads.shutdown()
                model.is_abandoned = False

    def share_calls(self) -> None:
        """Let an executor's workers share each sweep's calls of a likelihood in Python."""
        model = self.job.model
        if not (model.engine.compiled or model.workers) and (pool := current_pool()):
            model.workers = workers_for(pool, model)

    def _values(self, points: Array) -> tuple[Array, Array]:
        try:
            return self.job.model.evaluate(points)[1:]
        except NotCompiled as refusal:
            self.job.model.fall_back(refusal)
            return self._values(points)

    def _record(self, number: int, run: Run) -> Record:
        probed = self._values(self.probes) if number == 0 else ()
        state = np.concatenate([run.outcome, *run.particles, *probed], axis=None)
        draws, log_density = on_users_scale(self.job.model, run.particles)
        return Record(0, number, number + 1, np.c_[draws, log_density][None], state)


def on_users_scale(model: Model, particles: Particles) -> tuple[Array, Array]:
    """The draws, and the log of their prior times their likelihood."""
    draws, log_jacobians = model.prior.constrained(particles.points)
    return draws, particles.log_priors - log_jacobians + particles.log_likelihoods


def _spread(log_densities: Array) -> Array:
    """A change that matters is about 1, unless rounding alone is more."""
    return 10 + np.abs(log_densities) / 100
