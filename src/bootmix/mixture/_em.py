"""The EM loop, which takes its M-step as a part."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Protocol

import numpy as np

from bootmix._core import kernels
from bootmix._core.kernels.enums import Status
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches
from bootmix._execution.rows import Rows
from bootmix.mixture._e_step import Moments, e_step
from bootmix.mixture._observations import TOO_LARGE, Observations
from bootmix.mixture._parameters import Parameters

MAX_REPEATS = 3  # how often one iteration may take its E-step again, about better centres
NOT_POSITIVE = (
    "Fitting the mixture model failed because some components have ill-defined empirical "
    "covariance (for instance caused by singleton or collapsed samples). Try to decrease the "
    "number of components, increase reg_covar, or scale the input data, and drop constant or "
    "duplicate columns."
)
FAILURES: dict[int, str] = {Status.NOT_POSITIVE: NOT_POSITIVE, Status.NOT_FINITE: TOO_LARGE}


class MStep(Protocol):
    """What a kind of mixture supplies, to share the E-step, the starts and the loop."""

    reg_covar: float

    def __call__(
        self, parameters: Parameters, moments: Moments, may_repeat: bool
    ) -> tuple[Parameters, float | None]:
        """The parameters for the next E-step, and the lower bound that is to converge.

        If `may_repeat`, a bound of None asks for that E-step without counting an iteration.
        """


@dataclass
class MaximumLikelihood:
    """The usual M-step. Its lower bound is the mean log-likelihood."""

    reg_covar: float
    total_weight: float

    def __call__(
        self, parameters: Parameters, moments: Moments, may_repeat: bool
    ) -> tuple[Parameters, float | None]:
        view, (log_likelihood, counts, first, second) = parameters.view(), moments
        status, repeat = kernels.em.m_step(view, counts, first, second, self.reg_covar, may_repeat)
        if status in FAILURES:
            raise ValueError(FAILURES[status])
        parameters.anchored = view.anchored
        return parameters, None if repeat else log_likelihood / self.total_weight


def em_step(
    parameters: Parameters, expect: Callable[[Parameters], Moments], m_step: MStep
) -> tuple[Parameters, float]:
    """One iteration, which takes another pass if the first was centred far from the data."""
    lower_bound, repeats = None, 0
    while lower_bound is None:
        parameters, lower_bound = m_step(parameters, expect(parameters), repeats < MAX_REPEATS)
        repeats += 1
    return parameters, lower_bound


class EMPath:
    """The course of EM from one start: its latest parameters, and its lower bounds so far."""

    def __init__(self, parameters: Parameters, lower_bound: float = -np.inf) -> None:
        self.parameters, self.lower_bound = parameters, float(lower_bound)
        self.lower_bounds: list[float] = []
        self.status: int = Status.RUNNING  # which it stays if it runs out of iterations

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED


def best_path(paths: list[EMPath]) -> EMPath:
    """The one with the highest bound. The first wins among those that differ by rounding alone."""
    best = paths[0]
    for path in paths:
        if path.lower_bound > best.lower_bound + 1e-14 * abs(best.lower_bound):
            best = path
    return best


@dataclass
class EM:
    """Iterates until the lower bound changes by less than `tol`, or `max_iter` times."""

    m_step: MStep
    tol: float
    max_iter: int

    def step(self, data: Observations, path: EMPath) -> None:
        path.parameters, bound = em_step(path.parameters, partial(e_step, data), self.m_step)
        if abs(bound - path.lower_bound) < self.tol:
            path.status = Status.CONVERGED
        path.lower_bound = bound
        path.lower_bounds.append(bound)

    def run(self, data: Observations, paths: list[EMPath]) -> None:
        """Take every path to its end. The compiled loop gives the same bits as this one."""
        seconds = paths[0].parameters.seconds_per_row * data.complete.n + 1e-6
        # Sharing a pass among threads costs about 0.1 ms, so short passes get a thread each.
        small = seconds < (1e-4 if len(paths) == 1 else 2e-3)
        compiled = type(self.m_step) is MaximumLikelihood  # a subclass may take another step
        if compiled and small and not (data.incomplete or data.shards.sharded):
            self.run_compiled(dict.fromkeys(paths, data.complete))
        for path in paths:
            if path.status in FAILURES:
                raise ValueError(FAILURES[path.status])
            while not path.converged and len(path.lower_bounds) < self.max_iter:
                self.step(data, path)

    def run_compiled(self, paths: dict[EMPath, Rows]) -> None:
        """Maximum likelihood with a thread for each new path. One that fails keeps its `status`."""
        assert isinstance(self.m_step, MaximumLikelihood)
        settings = {"reg_covar": self.m_step.reg_covar, "total_weight": self.m_step.total_weight}
        settings |= {"tol": self.tol, "max_repeats": MAX_REPEATS}

        def work(start: int, stop: int) -> None:
            if not (running := [path for path in paths if path.status == Status.RUNNING]):
                return
            views = [path.parameters.view() for path in running]
            outcomes = kernels.em.run_em(
                [paths[path] for path in running],
                views,
                np.array([path.lower_bound for path in running]),
                settings | {"n_iter": stop - start},
                min(thread_count(), len(running)),
            )
            for path, view, (status, bounds) in zip(running, views, outcomes, strict=True):
                path.status, path.parameters.anchored = status, view.anchored
                path.lower_bounds += bounds.tolist()
                path.lower_bound = path.lower_bounds[-1] if len(bounds) else path.lower_bound

        seconds = sum(p.parameters.seconds_per_row * rows.n + 1e-6 for p, rows in paths.items())
        for done in range(0, self.max_iter, 1000):
            if all(path.status != Status.RUNNING for path in paths):
                return
            run_batches(work, range(done, min(done + 1000, self.max_iter)), KernelPace(seconds))

    def run_verbosely(self, data: Observations, path: EMPath, verbose: int, interval: int) -> None:
        """Take one path to its end, printing what scikit-learn prints."""
        began = printed = perf_counter()
        while not path.converged and len(path.lower_bounds) < self.max_iter:
            before = path.lower_bound
            self.step(data, path)
            if len(path.lower_bounds) % interval == 0:
                now, change = perf_counter(), path.lower_bound - before
                detail = f"\t time lapse {now - printed:.5f}s\t ll change {change:.5f}"
                print(f"  Iteration {len(path.lower_bounds)}" + detail * (verbose > 1))
                printed = now
        outcome = "converged" if path.converged else "did not converge"
        detail = f" time lapse {perf_counter() - began:.5f}s\t lower bound {path.lower_bound:.5f}."
        print(f"Initialization {outcome}." + detail * (verbose > 1))
