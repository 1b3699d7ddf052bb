"""The rows, columns and seeds that each member of an ensemble gets.

A pickled ensemble draws its resamples again, so they must never change. They rest on bootmix's own
streams and on the bits of PCG64, which NumPy guarantees, and not on `Generator`, which it does not.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.choices import choose, choose_by_chance
from bootmix._core.seeds import Seed, keyed_generator
from bootmix._core.storage import StoredPart
from bootmix._core.threads import thread_count

ROWS, COLUMNS, SEEDS, SIGNS, INTEGERS = range(5)  # a member has a stream for each
PCG64_STATE = np.dtype(
    [("state_high", "u8"), ("state_low", "u8"), ("increment_high", "u8"), ("increment_low", "u8")]
)


@dataclass(frozen=True, eq=False)
class MemberDraws(StoredPart, kind="member draws"):
    """A member's draws depend on the seed and its number alone, so they need not be stored."""

    _stored = "seed n_rows n_draws n_columns n_features replace_rows replace_columns chances"

    seed: Seed
    n_rows: int
    n_draws: int
    n_columns: int = 1
    n_features: int = 1
    replace_rows: bool = True
    replace_columns: bool = False
    chances: Array | None = None  # of each row

    def rows(self, members: range) -> Array:
        """The numbers of the rows that each member draws, as (member, draw)."""
        n, m = self.n_rows, self.n_draws
        if self.chances is not None and self.replace_rows:
            threads = thread_count(1e-8 * m * len(members))
            return choose_by_chance(self._states(members, ROWS), _edges(self.chances), m, threads)
        if self.chances is not None:
            streams = (self._bits(member, ROWS) for member in members)
            return np.array([_distinct(bits, self.chances, m) for bits in streams], np.int32)
        if self.replace_rows and m == n:
            numbers, units = np.arange(n, dtype=np.int32), np.array(members, np.int64)
            threads = thread_count(1e-9 * n * len(members))
            return kernels.gather.resamples(numbers[None], self.seed, units, 0, threads)[0]
        return self._choose(members, ROWS, n, m, self.replace_rows)

    def rows_of(self, member: int) -> Array:
        return self.rows(range(member, member + 1))[0]

    def signs(self, member: int) -> Array:
        return 2.0 * self._choose(range(member, member + 1), SIGNS, 2, self.n_rows)[0] - 1

    def integers(self, count: int) -> Array:
        """Integers below 2^31, for a choice that belongs to the whole ensemble."""
        return self._choose(range(1), INTEGERS, 2**31, count)[0]

    def columns(self, members: range) -> Array:
        """Each member's columns of X. A member that gets every column gets them in order."""
        d, k = self.n_columns, self.n_features
        if k == d and not self.replace_columns:
            return np.tile(np.arange(d, dtype=np.int32), (len(members), 1))
        return self._choose(members, COLUMNS, d, k, self.replace_columns)

    def restricted_to(self, rows: Array) -> Self:
        """The same draws, numbered within `rows`, which hold every row that has a chance."""
        chances = None if self.chances is None else self.chances[rows]
        return replace(self, n_rows=len(rows), chances=chances)

    def seeded_clone(self, estimator: Any, member: int, keep_given: bool = False) -> Any:
        """A clone, with the member's own value for every `random_state` in it."""
        names = [
            name
            for name, value in sorted(estimator.get_params().items())
            if name.split("__")[-1] == "random_state" and (value is None or not keep_given)
        ]
        seeds = self.seeds(member, len(names))
        return clone(estimator).set_params(**dict(zip(names, seeds, strict=True)))

    def seeds(self, member: int, count: int) -> list[int]:
        return self._choose(range(member, member + 1), SEEDS, 2**31, count)[0].tolist()

    def _bits(self, member: int, use: int) -> np.random.BitGenerator:
        return keyed_generator(self.seed, member, use).bit_generator

    def _states(self, members: range, use: int) -> Array:
        states = (self._bits(member, use).state["state"] for member in members)
        halves = [(*divmod(s["state"], 2**64), *divmod(s["inc"], 2**64)) for s in states]
        return np.array(halves, PCG64_STATE)

    def _choose(self, members: range, use: int, n: int, count: int, replace: bool = True) -> Array:
        threads = min(thread_count(3e-9 * count * len(members)), max(1, len(members)))
        return choose(self._states(members, use), n, count, replace, threads)


def _edges(chances: Array) -> Array:
    edges = np.cumsum(chances, dtype=np.float64)
    return edges / edges[-1]


def _distinct(bits: np.random.BitGenerator, chances: Array, count: int) -> Array:
    """Draw as many as are lacking, keep the first of each, and take those out of the draw."""
    found, chances = np.empty(0, np.int64), chances.copy()
    while len(found) < count:
        uniform = (np.asarray(bits.random_raw(count - len(found))) >> np.uint64(11)) * 2.0**-53
        drawn = np.searchsorted(_edges(chances), uniform, side="right")
        found = np.append(found, drawn[np.sort(np.unique(drawn, return_index=True)[1])])
        chances[drawn] = 0
    return found
