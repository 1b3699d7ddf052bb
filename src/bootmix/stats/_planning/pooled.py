"""One recording of a statistic for all the groups of `by`, so that a small group costs little.

It is recorded on rows of the whole data, of which a group is just some. If it needs only sums or
order statistics of those rows, the same arithmetic finishes it for every group. All that a group's
own plan would choose from its values, such as the centre of a sum, becomes an input. So a group
gets the bits that it would get alone.
"""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._graph.graph import BOOL, Graph
from bootmix._graph.nodes import Evaluation, Node, Untraceable, in_order, value_of
from bootmix._graph.paths import Path
from bootmix._graph.recorder.recording import Recording
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._planning.budget import Budget
from bootmix.stats._planning.cells import Cells
from bootmix.stats._planning.counting import Counting, counts_of
from bootmix.stats._planning.expansion import (
    Expansion,
    NotPolynomial,
    Polynomial,
    Polynomials,
    centre_of,
)
from bootmix.stats._planning.parts import Part, usages
from bootmix.stats._planning.plan import Outcome, arithmetic
from bootmix.stats._planning.recording import on_rows, record_path
from bootmix.stats._planning.sources import Known, Ranks, numbered_factors
from bootmix.stats._planning.strategy import order_statistics
from bootmix.stats._planning.ties import Ties
from bootmix.stats._reductions.order import OrderStatistics
from bootmix.stats._reductions.sums import Sums, typical_values
from bootmix.stats._resampling.base import make_resamplers
from bootmix.stats._resampling.samples import Samples


class Centring(NamedTuple):
    """The name of the input that holds a column's centre in each group."""

    column: Node
    mask: Node | None
    always: bool


class _GroupPolynomials(Polynomials):
    def _factors(self, column: Node) -> list[Node]:
        return [column]

    def _of_scaled_column(self, node: Node) -> None:
        return None

    def _column(self, column: Node, always_centred: bool) -> Polynomial:
        if column.dtype.kind not in "biuf":
            raise NotPolynomial
        if column.dtype == BOOL and not always_centred:
            return self._about(column, 0.0)
        centre: Any = self.graph.input(Centring(column, self.mask, always_centred))
        key = (self.factors.setdefault((column, centre), len(self.factors)),)
        return {key: self.graph.constant(1), (): centre}


class PooledPlan:
    """It raises `Untraceable` unless the statistic is arithmetic on sums and order statistics.

    `first` is the engine of the group that has these `rows` of the `samples`.
    """

    @np.errstate(all="ignore")
    def __init__(self, first: PythonEngine, samples: Samples, rows: Array) -> None:
        self.python = python = copy(first)
        python.samples, python.resamplers = samples, make_resamplers(None, samples)
        graph = Graph()
        parts = [Part(graph, one) for one in python.resamplers]
        recording = Recording(graph, on_rows(parts, [rows] * len(parts)))
        recording.typical_value = _refuse
        budget = Budget(2**20, sum(samples.sizes), python.vectorized)
        if (path := record_path(recording, python, parts, budget)).refusal:
            raise Untraceable(path.refusal)
        self.has_python_truths = recording.has_python_truths
        self.path = self._reduced(path, parts)
        known = [node for source in self.sources for node in source.nodes]
        self.arithmetic = Evaluation(self.path.roots, known)
        if any(node.length and not node.constant for node in self.arithmetic.order):
            _refuse()
        self.n_values = len(known)

    def _reduced(self, path: Path, parts: list[Part]) -> Path:
        g, used = path.graph, usages(parts, path.roots)
        if not all(
            one.only_sums or order_statistics(part, one, True)
            for part, one in zip(parts, used, strict=True)
        ):
            _refuse()
        conditions = Ties(g, on_rows(parts, None)).checked(path.outputs, path.conditions)
        path, counting, sizes = replace(path, conditions=conditions), Counting(g), {}
        self.sources: list[Any] = []
        for part, usage in zip(parts, usages(parts, path.roots), strict=True):
            if nodes := order_statistics(part, usage, True):
                known = {node: g.input(node, dtype=node.dtype) for node in nodes}
                counting.rewritten.update(known)
                self.sources.append(GroupOrder(part, Ranks(known)))
            else:
                counting.add_part(part, cells := Cells.of_rows(part.n), list(usage.columns))
                sizes[counts_of(g, part, cells)] = part.size
        path = path.with_roots(counting.rewrite(path.roots))
        path = (expansion := Expansion(g, sizes, _GroupPolynomials)).rewrite(path)
        needed = set(in_order(path.roots, expansion.terms))
        for counts in sizes:
            terms = {
                node: factors
                for node, (own, factors) in expansion.terms.items()
                if own is counts and node in needed
            }
            self.sources.append(GroupSums(parts[counts.parameter[1]], terms))
        self.sources.sort(key=lambda source: source.part.number)
        return path

    def finish(self, known: Known, shape: tuple[int, int]) -> tuple[Array, Array]:
        """From numbers that broadcast to (group, sample), the values as (group, entry, sample).

        With them comes, for each group, whether all its samples kept to the path.
        """
        found: Outcome = arithmetic(self.path, self.arithmetic, known, *shape)
        holds: Any = np.ones(shape[0], bool) if found[1] is None else ~found[1].any(axis=1)
        return found[0].swapaxes(0, 1), holds


def _refuse(*_: Any) -> NoReturn:
    raise Untraceable("it needs more of a group than its sums and order statistics")


class GroupSums:
    """The sums that the statistic needs of one part. `of` applies it to groups of one size."""

    def __init__(self, part: Part, terms: dict[Node, Any]) -> None:
        self.part, self.terms = part, list(terms)
        self.columns, self.factors = numbered_factors(terms)
        self.centres = [centre for _, centre in self.columns if isinstance(centre, Node)]
        self.nodes = [part.size, *terms, *self.centres]

    def of(self, rows: Array) -> "StackedSums":
        return StackedSums(self, rows)


class StackedSums:
    def __init__(self, source: GroupSums, rows: Array) -> None:
        self.source, (self.n_groups, self.n) = source, rows.shape
        columns = np.empty((len(source.columns), *rows.shape))
        centres, self.centres = np.zeros(columns.shape[:2]), Known()
        for values, centre, (column, node) in zip(columns, centres, source.columns, strict=True):
            values[:] = value_of(column)[rows]
            if isinstance(node, Node):
                centre[:] = _centre_groups(values, rows, node.parameter)
                self.centres[node] = centre[:, None]
        factors, groups = source.factors[:, None], np.arange(self.n_groups)[:, None]
        factors = np.where(factors < 0, -1, factors * self.n_groups + groups)
        factors = factors.reshape(-1, factors.shape[-1])
        self.sums = Sums(columns.reshape(-1, self.n), factors, centres.ravel())

    def on_data(self) -> Known:
        return self._known(self.sums.terms(slice(None)).sum(axis=1), self.n)

    def resampled(self, seeds: Array, units: range) -> Known:
        if not self.source.terms:
            return self._known(np.empty(0), self.n)
        sums = self.sums.resampled_apart(seeds, self.n_groups, units, self.source.part.number)
        return self._known(sums, self.n)

    def left_out(self) -> Known:
        return self._known(
            kernels.summaries.sum_of_others(self.sums.terms(slice(None))), self.n - 1
        )

    def _known(self, sums: Array, size: int) -> Known:
        terms = self.source.terms
        found = zip(
            terms, sums.reshape(len(terms), self.n_groups, -1) if terms else (), strict=True
        )
        return dict(found) | self.centres | {self.source.part.size: np.float64(size)}


def _centre_groups(values: Array, rows: Array, centring: Centring) -> Array:
    """Each group's centre, which also goes in the rows that the mask leaves out."""
    if centring.mask is None:
        ranges = values.min(axis=1), typical_values(values), values.max(axis=1)
        return centre_of(*ranges, centring.always)
    kept = value_of(centring.mask)[rows]
    some = [x[own] if own.any() else np.zeros(1) for x, own in zip(values, kept, strict=True)]
    low, typical, high = np.transpose([(x.min(), *typical_values(x[None]), x.max()) for x in some])
    centres = centre_of(low, typical, high, centring.always)
    np.copyto(values, centres[:, None], where=~kept)
    return centres


class GroupOrder:
    """As `GroupSums`, for order statistics."""

    def __init__(self, part: Part, ranks: Ranks) -> None:
        self.part, self.ranks, self.nodes = part, ranks, [part.size, *ranks.places]

    def of(self, rows: Array) -> "StackedOrder":
        return StackedOrder(self, rows)


class StackedOrder:
    def __init__(self, source: GroupOrder, rows: Array) -> None:
        self.source, (self.n_groups, self.n) = source, rows.shape
        columns = np.stack([value_of(one)[rows] for one in source.ranks.columns], 1, dtype=float)
        ranks = source.ranks.at_sizes(source.part.size, self.n)
        self.statistics = OrderStatistics(columns.reshape(-1, self.n), ranks)

    def on_data(self) -> Known:
        return self._known(self.statistics.ordered.T[self.statistics.ranks(self.n)], self.n)

    def resampled(self, seeds: Array, units: range) -> Known:
        n_slices, part = len(self.statistics.columns), self.source.part.number
        values = self.statistics.resampled_apart(seeds, n_slices, units, part)
        return self._known(values, self.n)

    def left_out(self) -> Known:
        return self._known(np.concatenate([*self.statistics.left_out()], axis=-1), self.n - 1)

    def _known(self, values: Array, size: int) -> Known:
        by_group = values.reshape(len(values), self.n_groups, len(self.source.ranks.columns), -1)
        found = self.source.ranks.known(by_group.swapaxes(1, 2))
        return found | {self.source.part.size: np.float64(size)}
