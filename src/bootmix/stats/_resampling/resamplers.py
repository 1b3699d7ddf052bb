"""A scheme fitted to one part of the data: what it draws, and what its jackknife leaves out."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import Scheme
from bootmix._core.seeds import Seed, keyed_generator
from bootmix._core.threads import thread_count
from bootmix._validation.arrays import numeric_array
from bootmix._validation.labels import label_array, number_labels
from bootmix.stats._resampling.samples import Samples
from bootmix.stats._resampling.schemes import Bayesian, Block, Clustered, Parametric, Stratified


class Plan:
    """Independent rows, and the attributes that resample/plans.pxd reads."""

    kind, length, refusal = Scheme.STRATA, 1.0, ""
    position_of: Array | None = None  # each row's, unless that is its number
    group_of: Array | None = None  # each row's in the jackknife, unless each is its own

    def __init__(self, part: int, n: int) -> None:
        self.part, self.n, self.size, self.n_groups = part, n, n, n
        self.most_rows = n  # in a resample

    @cached_property
    def edges(self) -> Array:
        """Of the strata, among the positions."""
        return np.array([0, self.size])

    def identity(self) -> list[Any]:
        """What must be the same for two runs to draw from one distribution."""
        return [type(self).__name__, self.kind, self.length, self.position_of, self.edges]

    def rows(self, seed: Seed, units: Array) -> Array:
        """(unit, row)."""
        return kernels.schemes.positions(
            self, seed, units, thread_count(2e-9 * self.n * len(units))
        )

    def resample(self, arrays: list[Array], seed: Seed, units: Array) -> list[Array]:
        rows = self.rows(seed, units)
        return [array.take(rows, axis=-1) for array in arrays]

    def independent(self, left_out: Iterable[Array]) -> list[Iterable[Array]]:
        """The jackknife's values, split among the parts that are drawn independently."""
        return [left_out]


class Strata(Plan):
    def __init__(self, part: int, numbers: Array) -> None:
        super().__init__(part, len(numbers))
        self.order = np.argsort(numbers, kind="stable")
        self.position_of = np.argsort(self.order)
        self.sizes = np.bincount(numbers)
        self.edges = np.r_[0, self.sizes.cumsum()]
        if len(self.edges) > self.n:
            raise ValueError("Every stratum has one row, so every resample would be the data.")

    def rows(self, seed: Seed, units: Array) -> Array:
        return self.order[super().rows(seed, units)[:, self.position_of]]

    def independent(self, left_out: Iterable[Array]) -> list[Iterable[Array]]:
        values = np.concatenate(list(left_out), axis=-1)[..., self.order]
        return [[own] for own in np.split(values, self.edges[1:-1], axis=-1) if own.shape[-1] > 1]

    def rows_with_one_replaced(self, positions: Array) -> Array:
        """(position, row): the data's rows, with the first of its stratum in each one's place."""
        firsts = self.edges[self.edges.searchsorted(positions, "right") - 1]
        rows = np.tile(np.arange(self.n), (len(positions), 1))
        rows[np.arange(len(positions)), self.order[positions]] = self.order[firsts]
        return rows


class Clusters(Plan):
    def __init__(self, part: int, labels: Any, n: int) -> None:
        super().__init__(part, n)
        self.position_of = self.group_of = number_labels(labels, "`Clustered`", n)
        self.labels, self.sizes = labels, np.bincount(self.group_of)
        self.size = self.n_groups = len(self.sizes)
        self.most_rows = self.size * int(self.sizes.max())
        self.order: Array | None = None
        if self.size < 2:
            raise ValueError(
                "`Clustered` needs two or more clusters, but its labels are all alike."
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"labels": None}  # a worker needs only their numbers

    def distinct_labels(self) -> set[Any]:
        a_row_of_each = np.empty(self.size, np.intp)
        a_row_of_each[self.group_of] = np.arange(self.n)
        return set(label_array(self.labels)[a_row_of_each].tolist())

    def rows(self, seed: Seed, units: Array) -> Array:
        """For one unit at a time, since resamples differ in length."""
        if self.order is None:
            self.order = np.argsort(np.asarray(self.group_of), kind="stable")
        (drawn,) = super().rows(seed, units)
        sizes = self.sizes[drawn]
        shifts = self.sizes.cumsum()[drawn] - sizes.cumsum()
        return self.order[np.arange(sizes.sum()) + shifts.repeat(sizes)][None]


class Blocks(Plan):
    def __init__(self, part: int, scheme: Block, arrays: list[Array]) -> None:
        super().__init__(part, arrays[0].shape[-1])
        self.kind = Scheme[scheme.kind.upper()]
        self.length = max(scheme.length_for(x) for a in arrays for x in a.reshape(-1, self.n))
        if self.length >= self.n:
            raise ValueError(f"A block `length` of {self.length} needs more than {self.n} rows.")
        self.n_groups = int(self.n / self.length)  # which do not overlap
        self.group_of = np.arange(self.n) * self.n_groups // self.n
        if self.n_groups < 3:
            self.refusal = "BCa's jackknife needs a series of three or more blocks."


class Dirichlet(Plan):
    kind, refusal = Scheme.DIRICHLET, "The Bayesian bootstrap gives a posterior, which has no BCa."

    def weights(self, seed: Seed, units: Array) -> Array:
        return kernels.schemes.weights(self, seed, units, thread_count(3e-9 * self.n * len(units)))


class Simulation(Plan):
    refusal = "BCa's jackknife does not fit draws from a model."

    def __init__(self, part: int, model: Any, arrays: list[Array]) -> None:
        super().__init__(part, arrays[0].shape[-1])
        self.model, self.shape = model, (len(arrays), *arrays[0].shape)
        # SciPy is slow unless it draws many units at once. A function gets one at a time.
        is_scipys = hasattr(model, "rvs") or hasattr(model, "icdf")
        self.chunk = max(1, 2**14 // arrays[0].size)
        self.calls, self.last = 1 if is_scipys else self.chunk, (-1, np.empty(0))

    def identity(self) -> list[Any]:
        """A model is known by a few draws, in single precision so that all machines agree."""
        with np.errstate(all="ignore"):
            return ["model", self._draw(np.random.default_rng(0)).real.flat[:16].astype(np.float32)]

    def resample(self, arrays: list[Array], seed: Seed, units: Array) -> list[Array]:
        drawn, last = [], self.last  # another thread may replace `self.last`
        for number, place in zip(*np.divmod(units, self.chunk), strict=True):
            if number != last[0]:
                rng = keyed_generator(seed, self.part, number)
                last = number, np.concatenate([self._draw(rng) for _ in range(self.calls)], -2)
            drawn.append(last[1][..., place, :])
        self.last = last
        return list(np.stack(drawn, axis=-2))

    def _draw(self, rng: np.random.Generator) -> Array:
        """(sample, slices..., unit, row)."""
        count = self.chunk // self.calls * self.n
        if hasattr(self.model, "rvs"):
            drawn = self.model.rvs(size=count, random_state=rng)
        else:
            drawn = (
                self.model(rng, count)
                if callable(self.model)
                else self.model.sample(count, rng=rng)
            )
        values = numeric_array(drawn, "The draw from `model`", True).copy()  # it may be reused
        by_sample = isinstance(drawn, tuple) or (isinstance(drawn, list) and len(drawn) != count)
        if by_sample and self.shape[0] > 1 and values.ndim > 1:
            values = values.swapaxes(0, 1)
        wanted = tuple(size for size in (count, *self.shape[:-1]) if size > 1)
        if values.squeeze().shape != wanted:
            raise ValueError(
                f"`model` must draw rows like the data's, of shape {wanted[1:]}, but {count} rows "
                f"of it had shape {values.shape}."
            )
        return values.reshape(count, -1).T.reshape(*self.shape[:-1], -1, self.n)


def make_plans(scheme: Any, samples: Samples) -> list[Plan]:
    """One for each part."""
    sizes = samples.sizes
    if scheme is None:
        return [Plan(part, n) for part, n in enumerate(sizes)]
    listed = isinstance(scheme, list | tuple)
    shareable = len(sizes) == 1 or not isinstance(scheme, Stratified | Clustered | Parametric)
    if listed and len(scheme) > len(sizes) == 1:
        raise ValueError("`scheme` takes one scheme for a sample; they cannot be combined.")
    if len(scheme) != len(sizes) if listed else not shareable:
        raise ValueError(
            f"`data` has {len(sizes)} independent samples. Give `scheme` a list with one for each "
            "or, if the samples share their rows, pass `paired=True`."
        )
    schemes = scheme if listed else [scheme] * len(sizes)
    if len({isinstance(one, Bayesian) for one in schemes}) > 1:
        raise ValueError("`Bayesian` cannot be combined with other schemes.")
    return [_plan(one, part, samples.in_part(part)) for part, one in enumerate(schemes)]


def _plan(scheme: Any, part: int, arrays: list[Array]) -> Plan:
    n = arrays[0].shape[-1]
    match scheme:
        case None:
            return Plan(part, n)
        case Stratified(labels):
            return Strata(part, number_labels(labels, "`Stratified`", n))
        case Clustered(labels):
            return Clusters(part, labels, n)
        case Block():
            return Blocks(part, scheme, arrays)
        case Bayesian():
            return Dirichlet(part, n)
        case Parametric(model):
            return Simulation(part, model, arrays)
    raise TypeError(
        "`scheme` must be an instance of Stratified, Clustered, Block, Bayesian or Parametric, not "
        f"{scheme!r:.60}."
    )
