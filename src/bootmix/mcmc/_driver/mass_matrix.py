"""Plan the warm-up of the No-U-Turn sampler, and learn the correlations of its mass matrix.

Like nutpie, it uses the gradients at the draws as well as the draws. For a Gaussian, the map that
gives both the same covariance whitens it exactly, so far fewer draws are needed than for their
covariance alone. Each chain tunes its scales in that way inside mcmc/nuts.pyx.
"""

from itertools import pairwise
from typing import TypedDict

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._validation.limits import require_memory
from bootmix.mcmc._driver.chains import ChainRunner
from bootmix.mcmc._driver.gradient_target import GradientTarget
from bootmix.mcmc._driver.state import Sampler

MASS_MATRICES = "diagonal", "dense", "low_rank"
FIRST_WINDOW, GROWTH = 4, 1.5
LAST_SHARE = 0.15  # of the warm-up, which tunes the step size alone
POOLED_EDGES = np.array([0.1, 0.2, 0.35, 0.55, 1 - LAST_SHARE])  # as shares of the warm-up
LEAST_RATIO = 2  # of variances along an axis, for "low_rank" to keep it
LOW_RANK_DRAWS = 400
RIDGE = 1e-9


class Tuning(TypedDict):
    n_tuned: int  # the steps that tune the step size
    window_ends: Array
    axes: Array  # with `stretches`, the struct Metric of mcmc/hamiltonian.pxd
    stretches: Array


def diagonal_tuning(n_tuned: int, window_ends: list[int]) -> Tuning:
    ends = np.array(window_ends, np.int64)
    return Tuning(n_tuned=n_tuned, window_ends=ends, axes=np.empty((0, 8)), stretches=np.empty(0))


def growing_windows(stop: int) -> list[int]:
    """The ends of windows that fill the steps before `stop`. The last takes what is left over."""
    ends, length = [0], float(FIRST_WINDOW)
    while ends[-1] + (1 + GROWTH) * length <= stop:
        ends.append(ends[-1] + int(length))
        length *= GROWTH
    return ends[1:] + [stop] * (stop >= FIRST_WINDOW)


def learn_mass_matrix(
    runner: ChainRunner, sampler: Sampler, target: GradientTarget, kind: str
) -> int:
    """Do as much of the warm-up as needs all of the chains together, and return the next step."""
    n, (n_chains, d) = runner.n_warmup, sampler.state["x"].shape
    edges = (n * POOLED_EDGES).astype(int).tolist()
    if kind == "diagonal" or d == 1 or edges[0] < FIRST_WINDOW:
        sampler.tuning = diagonal_tuning(n, growing_windows(min(edges[-1], max(n - 20, n // 2))))
        return 0
    wanted = LOW_RANK_DRAWS if kind == "low_rank" else max(2000, 20 * d)
    rank = min(d, 2 * wanted, 2 * n * n_chains)
    require_memory(8 * rank * (10 * rank + 4 * d), f"A {kind} mass matrix in {d} dimensions")
    sampler.tuning = diagonal_tuning(n, growing_windows(edges[0]))
    runner.warm_up(sampler, range(edges[0]), edges[0])
    for start, stop in pairwise(edges):
        thin = min(-(-n_chains * (stop - start) // wanted), (stop - start) // 2)
        draws = runner.warm_up(sampler, range(start, stop), thin)
        slopes = target.gradients(draws.reshape(-1, d)).reshape(draws.shape)
        if found := _whitening(draws, slopes, LEAST_RATIO if kind == "low_rank" else 1):
            sampler.state["scales"], sampler.tuning["axes"], sampler.tuning["stretches"] = found
            sampler.state["step_size"] = 0.25, 0, 0, 0, 0
    return int(edges[-1])


@serial_blas()
@np.errstate(all="ignore")
def _whitening(draws: Array, slopes: Array, least_ratio: float) -> tuple[Array, ...] | None:
    """The scales, axes and stretches, from (chain, draw, parameter). None if a chain ran off."""
    x, g = ((a - a.mean(axis=1, keepdims=True)).reshape(-1, a.shape[2]) for a in (draws, slopes))
    of_x, of_g = (np.hypot.reduce(np.abs(a), axis=0) for a in (x, g))
    scales = np.where(of_g > 0, np.sqrt(of_x) / np.sqrt(of_g), of_x / np.sqrt(len(x)))
    x, g = x / scales, g * scales
    if not (np.isfinite(x).all() and np.isfinite(g).all()):
        return None
    d = x.shape[1]
    basis = np.eye(d) if d <= 2 * len(x) else np.linalg.qr(np.vstack([x, g]).T)[0]
    ridge = RIDGE * len(x) * np.eye(basis.shape[1])
    of_x, of_g = (a.T @ a + ridge for a in (x @ basis, g @ basis))
    # The covariance S solves S of_g S = of_x.
    root, inverse_root = _powers(of_g, 0.5, -0.5)
    variances, axes = np.linalg.eigh(
        inverse_root @ _powers(root @ of_x @ root, 0.5)[0] @ inverse_root
    )
    kept = np.abs(np.log(variances)) > np.log(least_ratio) + 1e-3
    padded = np.zeros((kept.sum(), -(-d // 8) * 8))
    padded[:, :d] = (basis @ axes[:, kept]).T
    return scales, padded, np.sqrt(variances[kept]) - 1


def _powers(matrix: Array, *exponents: float) -> list[Array]:
    values, axes = np.linalg.eigh(matrix)
    values = np.maximum(values, 1e-16 * values[-1])
    return [axes * values**exponent @ axes.T for exponent in exponents]
