"""Compute the diagnostics of many quantities, a few at a time, for all that show or check them."""

import math
from typing import Any

import numpy as np
from scipy import fft
from scipy.special import ndtri

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches

# The kernel's four series are the normal scores, the indicators of the two tails, and the values.
RESULT = np.dtype(
    [(name, float) for name in ("mean", "sd", "rhat")]
    + [(name, float, 4) for name in ("quantiles", "ess", "between")]
)
SECONDS_PER_DRAW = 3e-8
SCRATCH_PER_DRAW = 48  # bytes


def require_draws(x: Array) -> None:
    if x.shape[1] < 4 or not len(x):
        raise ValueError(
            f"`draws` must be (chain, draw) with 4 or more draws, not {x.shape}. Put the chains on "
            "the first axis, or run them for longer."
        )


def diagnose(draws: Array, *parts: str, level: float = 0.95) -> dict[str, Any]:
    """The diagnostics of (chain, draw, ...) draws by name, each with the shape of one draw.

    What belongs to none of the `parts` is NaN. They are "moments" (with the mean's ESS and error),
    "bulk", "tail" (with the interval at `level`) and "rhat".
    """
    require_draws(draws)
    (chains, n), shape = draws.shape[:2], draws.shape[2:]
    x = np.require(draws, np.float64, "A").reshape(chains, n, count := math.prod(shape))
    wanted = {part: part in parts for part in ("moments", "bulk", "tail", "rhat")}
    levels = np.array([0.05, 0.95, (1 - level) / 2, (1 + level) / 2])
    # The normal scores of the ranks 1, 1.5, 2, ... up to the middle one. The rest mirror these.
    ranked = n // 2 * 2 * chains if wanted["bulk"] or wanted["rhat"] else 1
    scores = ndtri((np.arange(ranked) / 2 + 5 / 8) / (ranked + 1 / 4))

    # A batch has a quantity for each thread, or more if they are small, as far as memory allows.
    seconds, scratch = SECONDS_PER_DRAW * chains * n, SCRATCH_PER_DRAW * chains * n
    most = max(thread_count(seconds * count), 2**20 // scratch)
    most = max(1, min(most, count, max(x.nbytes, 2**27) // scratch))
    kernel = kernels.diagnostics
    series = np.empty((most, 4, 2 * chains, n // 2 + kernel.PADDING))
    runs, results = np.empty((most, chains * n, 2)), np.empty(count, RESULT)

    def work(start: int, stop: int) -> None:
        found, threads = results[start:stop], thread_count(seconds * (stop - start))
        own = x[..., start:stop]
        kernel.diagnose(own, wanted, levels, scores, series, runs, found, min(threads, len(found)))
        for place in zip(*np.nonzero(found["ess"] < 0), strict=True):  # it needs distant lags
            covariances = autocovariance(series[place][:, : n // 2], threads).mean(axis=0)
            between = found["between"][place]
            found["ess"][place] = kernel.ess_from_autocovariances(covariances, 2 * chains, between)

    run_batches(work, range(count), KernelPace(seconds, most))
    if wanted["moments"]:
        with np.errstate(all="ignore"):
            for faulty in np.flatnonzero(np.isnan(results["mean"])):  # its mean may be infinite
                results["mean"][faulty] = x[..., faulty].mean()
    bulk, below_low, below_high, of_mean = results["ess"].T
    sd, (low, high) = results["sd"], results["quantiles"].T[2:]
    table = {"mean": results["mean"], "sd": sd, "low": low, "high": high}
    table |= {"mcse": sd / np.sqrt(of_mean), "mean ess": of_mean, "bulk ess": bulk}
    table |= {"tail ess": np.minimum(below_low, below_high), "rhat": results["rhat"]}
    return {name: column.copy().reshape(shape)[()] for name, column in table.items()}


def autocovariance(chains: Array, threads: int = 1) -> Array:
    """At every lag, along the last axis."""
    n = chains.shape[-1]
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(chains - chains.mean(axis=-1, keepdims=True), length, workers=threads)
    return fft.irfft(spectrum.real**2 + spectrum.imag**2, length, workers=threads)[..., :n] / n


def standardised(x: Array, axis: int | None = None) -> tuple[Array, Any]:
    """`x` less its first value, in a unit that keeps its squares in range; and that unit."""
    largest = np.abs(x).max(axis=axis, keepdims=axis is not None)
    unit = np.ldexp(0.5, np.frexp(largest)[1])  # a power of 2, so that dividing is exact
    scaled = x / unit
    return scaled - scaled.take([0], axis), unit
