"""What every scheme provides, and the plain bootstrap, which draws independent rows."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import DrawKind
from bootmix._core.seeds import Seed
from bootmix._core.storage import Stored
from bootmix._core.threads import thread_count
from bootmix.stats._frames import columns_of
from bootmix.stats._resampling.samples import Samples


class Scheme(Stored):
    """The base of what users pass as `scheme`."""

    _suits_any_sample = False  # whether one may serve for several independent samples

    def _resampler(self, part: int, arrays: list[Array]) -> "Resampler":
        raise NotImplementedError


class Repeated(NamedTuple):
    """The jackknife's values for a whole part, each of which stands for its count of equal ones."""

    values: Array
    counts: Array


class Resampler:
    """A scheme applied to one part of the data: what it draws, and what its jackknife leaves out.

    The kernel draws `size` positions, each of which stands for a row or for a cluster.
    """

    name = "Plan"  # checkpoints and stored results know the scheme by this, so it never changes
    kind = "STRATA"  # a member of the enum in core/enums.pxd; plain rows form one stratum
    why_python = ""  # if the kernel cannot draw its resamples
    length = 1.0  # of a block
    why_no_bca = ""
    left_out_kind = "LEAVE_OUT"  # of the jackknife's samples
    position_of: Array | None = None  # each row's position, unless that is its number
    group_of: Array | None = None  # each row's group in the jackknife, unless each is its own

    def __init__(self, part: int, n: int) -> None:
        self.part, self.n, self.size, self.n_groups = part, n, n, n
        self.most_rows = n  # in a resample
        self.n_observed = n  # the rows that the data stand for

    @property
    def is_plain(self) -> bool:
        return type(self) is Resampler

    @cached_property
    def edges(self) -> Array:
        """Of the strata, among the positions."""
        return np.array([0, self.size])

    @cached_property
    def members(self) -> Array:
        """The rows, group by group. Small integers sort in linear time."""
        assert self.group_of is not None
        return self.group_of.astype(np.min_scalar_type(self.n_groups)).argsort(kind="stable")

    def design(self, kind: str = "") -> Any:
        """What the kernel needs to draw a resample, or a jackknife sample of that `kind`."""
        number = DrawKind[kind or self.kind]
        return kernels.schemes.Design(number, self.part, self.edges, self.length)

    def identity(self) -> list[Any]:
        """What must be the same for two runs to draw from one distribution."""
        number = int(DrawKind[self.kind])
        return [self.name, number, self.length, self.position_of, self.edges]

    def rows(self, seed: Seed, units: Array) -> Array:
        """(unit, row)."""
        threads = thread_count(2e-9 * self.n * len(units))
        return kernels.schemes.positions(self.design(), seed, units, threads)

    def resample(self, arrays: list[Array], seed: Seed, units: Array) -> list[Array]:
        rows = self.rows(seed, units)
        return [array.take(rows, axis=-1) for array in arrays]

    def arranged(self, rows: Array, rng: np.random.Generator | None) -> Array:
        """A resample, from rows that were drawn in another order. `rng` makes that order random."""
        return rows if rng is None else rng.permutation(rows)

    def rows_without(self, group: int) -> Array:
        """Those of the jackknife's sample that lacks this group."""
        groups = np.arange(self.n) if self.group_of is None else self.group_of
        return np.flatnonzero(groups != group)

    def independent(self, left_out: Iterable[Array]) -> list[Iterable[Array | Repeated]]:
        """The jackknife's values, split among the parts that are drawn independently."""
        return [left_out]

    def doubt(self) -> str:
        """Why intervals under this design tend not to cover, if they do."""
        return ""


class WeightingResampler(Resampler):
    """One that keeps the rows and draws their weights, so a statistic in Python takes `weights`."""

    title: str  # of the scheme, in messages

    def weights(self, seed: Seed, units: Array) -> Array:
        """(unit, row), as a statistic in Python gets them."""
        threads = thread_count(3e-9 * self.size * len(units))
        return kernels.schemes.weights(self.design(), seed, units, threads)

    def copies(self, seed: Seed, unit: int) -> Array:
        """How many rows each counts as in a compiled statistic."""
        return self.weights(seed, np.array([unit]))[0]

    def data_weights(self) -> Array:
        """Those that give the estimate."""
        return np.ones(self.n)

    def weights_without(self, group: int) -> Array:
        """Those of the jackknife's sample that lacks this group."""
        raise NotImplementedError


def make_resamplers(scheme: Any, samples: Samples) -> list[Resampler]:
    """One for each part."""
    sizes = samples.sizes
    if scheme is None:
        return [Resampler(part, n) for part, n in enumerate(sizes)]
    listed = isinstance(scheme, list | tuple)
    schemes = scheme if listed else [scheme] * len(sizes)
    for one in schemes:
        if isinstance(one, type) and issubclass(one, Scheme):
            raise TypeError(
                f"`scheme` must be an instance, not a class. Call it: `{one.__name__}(...)`."
            )
        if not isinstance(one, Scheme | None):
            raise TypeError(
                "`scheme` must be an instance of Stratified, Clustered, Block or another of "
                f"bootmix's schemes, not of {type(one).__name__}. If you have a label for each "
                "row, pass `Clustered(labels)` or `Stratified(labels)`."
            )
    if len(schemes) > len(sizes) == 1:
        raise ValueError(
            "`scheme` takes one scheme for a sample; they cannot be combined. For clusters within "
            "strata, use `Clustered(labels, strata=...)`."
        )
    if len(schemes) != len(sizes) or not (listed or len(sizes) == 1 or scheme._suits_any_sample):
        raise ValueError(
            f"`data` has {len(sizes)} independent samples. Give `scheme` a list with one for each "
            "or, if the samples share their rows, pass `paired=True`."
        )
    arrays_in = samples.in_part if samples.frame is None else lambda _: columns_of(samples.frame)
    resamplers = [
        one._resampler(part, arrays_in(part)) if one else Resampler(part, sizes[part])
        for part, one in enumerate(schemes)
    ]
    for one in resamplers:
        if isinstance(one, WeightingResampler) and len(set(map(type, resamplers))) > 1:
            raise ValueError(
                f"{one.title} cannot be combined with other schemes. Give every sample one of "
                "that kind; counts may all be 1, and strata all alike."
            )
    return resamplers
