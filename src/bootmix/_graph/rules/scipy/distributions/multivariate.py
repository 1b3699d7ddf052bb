"""The multivariate normal and t, the Dirichlet and the multinomial, plain or frozen."""

import math
import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, special

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import call, is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import SHORT, elementwise
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import choose
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import asarray, stack
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.arrays.terms import Term
from bootmix._graph.rules.scipy.distributions.family import LOG_ROOT_2PI, xlogy

LogDensity = Callable[[Any], Any]
EPSILON = float(np.finfo(FLOAT).eps)
LEAST_SHARE = 1.01e6 * EPSILON  # SciPy takes for 0 an eigenvalue below this share of the greatest
SINGULAR = "a covariance matrix is not positive definite, or is nearly singular"


def _doubles(x: Any) -> Any:
    """A copy, which the function cannot change afterwards."""
    return StandIn(asarray(numbers(x), FLOAT).value).__copy__()


def _squeezed(x: Any) -> Any:
    x = np.squeeze(x) if x.ndim else x
    return x if x.ndim else StandIn(lift(x).value)


def _is_covariance_object(cov: Any) -> bool:
    return not is_computed(cov) and isinstance(unwrap(cov), sys.modules["scipy.stats"].Covariance)


def _known_metric(cov: Any, size: int) -> tuple[LogDensity, Any]:
    """Of one of SciPy's `Covariance` objects."""
    if cov.rank < size or cov.shape != (size, size):
        refuse("its covariance matrix is singular, or does not fit its mean")
    whitening = cov.whiten(np.eye(size))
    if np.count_nonzero(whitening) == np.count_nonzero(whitening.diagonal()):
        return lambda gaps: ((gaps * whitening.diagonal()) ** 2).sum(-1), float(cov.log_pdet)
    return lambda gaps: ((gaps @ whitening) ** 2).sum(-1), float(cov.log_pdet)


def _squared_solution(lower: Any, size: int, gaps: Any) -> Any:
    if size > SHORT:
        if gaps.ndim > 2:
            refuse("its points have over two dimensions")
        return (call(linalg.solve_triangular, (lower, gaps.T), {"lower": True}) ** 2).sum(0)
    solved: list[Any] = []
    for i in range(size):
        rest = gaps[..., i]
        for j, earlier in enumerate(solved):
            rest = rest - lower[i, j] * earlier
        solved.append(rest / lower[i, i])
    return (stack(solved) ** 2).sum(0)


def _metric(cov: Any, size: int) -> tuple[LogDensity, Any]:
    """What gives the squared distances of deviations, and the log of the determinant."""
    if _is_covariance_object(cov):
        return _known_metric(unwrap(cov), size)
    cov = _doubles(cov) if size > 1 else _doubles(cov).reshape(())
    if cov.ndim > 2 or any(operator.index(n) != size for n in cov.shape):
        refuse("its covariance matrix does not fit its mean")
    if cov.ndim < 2:
        require_all(cov.min() > LEAST_SHARE * cov.max(), SINGULAR)
        if not cov.ndim:
            return lambda gaps: (gaps * gaps).sum(-1) / cov, size * np.log(cov)
        return lambda gaps: (gaps * gaps / cov).sum(-1), np.log(cov).sum()
    if not is_computed(cov):
        frozen = sys.modules["scipy.stats"].multivariate_normal(cov=unwrap(cov))
        return _known_metric(frozen.cov_object, size)
    require_all(np.isfinite(cov.sum()), "a covariance matrix is not finite")
    # The trace bounds the greatest eigenvalue, so this factor exists only if SciPy would accept it.
    np.linalg.cholesky(cov - LEAST_SHARE * np.trace(cov) * np.eye(size))
    lower = np.linalg.cholesky(cov)
    return partial(_squared_solution, lower, size), 2 * np.log(np.diagonal(lower)).sum()


def _elliptical(mean: Any, cov: Any, df: Any = None) -> LogDensity:
    """The t with those degrees of freedom, or else the normal."""
    cov = 1.0 if cov is None else cov
    if mean is None:
        shape = unwrap(cov).shape if _is_covariance_object(cov) else numbers(cov).shape
        mean = np.zeros(operator.index(shape[0]) if len(shape) > 1 else 1)
    size = operator.index((mean := _doubles(mean)).size)
    if size > 1 and mean.ndim > 1:
        refuse("its mean is not a vector")
    mean = mean.reshape(()) if size == 1 else mean
    distances, log_determinant = _metric(cov, size)

    def logpdf(x: Any) -> Any:
        x = asarray(numbers(x), FLOAT)
        if x.ndim == 0 or (size == 1 and x.ndim == 1):
            x = x[..., None]
        is_centred = not is_computed(mean) and not unwrap(mean).any()
        gaps = x if is_centred and operator.index(x.shape[-1]) == size else x - mean
        if operator.index(gaps.shape[-1]) != size:
            refuse("its points do not fit its mean")
        if df is None:
            return _squeezed(-0.5 * distances(gaps) - (size * LOG_ROOT_2PI + log_determinant / 2))
        exponent = (df + size) / 2
        height = special.gammaln(exponent) - special.gammaln(df / 2)
        height = height - size / 2 * np.log(df * math.pi) - log_determinant / 2
        return _squeezed(height - exponent * np.log(1 + 1 / df * distances(gaps)))

    return logpdf


def _normal(mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> LogDensity:
    return _elliptical(mean, cov)


def _t(loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: bool = False) -> LogDensity:
    df = _doubles(1 if df is None else df).reshape(())
    if not is_computed(df) and df == np.inf:
        return _elliptical(loc, shape)
    require_all((df > 0) & (df < np.inf), "the degrees of freedom are out of range")
    return _elliptical(loc, shape, df)


def _xlogy(a: Any, x: Any) -> Any:
    return StandIn(elementwise(lambda a, x: xlogy(Term(a), Term(x)).node, a.value, x.value))


def _dirichlet(alpha: Any) -> LogDensity:
    if (alpha := _doubles(alpha)).ndim != 1:
        refuse("its concentrations are not a vector")
    require_all(alpha > 0, "a concentration is not positive")
    height = special.gammaln(alpha.sum()) - special.gammaln(alpha).sum()

    def logpdf(x: Any) -> Any:
        """The components run along the first axis, and the last of them may be left out."""
        if (x := _doubles(x)).ndim not in (1, 2) or len(alpha) - len(x) not in (0, 1):
            refuse("its points do not fit its concentrations")
        if len(x) < len(alpha):
            x = np.concatenate([x, 1 - x.sum(0, keepdims=True)])
        exponents = (alpha if x.ndim == 1 else alpha[:, None]) - 1
        is_inside = (x >= 0) & (x <= 1)
        require_all(is_inside.all() & (abs(x.sum(0) - 1) <= 1e-9), "a point is off the simplex")
        found = _xlogy(exponents, x).sum(0)
        require_all(found < np.inf, "a density is infinite")
        return _squeezed(found + height)

    return logpdf


def _multinomial(n: Any, p: Any) -> LogDensity:
    n, p = np.trunc(_doubles(n)), _doubles(p)
    require_all(np.isfinite(n), "a number of trials is not finite")
    # Beyond this SciPy warns, and what it then does depends on its version.
    require_all(~(abs(1 - p.sum(-1)) > 10 * EPSILON), "probabilities do not sum to 1")
    offset = choose(((p >= 0) & (p <= 1)).all(-1) & (n >= 0), 0.0, np.nan)

    def logpmf(x: Any) -> Any:
        if not (x := _doubles(x)).ndim or x.shape[-1] != p.shape[-1]:
            refuse("its counts do not fit its probabilities")
        is_possible = ((x >= 0) & (x == np.floor(x))).all(-1) & (x.sum(-1) == n)
        ways = special.gammaln(n + 1) - special.gammaln(x + 1).sum(-1)
        return choose(is_possible, _xlogy(x, p).sum(-1) + ways, -np.inf) + offset

    return logpmf


class Frozen(Opaque):
    def __init__(self, name: str, log_density: LogDensity) -> None:
        self._methods = {f"log{name}": log_density, name: lambda x: np.exp(log_density(x))}

    def __getattr__(self, name: str) -> Any:
        return vars(self).get("_methods", {}).get(name) or super().__getattr__(name)


def _register(family: str, name: str, make: Callable[..., LogDensity], attributes: str) -> None:
    """`attributes` are those that hold the parameters of a distribution that SciPy has frozen."""

    def freeze(*args: Any, **options: Any) -> Frozen:
        return Frozen(name, make(*args, **options))

    def plain(method: str, /, x: Any, *args: Any, **options: Any) -> Any:
        return getattr(freeze(*args, **options), method)(x)

    def of_frozen(method: str, frozen: Any, /, x: Any) -> Any:
        return plain(method, x, *[getattr(frozen, one) for one in attributes.split()])

    rule(f"scipy.stats.{family}.__call__")(freeze)
    for method in (name, f"log{name}"):
        rule(f"scipy.stats.{family}.{method}")(partial(plain, method))
        # The class has no public name. If it moves, its methods merely stop compiling.
        rule(f"scipy.stats._multivariate.{family}_frozen.{method}")(partial(of_frozen, method))


_register("multivariate_normal", "pdf", _normal, "mean cov_object")
_register("multivariate_t", "pdf", _t, "loc shape df")
_register("dirichlet", "pdf", _dirichlet, "alpha")
_register("multinomial", "pmf", _multinomial, "n p")
