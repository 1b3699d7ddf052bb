"""The EM loop, which takes its M-step as a part."""

from dataclasses import dataclass
from time import perf_counter
from typing import Protocol

import numpy as np

from bootmix._core import kernels
from bootmix._core.kernels.enums import Status
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches
from bootmix.mixture._e_step import Moments, Responsibilities, e_step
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

    def __call__(
        self, parameters: Parameters, moments: Moments, may_repeat: bool
    ) -> tuple[Parameters, float | None]:
        view, flat = parameters.view(), np.concatenate(moments, axis=None)
        status, repeat = kernels.em.m_step(view, flat, self.reg_covar, may_repeat)
        if status in FAILURES:
            raise ValueError(FAILURES[status])
        parameters.anchored = view.anchored
        return parameters, None if repeat else moments.log_likelihood


def em_step(
    data: Observations, parameters: Parameters, m_step: MStep, given: Responsibilities | None = None
) -> tuple[Parameters, float]:
    """One iteration, which takes another pass if the first was centred far from the data."""
    lower_bound, repeats = None, 0
    while lower_bound is None:
        moments = e_step(data, parameters, given)
        parameters, lower_bound = m_step(parameters, moments, repeats < MAX_REPEATS)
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

    def run(self, data: Observations, paths: list[EMPath]) -> None:
        """Take every path to its end. The compiled loop gives the same bits as this one."""
        seconds = paths[0].parameters.seconds_per_row * data.complete.n + 1e-6
        # Sharing a pass among threads costs about 0.1 ms, so short passes get a thread each.
        small = seconds < (1e-4 if len(paths) == 1 else 2e-3)
        compiled = type(self.m_step) is MaximumLikelihood  # a subclass may take another step
        if compiled and small and not (data.incomplete or data.shards.sharded):
            self.run_compiled(dict.fromkeys(paths, data))
        for path in paths:
            if path.status in FAILURES:
                raise ValueError(FAILURES[path.status])
            self.run_one(data, path)

    def run_one(self, data: Observations, path: EMPath, verbose: int = 0, every: int = 1) -> None:
        """Take one path to its end. If `verbose`, print as scikit-learn does, `every` few steps."""
        began = printed = perf_counter()
        while not path.converged and len(path.lower_bounds) < self.max_iter:
            path.parameters, bound = em_step(data, path.parameters, self.m_step)
            change, path.lower_bound = bound - path.lower_bound, bound
            path.lower_bounds.append(bound)
            if abs(change) < self.tol:
                path.status = Status.CONVERGED
            if verbose and len(path.lower_bounds) % every == 0:
                detail = f"\t time lapse {perf_counter() - printed:.5f}s\t ll change {change:.5f}"
                print(f"  Iteration {len(path.lower_bounds)}" + detail * (verbose > 1))
                printed = perf_counter()
        if verbose:
            outcome = "converged" if path.converged else "did not converge"
            detail = f" time lapse {perf_counter() - began:.5f}s\t lower bound {bound:.5f}."
            print(f"Initialization {outcome}." + detail * (verbose > 1))

    def run_compiled(self, paths: dict[EMPath, Observations]) -> None:
        """Maximum likelihood with a thread for each new path. One that fails keeps its `status`."""
        settings = {"reg_covar": self.m_step.reg_covar, "tol": self.tol, "max_repeats": MAX_REPEATS}
        samples = {path: (data.complete, data.total_weight) for path, data in paths.items()}

        def work(start: int, stop: int) -> None:
            if not (views := {p: p.parameters.view() for p in paths if p.status == Status.RUNNING}):
                return
            outcomes = kernels.em.run_em(
                [(*samples[path], view, path.lower_bound) for path, view in views.items()],
                settings | {"n_iter": stop - start},
                min(thread_count(), len(views)),
            )
            for (path, view), (status, bounds) in zip(views.items(), outcomes, strict=True):
                path.status, path.parameters.anchored = status, view.anchored
                path.lower_bounds += bounds.tolist()
                path.lower_bound = path.lower_bounds[-1] if len(bounds) else path.lower_bound

        seconds = sum(p.parameters.seconds_per_row * paths[p].complete.n + 1e-6 for p in paths)
        for done in range(0, self.max_iter, 1000):
            if all(path.status != Status.RUNNING for path in paths):
                return
            run_batches(work, range(done, min(done + 1000, self.max_iter)), KernelPace(seconds))
