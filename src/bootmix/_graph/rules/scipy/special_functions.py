"""The functions of `scipy.special` that treat each item apart but are not ufuncs."""

import math
import operator
from typing import Any

import numpy as np
from scipy import special

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype, choose
from bootmix._graph.rules.arrays.axes import require_all, unlabelled
from bootmix._graph.rules.arrays.reductions import numbers


@rule("scipy.special.comb")
def _comb(N: Any, k: Any) -> Any:
    n, k = numbers(N), numbers(k)
    return choose((k <= n) & (n >= 0) & (k >= 0), special.binom(n, k), 0.0)


@rule("scipy.special.perm")
def _perm(N: Any, k: Any) -> Any:
    n, k = numbers(N), numbers(k)
    return choose((k <= n) & (n >= 0) & (k >= 0), special.poch(n - k + 1, k), 0.0)


@rule("scipy.special.factorial")
def _factorial(n: Any) -> Any:
    n = astype(numbers(n), FLOAT, copy=False)
    return choose(n < 0, 0.0, special.gamma(n + 1))


@rule("scipy.special.zeta")
def _zeta(x: Any, q: Any = None) -> Any:
    """SciPy's function only picks a ufunc, and that takes stand-ins."""
    return special.zeta(unlabelled(x), None if q is None else unlabelled(q))


@rule("scipy.special.polygamma")
def _polygamma(n: Any, x: Any) -> Any:
    n, x = numbers(n), numbers(x)
    higher = (-1.0) ** (n + 1) * special.gamma(n + 1.0) * special.zeta(n + 1, x)
    return StandIn(choose(n == 0, special.psi(x), higher).value, np.ndarray)


@rule("scipy.special.multigammaln")
def _multigammaln(a: Any, d: Any) -> Any:
    a, d = numbers(a), operator.index(d)
    require_all(~(a <= (d - 1) / 2), "a multivariate gamma function is out of its domain")
    return sum(special.gammaln(a - j / 2) for j in range(d)) + d * (d - 1) / 4 * math.log(math.pi)


rule(np.i0)(lambda x: StandIn(lift(special.i0(numbers(x) * 1.0)).value, np.ndarray))
rule("scipy.special.softplus")(lambda x: np.logaddexp(0, x))
