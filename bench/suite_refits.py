"""The regression bootstrap's tests and refits, against wildboottest, pyfixest and statsmodels."""

from functools import partial

import numpy as np
import pandas as pd
import pyfixest
import statsmodels.api as sm
from harness import Case, Peer, on_one_thread, size
from wildboottest.wildboottest import WildboottestCL

from bootmix.linear_model import bootstrap_regression


def wild_cluster_test(name):
    """bootmix tests all ten coefficients, and its peers only one."""
    rng, n = np.random.default_rng(0), size(100_000)
    groups = rng.integers(50, size=n)
    X = rng.normal(size=(n, 10)) + rng.normal(size=(50, 10))[groups]
    y = X[:, 1:].sum(axis=1) + rng.normal(size=50)[groups] + rng.normal(size=n)
    with_ones = np.c_[X, np.ones(n)]

    def ours():
        return bootstrap_regression(X, y, method="wild", groups=groups, rng=0).pvalue()[0]

    def theirs():
        test = WildboottestCL(with_ones, y, groups, np.eye(11)[0], 9999, seed=0)
        test.get_scores(bootstrap_type="31", impose_null=True)
        test.get_weights(weights_type="rademacher")
        test.get_numer()
        test.get_denom()
        test.get_tboot()
        test.get_vcov()
        test.get_tstat()
        test.get_pvalue()
        return test.pvalue

    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, group=groups)

    def by_formula():
        fit = pyfixest.feols("y ~ " + " + ".join(frame.columns[:10]), frame)
        options = {"cluster": "group", "param": "x0", "bootstrap_type": "31", "seed": 0}
        return fit.wildboottest(9999, **options)["Pr(>|t|)"]

    for peer in theirs, by_formula:
        assert abs(ours() - peer()) < 4 * np.sqrt(2 * 0.25 / 9999)
    return Case(name, ours, [Peer("wildboottest", theirs, 3), Peer("pyfixest", by_formula, 3)])


def logistic_bootstrap(name):
    """Threads in BLAS make the peer's small fits several times slower, so it gets one."""
    rng, n = np.random.default_rng(0), size(5000)
    X = rng.normal(size=(n, 10))
    y = 1.0 * (X @ rng.normal(size=10) / np.sqrt(10) + rng.logistic(size=n) > 0)
    with_ones = np.c_[X, np.ones(n)]

    def loop():
        resamples = rng.integers(n, size=(1000, n))
        return [sm.Logit(y[rows], with_ones[rows]).fit(disp=0).params for rows in resamples]

    call = partial(bootstrap_regression, X, y, family="logistic", n_resamples=1000, rng=0)
    return Case(
        name, call, [Peer("a loop over statsmodels' Logit, on one thread", on_one_thread(loop), 40)]
    )


def cases():
    yield "wild cluster test, 100,000 x 10, 50 clusters, 9,999 resamples", wild_cluster_test
    yield "logistic bootstrap, 5,000 x 10, 1,000 refits", logistic_bootstrap
