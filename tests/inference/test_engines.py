"""Maximum likelihood and Laplace's approximation give the same fit, compiled or not."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bootmix._graph.functions import compiled
from bootmix.inference import laplace_approximation, maximum_likelihood

TIMES = np.random.default_rng(0).gamma(3, 2, 200)


def gamma_terms(theta, times):
    return stats.gamma.logpdf(times, theta[0], scale=theta[1])


def gamma_density(x):
    return gamma_terms(x, TIMES).sum() + math.log(x[0])


@pytest.mark.parametrize("data", [TIMES, TIMES.tolist(), pd.Series(TIMES)], ids=type)
def test_maximum_likelihood(data):
    ours, theirs = (
        maximum_likelihood(gamma_terms, [1, 1], data, engine=engine)
        for engine in ("auto", "python")
    )
    assert (ours.engine, ours.engine_reason, theirs.engine) == ("compiled", None, "python")
    shape, _, scale = stats.gamma.fit(TIMES, floc=0)
    assert_allclose(ours.estimate, [shape, scale], 1e-7)
    for name in ("standard_error", "sandwich_standard_error", "bic"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6)
    again = pickle.loads(pickle.dumps(ours))
    assert again.engine == "compiled"
    assert_allclose(*(fit.confidence_interval(method="profile") for fit in (again, theirs)), 1e-6)


def test_laplace():
    ours, theirs = (
        laplace_approximation(gamma_density, [2, 2], engine=engine) for engine in ("auto", "python")
    )
    assert (ours.engine, theirs.engine) == ("compiled", "python")
    assert_allclose(ours.covariance, theirs.covariance, 1e-6)
    assert_allclose(ours.log_normalizer, theirs.log_normalizer, 1e-9)


def test_a_function_that_counts_its_calls_runs_in_python():
    def counted(theta, times):
        calls.append(theta)
        return gamma_terms(theta, times)

    calls = []
    assert "`calls`" in maximum_likelihood(counted, [1, 1], TIMES).engine_reason
    with pytest.raises(ValueError, match="'compiled', but the log density cannot be"):
        laplace_approximation(lambda x: counted(x, TIMES).sum(), [1, 1], engine="compiled")


def test_after_a_mismatch_the_search_is_done_again_in_python(monkeypatch):
    def tilted(g, roots):
        return [g.add(x, g.subtract(g.input(0), 2)) if x.dtype == float else x for x in roots]

    monkeypatch.setattr(compiled, "with_shortcuts", tilted)
    with pytest.warns(RuntimeWarning, match="goes on in Python"):
        fit = laplace_approximation(gamma_density, [2, 2])
    assert fit.engine == "python"
    assert (fit.mode == laplace_approximation(gamma_density, [2, 2], engine="python").mode).all()
