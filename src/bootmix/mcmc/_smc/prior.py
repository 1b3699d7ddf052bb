"""A dict of SciPy's distributions as a prior on the free scale."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._graph.functions.constraints import Box
from bootmix._graph.functions.parameters import Parameters
from bootmix._graph.functions.recording import Call
from bootmix._validation.arrays import numeric_array

DISCRETE = (
    "is discrete, and the particles move in a continuous space. Sum the likelihood over that "
    "parameter, or find the evidence for each of its values."
)


@dataclass
class Law:
    """The distribution of one block. `logpdf` takes leading axes, and may leave terms to sum."""

    shape: tuple[int, ...]
    bounds: Any
    logpdf: Callable[..., Any]
    draw: Callable[[int, np.random.Generator], Any]
    args: Sequence[Any] = ()  # of `logpdf`, after the points
    options: dict[str, Any] = field(default_factory=dict)


class Prior(Parameters):
    def __init__(self, given: Any) -> None:
        if not isinstance(given, Mapping):
            raise TypeError(
                "`prior` must be a dict of frozen SciPy distributions, such as "
                f"{{'mean': stats.norm(0, 10)}}, not {given!r:.60}."
            )
        if not given or not all(isinstance(name, str) for name in given):
            raise ValueError("`prior` must have at least one entry, and its keys must be strings.")
        self.laws = {name: _law(law, f"`prior[{name!r}]`") for name, law in given.items()}
        shapes = {name: law.shape for name, law in self.laws.items()}
        super().__init__(shapes, True, {name: law.bounds for name, law in self.laws.items()})

    @serial_blas()
    @np.errstate(all="ignore")
    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """On the free scale. One that rounding puts on a bound is not finite."""
        blocks = [np.reshape(law.draw(n, rng), (n, -1)) for law in self.laws.values()]
        return self.freed(np.concatenate(blocks, axis=1, dtype=np.float64))

    @serial_blas()
    @np.errstate(all="ignore")
    def log_densities(self, free: Array) -> Array:
        """At each row, by SciPy."""
        x, found = self.constrained(free)
        for name, block in self.split(x).items():
            law = self.laws[name]
            terms = law.logpdf(block, *law.args, **law.options)
            found += np.reshape(terms, (len(x), -1)).sum(axis=1)
        return found

    def as_call(self) -> Call:
        """The same at one point. SciPy's methods are arguments, so that they lead to its rules."""
        logpdfs = {name: law.logpdf for name, law in self.laws.items()}
        methods = {name: logpdf for name, logpdf in logpdfs.items() if inspect.ismethod(logpdf)}
        return Call(np.sum, (methods,), passing=self._at_one_point)

    def _at_one_point(self, total: Any, free: Any, args: Sequence[Any], kwargs: Any) -> Any:
        found = 0.0
        with np.errstate(all="ignore"):
            for name, block, log_jacobian in self._mapped(free):
                law = self.laws[name]
                logpdf = args[0].get(name, law.logpdf)
                terms = logpdf(self._shaped(name, block), *law.args, **law.options)
                found = found + (total(terms) + log_jacobian)
        return found

    def call_likelihood(self, function: Any, free: Any, args: Sequence[Any], kwargs: Any) -> Any:
        """As `call_free`, but without the Jacobian, which belongs to the prior."""
        with np.errstate(all="ignore"):
            blocks = {name: self._shaped(name, block) for name, block, _ in self._mapped(free)}
            return function(*args, **blocks, **kwargs)

    def at_limits(self, x: Array) -> Array:
        """For each item, the share of these points that floats can barely tell from a bound."""
        is_near = np.abs(x) > 1e280
        for name, one in self.constraints.items():
            own = x[:, self.places[name]]
            for end in (one.low, one.high) if isinstance(one, Box) else (np.zeros(1),):
                width = np.where(np.isfinite(end), 1e-14 * np.abs(end) + 1e-300, 0)
                is_near[:, self.places[name]] |= np.abs(own - end) < width
        return is_near.mean(axis=0)


def _law(law: Any, noun: str) -> Law:
    from scipy import stats  # slow to import

    family, kinds = getattr(law, "dist", law), {kind.__name__ for kind in type(law).__mro__}
    if isinstance(family, stats.rv_discrete) or "DiscreteDistribution" in kinds:
        raise TypeError(f"{noun} {DISCRETE}")
    if isinstance(law, stats.rv_histogram):
        return _univariate(law(), noun)
    if isinstance(law, list | tuple | np.ndarray):
        raise TypeError(
            f"{noun} must be one frozen SciPy distribution, not {law!r:.60}. For a range, use "
            "`stats.uniform(low, high - low)`. For a vector, give the distribution arrays as its "
            "parameters, as in `stats.norm([0, 0], [1, 10])`."
        )
    if isinstance(law, stats.rv_continuous) or any(kind.endswith("_gen") for kind in kinds):
        raise TypeError(f"{noun} is not frozen. Call it with its parameters, as in `norm(0, 10)`.")
    if isinstance(family, stats.rv_continuous):
        return _univariate(law, noun)
    if kinds & {"ContinuousDistribution", "Mixture"}:  # such as `stats.Normal(mu=0, sigma=10)`
        return Law(*_support(law.support(), noun), law.logpdf, partial(_sample, law))
    if "dirichlet_frozen" in kinds:
        alpha = np.array(law.alpha, float)
        if len(alpha) < 2 or not np.isfinite(alpha).all():
            raise ValueError(f"{noun} must have two or more finite concentrations.")
        height = float(gammaln(alpha.sum()) - gammaln(alpha).sum())
        return Law(alpha.shape, "simplex", _dirichlet, law.rvs, (alpha, height))
    if kinds & {"multivariate_normal_frozen", "multivariate_t_frozen"}:
        is_t = "multivariate_t_frozen" in kinds
        if (law.shape_info if is_t else law.cov_object).rank < law.dim:
            raise ValueError(f"{noun} is singular, so it has no density. Use fewer parameters.")
        if not np.isfinite(law.loc if is_t else law.mean).all():
            raise ValueError(f"{noun} must have a finite centre.")
        return Law((law.dim,), None, law.logpdf, law.rvs)
    raise TypeError(
        f"{noun} must be a frozen continuous distribution of one variable from `scipy.stats`, or a "
        f"frozen `multivariate_normal`, `multivariate_t` or `dirichlet`, not {law!r:.60}. Pass a "
        "fixed value in `kwargs`."
    )


def _univariate(law: Any, noun: str) -> Law:
    from scipy import stats

    def doubles(value: Any) -> Any:
        return numeric_array(value, f"A parameter of {noun}").astype(np.float64)[()]

    args, options = list(map(doubles, law.args)), {k: doubles(v) for k, v in law.kwds.items()}
    family, rvs = law.dist, law.dist.rvs
    if isinstance(family, type(stats.vonmises)):
        # Its density repeats for ever, and its own draws ignore where `loc` puts the period.
        family = stats.vonmises_line
        rvs = partial(stats.rv_continuous.rvs, family)
    with np.errstate(all="ignore"):
        shape, bounds = _support(family.support(*args, **options), noun)
    draw = partial(_rvs, partial(rvs, *args, **options), shape)
    return Law(shape, bounds, family.logpdf, draw, args, options)


def _support(ends: Any, noun: str) -> tuple[tuple[int, ...], tuple[Array, Array]]:
    low, high = np.broadcast_arrays(*ends)
    if not (low.size and (low < high).all()):
        raise ValueError(f"{noun} has parameters that are empty, not finite or out of range.")
    return low.shape, (low, high)


def _dirichlet(x: Any, alpha: Array, height: float) -> Any:
    """SciPy's takes its points along another axis, and raises an error if a share underflows."""
    return ((alpha - 1) * np.log(x)).sum(axis=-1) + height


def _rvs(rvs: Any, shape: tuple[int, ...], n: int, rng: np.random.Generator) -> Any:
    return rvs(size=(n, *shape), random_state=rng)


def _sample(law: Any, n: int, rng: np.random.Generator) -> Any:
    return law.sample(n, rng=rng)
