"""The functions of `scipy.special` inside a density, against SciPy itself."""

import numpy as np
import pytest
from scipy import special

from bootmix._graph.nodes import in_order
from density_harness import around, assert_density_compiles

rng = np.random.default_rng(0)
TABLE, COUNTS = rng.normal(size=(40, 3)), rng.poisson(3, 40)
X, EDGES = TABLE[:, 0], TABLE.copy()
EDGES[:6] = [[-np.inf] * 3, [-np.inf, 0, 1], [np.inf, 0, 1], [np.nan, 0, 1], [1e3] * 3, [-1e3] * 3]
POINTS = around([0.5, 1.5, 2.5], count=2)
OF_ONE = """gammaln gamma loggamma digamma expit log_expit erf erfc erfcx ndtr log_ndtr i0e i1e j0
    k0 exp1 expi entr exprel factorial softplus zeta"""
OF_TWO = "betaln beta xlogy xlog1py binom comb perm poch gammainc iv ive kv jv rel_entr pdtr zeta"


@pytest.mark.parametrize("name", OF_ONE.split())
def test_functions_of_one_argument(name):
    function = getattr(special, name)
    assert_density_compiles(lambda t: function(t[0] * COUNTS - 1) + function(t[1]), POINTS)


@pytest.mark.parametrize("name", OF_TWO.split())
def test_functions_of_integers_and_parameters(name):
    f = getattr(special, name)
    assert_density_compiles(lambda t: np.array([f(COUNTS, t[2]), f(t[2], COUNTS)]), POINTS)


CASES = {
    "voigt_profile": lambda t: special.voigt_profile(COUNTS, t[0], t[1]),
    "polygamma": lambda t: special.polygamma(1, t[0]) + special.polygamma(COUNTS, t[1]),
    "multigammaln": lambda t: special.multigammaln(t[1] + COUNTS, 3),
    "polynomials": lambda t: special.eval_legendre(3, t[0] * X),
    "rows": lambda t: special.logsumexp(EDGES * t, axis=1),
    "columns": lambda t: special.logsumexp((EDGES * t).T, 0, keepdims=True),
    "along the rows": lambda t: special.logsumexp(TABLE * t, axis=0),
    "all": lambda t: special.logsumexp(TABLE * t) + special.logsumexp(t[0]),
    "a list": lambda t: special.logsumexp([X * t[0], X - t[1]], axis=0),
    "numbers": lambda t: special.logsumexp([t[0], -np.inf, 2]),
    "weights": lambda t: special.logsumexp(EDGES, b=t, axis=-1),
    "a weight of 0": lambda t: special.logsumexp([1e3, t[0], t[1]], b=[0, 1, 2]),
    "one weight": lambda t: special.logsumexp(X * t[0], b=1 / 40),
    "weights in rows": lambda t: special.logsumexp(t, b=np.abs(TABLE), axis=1),
    "signs": lambda t: np.array(special.logsumexp(TABLE * t, 1, [1, -1, 1], return_sign=True)),
    "softmax": lambda t: special.softmax(EDGES * t, axis=1) + special.softmax(t),
    "log_softmax": lambda t: special.log_softmax(EDGES * t, axis=1) + special.log_softmax(t),
    "logaddexp": lambda t: np.logaddexp.reduce(TABLE * t, axis=1),
}


@pytest.mark.parametrize("name", CASES)
def test_values_match(name):
    assert_density_compiles(CASES[name], POINTS)


@pytest.mark.parametrize("name", ["rows", "columns"])
def test_logsumexp_takes_one_exponential_for_each_item(name):
    path = assert_density_compiles(CASES[name], POINTS[:1])
    calls = [node.op.name for node in in_order(path.outputs) if node.op.opcode == "CALL"]
    assert sorted(calls) == ["exp", "exp", "exp", "log"] and not path.conditions
