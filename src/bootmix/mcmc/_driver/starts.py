"""Where the chains start: at a vector, at named values, or where those of a trace ended."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._execution.fingerprints import fingerprint
from bootmix._graph.functions.parameters import Parameters, named_point
from bootmix._validation.arrays import finite_array
from bootmix._validation.limits import require_memory
from bootmix._validation.settings import whole_number
from bootmix.mcmc._trace import Trace

USUAL_CHAINS = 4


@dataclass
class Start:
    """`points` has a row for each chain, on the free scale."""

    parameters: Parameters
    points: Array
    is_shared: bool = False
    ending: dict[str, Any] | None = None  # of the same sampler's run, as `ChainRunner` stores it

    @property
    def first_step(self) -> int:
        """The steps go on being numbered, so that the same seed gives new random numbers."""
        return self.ending["n_steps"] if self.ending else 0

    def identity(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """For a checkpoint to compare. Those of plain vectors have only "x0"."""
        parameters, ending = self.parameters, self.ending
        others = {"parameter names": parameters.keywords, "bounds": parameters.declared}
        others |= {"kwargs": kwargs, "the tuning of x0": ending and ending["tuning"]}  # type: ignore[dict-item]
        return {"x0": self.points} | {name: value for name, value in others.items() if value}


def read_start(sampler: str, x0: Any, bounds: Any, n_chains: Any) -> Start:
    n_chains = whole_number(n_chains, 1, "`n_chains` must be a positive integer.")
    require_memory(1000 * n_chains, f"`n_chains={n_chains:.6g}`")
    if isinstance(x0, Trace):
        return _from_trace(sampler, x0, bounds, n_chains)
    if isinstance(x0, Mapping):
        blocks, x = named_point(x0, "x0")
    elif isinstance(x0, list | tuple) and x0 and all(isinstance(one, Mapping) for one in x0):
        blocks, x = _named_rows(x0, n_chains)
    else:
        blocks, x = {}, np.atleast_1d(finite_array(x0, "`x0`"))
        if x.ndim > 2 or not x.size or (x.ndim == 2 and len(x) != n_chains):
            raise ValueError(
                f"`x0` must be a number, a vector, or a row for each of {n_chains} chains, "
                f"not shape {x.shape}."
            )
    require_memory(8 * n_chains * x.shape[-1], f"`n_chains={n_chains:.6g}`")
    parameters = Parameters(blocks or {"x": x.shape[-1:]}, bool(blocks), bounds)
    points = np.broadcast_to(_freed(parameters, x), (n_chains, parameters.n_free)).copy()
    return Start(parameters, points, is_shared=x.ndim == 1)


def _freed(parameters: Parameters, x: Array) -> Array:
    if not parameters.n_free:
        raise ValueError(
            "`bounds` fixes every parameter, so there is nothing to sample. Give at least one "
            "parameter a low bound that is below its high one."
        )
    parameters.require_valid(x, "x0", may_touch=False)
    return parameters.freed(x)


def _named_rows(starts: Any, n_chains: int) -> tuple[dict[str, tuple[int, ...]], Array]:
    if len(starts) != n_chains:
        raise ValueError(f"`x0` must have a dict for each of {n_chains} chains, not {len(starts)}.")
    blocks, rows = named_point(starts[0], "x0")[0], []
    for start in starts:
        if named_point(start, "x0")[0] != blocks:
            raise ValueError("The dicts in `x0` must all have the same names and shapes.")
        rows.append(named_point({name: start[name] for name in blocks}, "x0")[1])
    return blocks, np.array(rows)


def _from_trace(sampler: str, trace: Trace, bounds: Any, n_chains: int) -> Start:
    """Its bounds hold unless others are given. Its tuning suits the same sampler and bounds."""
    if n_chains not in (USUAL_CHAINS, len(trace.draws)):
        raise ValueError(
            f"`x0` is a trace of {len(trace.draws)} chains, but `n_chains={n_chains}`. Pass "
            f"`n_chains={len(trace.draws)}` to continue it."
        )
    ending = trace._ending or {}
    is_vector = list(trace.blocks) == ["x"] and len(trace.blocks["x"]) == 1
    is_named = ending.get("is_named", not is_vector)
    parameters = Parameters(
        trace.blocks, is_named, ending.get("bounds") if bounds is None else bounds
    )
    if "state" in ending and fingerprint(parameters.declared) == fingerprint(ending["bounds"]):
        points = ending["state"]["x"].copy()
        return Start(parameters, points, ending=ending if ending["sampler"] == sampler else None)
    if not trace.draws.size:
        raise ValueError("`x0` is a trace with no draws. Give a starting point instead.")
    x = trace.draws[:, -1] if trace.log_evidence is None else _far_apart(trace.draws)
    return Start(parameters, _freed(parameters, finite_array(x, "`x0`")))


def _far_apart(draws: Array) -> Array:
    """A draw for each chain. If particles lie in several modes, so do these, and R-hat tells."""
    some = draws[:, :: max(1, draws.shape[1] // 50)].reshape(-1, draws.shape[2])
    scaled, chosen = some / (np.ptp(some, axis=0) + 1e-300), [0]
    gaps = np.full(len(some), np.inf)
    while len(chosen) < len(draws):
        gaps = np.minimum(gaps, np.square(scaled - scaled[chosen[-1]]).sum(axis=1))
        chosen.append(int(gaps.argmax()))
    return some[chosen]
