"""What a sampler returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import Summary, figure
from bootmix._core.storage import Stored
from bootmix._validation.arrays import numeric_array
from bootmix._validation.settings import check_confidence_level, whole_number
from bootmix.mcmc._chain_statistics import diagnose
from bootmix.mcmc._traces import names as naming
from bootmix.mcmc._traces.calling import UsersFunction
from bootmix.mcmc._traces.mapping import map_draws
from bootmix.mcmc._traces.to_arviz import inference_data, pointwise_terms


class Expectation(NamedTuple):
    """A posterior mean, and its numerical (Monte Carlo) standard error."""

    estimate: Any
    standard_error: Any


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Stored):
    """The draws that a sampler kept.

    ``trace[name]`` gives a block as (chain, draw, ...), or one parameter by its name, such as
    "coef[2]", or by its label, as in "age" or "coef[age]".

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
        What the user's function gives at each draw, if the sampler has that. From
        `sequential_monte_carlo`, it is the log-likelihood plus the log prior.
    divergences : ndarray of shape (chain,), or None
        From `nuts`, the number of steps after warm-up that diverged.
    sample_stats : dict of ndarrays of shape (chain, draw), or None
        From `nuts`: "diverging", "tree_depth", "n_steps", "energy", "acceptance_rate" and
        "step_size".
    log_evidence, log_evidence_error : float or None
        From `sequential_monte_carlo`, the log of the marginal likelihood and its standard error.
    labels : dict or None
        For any block that is a vector, a list with a label for each item. The regression samplers
        take them from the columns of a DataFrame.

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
    labels: dict[str, list[str]] | None = field(default=None, kw_only=True)
    _ending: dict[str, Any] | None = field(default=None, repr=False)  # for a run to go on from

    def __post_init__(self) -> None:
        if len(shape := np.shape(self.draws)) != 3:
            raise ValueError(f"`draws` must be (chain, draw, parameter), not shape {shape}.")
        if (covered := sum(int(np.prod(block)) for block in self.blocks.values())) != shape[2]:
            raise ValueError(
                f"`blocks` describes {covered} parameters, but `draws` has {shape[2]}. Give each "
                "parameter a place in one block."
            )
        object.__setattr__(self, "draws", np.asanyarray(self.draws))
        object.__setattr__(self, "labels", naming.checked_labels(self.labels, self.blocks))

    def __getitem__(self, name: str) -> Array:
        for block, place in naming.block_places(self.blocks):
            if block == name:
                return self.draws[..., place].reshape(*self.draws.shape[:2], *self.blocks[block])
        if isinstance(name, str) and name in (columns := self._columns()):
            return self.draws[..., columns[name]]
        labelled = f" and the labels {self.labels!r:.200}" * bool(self.labels)
        raise KeyError(f"This trace has the blocks {list(self.blocks)}{labelled}, not {name!r}.")

    def __contains__(self, name: str) -> bool:
        """A bare label does not count, or a column called "intercept" would pass for that block."""
        return name in self.blocks or name in naming.columns_by_name(
            self.blocks, self.labels, False
        )

    def __repr__(self) -> str:
        text = ", ".join(f"{name} {shape}" for name, shape in self.blocks.items())
        if self.log_evidence is not None:
            error = self.log_evidence_error
            text += f"; log evidence {figure(self.log_evidence, error or 0)}"
            text += "" if error is None else f" +/- {error:.2g}"
        return f"Trace({len(self.draws)} chains of {self.draws.shape[1]} draws; {text})"

    @property
    def names(self) -> list[str]:
        """A name for each parameter, such as "means[0, 1]"."""
        return naming.item_names(self.blocks)

    def summary(self, confidence_level: float = 0.95) -> Summary:
        """A printable table of each parameter's posterior, with its diagnostics."""
        level = check_confidence_level(confidence_level)
        found = diagnose(self.draws, "moments", "bulk", "tail", "rhat", level=level)
        del found["mean ess"]
        headings = {end: f"{100 * level:g}% {end}" for end in ("low", "high")}
        columns = {headings.get(name, name): values for name, values in found.items()}
        footer = f"acceptance rate {np.mean(self.acceptance_rate):.2f}"
        if self.divergences is not None:
            count = int(np.sum(self.divergences))
            footer += f", {count} divergence{'s' * (count != 1)}"
        labels = naming.item_labels(self.blocks, self.labels) if self.labels else None
        return Summary(repr(self), self.names, columns, footer, labels=labels)

    def map(
        self,
        f: Callable[..., Any],
        *,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
        vectorized: bool = False,
        engine: str = "auto",
    ) -> Any:
        """A derived quantity or a prediction for each draw.

        Parameters
        ----------
        f : callable
            It is called as the density is: ``f(*args, **parameters, **kwargs)`` if the parameters
            are named, and ``f(x, *args, **kwargs)`` for a vector. It may name only the parameters
            that it needs. If the sampler had no density, `f` is given the blocks that it names,
            or the whole vector if it names none. It returns a number, an array or a dict of them.
        args : tuple
        kwargs : dict, optional
        vectorized : bool, default False
            Whether `f` is called once, on all the draws, which then make the first axis.
        engine : {"auto", "compiled", "python"}, default "auto"
            A function in plain NumPy and SciPy is compiled. Any other, such as one that draws
            random numbers, is called once for each draw, in order. "compiled" raises an error if
            `f` cannot be compiled.

        Returns
        -------
        ndarray of shape (chain, draw, ...), or a dict of those

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.mcmc import nuts
        >>> trace = nuts(lambda a, b: -a**2 - b**2, {"a": 0, "b": 0}, 2000, rng=0)
        >>> trace.map(lambda x, a, b: a + b * x, args=(np.arange(5),)).shape
        (4, 2000, 5)
        """
        return self._map(UsersFunction(f, args, kwargs, "`f`"), vectorized, engine)

    def expectation(
        self,
        h: Callable[..., Any],
        *,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
        vectorized: bool = False,
        engine: str = "auto",
    ) -> Any:
        """The posterior mean of `h`, with its numerical standard error.

        The arguments are those of `map`, but an `h` that names no block is given the vector of all
        the parameters, even if they have names. So is any `h` of one positional argument, unless
        the sampler was started from a dict.

        Returns
        -------
        Expectation, or a dict of them if `h` returns a dict
        """
        values = self._map(UsersFunction(h, args, kwargs, "`h`"), vectorized, engine, True)
        if isinstance(values, dict):
            return {name: _expectation(own) for name, own in values.items()}
        return _expectation(values)

    def discard(self, n: int) -> Self:
        """A trace without the first `n` draws of each chain.

        Its `divergences` count those of the draws that remain. It can be continued as this one can.

        Examples
        --------
        >>> from bootmix.mcmc import metropolis_hastings
        >>> metropolis_hastings(lambda x: -x @ x, 0, 5000, rng=0).discard(1000).thin(10)
        Trace(4 chains of 400 draws; x (1,))
        """
        n = whole_number(n, 0, "`n` must be a non-negative integer.")
        if n >= self.draws.shape[1]:
            raise ValueError(f"`n={n}` leaves none of the {self.draws.shape[1]} draws.")
        return self._cut(slice(n, None))

    def thin(self, k: int) -> Self:
        """A trace of one draw in `k`, beginning with the first. See `discard`."""
        return self._cut(slice(None, None, whole_number(k, 1, "`k` must be a positive integer.")))

    def to_frame(self) -> Any:
        """A pandas DataFrame, indexed by chain and draw, with a column for each parameter.

        One that has a label is headed by it, as in "coef[age]".
        """
        import pandas  # type: ignore[import-untyped]

        n_chains, n_draws, width = self.draws.shape
        levels = [range(n_chains), range(n_draws)]
        index = pandas.MultiIndex.from_product(levels, names=["chain", "draw"])
        rows = self.draws.reshape(len(index), width)
        return pandas.DataFrame(
            rows, index, naming.shown_names(self.blocks, self.labels), copy=True
        )

    def to_arviz(
        self,
        *,
        log_likelihood: Any = None,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
        vectorized: bool = False,
        engine: str = "auto",
    ) -> Any:
        """An InferenceData (ArviZ 0.x) or a DataTree (1.x).

        The blocks are its posterior, and labels are a coordinate such as "coef_label". Its
        `sample_stats` has this trace's, and `log_density` as "lp".

        Parameters
        ----------
        log_likelihood : callable or array of shape (chain, draw, ...), optional
            The log-likelihood of each observation, for ArviZ's `loo` and `compare`. The variable
            is called "y", unless the function returns a dict of such terms.
        args, kwargs, vectorized, engine
            As for `map`, which calls `log_likelihood`.
        """
        lp = {} if self.log_density is None else {"lp": self.log_density}
        groups = {"posterior": {name: self[name] for name in self.blocks}}
        groups["sample_stats"] = lp | (self.sample_stats or {})
        if callable(terms := log_likelihood):
            f = UsersFunction(terms, args, kwargs, "`log_likelihood`")
            terms = self._map(f, vectorized, engine)
        if terms is not None:
            groups["log_likelihood"] = pointwise_terms(terms, self.draws.shape[:2])
        return inference_data(groups, self.labels)

    @property
    def _is_named(self) -> bool | None:
        """Whether the density took the blocks as keywords, if there was one and that is known."""
        return (self._ending or {}).get("is_named")

    def _columns(self) -> dict[str, Any]:
        return naming.columns_by_name(self.blocks, self.labels)

    def _map(
        self, f: UsersFunction, vectorized: bool, engine: str, allow_vector: bool = False
    ) -> Any:
        keywords = f.keywords(self.blocks, self._is_named, allow_vector)
        return map_draws(self.draws, self.blocks, f, keywords, vectorized, engine)

    def _cut(self, kept: slice) -> Self:
        def cut(values: Any) -> Any:
            return None if values is None else np.asarray(values)[:, kept].copy()

        draws, divergences = cut(self.draws), self.divergences
        stats = self.sample_stats and {name: cut(x) for name, x in self.sample_stats.items()}
        if draws.shape != self.draws.shape:
            divergences = stats["diverging"].sum(axis=1) if stats and "diverging" in stats else None
        changes = {"log_density": cut(self.log_density), "divergences": divergences}
        return replace(self, draws=draws, sample_stats=stats, **changes)


def _expectation(values: Array) -> Expectation:
    found = diagnose(numeric_array(values, "`h`'s result"), "moments")
    return Expectation(found["mean"], found["mcse"])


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
