"""Run EM from each of an estimator's `n_init` starts, here or on an executor.

A `model` is any estimator with the settings that both mixtures have. Its M-step comes with `em`.
"""

from copy import deepcopy
from typing import Any

from sklearn.utils import check_random_state

from bootmix._execution.batches import KernelPace, Pace
from bootmix._execution.executors import current_pool
from bootmix._execution.jobs import collect
from bootmix.mixture._em import EM, EMPath, best_path
from bootmix.mixture._observations import Observations
from bootmix.mixture._parameters import Parameters, check_start, given_start
from bootmix.mixture._starts.initialization import Initializer


def best_restart(model: Any, data: Observations, em: EM, warm: EMPath | None) -> EMPath:
    """The best of the runs. A `warm` start takes the place of them all."""
    quiet = em.max_iter and not model.verbose
    if quiet and not warm and model.n_init > 1 and current_pool() and not all(given_parts(model)):
        return best_path(collect(_Restarts(model, data, em), range(model.n_init)))
    paths = [warm] if warm else starting_paths(model, data, em)
    if quiet:
        em.run(data, paths)
    for number, path in enumerate(paths if model.verbose else []):
        print(f"Initialization {number}")
        if em.max_iter:
            em.run_one(data, path, model.verbose, model.verbose_interval)
    return best_path(paths) if em.max_iter else paths[-1]


def given_parts(model: Any) -> list[bool]:
    """Whether the user has given the starting weights, means and precisions."""
    return [part is not None for part in given_start(model)]


def starting_paths(model: Any, data: Observations, em: EM) -> list[EMPath]:
    if all(given_parts(model)):  # then every start is the same, and only printing needs them all
        given, count = check_start(model, data.X.shape[1]), model.n_init if model.verbose else 1
        parts = model.covariance_type, given["weights"], given["means"], given["factors"]
        return [EMPath(Parameters(*parts, may_be_single=data.single)) for _ in range(count)]
    initializer = Initializer(model, data, em.m_step)
    random_state = data.shards.first(check_random_state(model.random_state))
    return [EMPath(initializer.start(random_state)) for _ in range(model.n_init)]


class _Restarts:
    """The job of drawing each start and running EM from it."""

    def __init__(self, model: Any, data: Observations, em: EM) -> None:
        self.data, self.em, self.initializer = data, em, Initializer(model, data, em.m_step)
        random_state, self.states = check_random_state(model.random_state), []
        for _ in range(model.n_init):
            self.states.append(deepcopy(random_state))
            self.initializer.skip(random_state)
        # Cache this before X is sent, since the last bits of its mean depend on its layout.
        _ = self.initializer.kmeans.variance
        self.seconds = 1e-3 + 1e-7 * data.X.size * model.n_components

    def pace(self) -> Pace:
        return KernelPace(self.seconds)

    def compute(self, start: int, stop: int) -> list[EMPath]:
        paths = [EMPath(self.initializer.start(deepcopy(rng))) for rng in self.states[start:stop]]
        self.em.run(self.data, paths)
        return paths
