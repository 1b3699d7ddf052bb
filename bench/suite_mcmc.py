"""The samplers against a Numba loop, emcee, and R's bayesm and MCMCpack: the whole call.

R's samplers run one chain on one core, and are timed inside R. Their time, and ours, is scaled to
the amount of work in the case's name.
"""

import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import emcee
import numba
import numpy as np
from harness import Case, Peer, Seconds, on_one_thread, size
from scipy.signal import lfilter

from bootmix import mcmc


def python_normal(x):
    return -0.5 * (x @ x)


@numba.njit
def compiled_normal(x):
    total = 0.0
    for value in x:
        total += value * value
    return -0.5 * total


@numba.njit(nogil=True)
def numba_chain(draws, scale, rng):
    x, proposed = np.zeros(draws.shape[1]), np.empty(draws.shape[1])
    here = compiled_normal(x)
    for step in range(len(draws)):
        for j in range(len(x)):
            proposed[j] = x[j] + scale * rng.standard_normal()
        there = compiled_normal(proposed)
        if there >= here or np.log(rng.random()) < there - here:
            here = there
            for j in range(len(x)):
                x[j] = proposed[j]
        for j in range(len(x)):
            draws[step, j] = x[j]


def metropolis(name, steps=250_000, d=10, density=compiled_normal, target=None):
    scale, steps = 2.38 / np.sqrt(d), size(steps)

    def by_hand(threads):
        draws, generators = np.empty((4, steps, d)), np.random.default_rng(0).spawn(4)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(numba_chain, draws, [scale] * 4, generators))

    options = {"proposal": scale, "n_warmup": 0, "rng": 0}
    run = partial(mcmc.metropolis_hastings, x0=np.zeros(d), n_draws=steps, **options)
    ours = partial(run, density)
    peers = [
        Peer("a Numba loop", partial(by_hand, 1), target),
        Peer("that loop on all threads", partial(by_hand, numba.get_num_threads()), 1.5),
    ]
    if density is not compiled_normal:
        peers.append(Peer("bootmix, Numba", partial(run, compiled_normal), 1))
    return Case(name, ours, [*peers, Peer("bootmix, 1 thread", on_one_thread(ours))])


def ensemble(name, density, target=None, **options):
    start = np.random.default_rng(0).normal(size=(32, 10))

    def run(library):
        library.EnsembleSampler(32, 10, density, **options).run_mcmc(start, size(2000))

    return Case(name, partial(run, mcmc), [Peer("emcee", partial(run, emcee), target)])


def in_r(sampler, data, steps, scale):
    """`scale(draws)` turns the time of this run into that of the case's work."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/data", data)
        script = Path(__file__).with_name("peers.R")
        command = ["Rscript", script, sampler, f"{folder}/data", str(steps), f"{folder}/draws"]
        taken = float(subprocess.run(command, check=True, capture_output=True).stdout)
        return Seconds(taken * scale(np.loadtxt(f"{folder}/draws")[None]))


def beside_r(name, ours, package, peer, call, target):
    peers = [Peer("bootmix, 1 thread", on_one_thread(ours))]
    probe = ["Rscript", "-e", f"library({package})"]
    if shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode:
        return Case(name, ours, [Peer(f"{package} {peer}", call, target), *peers])
    return Case(f"{name} (R's {package} is not installed)", ours, peers)


def mixture(name, n=10_000, d=1, target=None):
    rng, n = np.random.default_rng(0), size(n)
    X = rng.normal(size=(n, d)) + 4 * (rng.random((n, 1)) < 0.4)
    ours = partial(mcmc.sample_mixture, X, 2, 2000, n_warmup=500, rng=0)
    theirs = partial(in_r, "mixture", X, 1000, lambda draws: 10)
    return beside_r(name, ours, "bayesm", "rnmixGibbs", theirs, target)


def regression_data(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(size(n), d))
    return X, X @ rng.normal(size=d) / np.sqrt(d), rng


def logistic(name, n=1000, d=10, draws=10_000, target=None, **options):
    X, signal, rng = regression_data(n, d)
    y = (signal + rng.logistic(size=len(X)) > 0) * 1

    def per_effective(draws):
        return 10_000 / mcmc.ess(draws).min()

    def ours():
        began = time.perf_counter()
        trace = mcmc.sample_logistic_regression(X, y, draws, rng=0, **options)
        return Seconds((time.perf_counter() - began) * per_effective(trace.draws))

    theirs = partial(in_r, "logistic", np.c_[y, X], 20_000, per_effective)
    return beside_r(name, ours, "bayesm", "rmnlIndepMetrop", theirs, target)


def linear(name, n=1000, d=10, target=None):
    X, signal, rng = regression_data(n, d)
    y = signal + rng.normal(size=len(X))
    ours = partial(mcmc.sample_linear_regression, X, y, 10_000, rng=0)
    theirs = partial(in_r, "linear", np.c_[y, X], 40_000, lambda draws: 1)
    return beside_r(name, ours, "MCMCpack", "MCMCregress", theirs, target)


def diagnostics(name, draws=10_000, d=10):
    noise = np.random.default_rng(0).normal(size=(4, size(draws), d))
    trace = mcmc.Trace(lfilter([1], [1, -0.8], noise, axis=1), np.ones(4), {"x": (d,)})
    return Case(name, trace.summary, [Peer("bootmix, 1 thread", on_one_thread(trace.summary))])


def cases():
    yield "Metropolis, 10-d, Numba, 4 x 250,000 steps", partial(metropolis, target=2)
    yield "Metropolis, 2-d, Numba, 4 x 250,000 steps", partial(metropolis, d=2)
    for d in (10, 2):
        name = f"Metropolis, {d}-d, NumPy, 4 x 250,000 steps"
        yield name, partial(metropolis, d=d, density=python_normal)
    walkers = "ensemble, 32 walkers, 10-d, 2,000 steps"
    yield f"{walkers}, NumPy", partial(ensemble, density=python_normal, target=8)
    yield f"{walkers}, Numba", partial(ensemble, density=compiled_normal, target=100)
    yield (
        f"{walkers}, vectorised",
        partial(ensemble, density=lambda x: -0.5 * np.einsum("ij,ij->i", x, x), vectorize=True),
    )
    yield "mixture Gibbs, 10,000 x 1, k=2, 10,000 sweeps", partial(mixture, target=30)
    yield "mixture Gibbs, 2,000 x 8, k=2, 10,000 sweeps", partial(mixture, n=2000, d=8)
    effective = "per 10,000 of least ESS"
    yield f"logistic, 1,000 x 10, {effective}", partial(logistic, target=10)
    yield (
        f"Polya-Gamma, 1,000 x 10, {effective}",
        partial(logistic, draws=2000, method="gibbs", target=1),
    )
    yield (
        f"Polya-Gamma, 500 x 80, {effective}",
        partial(logistic, n=500, d=80, draws=1000, method="gibbs"),
    )
    yield "linear Gibbs, 1,000 x 10, 40,000 draws", partial(linear, target=20)
    yield "summary of a trace, 4 x 10,000 x 10", diagnostics
