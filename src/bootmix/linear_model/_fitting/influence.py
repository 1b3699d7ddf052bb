"""How many rows or clusters in effect decide a coefficient, or the fit at a point.

An estimate is a weighted sum of y, and each cluster contributes a share of its variance. The
effective number of clusters is one over the sum of the squared shares. When it is small, the fit
passes close to those clusters, and resampling cannot see their error.
"""

import numpy as np
from sklearn.utils import gen_batches

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix.linear_model._fitting.scaling import row_norms

# A cluster's share is at most its leverage, so clusters with less than this hardly count.
LEAST_LEVERAGE = 0.02
ONE_OR_TWO = 2.5  # an effective number below this


class Influence(StoredPart, kind="influence"):
    """Holds only the clusters of high leverage, each in no more rows than there are columns.

    `columns` is the whitened design, as (column, row), and `unwhiten` takes its coefficients to
    those of X, which end with the intercept.
    """

    _stored = "unwhiten gram clustered n_clusters rows starts sums sums_gram"

    def __init__(
        self, columns: Array, leverage: Array, groups: Array | None, unwhiten: Array
    ) -> None:
        p = len(columns)
        self.unwhiten, self.gram, self.clustered = unwhiten, columns @ columns.T, groups is not None
        leverage = leverage if groups is None else np.bincount(groups, leverage)
        heavy = np.flatnonzero(leverage > LEAST_LEVERAGE * leverage.sum() / p)
        self.n_clusters = len(leverage)
        if groups is None:
            self.rows, self.starts = columns[:, heavy].T, np.arange(len(heavy))
            return
        sums = np.array([np.bincount(groups, column) for column in columns])
        self.sums, self.sums_gram = sums[:, heavy].T, sums @ sums.T
        members = np.flatnonzero(np.isin(groups, heavy))
        members = members[np.argsort(groups[members], kind="stable")]
        parts = np.split(members, np.flatnonzero(np.diff(groups[members])) + 1)
        blocks = [columns[:, part].T for part in parts]
        blocks = [np.asarray(np.linalg.qr(b, mode="r")) if len(b) > p else b for b in blocks]
        self.rows = np.vstack(blocks)
        self.starts = np.cumsum([0, *map(len, blocks)])[: len(heavy)]

    @property
    def unit(self) -> str:
        return "clusters" if self.clustered else "rows"

    def decided_by_few(self, directions: Array, fewest: float) -> Array:
        """For each row v of `directions`, whether fewer than `fewest` clusters decide v' coef."""
        few = np.zeros(len(directions), bool)
        if not len(self.starts):
            return few
        for batch in gen_batches(len(directions), max(1, 2**20 // len(self.rows))):
            lengths = row_norms(directions[batch])
            v = directions[batch] / np.where(lengths > 0, lengths, 1)[:, None]
            parts = np.add.reduceat(np.square(v @ self.rows.T), self.starts, axis=1)
            total = np.vecdot(v @ self.gram, v)
            few[batch] = _fewer_than(fewest, parts, total)
            if self.clustered:
                # Again, for errors of which half belongs to the cluster. That shows up fixed
                # effects, but exaggerates the differences in size between ordinary clusters.
                parts += np.square(v @ self.sums.T)
                total += np.vecdot(v @ self.sums_gram, v)
                few[batch] |= _fewer_than(min(fewest, ONE_OR_TWO), parts, total)
        return few


def _fewer_than(count: float, parts: Array, total: Array) -> Array:
    shares = parts / np.where(total > 0, total, np.inf)[:, None]
    return count * np.square(shares).sum(axis=1) > 1
