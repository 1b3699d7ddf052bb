"""Threads against one thread while other processes take the cores. Times are totals, not bests."""

import subprocess
import sys
import time
from functools import partial

import numpy as np
from harness import Case, Peer, Seconds, on_one_thread

from bootmix import ensemble, linear_model, mixture, stats

ROUND_SECONDS = 0.4


def beside(n_others, call):
    """The mean time of the call, while so many processes spin."""
    command = [sys.executable, "-S", "-c", "while True: pass"]
    others = [subprocess.Popen(command) for _ in range(n_others)]
    try:
        count, began = 0, time.perf_counter()
        while (taken := time.perf_counter() - began) < ROUND_SECONDS:
            call()
            count += 1
        return Seconds(taken / count)
    finally:
        for other in others:
            other.kill()
            other.wait()


def calls():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 10))
    y = X[:, 0] + rng.logistic(size=len(X))
    yield "logistic, 5,000 x 10", partial(linear_model.LogisticRegression().fit, X, y > 0)
    yield "mixture, 5,000 x 10", partial(mixture.GaussianMixture(3, random_state=0).fit, X)
    yield "bagging, 500 x 10", partial(ensemble.BaggingRegressor().fit, X[:500], y[:500])
    yield "bootstrap of a mean, n = 100", partial(stats.bootstrap, (y[:100],), np.mean)


def case(name, call, n_others):
    alone = Peer("bootmix, one thread", partial(beside, n_others, on_one_thread(call)), 0.67)
    return Case(name, partial(beside, n_others, call), [alone])


def cases():
    for n_others in 1, 4:
        for name, call in calls():
            yield f"beside {n_others} busy: {name}", partial(case, call=call, n_others=n_others)
