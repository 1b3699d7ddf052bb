"""The EM loop: threads share the rows of one run or, on small data, take a run each."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TypedDict

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import Status
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches
from bootmix._execution.rows import Rows
from bootmix.mixture._incomplete import Data, incomplete_moments
from bootmix.mixture._parameters import Parameters

TOO_LARGE = "X has values so large that their squares overflow. Scale the input data."
NOT_POSITIVE = (
    "Fitting the mixture model failed because some components have ill-defined empirical "
    "covariance (for instance caused by singleton or collapsed samples). Try to decrease the "
    "number of components, increase reg_covar, or scale the input data, and drop constant or "
    "duplicate columns."
)


class Rules(TypedDict):
    reg_covar: float
    tol: float
    total_weight: float
    max_iter: int


class Progress(TypedDict):
    status: int
    n_iter: int
    retries: int
    lower_bound: float


class Run:
    """EM from one start."""

    def __init__(self, parameters: Parameters, lower_bound: float = -np.inf) -> None:
        self.parameters = parameters
        self.progress = Progress(status=0, n_iter=0, retries=0, lower_bound=lower_bound)
        self.lower_bounds: list[float] = []

    @property
    def running(self) -> bool:
        return self.progress["status"] == Status.RUNNING

    @property
    def converged(self) -> bool:
        return self.progress["status"] == Status.CONVERGED

    def step(self, moments: Callable[[Parameters], Array], rules: Rules) -> None:
        """One iteration, which takes a second pass if the first was centred far from the data."""
        while self.running and self.progress["n_iter"] == len(self.lower_bounds):
            totals = moments(self.parameters)
            self.progress = kernels.em.finish_iteration(
                self.parameters, totals, rules, self.progress
            )
        self.raise_if_failed()
        self.lower_bounds.append(np.float64(self.progress["lower_bound"]))

    def raise_if_failed(self) -> None:
        if self.progress["status"] == Status.NOT_POSITIVE:
            raise ValueError(NOT_POSITIVE)
        if self.progress["status"] == Status.NOT_FINITE:
            raise ValueError(TOO_LARGE)


def best_run(runs: list[Run]) -> Run:
    """The first wins among runs that differ by rounding alone."""
    best = runs[0]
    for run in runs:
        bound = best.progress["lower_bound"]
        best = run if run.progress["lower_bound"] > bound + 1e-14 * abs(bound) else best
    return best


def expected_moments(data: Data, parameters: Parameters) -> Array:
    """The E-step."""
    if data.any_missing and parameters.kind == "tied":
        parameters.anchored = False  # incomplete rows keep their second moments by component
    kernel = partial(kernels.em.block_moments, data.complete, parameters)
    totals = data.complete.sum(kernel, parameters.moments_size, parameters.seconds_per_row)
    if data.incomplete:
        totals += incomplete_moments(data.incomplete, parameters)
    return data.shards.sum(totals)


def run_all(data: Data, runs: list[Run], rules: Rules) -> None:
    """Take every run to its end. Both ways give the same bits."""
    seconds = runs[0].parameters.seconds_per_row * data.complete.n + 1e-6
    # Sharing a pass among threads costs about 0.1 ms, so it must be longer to beat a run each.
    small = seconds < (1e-4 if len(runs) == 1 else 2e-3)
    if data.incomplete or data.shards.sharded or not small:
        for run in runs:
            while run.running:
                run.step(partial(expected_moments, data), rules)
        return

    run_side_by_side(dict.fromkeys(runs, data.complete), rules)
    for run in runs:
        run.raise_if_failed()


def run_side_by_side(runs: dict[Run, Rows], rules: Rules) -> None:
    """A thread for each run, on its own rows. One that fails only stops."""

    def work(start: int, stop: int) -> None:
        if running := [run for run in runs if run.running]:
            threads = min(thread_count(), len(running))
            kernels.em.iterate([runs[r] for r in running], running, rules, stop - start, threads)

    seconds = sum(run.parameters.seconds_per_row * rows.n + 1e-6 for run, rows in runs.items())
    while any(run.running for run in runs):
        run_batches(work, range(min(rules["max_iter"], 1000)), KernelPace(seconds))


def run_aloud(number: int, run: Run, data: Data, rules: Rules, verbose: int, interval: int) -> None:
    """Take one run to its end, printing what scikit-learn prints."""
    print(f"Initialization {number}")
    if not rules["max_iter"]:
        return
    began = printed = perf_counter()
    while run.running:
        before = run.progress["lower_bound"]
        run.step(partial(expected_moments, data), rules)
        if run.progress["n_iter"] % interval == 0:
            now, change = perf_counter(), run.progress["lower_bound"] - before
            detail = f"\t time lapse {now - printed:.5f}s\t ll change {change:.5f}"
            print(f"  Iteration {run.progress['n_iter']}" + detail * (verbose > 1))
            printed = now
    outcome = "converged" if run.converged else "did not converge"
    detail = f" time lapse {perf_counter() - began:.5f}s\t lower bound {run.lower_bounds[-1]:.5f}."
    print(f"Initialization {outcome}." + detail * (verbose > 1))
