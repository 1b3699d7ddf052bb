"""Bumping's search: fit and score each candidate, and keep the best."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import indexable

from bootmix._runtime import validation as check
from bootmix._runtime.arrays import Array
from bootmix._runtime.batches import KernelPace, Pace
from bootmix._runtime.executors import use_executor
from bootmix._runtime.jobs import Job, run_job
from bootmix._runtime.kernels.descend import losses
from bootmix._runtime.seeds import draw_seed
from bootmix._runtime.threads import thread_count
from bootmix.ensemble._draws import (
    Draws,
    OneByOne,
    fit_on_rows,
    is_pairwise,
    takes_weights,
    weight_params,
)
from bootmix.ensemble._grower import Grower, Growing
from bootmix.mixture import GaussianMixture
from bootmix.mixture._candidates import candidate_scores
from bootmix.mixture._incomplete import Data

NO_WEIGHT = "A resample drew only rows of zero weight."


class Candidate(NamedTuple):
    score: float
    model: Any = None
    warned: tuple[Any, ...] = ()
    failure: str = ""


def scored(scorer: Any, model: Any, X: Any, y: Any, weights: Any) -> float:
    params = {} if weights is None else {"sample_weight": weights}
    return scorer(model, X, **params) if y is None else scorer(model, X, y, **params)


class Problem:
    def __init__(self, settings: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self.estimator, (self.X, self.y) = settings.estimator, indexable(X, y)
        self.scorer = check_scoring(self.estimator, settings.scoring)
        n = self.X.shape[0] if hasattr(self.X, "shape") else len(self.X)
        self.weights = check.check_weights(sample_weight, n)
        self.params = weight_params(self.estimator, self.weights)
        self.one_of_each: Array = np.empty(0, np.int32)
        if not takes_weights(self.estimator):
            if is_pairwise(self.estimator):
                raise ValueError("With a precomputed X, `estimator` must take `sample_weight`.")
            if is_classifier(self.estimator) and np.ndim(y) == 1:
                _, self.one_of_each, self.labels = np.unique(
                    y, return_index=True, return_inverse=True
                )
        self.draws = Draws(draw_seed(None, settings.random_state), n, n)

    def score(self, model: Any) -> float:
        return float(scored(self.scorer, model, self.X, self.y, self.weights))

    def fit_plain(self) -> Candidate:
        model = self.draws.seeded(self.estimator, 0, keep_given=True)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.fit(self.X, self.y, **self.params)
        return Candidate(self.score(model), model, tuple(one.message for one in caught))

    def fit(self, member: int) -> Candidate:
        rows = self.draws.rows(range(member, member + 1))[0]
        if len(self.one_of_each):  # a fit must know every class
            rows = np.append(rows, np.delete(self.one_of_each, self.labels[rows]))
        model = self.draws.seeded(self.estimator, member)
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                score = self.score(fit_on_rows(model, self.X, self.y, rows, self.params))
            except ValueError as error:  # as when a resample has one class
                return Candidate(np.nan, failure=f"The last said: {error}")
        return Candidate(score, model, tuple(one.message for one in caught))


class Search:
    def __init__(self, problem: Problem, n_resamples: int) -> None:
        self.problem, self.best, self.best_index = problem, problem.fit_plain(), 0
        self.scores, self.failure = np.full(n_resamples + 1, np.nan), ""
        self.scores[0] = self.best.score

    def among_any(self, members: range) -> None:
        self._run(_Fits(self.problem.fit), members)

    def among_trees(self, members: range, X: Array, own_score: bool) -> None:
        plain = self.best.model
        self._run(_Trees(self.problem, plain, X, own_score), members)
        if self.best_index:
            self.best = Candidate(self.best.score, self.best.model.export(plain))

    def among_mixtures(self, members: range) -> bool:
        """False if the kernel does not cover the estimator."""
        plain, problem = self.best, self.problem
        if (
            type(plain.model) is not GaussianMixture
            or plain.model.verbose
            or not plain.model.max_iter
        ):
            return False
        data = plain.model._training_data(problem.X, problem.weights, plain.model.n_features_in_)
        if data.incomplete:
            return False
        self._run(_Mixtures(problem, data), members)
        if winner := self.best_index:  # fit it again, with all its attributes and warnings
            self.best, self.best_index = plain, 0
            with use_executor(None):
                self.among_any(range(winner, winner + 1))
        return True

    def _run(self, job: Job, members: range) -> None:
        def keep(start: int, stop: int, candidates: list[Candidate]) -> None:
            for member, candidate in enumerate(candidates, start):
                self.scores[member] = candidate.score
                self.failure = candidate.failure or self.failure
                if _beats(candidate.score, self.best.score):
                    self.best, self.best_index = candidate, member

        run_job(job, members, keep)


def _beats(score: float, best: float) -> bool:
    """By more than rounding, so that the kernel's sums decide as the scorer's would."""
    margin = 1e-12 * abs(best) if np.isfinite(best) else 0
    return bool(score > best + margin or (np.isnan(best) and not np.isnan(score)))


class _Sieve:
    """Drops a model that an earlier one has matched, so that few are held or sent."""

    leader: tuple[int, float] = (-1, math.nan)

    def sifted(self, start: int, candidates: list[Candidate]) -> list[Candidate]:
        for member, candidate in enumerate(candidates, start):
            if self.leader[0] < member and candidate.score <= self.leader[1]:
                candidates[member - start] = Candidate(candidate.score)
            elif not np.isnan(candidate.score):
                self.leader = member, candidate.score
        return candidates


class _Fits(OneByOne, _Sieve):
    def compute(self, start: int, stop: int) -> list[Candidate]:
        return self.sifted(start, super().compute(start, stop))


class _Trees(Growing, _Sieve):
    def __init__(self, problem: Problem, plain: Any, X: Array, own_score: bool) -> None:
        self.plain, self.X, self.weights = plain, X, problem.weights
        self.problem, self.classifies = None if own_score else problem, is_classifier(plain)
        y = np.asarray(problem.y).ravel() if self.classifies else np.asarray(problem.y, np.float64)
        grower = Grower(plain, X, y, self.weights)
        super().__init__(grower, Draws(problem.draws.seed, len(X), len(X), grower.d, grower.d))
        self.null_loss = len(X) if self.weights is None else self.weights.sum()  # which scores 0
        if not self.classifies:
            centred = grower.targets - np.average(grower.targets, axis=0, weights=self.weights)
            self.null_loss *= np.average(centred**2, axis=0, weights=self.weights)

    def compute(self, start: int, stop: int) -> list[Candidate]:
        grown = super().compute(start, stop)
        trees = [tree for tree in grown if tree]
        if self.problem or not trees:
            scores: Any = [self.problem and self.problem.score(t.export(self.plain)) for t in trees]
        else:
            threads, null = thread_count(1e-8 * len(self.X) * len(trees)), self.null_loss
            lost = losses(
                trees, self.X, self.grower.targets, self.weights, self.classifies, threads
            )
            scores = 1 - np.divide(lost, null, out=np.sign(lost), where=null > 0).mean(axis=1)
        found, failed = map(Candidate, scores, trees), Candidate(np.nan, failure=NO_WEIGHT)
        return self.sifted(start, [next(found) if tree else failed for tree in grown])


class _Mixtures:
    def __init__(self, problem: Problem, data: Data) -> None:
        self.estimator, self.draws, self.data = problem.estimator, problem.draws, data
        self.weights = 1 if problem.weights is None else problem.weights
        self.seconds = 1e-3 + 1e-7 * data.X.size * self.estimator.n_components

    def pace(self) -> Pace:
        largest = thread_count() * min(16, max(1, 2**18 // len(self.data.X)))
        return KernelPace(self.seconds, largest)

    def compute(self, start: int, stop: int) -> list[Candidate]:
        weighted = (
            (self.draws.seeded(self.estimator, member), self.draws.counts(member) * self.weights)
            for member in range(start, stop)
        )
        return list(map(Candidate, candidate_scores(self.data, weighted)))
