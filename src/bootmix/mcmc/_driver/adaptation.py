"""Learn a random walk's covariance during warm-up. mcmc/adaptation.pxd tunes its scales."""

from itertools import pairwise
from typing import TypedDict

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.kernels.enums import Adaptation
from bootmix._validation.limits import require_memory
from bootmix.mcmc._driver.chains import ChainRunner
from bootmix.mcmc._driver.state import Sampler
from bootmix.mcmc._driver.target import Target, require_finite

WINDOW_EDGES = np.array([0, 0.15, 0.2, 0.25, 0.35, 0.55, 0.9, 1])  # as shares of the warm-up


class Tuning(TypedDict):
    factor: Array | None  # U, upper-triangular, for moves with the covariance U'U
    mode: Adaptation
    first_step: int  # of this mode


def learn_covariance(runner: ChainRunner, sampler: Sampler, target: Target) -> None:
    """Warm up: find each coordinate's scale, then the covariance in windows that double."""
    state, (n_chains, d) = sampler.state, sampler.state["x"].shape
    require_memory(32 * d**2, f"Learning a covariance in {d} dimensions")
    edges = (runner.n_warmup * WINDOW_EDGES).astype(int).tolist()
    factor, covariance, units = None, np.eye(d), np.ones(d)
    for number, (start, stop) in enumerate(pairwise(edges)):
        mode = Adaptation.SCALING if number else Adaptation.BY_COORDINATE
        sampler.tuning = Tuning(factor=factor, mode=mode, first_step=start)
        window = runner.warm_up(sampler, range(start, stop), max(1, (stop - start) // (100 * d)))
        if number == 0:  # a step of 2.38 conditional standard deviations is accepted at 44%
            steps = _first_steps(state, target)
            units = np.ldexp(1.0, np.frexp(steps)[1])  # which keep the squares in range
            covariance = np.diag((steps / units) ** 2) / 2.38**2
        elif stop < runner.n_warmup and state["accepted"].sum() > 2 * n_chains:
            covariance = _blend(state, covariance, window, units)
        else:
            continue
        overflows = np.where(np.isfinite(covariance.diagonal()), 0, np.inf)
        require_finite("the chains during warm-up", overflows, target.parameters)
        factor = _factor(covariance, units)
        state["scales"], state["accepted"] = 2.38 / np.sqrt(d), 0
    sampler.tuning = Tuning(factor=factor, mode=Adaptation.FROZEN, first_step=0)
    state["accepted"] = 0


def _first_steps(state: Array, target: Target) -> Array:
    """The step for each coordinate. One that has run far from 1 may have much further to go."""
    steps = np.median(state["scales"], axis=0)
    for j in np.flatnonzero((steps < 1e-12) | (steps > 1e12)).tolist():
        step, too_long = steps[j], _is_too_long(state, target, j, steps[j])
        while 1e-300 < step < 1e300 and _is_too_long(state, target, j, step) == too_long:
            step *= 0.25 if too_long else 4
        if 1e-300 < step < 1e300 and not 1e-12 < step / steps[j] < 1e12:
            steps[j] = step
    return steps


@np.errstate(all="ignore")
def _is_too_long(state: Array, target: Target, j: int, step: float) -> bool:
    """Whether, for most chains, the density falls steeply on both sides of coordinate j."""
    move = np.where(np.arange(state["x"].shape[1]) == j, step, 0)
    sides = [target.values(state["x"] + sign * move) for sign in (1, -1)]
    return bool(np.mean(np.fmax(*sides) > state["log_density"] - 2) < 0.5)


@serial_blas()
@np.errstate(over="ignore", invalid="ignore")
def _blend(state: Array, covariance: Array, window: Array, units: Array) -> Array:
    """The window's covariance within chains, with the last as a prior worth 2 d^2 moves."""
    window, d = window / units, len(units)
    centred = (window - window.mean(axis=1, keepdims=True)).reshape(-1, d)
    share = 1 / (1 + 2 * d**2 / state["accepted"].sum())
    last = covariance * min(1, np.median(state["scales"]) ** 2 * d / 2.38**2)
    return share * centred.T @ centred / len(centred) + (1 - share) * last


@serial_blas()
def _factor(covariance: Array, units: Array) -> Array:
    steadied = covariance + 1e-13 * np.diag(covariance.diagonal()) + 1e-300 * np.eye(len(units))
    return np.ascontiguousarray(np.linalg.cholesky(steadied).T * units)
