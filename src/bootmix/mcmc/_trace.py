"""What a sampler returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import Summary, indexed
from bootmix._core.storage import Stored
from bootmix._validation.arrays import numeric_array
from bootmix._validation.settings import check_confidence_level
from bootmix.mcmc._chain_statistics import diagnose


class Expectation(NamedTuple):
    """A posterior mean, and its numerical (Monte Carlo) standard error."""

    estimate: Any
    standard_error: Any


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Stored):
    """The draws that a sampler kept. ``trace[name]`` gives a block, as (chain, draw, ...).

    Attributes
    ----------
    draws : ndarray of shape (chain, draw, parameter)
    acceptance_rate : ndarray of shape (chain,)
        After warm-up; 1 for Gibbs steps.
    blocks : dict
        Each block's name and shape, in the order of the parameters, all of which they must cover.
    engine : {"compiled", "python"} or None
        Where the density was evaluated, if that is known.
    engine_reason : str or None
        Why that was in Python.
    log_density : ndarray of shape (chain, draw), or None
        What the user's function gives at each draw, if the sampler has that.
    divergences : ndarray of shape (chain,), or None
        From `nuts`, the number of steps after warm-up that diverged.
    sample_stats : dict of ndarrays of shape (chain, draw), or None
        From `nuts`: "diverging", "tree_depth", "n_steps", "energy", "acceptance_rate" and
        "step_size".
    log_evidence, log_evidence_error : float or None
        From `sequential_monte_carlo`, the log of the marginal likelihood and its standard error.

    Examples
    --------
    >>> from bootmix.mcmc import metropolis_hastings
    >>> trace = metropolis_hastings(lambda x: -x @ x / 2, [0, 0], 5000, rng=0)
    >>> trace
    Trace(4 chains of 5000 draws; x (2,))
    >>> mean, error = trace.expectation(lambda x: x @ x)
    >>> print(abs(mean - 2) < 4 * error)
    True
    """

    _stored = "ending"

    draws: Array
    acceptance_rate: Array
    blocks: dict[str, tuple[int, ...]]
    engine: str | None = None
    engine_reason: str | None = None
    log_density: Array | None = None
    divergences: Array | None = None
    sample_stats: dict[str, Array] | None = None
    log_evidence: float | None = None
    log_evidence_error: float | None = None
    _ending: dict[str, Any] | None = field(default=None, repr=False)  # for a run to go on from

    def __post_init__(self) -> None:
        if len(shape := np.shape(self.draws)) != 3:
            raise ValueError(f"`draws` must be (chain, draw, parameter), not shape {shape}.")
        if (covered := sum(int(np.prod(block)) for block in self.blocks.values())) != shape[2]:
            raise ValueError(
                f"`blocks` describes {covered} parameters, but `draws` has {shape[2]}. Give each "
                "parameter a place in one block."
            )

    def __getitem__(self, name: str) -> Array:
        start = 0
        for block, shape in self.blocks.items():
            if block == name:
                values = self.draws[..., start : start + math.prod(shape)]
                return values.reshape(self.draws.shape[:2] + shape)
            start += math.prod(shape)
        raise KeyError(f"This trace has the blocks {list(self.blocks)}, not {name!r}.")

    def __contains__(self, name: str) -> bool:
        return name in self.blocks

    def __repr__(self) -> str:
        blocks = ", ".join(f"{name} {shape}" for name, shape in self.blocks.items())
        return f"Trace({len(self.draws)} chains of {self.draws.shape[1]} draws; {blocks})"

    @property
    def names(self) -> list[str]:
        """A name for each parameter, such as "means[0, 1]"."""
        return [term for name, shape in self.blocks.items() for term in indexed(name, shape)]

    def summary(self, confidence_level: float = 0.95) -> Summary:
        """A printable table of each parameter's posterior, with its diagnostics."""
        level = check_confidence_level(confidence_level)
        found = diagnose(self.draws, "moments", "bulk", "tail", "rhat", level=level)
        del found["mean ess"]
        headings = {end: f"{100 * level:g}% {end}" for end in ("low", "high")}
        columns = {headings.get(name, name): values for name, values in found.items()}
        footer = f"acceptance rate {self.acceptance_rate.mean():.2f}"
        return Summary(repr(self), self.names, columns, footer)

    def expectation(self, h: Callable[[Array], Any], *, vectorized: bool = False) -> Expectation:
        """The posterior mean of h(parameter vector), with its numerical standard error.

        A `vectorized` h gets all the draws at once, as (draw, parameter).
        """
        rows = self.draws.reshape(-1, self.draws.shape[2]).copy()
        values = numeric_array(h(rows) if vectorized else [h(row) for row in rows], "`h`'s result")
        if (shape := values.shape)[:1] != rows.shape[:1]:
            raise ValueError(f"A vectorized `h` must return a row for each draw, not {shape}.")
        found = diagnose(values.reshape(self.draws.shape[:2] + shape[1:]), "moments")
        return Expectation(found["mean"], found["mcse"])

    def to_arviz(self) -> Any:
        """The blocks as the posterior of an InferenceData (ArviZ 0.x) or a DataTree (1.x)."""
        import arviz

        posterior = {name: self[name] for name in self.blocks}
        if "posterior" in signature(arviz.from_dict).parameters:
            return arviz.from_dict(posterior=posterior)
        return arviz.from_dict({"posterior": posterior})


def trace_of(
    draws: Array, statistics: Array, names: Sequence[str], *fields: Any, **more: Any
) -> Trace:
    """From a sampler's `statistics`, as (chain, draw, name), and the trace's other fields."""
    found = {name: statistics[..., k] for k, name in enumerate(names)}
    if "log_density" in found:
        more["log_density"] = np.ascontiguousarray(found.pop("log_density"))
    if "diverging" in found:  # which counts those of the steps that were thinned out too
        more["divergences"] = found["diverging"].sum(axis=1).astype(int)
        kinds = {"diverging": bool, "tree_depth": int, "n_steps": int}
        more["sample_stats"] = {name: x.astype(kinds.get(name, float)) for name, x in found.items()}
    return Trace(draws, *fields, **more)
