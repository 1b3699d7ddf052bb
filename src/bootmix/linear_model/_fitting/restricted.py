"""The p-values of the restricted wild cluster bootstrap-t, and the intervals that invert it."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._core.storage import StoredPart
from bootmix._execution.jobs import fill
from bootmix._validation.limits import require_memory
from bootmix.linear_model._fitting.cluster_totals import ClusterTotals, RestrictedJob

LARGEST_T = 1e12  # an interval that reaches this far has no end
TIE = 1e-9  # a resample's statistic this close to the data's, relatively, counts as equal


@dataclass(frozen=True, eq=False)
class RestrictedTest(StoredPart, kind="restricted test"):
    """For the coefficients numbered in `tested`. The others get NaN.

    The data's statistic is t = (estimate - null) / `error`. With a to e from `terms`, which is
    (coefficient, term, resample), a resample's is (a + b t) / sqrt(c + 2 d t + e t ** 2).
    """

    _stored = "tested error terms n_clusters"

    tested: Array
    error: Array
    terms: Array
    n_clusters: int

    def pvalue(self, coef: Array, null: Array, alternative: str) -> Array:
        p = np.full(len(coef), np.nan)
        for j, error, terms in zip(self.tested, self.error, self.terms, strict=True):
            with np.errstate(divide="ignore", over="ignore"):
                t = 0 if coef[j] == null[j] else (coef[j] - null[j]) / error
            count = _count_as_extreme(terms, np.clip(t, -LARGEST_T, LARGEST_T), alternative)
            p[j] = (1 + count) / (1 + terms.shape[1])
        return p

    def interval(self, coef: Array, level: float) -> Array:
        """The least and the greatest null whose two-sided p-value is above 1 - `level`."""
        ends = np.full((2, len(coef)), np.nan)
        needed = int((1 - level) * (1 + self.terms.shape[2]) + 1e-7)
        for j, error, terms in zip(self.tested, self.error, self.terms, strict=True):
            reach = np.array([_furthest_t(terms, needed, side) for side in (1, -1)])
            ends[:, j] = coef[j] - (error * reach if error else 0)
        return ends


def restricted_test(
    totals: ClusterTotals, powers: Array, n_resamples: int, seed: Seed, progress: bool
) -> RestrictedTest:
    """2 ** `powers` takes the coefficients to the user's units."""
    tested, n_clusters = np.flatnonzero(totals.testable), len(totals.starts)
    require_memory(40 * len(tested) * n_resamples, f"`n_resamples={n_resamples:.6g}`")
    error, terms = np.empty(len(tested)), np.empty((len(tested), 5, n_resamples))
    at_once = max(1, 2**21 // (n_clusters * (1 + totals.rows.shape[1])))
    for batch in gen_batches(len(tested), at_once) if len(tested) else ():
        parts = zip(*map(totals.restricted, tested[batch]), strict=True)
        scores, loadings, error[batch] = map(np.ascontiguousarray, parts)
        job = RestrictedJob(scores, loadings, seed)
        fill(job, terms[batch], range(n_resamples), "restricted test" if progress else None)
    return RestrictedTest(tested, np.ldexp(error, powers[tested]), terms, n_clusters)


def _count_as_extreme(terms: Array, t: float, alternative: str = "two-sided") -> int:
    a, b, c, d, e = terms
    change, bar = a + b * t, t * np.sqrt(np.maximum(c + t * (2 * d + e * t), 0))
    if alternative == "two-sided":
        change, bar = np.abs(change), np.abs(bar)
    elif alternative == "less":
        change, bar = -change, -bar
    return int(np.count_nonzero(change >= bar - TIE * np.abs(bar)))


def _furthest_t(terms: Array, needed: int, side: int) -> float:
    """The t furthest from 0 on this side that `needed` resamples match or exceed in size.

    The count need not fall steadily with t, so the search walks in from outside.
    """
    if _count_as_extreme(terms, side * LARGEST_T) >= needed:
        return side * np.inf
    # By Cauchy and Schwarz, no null takes a resample's statistic beyond its `bound`.
    a, b, c, d, e = terms
    determinant = c * e - d * d
    with np.errstate(all="ignore"):
        bound = np.sqrt((a * a * e - 2 * a * b * d + b * b * c) / determinant) * (1 + 1e-5)
    bound = np.where((determinant > 1e-8 * c * e) & (bound < LARGEST_T), bound, LARGEST_T)
    order = np.argsort(-bound)
    terms, falling = terms.take(order, axis=1), -bound[order]

    def is_accepted(size: float) -> bool:
        able = np.searchsorted(falling, -size, side="right")
        return _count_as_extreme(terms[:, :able], side * size) >= needed

    inside = outside = -falling[needed - 1]
    while not is_accepted(inside):
        inside, outside = inside / 1.1 if inside > 1e-12 else 0, inside
    while outside - inside > 1e-13 * (1 + outside):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if is_accepted(middle) else (inside, middle)
    return side * inside
