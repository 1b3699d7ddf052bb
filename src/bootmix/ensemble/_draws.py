"""The rows and columns that each member of an ensemble gets, and how it is fitted to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils import _safe_indexing  # public, despite its name
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from bootmix._runtime import kernels
from bootmix._runtime.arrays import Array
from bootmix._runtime.seeds import Seed
from bootmix._runtime.threads import thread_count


@dataclass(frozen=True, eq=False)
class Draws:
    """A member's draws depend on the seed and its number alone, so they need not be stored."""

    seed: Seed
    n_rows: int
    n_draws: int
    n_columns: int = 1
    n_features: int = 1
    replace_rows: bool = True
    replace_columns: bool = False
    chances: Array | None = None  # of each row

    def rows(self, members: range) -> Array:
        """(member, draw)."""
        n, m = self.n_rows, self.n_draws
        if self.replace_rows and self.chances is None and m == n:
            numbers, units = np.arange(n, dtype=np.int32), np.array(members, np.int64)
            threads = thread_count(1e-9 * n * len(members))
            return kernels.gather.resamples(numbers[None], self.seed, units, 0, threads)[0]
        generators = (self._generator(member, 0) for member in members)
        drawn = [rng.choice(n, m, self.replace_rows, self.chances) for rng in generators]
        return np.array(drawn, np.int32)

    def counts(self, member: int) -> Array:
        return np.bincount(self.rows(range(member, member + 1))[0], minlength=self.n_rows)

    def columns(self, members: range) -> Array:
        """(member, feature). A member that gets every column gets them in order."""
        d, k = self.n_columns, self.n_features
        if k == d and not self.replace_columns:
            return np.tile(np.arange(d, dtype=np.int32), (len(members), 1))
        drawn = [self._generator(m, 1).choice(d, k, self.replace_columns) for m in members]
        return np.array(drawn, np.int32)

    def count_variance(self) -> float:
        """The variance of a row's count, summed over the rows."""
        if not self.replace_rows:
            return self.n_draws * (1 - self.n_draws / self.n_rows)
        repeat = 1 / self.n_rows if self.chances is None else self.chances @ self.chances
        return self.n_draws * (1 - repeat)

    def seeded(self, estimator: Any, member: int, keep_given: bool = False) -> Any:
        """A clone, with the member's own value for every `random_state` in it."""
        rng = self._generator(member, 2)
        states = {
            name: int(rng.integers(2**31))
            for name, value in sorted(estimator.get_params().items())
            if name.split("__")[-1] == "random_state" and (value is None or not keep_given)
        }
        return clone(estimator).set_params(**states)

    def _generator(self, member: int, use: int) -> np.random.Generator:
        return np.random.default_rng([self.seed["low"], self.seed["high"], member, use])


def takes_weights(estimator: Any) -> bool:
    if get_config()["enable_metadata_routing"]:
        return bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))
    return bool(has_fit_parameter(estimator, "sample_weight"))


def take_rows(values: Any, rows: Array) -> Any:
    return None if values is None else _safe_indexing(values, rows)


def fit_on_rows(estimator: Any, X: Any, y: Any, rows: Array, params: dict[str, Any]) -> Any:
    """Fit to a resample: as counts if the estimator takes weights, or else as repeated rows."""
    n = X.shape[0] if hasattr(X, "shape") else len(X)
    if takes_weights(estimator):
        weights = np.bincount(rows, minlength=n) * params.get("sample_weight", 1)
        estimator.fit(X, y, **params | {"sample_weight": weights})
        return estimator
    by_row = {
        name: take_rows(value, rows)
        for name, value in params.items()
        if (issparse(value) or isinstance(value, list) or hasattr(value, "__array__"))
        and np.shape(value)[:1] == (n,)
    }
    estimator.fit(take_rows(X, rows), take_rows(y, rows), **params | by_row)
    return estimator
