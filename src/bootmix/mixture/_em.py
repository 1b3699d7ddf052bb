"""The EM loop, which takes its M-step as a part."""

from dataclasses import dataclass
from time import perf_counter
from typing import Protocol, cast

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import Status
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches
from bootmix.mixture._e_step import Moments, Responsibilities, e_step, sums_by_block
from bootmix.mixture._observations import TOO_LARGE, Observations
from bootmix.mixture._parameters import Parameters, Posterior, is_wide

MAX_REPEATS = 3  # how often one iteration may take its E-step again, more exactly
NOT_POSITIVE = (
    "Fitting the mixture model failed because some components have ill-defined empirical "
    "covariance (for instance caused by singleton or collapsed samples). Try to decrease the "
    "number of components, increase reg_covar, or scale the input data. Drop any constant or "
    "duplicate columns too."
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
        view, threads = self.view(parameters), thread_count(parameters.m_step_seconds)
        outcome = kernels.em.m_step(view, moments.flat, self.reg_covar, may_repeat, threads)
        status, repeat, bound = outcome
        if status in FAILURES:
            raise ValueError(FAILURES[status])
        parameters.follow(view)
        return parameters, None if repeat else self.lower_bound(moments, bound)

    def view(self, parameters: Parameters) -> "kernels.em.Mixture":
        return parameters.view()

    def lower_bound(self, moments: Moments, total: float) -> float:
        return moments.log_likelihood


@dataclass
class Variational(MaximumLikelihood):
    """The M-step of variational inference under these priors. Its lower bound is a total."""

    process: bool
    concentration: float
    mean_precision: float
    degrees_of_freedom: float
    mean: Array
    covariance: Array  # flat

    def view(self, parameters: Parameters) -> "kernels.em.Mixture":
        if not parameters.posterior:  # it is a start
            parameters.posterior = Posterior(self.process, np.ones((4, parameters.k)))
        view, numbers = parameters.view(), (self.mean_precision, self.degrees_of_freedom)
        view.set_prior(self.concentration, *numbers, self.mean, self.covariance)
        return view

    def lower_bound(self, moments: Moments, total: float) -> float:
        return total


def em_step(
    data: Observations, parameters: Parameters, m_step: MStep, given: Responsibilities | None = None
) -> tuple[Parameters, float]:
    """One iteration, which takes another pass if the first was centred far from the data."""
    lower_bound, repeats = None, 0
    while lower_bound is None:
        may_repeat = repeats < MAX_REPEATS
        parameters, lower_bound = m_step(parameters, e_step(data, parameters, given), may_repeat)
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


def _seconds(path: EMPath, data: Observations) -> float:
    """A guess at one iteration on one thread."""
    fit = path.parameters
    return fit.seconds_per_row * data.complete.n + fit.m_step_seconds + 1e-6


def _suits_a_thread(path: EMPath, data: Observations) -> bool:
    """Whether the compiled loop, which sums by block, would at every step sum as `e_step` does."""
    fit = path.parameters
    return not (fit.kind == "tied" and is_wide(fit.d)) and sums_by_block(data.complete, fit)


@dataclass
class EM:
    """Iterates until the lower bound changes by less than `tol`, or `max_iter` times."""

    m_step: MStep
    tol: float
    max_iter: int

    def run(self, data: Observations, paths: list[EMPath]) -> None:
        """Take every path to its end. The compiled loop gives the same bits as this one."""
        # Sharing a pass among threads costs about 0.1 ms, so short passes get a thread each.
        small = _seconds(paths[0], data) < (2e-4 if len(paths) == 1 else 2e-3)
        compiled = type(self.m_step) in (MaximumLikelihood, Variational)  # and no other subclass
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
        """Give each new path a thread, if it suits one. One that fails keeps its `status`."""
        for path, data in paths.items():
            if not _suits_a_thread(path, data):
                try:
                    self.run_one(data, path)
                except ValueError as error:
                    path.status = (
                        Status.NOT_FINITE if str(error) == TOO_LARGE else Status.NOT_POSITIVE
                    )
        paths = {path: data for path, data in paths.items() if _suits_a_thread(path, data)}
        view_of = cast(MaximumLikelihood, self.m_step).view
        settings = {"reg_covar": self.m_step.reg_covar, "tol": self.tol, "max_repeats": MAX_REPEATS}
        samples = {path: (data.complete, data.total_weight) for path, data in paths.items()}

        def work(start: int, stop: int) -> None:
            if not (
                views := {p: view_of(p.parameters) for p in paths if p.status == Status.RUNNING}
            ):
                return
            outcomes = kernels.em.run_em(
                [(*samples[path], view, path.lower_bound) for path, view in views.items()],
                settings | {"n_iter": stop - start},
                min(thread_count(), len(views)),
            )
            for (path, view), (status, bounds) in zip(views.items(), outcomes, strict=True):
                path.status = status
                path.parameters.follow(view)
                path.lower_bounds += bounds.tolist()
                path.lower_bound = path.lower_bounds[-1] if len(bounds) else path.lower_bound

        seconds = sum(_seconds(path, data) for path, data in paths.items())
        for done in range(0, self.max_iter, 1000):
            if all(path.status != Status.RUNNING for path in paths):
                return
            run_batches(work, range(done, min(done + 1000, self.max_iter)), KernelPace(seconds))
