"""Bumping's search: fit and score each candidate, and keep the best."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import indexable

from bootmix._core.arrays import Array
from bootmix._core.kernels.descend import losses
from bootmix._core.muting import muted
from bootmix._core.seeds import draw_seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, Pace
from bootmix._execution.executors import use_executor
from bootmix._execution.jobs import Job, run_job
from bootmix._validation.arrays import check_weights
from bootmix.ensemble._members import fitting, routing
from bootmix.ensemble._members.draws import MemberDraws
from bootmix.ensemble._members.parallel import FittingJob
from bootmix.ensemble._members.scales import safe_unit
from bootmix.ensemble._trees.grower import TreeGrower
from bootmix.mixture._observations import Observations
from bootmix.mixture._resample_fits import score_resample_fits

MANY_VALUES = 50_000  # in X; then scikit-learn takes 20 ms or more for one tree


class Candidate(NamedTuple):
    score: float
    model: Any = None
    warned: bool = False
    failure: str = ""


def call_scorer(scorer: Any, model: Any, X: Any, y: Any, params: dict[str, Any]) -> float:
    return scorer(model, X, **params) if y is None else scorer(model, X, y, **params)


class CandidateFitter:
    """Fits a candidate to its resample, and scores it on all the data."""

    def __init__(self, settings: Any, X: Any, y: Any, weights: Any, params: dict[str, Any]) -> None:
        self.estimator, (self.X, self.y) = settings.estimator, indexable(X, y)
        self.scorer = check_scoring(self.estimator, settings.scoring)
        weights = check_weights(weights, fitting.count_rows(self.X))
        self.params = routing.fit_params(self.estimator, weights, params)
        self.score_params = routing.score_params(self.scorer, weights, params)
        if weights is not None and not routing.has_chosen(self.estimator, "fit", "sample_weight"):
            self.params = self.params or routing.weight_params(self.estimator, weights)
        self._read_weights()
        self._drop_weightless_rows()
        self.one_of_each: Array = np.empty(0, np.int32)
        if not routing.takes_weights(self.estimator):
            if fitting.is_pairwise(self.estimator):
                raise ValueError(
                    "With a precomputed X, `estimator` must take `sample_weight`. "
                    "Use one that does, or pass the features themselves as X."
                )
            if is_classifier(self.estimator) and np.ndim(self.y) == 1:
                classes = np.unique(self.y, return_index=True, return_inverse=True)
                _, self.one_of_each, self.labels = classes
        n = fitting.count_rows(self.X)
        self.draws = MemberDraws(draw_seed(None, settings.random_state), n, n)
        if self.weights is not None and (count := int(np.count_nonzero(self.weights))) < n:
            self.draws = replace(self.draws, n_draws=count, chances=(self.weights > 0) / count)

    def _read_weights(self) -> None:
        n = fitting.count_rows(self.X)
        self.weights = check_weights(routing.weights_in(self.params), n)
        self.score_weights = check_weights(routing.weights_in(self.score_params), n)

    def _drop_weightless_rows(self) -> None:
        """A fit without y may label its rows, and a precomputed X has a column for each."""
        if self.weights is None or self.score_weights is None:
            return
        if self.y is None or fitting.is_pairwise(self.estimator):
            return
        weights = self.weights + self.score_weights
        kept = fitting.rows_with_weight(weights, self.X, self.y, is_classifier(self.estimator))
        if kept is not None:
            self.X, self.y = fitting.take_rows(self.X, kept), fitting.take_rows(self.y, kept)
            self.params = fitting.take_params(self.params, kept, len(self.weights))
            self.score_params = fitting.take_params(self.score_params, kept, len(self.weights))
            self._read_weights()

    def score(self, model: Any) -> float:
        return float(call_scorer(self.scorer, model, self.X, self.y, self.score_params))

    def fitted(self, member: int) -> Any:
        """Member 0 is fitted to the data themselves."""
        model = self.draws.seeded_clone(self.estimator, member, keep_given=not member)
        if not member:
            model.fit(self.X, self.y, **self.params)
            return model
        rows = self.draws.rows_of(member)
        if len(self.one_of_each):  # a fit must know every class
            rows = np.append(rows, np.delete(self.one_of_each, self.labels[rows]))
        return fitting.fit_on_rows(model, self.X, self.y, rows, self.params)

    def tree_template(self, X: Array) -> Any:
        """A fit to a few rows, if the kernel should grow the tree of all the rows, or else None.

        The estimator's own fit is kept where it is quick, where its seed does more than break
        ties, and where it must judge y.
        """
        y = np.asarray(self.y)
        if X.size < MANY_VALUES or self.estimator.max_features is not None:
            return None
        if y.dtype.kind not in "biuf" or not np.isfinite(y).all():
            return None
        rows = np.unique(y, return_index=True)[1] if is_classifier(self.estimator) else np.arange(1)
        model = self.draws.seeded_clone(self.estimator, 0, keep_given=True)
        with muted():
            return model.fit(fitting.take_rows(self.X, rows), y[rows])

    def candidate(self, member: int) -> Candidate:
        with muted() as silenced:
            try:
                model = self.fitted(member)
                score = self.score(model)
            except ValueError as error:  # as when a resample has one class
                if not member:
                    raise
                return Candidate(np.nan, failure=f"The last said: {error}")
        return Candidate(score, model, bool(silenced))


class CandidateSearch:
    """Every candidate's score, and the best candidate so far."""

    def __init__(self, fitter: CandidateFitter, n_resamples: int, template: Any = None) -> None:
        """A tree's `template` stands in for the plain fit, which `among_trees` must regrow."""
        self.fitter, self.best_index = fitter, 0
        self.best = fitter.candidate(0) if template is None else Candidate(np.nan, template)
        self.scores, self.failure = np.full(n_resamples + 1, np.nan), ""
        self.scores[0] = self.best.score

    def among_any(self, members: range) -> None:
        # Muting here too keeps the filter installed for a pool's threads, whose own filters another
        # thread could remove through scikit-learn's `catch_warnings`.
        with muted():
            self._run(_EstimatorJob(self.fitter.candidate), members)

    def among_trees(self, members: range, X: Array, own_score: bool, regrow: bool) -> None:
        """With `regrow`, the kernel's tree of all the rows replaces scikit-learn's plain fit."""
        job = _TreeJob(self.fitter, self.best.model, X, own_score)
        if regrow:
            resamples = job.draws
            job.draws = replace(resamples, n_draws=len(X), replace_rows=False, chances=None)
            (self.best,) = job.compute(0, 1)
            job.draws, self.scores[0] = resamples, self.best.score
        self._run(job, members)
        if self.best_index or regrow:
            self.best = Candidate(self.best.score, job.exported(self.best.model))

    def among_mixtures(self, members: range) -> str | None:
        """If the kernel does not cover this `GaussianMixture`, do nothing but say why."""
        plain, model, fitter = self.best, self.best.model, self.fitter
        if model.verbose or not model.max_iter:
            setting = "verbose" if model.verbose else "max_iter=0"
            return f"The search among mixtures is not compiled with `{setting}`."
        if routing.weights_in(fitter.params) is not routing.weights_in(fitter.score_params):
            return "The search among mixtures is not compiled if fit and score differ in weights."
        data = model._training_data(fitter.X, fitter.weights, model.n_features_in_)
        if data.incomplete:
            return "The search among mixtures is not compiled for an X with NaN."
        self._run(_MixtureJob(fitter, data), members)
        if winner := self.best_index:  # fit it again, with all its attributes and warnings
            self.best, self.best_index = plain, 0
            with use_executor(None):
                self.among_any(range(winner, winner + 1))
        return None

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


class _KeepsLeaders:
    """Drops a model that scores no better than an earlier one, so that few are held or sent."""

    leader: tuple[int, float] = (-1, math.nan)

    def drop_beaten(self, start: int, candidates: list[Candidate]) -> list[Candidate]:
        for member, candidate in enumerate(candidates, start):
            if self.leader[0] < member and candidate.score <= self.leader[1]:
                candidates[member - start] = Candidate(candidate.score)
            elif not np.isnan(candidate.score):
                self.leader = member, candidate.score
        return candidates


class _EstimatorJob(FittingJob, _KeepsLeaders):
    def compute(self, start: int, stop: int) -> list[Candidate]:
        return self.drop_beaten(start, super().compute(start, stop))


class _TreeJob(TreeGrower, _KeepsLeaders):
    def __init__(self, fitter: CandidateFitter, plain: Any, X: Array, own_score: bool) -> None:
        if (weights := fitter.score_weights) is not None:
            weights = weights / safe_unit(weights)
        self.plain, self.X, self.score_weights = plain, X, weights
        self.fitter, self.classifies = None if own_score else fitter, is_classifier(plain)
        y = np.asarray(fitter.y).ravel() if self.classifies else np.asarray(fitter.y, np.float64)
        draws = replace(fitter.draws, n_columns=X.shape[1], n_features=X.shape[1])
        super().__init__(plain, X, y, draws, fitter.weights)
        self.null_loss = len(X) if weights is None else weights.sum()  # which scores 0
        if not self.classifies:
            centred = self.targets - np.average(self.targets, axis=0, weights=weights)
            self.null_loss *= np.average(centred**2, axis=0, weights=weights)

    def exported(self, tree: Any) -> Any:
        return self.in_own_units(tree).export(self.plain)

    def compute(self, start: int, stop: int) -> list[Candidate]:
        grown = super().compute(start, stop)
        trees = [tree for tree in grown if tree]
        if self.fitter or not trees:
            scores: Any = [self.fitter and self.fitter.score(self.exported(t)) for t in trees]
        else:
            threads, null = thread_count(1e-8 * len(self.X) * len(trees)), self.null_loss
            views, y = [tree.view() for tree in trees], self.targets.reshape(len(self.X), -1)
            lost = losses(views, self.X, y, self.score_weights, self.classifies, threads)
            scores = 1 - np.divide(lost, null, out=np.sign(lost), where=null > 0).mean(axis=1)
        found = map(Candidate, scores, trees)
        failed = Candidate(np.nan, failure="A resample drew only rows of zero weight.")
        return self.drop_beaten(start, [next(found) if tree else failed for tree in grown])


class _MixtureJob:
    def __init__(self, fitter: CandidateFitter, data: Observations) -> None:
        self.estimator, self.draws, self.data = fitter.estimator, fitter.draws, data
        self.weights = 1 if fitter.weights is None else fitter.weights
        self.seconds = 1e-3 + 1e-7 * data.X.size * self.estimator.n_components

    def pace(self) -> Pace:
        largest = thread_count() * min(16, max(1, 2**18 // len(self.data.X)))
        return KernelPace(self.seconds, largest)

    def compute(self, start: int, stop: int) -> list[Candidate]:
        weighted = map(self._weighted, range(start, stop))
        return list(map(Candidate, score_resample_fits(self.data, weighted)))

    def _weighted(self, member: int) -> tuple[Any, Array]:
        counts = np.bincount(self.draws.rows_of(member), minlength=self.draws.n_rows)
        return self.draws.seeded_clone(self.estimator, member), counts * self.weights
