"""The cluster totals that the restricted wild bootstrap draws from, and the job that draws.

The method is WCR-S of MacKinnon, Nielsen and Webb. Each cluster's residuals come from the fit to
the other clusters with the coefficient held at its null value, and the statistic is the usual
cluster-robust t.
"""

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, Pace
from bootmix.linear_model._fitting.scaling import row_norms

MOST_FOR_WEBB = 12  # up to this many clusters, signs alone give too few distinct resamples


class ClusterTotals:
    """Each cluster as a few orthogonal rows with the same cross-products as its own.

    `columns` is the whitened design and then the residuals, as (column, row). A coefficient is
    its row of `unwhiten` times the whitened coefficients.
    """

    def __init__(self, columns: Array, groups: Array, unwhiten: Array) -> None:
        sizes = np.bincount(groups)
        order, ends = np.argsort(groups, kind="stable"), np.cumsum(sizes)
        parts = []
        for size in np.unique(sizes):  # clusters of one size share a call
            clusters = np.flatnonzero(sizes == size)
            members = order[ends[clusters, None] - size + np.arange(size)]
            rows, leverage = _orthogonal_rows(columns.take(members, axis=1).transpose(1, 0, 2))
            parts.append((rows, leverage, clusters.repeat(len(rows) // len(clusters))))
        rows, leverage, owners = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(owners, kind="stable")
        rows, leverage, self.owners = rows[order], leverage[order], owners[order]
        self.starts = np.searchsorted(self.owners, np.arange(len(sizes)))

        self.lengths = row_norms(unwhiten)
        directions = unwhiten / np.where(self.lengths > 0, self.lengths, 1)[:, None]
        # A row of leverage 1 is a direction that only its cluster informs, such as a fixed effect.
        # A coefficient with a part in it has no test, and the others' tests do not depend on it.
        alone = leverage > 1 - 1e-7
        private = rows[alone, :-1]
        self.testable = (self.lengths > 0) & (row_norms(directions @ private.T) < 3e-5)
        shared = np.linalg.qr(private.T, mode="complete")[0][:, len(private) :]
        rows[alone] = leverage[alone] = 0
        self.rows, self.residuals = rows[:, :-1] @ shared, rows[:, -1]
        self.directions, self.inflation = directions @ shared, 1 / (1 - leverage)

    def _sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)

    def restricted(self, j: int) -> tuple[Array, Array, float]:
        """Coefficient j's `scores` and `loadings` for the kernel, and its cluster-robust error."""
        own = self.rows @ self.directions[j]
        error = row_norms(self._sum(own * self.residuals)[None])[0]
        residuals = self.residuals / (error or np.inf)
        # The restricted residuals are residuals + t * own. Leaving the cluster out multiplies them
        # by the inverse of diag(1 - leverage) + own own', which Sherman and Morrison give.
        slope = self.inflation * own
        slope /= 1 + self._sum(own * slope)[self.owners]
        level = self.inflation * residuals
        level -= slope * self._sum(own * level)[self.owners]
        along = np.c_[self.rows, own]
        scores = np.array([self._sum(along * part[:, None]) for part in (level, slope)]).T
        return scores, self._sum(self.rows * own[:, None]), error * self.lengths[j]


def _orthogonal_rows(blocks: Array) -> tuple[Array, Array]:
    """From (cluster, column, row) to new rows, cluster after cluster, and their leverages."""
    design, p = blocks[:, :-1], blocks.shape[1] - 1
    if blocks.shape[2] <= p:
        leverage, axes = np.linalg.eigh(design.mT @ design)
        rows = (blocks @ axes).mT
    else:
        products = blocks @ blocks.mT
        leverage, axes = np.linalg.eigh(products[:, :p, :p])
        spanned = leverage > 1e-14 * leverage[:, -1:]
        lengths = np.sqrt(leverage * spanned)[..., None]
        residuals = axes.mT @ products[:, :p, p:] / np.where(lengths > 0, lengths, np.inf)
        rows = np.concatenate([lengths * axes.mT, residuals], axis=2)
    return rows.reshape(-1, p + 1), leverage.ravel()


class RestrictedJob:
    """The terms of each resample's t, for some of the coefficients."""

    def __init__(self, scores: Array, loadings: Array, seed: Seed) -> None:
        self.arguments = scores, loadings, loadings.shape[1] <= MOST_FOR_WEBB, seed
        self.seconds = 2e-10 * scores.size + 1e-7

    def pace(self) -> Pace:
        return KernelPace(self.seconds, max(64, 2**18 // len(self.arguments[0])))

    def compute(self, start: int, stop: int) -> Array:
        threads = thread_count(self.seconds * (stop - start))
        return kernels.restricted.statistic_terms(*self.arguments, start, stop - start, threads)
