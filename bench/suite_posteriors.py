"""The No-U-Turn sampler against nutpie and NumPyro, and the cost of a gradient beside its value."""

import subprocess
import sys
import time
import warnings
from functools import cache, partial

import numpy as np
import posterior_peers
from harness import Case, Peer, Seconds, size, with_peers
from posterior_peers import SAMPLERS, SCHOOLS, grouped_data
from scipy import linalg, special, stats

from bootmix import mcmc
from bootmix._core import kernels
from bootmix._graph.functions.budget import Budget
from bootmix._graph.functions.compiled import CompiledFunction
from bootmix._graph.functions.gradient import CompiledGradient
from bootmix._graph.functions.recording import Call

warnings.filterwarnings("ignore", "The chains may not have converged")


def in_new_process(sampler):
    command = [sys.executable, posterior_peers.__file__, sampler]
    return Seconds(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])


def from_scratch(name):
    peers = [Peer(one, partial(in_new_process, one), 30) for one in ("nutpie", "NumPyro")]
    return Case(name, partial(in_new_process, "bootmix"), peers)


def per_effective_draws(sample, n_seeds):
    """The seconds for 10,000 effective draws of the worst parameter, over some seeds."""
    seconds = effective = 0
    for seed in range(n_seeds):
        began = time.perf_counter()
        draws = sample(seed)
        seconds += time.perf_counter() - began
        effective += mcmc.ess(draws).min()
    return Seconds(1e4 * seconds / effective)


def efficiency(name, data, targets, n_seeds):
    """A peer that takes minutes is run once."""
    peers = []
    for peer, target in targets.items() if with_peers() else ():
        run = partial(per_effective_draws, SAMPLERS[peer](data), n_seeds)
        peers.append(Peer(peer, run if n_seeds > 1 else cache(run), target))
    run = partial(per_effective_draws, SAMPLERS["bootmix"](data), n_seeds)
    return Case(name, run, peers)


def densities():
    """Each with its number of parameters."""
    rng, n = np.random.default_rng(0), size(5000)
    X, group, t = rng.normal(size=(n, 10)), rng.integers(50, size=n), np.linspace(0, 9, n)
    y, counts, few = rng.normal(size=n), rng.poisson(3, n), np.linspace(0, 9, 60)
    is_high = y > 0

    def gaussian_process(p):
        kernel = np.exp(p[0] - (few[:, None] - few) ** 2 / p[1] ** 2) + np.exp(p[2]) * np.eye(60)
        factor = linalg.cho_factor(kernel)
        return -y[:60] @ linalg.cho_solve(factor, y[:60]) / 2 - np.log(np.diag(factor[0])).sum()

    def volatility(p):
        steps = stats.norm.logpdf(p[3:], p[0] * p[2:-1], np.exp(p[1])).sum()
        return steps + stats.norm.logpdf(y[:500], 0, np.exp(p[2:] / 2)).sum()

    def mixture(p):
        terms = stats.norm.logpdf(y[:, None], p[:3], np.exp(p[3:6])) + special.log_softmax(p[6:])
        return special.logsumexp(terms, axis=1).sum()

    def negative_binomial(p):
        mean, shape = np.exp(X @ p[:10]), np.exp(p[10])
        return stats.nbinom.logpmf(counts, shape, shape / (shape + mean)).sum()

    return {
        "eight schools": (
            10,
            lambda p: posterior_peers.eight_schools(p[0], np.exp(p[1]), p[2:], **SCHOOLS),
        ),
        "linear regression": (11, lambda p: stats.norm.logpdf(y, X @ p[:10], np.exp(p[10])).sum()),
        "varying intercepts": (51, lambda p: stats.norm.logpdf(y, p[:50][group], p[50]).sum()),
        "logistic, by group": (
            60,
            lambda p: stats.bernoulli.logpmf(is_high, special.expit(p[group] + X @ p[50:])).sum(),
        ),
        "negative binomial": (11, negative_binomial),
        "sinusoid with t errors": (
            4,
            lambda p: stats.t.logpdf(y, 1 + p[3], p[0] * np.sin(t / p[1]), p[2]).sum(),
        ),
        "mixture of three": (9, mixture),
        "stochastic volatility": (502, volatility),
        "Gaussian process, 60 rows": (3, gaussian_process),
    }


def one_by_one(kind, density, d):
    """The interpreter takes one point at a time, as it does for a chain."""
    points = np.random.default_rng(0).uniform(0.2, 0.3, (1000, d))
    paths = kind(Call(density), points[0], Budget(np.inf)).paths
    return partial(kernels.function.follow_paths, paths, points, 1, n_lanes=1)


def gradient_cost(name, d, density):
    alone = Peer("bootmix, the values alone", one_by_one(CompiledFunction, density, d), 0.33)
    return Case(name, one_by_one(CompiledGradient, density, d), [alone])


def cases():
    yield "eight schools, from function to draws", from_scratch
    yield (
        "eight schools, per 10,000 of least ESS",
        partial(efficiency, data=SCHOOLS, targets={"nutpie": 1}, n_seeds=8),
    )
    yield (
        "logistic, 2,000 rows in 50 groups, per 10,000 of least ESS",
        partial(efficiency, data=grouped_data(size(2000), 50), targets={"nutpie": 3}, n_seeds=2),
    )
    both = {"nutpie": 1.5, "NumPyro": 1.5}
    yield (
        "logistic, 100,000 rows, 1,000 parameters, per 10,000 of least ESS",
        partial(efficiency, data=grouped_data(size(100_000), 996), targets=both, n_seeds=1),
    )
    for name, (d, density) in densities().items():
        yield f"1,000 gradients: {name}", partial(gradient_cost, d=d, density=density)
