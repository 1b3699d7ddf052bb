"""Make a trace of what a sampler's checkpoint holds. docs/checkpoints.md describes the file."""

import ast
import math
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._execution.fingerprints import fingerprint
from bootmix.mcmc._trace import Trace, trace_of
from bootmix.mcmc._traces.names import Blocks

# The column of each sampler's stored state that counts its acceptances after warm-up.
ACCEPTED = {"metropolis_hastings": 1, "nuts": 1, "gibbs": 1, "sample_logistic_regression": 0}
ALWAYS_ACCEPT = "sample_linear_regression", "sample_mixture"


def saved_trace(function: str, settings: Any, draws: Array, details: dict[str, Any]) -> Trace:
    """`details` is what else `read_checkpoint` found. A pickle from 0.1.0 has none of it."""
    if function not in (*ACCEPTED, *ALWAYS_ACCEPT, "EnsembleSampler"):
        raise ValueError(
            f"This checkpoint is of `{function}`, which has no chains to make a trace of. What it "
            "has saved is in `draws`."
        )
    if not draws.shape[1]:
        reached, n_warmup = details.get("n_steps", 0), settings.get("n_warmup", 0)
        raise ValueError(
            f"This checkpoint has no draws yet: its chains are at step {reached}, and the first "
            f"{n_warmup} are warm-up. Read it again later."
        )
    draws = draws.astype(np.float64)  # a copy, which may be relabelled
    if not details:
        return Trace(draws, np.full(len(draws), np.nan), {"x": draws.shape[2:]})
    if function == "EnsembleSampler":
        return _of_walkers(draws, settings["blobs"], details["states"])

    layout, checksums = details["layout"], details["checksums"]
    blocks = {name: tuple(shape) for name, shape in layout.get("blocks", {}).items()}
    blocks = blocks or _released_blocks(function, draws.shape[2], checksums)
    rate = _acceptance_rate(function, details, details["n_steps"] - settings["n_warmup"])
    more = {"labels": layout.get("labels")}
    if function in ("metropolis_hastings", "nuts", "gibbs"):
        bounds = {
            k: x if isinstance(x, str) else tuple(x) for k, x in layout.get("bounds", {}).items()
        }
        more["_ending"] = {
            "is_named": "parameter names" in checksums,
            "bounds": bounds,
        }
    names = layout.get("statistics", ())
    trace = trace_of(draws, details["statistics"], names, rate, blocks, **more)
    if function == "sample_mixture":
        from bootmix.mcmc._models.relabel import relabel  # here, since it imports scikit-learn

        fixed = [trace[name][0, 0] for name in blocks if checksums[name] != fingerprint(None)]
        relabel(trace["weights"], trace["means"], trace["covariances"], fixed)
    return trace


def _acceptance_rate(function: str, details: dict[str, Any], n_steps: int) -> Array:
    state = details["states"][-1][1].reshape(len(details["statistics"]), -1)
    if function in ALWAYS_ACCEPT:
        return np.ones(len(state))
    tried = state[:, 0] if function == "gibbs" else np.full(len(state), n_steps)
    return np.divide(state[:, ACCEPTED[function]], tried, out=np.ones(len(state)), where=tried > 0)


def _released_blocks(function: str, width: int, checksums: dict[str, int]) -> Blocks:
    """For a header without a layout, from the arguments whose few values can be tried."""
    if function.endswith("_regression"):
        last = ["intercept"] * (checksums["fit_intercept"] == fingerprint(True))
        last += ["noise_variance"] * (function == "sample_linear_regression")
        return {"coef": (width - len(last),), **dict.fromkeys(last, ())}
    if function == "sample_mixture":
        k = next(k for k in range(1, width) if fingerprint(k) == checksums["n_components"])
        d = math.isqrt(width // k - 1)  # each component has 1 + d + d * d numbers
        return {"weights": (k,), "means": (k, d), "covariances": (k, d, d)}
    return {"x": (width,)}


def _of_walkers(draws: Array, blobs: str | None, states: list[tuple[int, Array]]) -> Trace:
    """Each walker is a chain."""
    fields = [("log_prob", "<f8"), ("accepted", "?"), ("blobs", f"V{_blob_bytes(blobs)}")]
    steps = np.concatenate([np.ndarray((n, len(draws)), fields, state) for n, state in states])
    rate, log_density = steps["accepted"].mean(axis=0), steps["log_prob"].T.copy()
    return Trace(draws, rate, {"x": draws.shape[2:]}, log_density=log_density)


def _blob_bytes(setting: str | None) -> int:
    """From the dtype and the shape of a walker's blobs, such as "float64 (2,)"."""
    if setting is None:
        return 0
    kind, _, shape = setting.rpartition(" (")
    dtype = np.dtype(ast.literal_eval(kind) if kind[0] in "[{" else kind)
    return 0 if dtype.hasobject else dtype.itemsize * math.prod(ast.literal_eval(f"({shape}"))
