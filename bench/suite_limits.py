"""Each hot kernel on one thread, against the least time that its work could take on this core.

Arithmetic is held against `dgemm`, with an exponential or a logarithm as 30 operations. Scattered
access is held against the clock, at two loads or one store a cycle. Times are of the whole call.
"""

from functools import partial

import numba
import numpy as np
from harness import Case, Peer, Seconds, on_one_thread, seconds
from sklearn.datasets import make_friedman1
from suite_densities import TRUTH, line, line_data
from suite_mcmc import compiled_normal, regression_data
from suite_mixture import ITERATIONS, blobs, given_start

from bootmix import ensemble, linear_model, mcmc, stats
from bootmix._core import kernels
from bootmix._graph.functions.budget import Budget
from bootmix._graph.functions.compiled import CompiledFunction
from bootmix._graph.functions.recording import Call
from bootmix.mixture import GaussianMixture

SQUARE, LONG, EXP = np.ones((768, 768)), np.ones(20_000_000), 30


@numba.njit
def multiplications(count):
    """Each waits three cycles for the last."""
    x = count | 1
    for _ in range(count):
        x *= x
    return x


def flops(count):
    dgemm = on_one_thread(partial(np.matmul, SQUARE, SQUARE.copy()))
    return Peer(
        f"{count:.2g} operations at dgemm's rate",
        lambda: Seconds(seconds(dgemm) * count / (2 * 768**3)),
    )


def cycles(count, each, what):
    clock = partial(multiplications, 10**7)
    return Peer(f"{each:g} cycles {what}", lambda: Seconds(seconds(clock) * count * each / 3e7))


def reading(n_bytes):
    stream = on_one_thread(partial(np.dot, LONG, LONG))
    return Peer("reading X from memory", lambda: Seconds(seconds(stream) * n_bytes / LONG.nbytes))


def resampling(statistic, n, each, samples=1):
    x = np.random.default_rng(0).lognormal(size=n)
    data = (x > 1, x + x[::-1])[-samples:]
    return partial(stats.bootstrap, data, statistic, paired=True), cycles(9999 * n, each, "a draw")


def recorded(statistic, each, n=10_000):
    x = np.random.default_rng(0).lognormal(size=n)
    call = partial(stats.bootstrap, (x,), statistic, method="percentile", engine="compiled")
    return call, cycles(9999 * n, each, "a draw")


def mean_deviation(x):
    """On counts. A draw is a store, and half a cycle is allowed for the two passes."""
    return np.abs(x - x.mean()).mean()


def lagged_product(x):
    """On rows. A draw is two loads, and half a cycle is allowed for its store and the pass."""
    return np.mean(x[1:] * x[:-1])


def density(n, n_points):
    """A row takes seven operations, a division, and a product that stands in for its logarithm.

    The division counts as 10, the cost of a reciprocal and its corrections. No two operations fuse,
    as NumPy rounds each, so each takes the time of two of `dgemm`'s.
    """
    points = TRUTH + 1e-3 * np.random.default_rng(0).normal(size=(n_points, 3))
    compiled = CompiledFunction(Call(line, line_data(n)), TRUTH, Budget(np.inf))
    return partial(compiled.values, points), flops(n_points * n * 2 * (7 + 10 + 1))


def gathering():
    x, seed, units = np.ones((1, 1000)), {"low": 1, "high": 2}, np.arange(64)
    return lambda: [
        kernels.gather.resamples(x, seed, units, 0, 1) is None for _ in range(99)
    ], cycles(99 * 64_000, 1, "a draw")


def em(n, d, k, kind):
    X = blobs(n, d, k)
    each = k * (EXP + (2 * d * (d + 1) + 4 * d if kind == "full" else 8 * d))
    return partial(GaussianMixture(**given_start(X, k, kind)).fit, X), flops(n * ITERATIONS * each)


def cross_products(n, d):
    X, signal, rng = regression_data(n, d)
    y = signal + rng.normal(size=n)
    return partial(linear_model.Ridge().fit, X, y), flops(n * d * (d + 3)), reading(X.nbytes)


def newton(n=19_000, d=50):
    X, signal, rng = regression_data(n, d)
    call = partial(linear_model.LogisticRegression().fit, X, signal + rng.logistic(size=n) > 0)
    passes = 9  # of L-BFGS, and one for the Hessian
    return call, flops(n * (d * (d + 6) + passes * (4 * d + 2 * EXP))), reading(passes * X.nbytes)


def refits(n=1000, d=15):
    X, signal, rng = regression_data(n, d)
    call = partial(linear_model.bootstrap_regression, X, signal + rng.normal(size=n))
    return call, flops(9999 * n * (d + 2) * (d + 4))


def independence(n=1000, d=10):
    X, signal, rng = regression_data(n, d)
    call = partial(mcmc.sample_logistic_regression, X, signal + rng.logistic(size=n) > 0, 9500)
    return call, flops(40_000 * n * (2 * d + 8 + EXP))


def allocations(n=10_000):
    return partial(mcmc.sample_mixture, blobs(n, 1, 2, 20), 2, 2000), flops(
        10_000 * n * 2 * (EXP + 10)
    )


def random_walk(d=10):
    call = partial(mcmc.metropolis_hastings, compiled_normal, np.zeros(d), 10**5, proposal=0.75)
    return call, cycles(4e5 * (d + 1), 4, "a random number")


def trees(growing):
    X, y = make_friedman1(20_000, noise=1, random_state=0)
    model = ensemble.BaggingRegressor(random_state=0).fit(X, y)
    inner = [m.tree_.n_node_samples[m.tree_.feature >= 0].sum() for m in model.estimators_]
    if growing:
        return partial(model.fit, X, y), cycles(10 * sum(inner), 4, "to scan and move an entry")
    visits = sum(member.decision_path(X).nnz for member in model.estimators_)
    return partial(model.predict, X), cycles(visits, 2, "a node")


def subsets(p=22):
    X, y = make_friedman1(500, p, noise=1, random_state=0)
    return partial(ensemble.LinearBMA().fit, X, y), flops(2**p * (3 * EXP + 80))


def case(name, make):
    call, *limits = make()
    return Case(name, on_one_thread(call), limits)


def cases():
    for name, make in {
        "sums: mean, n = 10,000": partial(resampling, np.mean, 10_000, 1),
        "order: median, n = 2,000": partial(resampling, np.median, 2000, 1.5),
        "schemes: AUC, n = 10,000": partial(resampling, stats.auc, 10_000, 2.5, samples=2),
        "gather: n = 1,000": gathering,
        "interpreter: a density, 5,000 rows": partial(density, 5000, 4000),
        "interpreter: a density, 50 rows": partial(density, 50, 200_000),
        "interpreter: a statistic on counts, n = 10,000": partial(recorded, mean_deviation, 1.5),
        "interpreter: a statistic on rows, n = 10,000": partial(recorded, lagged_product, 1.5),
        "em: 1M x 1, k = 2": partial(em, 1_000_000, 1, 2, "full"),
        "em: 200,000 x 8, k = 8": partial(em, 200_000, 8, 8, "full"),
        "em: 20,000 x 64, k = 8": partial(em, 20_000, 64, 8, "full"),
        "em: 200,000 x 16, k = 16, diag": partial(em, 200_000, 16, 16, "diag"),
        "scatter: 200,000 x 50": partial(cross_products, 200_000, 50),
        "scatter: 20,000 x 500": partial(cross_products, 20_000, 500),
        "logistic: 19,000 x 50": newton,
        "refit: 1,000 x 15": refits,
        "regressions: logistic, 1,000 x 10": independence,
        "allocations: 10,000 x 1, k = 2": allocations,
        "metropolis: 10-d": random_walk,
        "grow: 20,000 x 10": partial(trees, growing=True),
        "descend: 20,000 x 10": partial(trees, growing=False),
        "enumeration: 22 columns": subsets,
    }.items():
        yield name, partial(case, make=make)
