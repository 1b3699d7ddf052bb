"""What a sampler returns."""

import inspect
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
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._traces import names as naming
from bootmix.mcmc._traces.calling import UsersFunction
from bootmix.mcmc._traces.mapping import map_draws
from bootmix.mcmc._traces.to_arviz import inference_data, pointwise_terms


@with_shared_text
class Expectation(NamedTuple):
    """A posterior mean with its Monte Carlo standard error, as `Trace.expectation` returns it.

    It is a named tuple, so it unpacks as ``estimate, standard_error``.

    Parameters
    ----------
    estimate : float or ndarray
        The mean of the function over all the draws.
    standard_error : float or ndarray
        The error in `estimate` that comes from having only finitely many draws. It shrinks with a
        longer run, unlike the posterior's standard deviation.

    Attributes
    ----------
    estimate, standard_error : float or ndarray
        The two values, as given.

    Examples
    --------
    {example_trace}
    >>> found = trace.expectation(lambda a, b: a + b)
    >>> print(found.estimate.round(), found.standard_error < 0.1)
    3.0 True
    """

    estimate: Any
    standard_error: Any


@dataclass(frozen=True, eq=False, repr=False)
@with_shared_text
class Trace(Stored):
    """The draws that a sampler kept, with methods to summarise and transform them.

    The draws are divided into named blocks, each a number or an array. ``trace[name]`` gives a
    block, with shape (chain, draw, ...). It also gives one parameter by its name, such as
    "coef[2]", or by its label, as in "age" or "coef[age]".

    The samplers make a trace for you. Each parameter below is also a read-only attribute.

    Parameters
    ----------
    draws : ndarray of shape (chain, draw, parameter)
        The kept draws, with the blocks flattened and side by side.
    acceptance_rate : ndarray of shape (chain,)
        The share of each chain's proposals that were accepted after warm-up. It is 1 for Gibbs
        steps.
    blocks : dict
        Each block's name and shape, in the order of the parameters. The blocks must cover all the
        parameters.
    engine : {"compiled", "python"}, optional
        Where the density was evaluated, if that is known.
    engine_reason : str, optional
        Why the density ran in Python, if it did.
    log_density : ndarray of shape (chain, draw), optional
        What your function gives at each draw, if the sampler has that. From
        `sequential_monte_carlo`, it is the log-likelihood plus the log prior.
    divergences : ndarray of shape (chain,), optional
        From `nuts`, the number of steps after warm-up that diverged.
    sample_stats : dict of ndarrays of shape (chain, draw), optional
        From `nuts`, the arrays "diverging", "tree_depth", "n_steps", "energy", "acceptance_rate"
        and "step_size".
    log_evidence : float, optional
        From `sequential_monte_carlo`, the log of the marginal likelihood.
    log_evidence_error : float, optional
        The standard error of `log_evidence`.
    labels : dict, optional
        For any block that is a vector, a list with a label for each item. The regression samplers
        take them from the columns of a DataFrame.

    Attributes
    ----------
    names : list of str
        A name for each parameter, such as "means[0, 1]".

    Examples
    --------
    {example_trace}
    >>> trace
    Trace(4 chains of 5000 draws; a (), b ())
    >>> print(trace["b"].shape, trace["b"].mean().round())
    (4, 5000) 2.0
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
    _ending: dict[str, Any] | None = field(default=None, kw_only=True)  # for a run to go on from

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

    @with_shared_text
    def summary(self, confidence_level: float = 0.95) -> Summary:
        """Tabulate each parameter's posterior, with its diagnostics.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The posterior probability within each equal-tailed interval.

        Returns
        -------
        Summary
            A printable table with a row for each parameter. It gives the mean, standard deviation,
            interval, Monte Carlo error, effective sample sizes and R-hat.

        Examples
        --------
        {example_trace}
        >>> print(trace.summary(0.9))
        Trace(4 chains of 5000 draws; a (), b ())
        ...90% low...90% high...
        acceptance rate ...
        """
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

    @with_shared_text
    def map(
        self,
        f: Callable[..., Any],
        *,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
        vectorized: bool = False,
        engine: str = "auto",
    ) -> Any:
        """Compute a derived quantity or a prediction for each draw.

        Parameters
        ----------
        f : callable
            It is called as the density is: ``f(*args, **parameters, **kwargs)`` if the parameters
            are named, and ``f(x, *args, **kwargs)`` for a vector. It may name only the parameters
            that it needs. If the sampler had no density, `f` is given the blocks that it names, or
            the whole vector if it names none. It returns a number, an array or a dict of them.
        {map_options}

        Returns
        -------
        ndarray of shape (chain, draw, ...), or dict
            The value of `f` at each draw. If `f` returns a dict, this is a dict of such arrays.

        Examples
        --------
        {example_trace}
        >>> import numpy as np
        >>> trace.map(lambda x, a, b: a + b * x, args=(np.arange(5),)).shape
        (4, 5000, 5)
        """
        return self._map(UsersFunction(f, args, kwargs, "`f`"), vectorized, engine)

    @with_shared_text
    def expectation(
        self,
        h: Callable[..., Any],
        *,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
        vectorized: bool = False,
        engine: str = "auto",
    ) -> Any:
        """Estimate the posterior mean of a function, with its Monte Carlo standard error.

        Parameters
        ----------
        h : callable
            A function of the parameters that returns a number, an array or a dict of them. It is
            called as ``h(*args, **parameters, **kwargs)``, with the blocks that it names. An `h`
            that names no block is called as ``h(x, *args, **kwargs)``, with the vector of all the
            parameters. So is any `h` of one positional argument, unless the sampler was started
            from a dict.
        {map_options}

        Returns
        -------
        Expectation or dict
            The estimate and its standard error. If `h` returns a dict, this is a dict of them.

        Examples
        --------
        {example_trace}
        >>> mean, error = trace.expectation(lambda a, b: a * b)
        >>> print(abs(mean - 2) < 4 * error)
        True
        """
        values = self._map(UsersFunction(h, args, kwargs, "`h`"), vectorized, engine, True)
        if isinstance(values, dict):
            return {name: _expectation(own) for name, own in values.items()}
        return _expectation(values)

    @with_shared_text
    def discard(self, n: int) -> Self:
        """Leave out the first draws of each chain.

        Parameters
        ----------
        n : int
            The number of draws to leave out. At least one must remain.

        Returns
        -------
        Trace
            A new trace, whose `divergences` count those of the draws that remain. A sampler can
            continue it just as it can this one.

        Examples
        --------
        {example_trace}
        >>> trace.discard(1000).draws.shape
        (4, 4000, 2)
        """
        n = whole_number(n, 0, "`n` must be a non-negative integer.")
        if n >= self.draws.shape[1]:
            raise ValueError(
                f"`n={n}` leaves none of the {self.draws.shape[1]} draws. Discard fewer, or run "
                "for longer."
            )
        return self._cut(slice(n, None))

    @with_shared_text
    def thin(self, k: int) -> Self:
        """Keep one draw in `k` from each chain, beginning with the first.

        Parameters
        ----------
        k : int
            The spacing of the draws to keep.

        Returns
        -------
        Trace
            A new trace, whose `divergences` count those of the draws that remain. A sampler can
            continue it just as it can this one.

        Examples
        --------
        {example_trace}
        >>> trace.thin(10).draws.shape
        (4, 500, 2)
        """
        return self._cut(slice(None, None, whole_number(k, 1, "`k` must be a positive integer.")))

    @with_shared_text
    def to_frame(self) -> Any:
        """Copy the draws into a pandas DataFrame.

        Returns
        -------
        pandas.DataFrame
            It is indexed by chain and draw, and has a column for each parameter. A parameter that
            has a label is headed by it, as in "coef[age]".

        Examples
        --------
        {example_trace}
        >>> frame = trace.to_frame()
        >>> frame.shape, list(frame.columns)
        ((20000, 2), ['a', 'b'])
        """
        import pandas  # type: ignore[import-untyped]

        n_chains, n_draws, width = self.draws.shape
        levels = [range(n_chains), range(n_draws)]
        index = pandas.MultiIndex.from_product(levels, names=["chain", "draw"])
        rows = self.draws.reshape(len(index), width)
        return pandas.DataFrame(
            rows, index, naming.shown_names(self.blocks, self.labels), copy=True
        )

    @with_shared_text
    def to_arviz(
        self,
        *,
        log_likelihood: Any = None,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
        vectorized: bool = False,
        engine: str = "auto",
    ) -> Any:
        """Convert the trace for ArviZ's plots and model comparisons.

        Parameters
        ----------
        log_likelihood : callable or array_like of shape (chain, draw, ...), optional
            The log-likelihood of each observation, for ArviZ's `loo` and `compare`. A function is
            called for each draw, as in `map`, and the other arguments apply to it. The variable is
            called "y", unless the function returns a dict of such terms.
        {map_options}

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            The first with ArviZ 0.x, and the second with 1.x. The blocks are its posterior, and
            labels are a coordinate such as "coef_label". Its `sample_stats` group has this trace's,
            and `log_density` as "lp".

        Examples
        --------
        {example_trace}
        >>> trace.to_arviz().posterior["a"].shape
        (4, 5000)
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


# `_ending` is not for users. It is a field so that `dataclasses.replace` keeps a trace's bounds.
_signature = inspect.signature(Trace.__init__)
_public = [one for one in _signature.parameters.values() if one.name != "_ending"]
vars(Trace.__init__)["__signature__"] = _signature.replace(parameters=_public)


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
