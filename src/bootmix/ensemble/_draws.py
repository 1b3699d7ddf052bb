"""The rows and columns that each member of an ensemble gets, and how it is fitted to them."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags  # the first is public, despite its name
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from bootmix._runtime import kernels
from bootmix._runtime.arrays import Array
from bootmix._runtime.batches import KernelPace, Pace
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

    def signs(self, member: int) -> Array:
        return self._generator(member, 3).choice([-1.0, 1.0], self.n_rows)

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


class OneByOne:
    """The job of calling `fit(member)` for each, under the caller's settings of scikit-learn."""

    seconds = math.inf

    def __init__(self, fit: Callable[[int], Any]) -> None:
        self.fit, self.config = fit, get_config()

    def pace(self) -> Pace:
        return KernelPace(1, 1)

    def compute(self, start: int, stop: int) -> list[Any]:
        with config_context(**self.config):
            return [self.fit(member) for member in range(start, stop)]


def takes_weights(estimator: Any) -> bool:
    if get_config()["enable_metadata_routing"]:
        return bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))
    return bool(has_fit_parameter(estimator, "sample_weight"))


def weight_params(estimator: Any, weights: Array | None) -> dict[str, Array]:
    """The keywords that take `weights` to the estimator's last step."""
    if weights is None:
        return {}
    prefix, routed = "", get_config()["enable_metadata_routing"]
    while isinstance(estimator, Pipeline) and not routed:
        prefix, estimator = f"{prefix}{estimator.steps[-1][0]}__", estimator[-1]
    passes_on = inspect.getfullargspec(inspect.unwrap(estimator.fit)).varkw
    if not (passes_on or has_fit_parameter(estimator, "sample_weight")):
        raise TypeError(f"{type(estimator).__name__} does not support sample weights.")
    return {f"{prefix}sample_weight": weights}


def is_pairwise(estimator: Any) -> bool:
    """Whether the columns of X stand for the training rows, as in a precomputed kernel."""
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise


def facing(estimator: Any, X: Any, train: Array) -> Any:
    """X as an estimator that is fitted to the rows `train` must see it."""
    if not is_pairwise(estimator):
        return X
    return _safe_indexing(np.asarray(X) if isinstance(X, list) else X, train, axis=1)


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
