"""The standard error of a smooth statistic on any resample, from the derivatives of its graph.

Written as a function of how often each row was drawn, a statistic's derivative in one count is
that row's influence. The variance is the scatter of the influences among the units that the scheme
draws, within each stratum. This is the infinitesimal jackknife, or the delta method.
"""

from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.derivatives import partials
from bootmix._graph.derivatives.reverse import gradient, smooth_inputs
from bootmix._graph.graph import FLOAT, Graph, is_number
from bootmix._graph.nodes import Node, Untraceable, evaluate, in_order, value_of
from bootmix._graph.paths import Path
from bootmix._graph.scheduling import Condition
from bootmix.stats._planning.cells import Cells
from bootmix.stats._planning.counted import CountedPart
from bootmix.stats._planning.counting import Counting, counts_of
from bootmix.stats._planning.parts import Part
from bootmix.stats._planning.plan import Plan
from bootmix.stats._planning.sources import Source
from bootmix.stats._planning.strategy import Allowed, with_sums
from bootmix.stats._resampling.clustered import ClusterResampler, RaoWuResampler
from bootmix.stats._resampling.counted import CountResampler
from bootmix.stats._resampling.stratified import StratifiedResampler

NOT_SMOOTH = (
    "it is not smooth in the weights of the rows, or sorts them, or compares them with a computed "
    "value"
)
JUMPING = {ops.ORDER_STATISTIC, ops.MIN, ops.MAX, ops.SORT, ops.REPEAT}
REMAINDERS = np.remainder, np.fmod
WHOLE = {ops.CAST, ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.NEGATIVE, ops.SUM, ops.DOT}
WHOLE |= {ops.BINCOUNT, ops.TAKE, ops.WHERE, ops.FULL, ops.WEIGHT_BELOW, ops.CONCATENATE}


class VariancePlan(Plan):
    """Its outputs are the variances of the path's, on the resamples that Python would draw.

    With `has_values`, the path's own outputs follow them.
    """

    n_undrawn = 1  # of each stratum's clusters, by the Rao-Wu bootstrap

    def __init__(
        self, path: Path, parts: list[Part], allowed: Allowed, has_values: bool = False
    ) -> None:
        self.has_values = has_values
        super().__init__(path, parts, allowed)

    def _sources(
        self, path: Path, parts: list[Part], allowed: Allowed
    ) -> tuple[Path, list[Source]]:
        g, counting, sources = path.graph, Counting(path.graph), list[CountedPart]()
        for part in parts:
            cells = Cells.of_rows(part.n)
            if isinstance(resampler := part.resampler, CountResampler):
                cells = cells.with_counts(resampler.counts, resampler.proxies)
            counting.add_part(part, cells, [])
            sources.append(CountedPart(part, cells, counts_of(g, part, cells), False))
        guards = [condition for condition in path.conditions if condition.reason is None]
        path = Path(g, guards, path.outputs, path.shape)
        path = path.with_roots(counting.rewrite(path.roots))
        if not set(in_order(path.roots)).isdisjoint(part.rows for part in parts):
            raise Untraceable("it takes the rows one by one, or depends on their order")
        # Only under clusters does the number of rows vary, and so have an influence.
        sizes = [one.size for one in parts if isinstance(one.resampler, ClusterResampler)]
        inputs = [source.counts for source in sources] + sizes
        outputs, choices = _smooth(g, path.outputs, inputs, min(part.n for part in parts))
        on_data: dict[Node, Any] = {one.counts: one.cells.sizes for one in sources}
        on_data |= {part.size: np.float64(part.resampler.n_observed) for part in parts}
        for choice, value in zip(choices, evaluate(choices, on_data), strict=True):
            path.conditions.append(Condition(_is_unchanged(g, choice, value), None))
        variances = [_variance(g, output, sources, inputs, self.n_undrawn) for output in outputs]
        path.outputs = variances + path.outputs * self.has_values
        plain = [one for one in sources if one.resampler.is_plain and allowed.expansion]
        path, chosen = with_sums(path, list(sources), plain, by_blocks=False)
        for source in sources:
            source.choose_draws(takes_rows=False, may_take_shortcuts=False)
        return path, chosen


class DataVariancePlan(VariancePlan):
    """For the data, which have all their clusters."""

    n_undrawn = 0


def _smooth(
    g: Graph, outputs: list[Node], inputs: list[Node], n_rows: int
) -> tuple[list[Node], list[Node]]:
    """The outputs, with whole numbers such as a count made real so that they have derivatives.

    With them come the comparisons of summaries, which must fall on every resample as on the data.
    """
    counts, choices = set(inputs), list[Node]()
    real: dict[Node, Node] = {node: node for node in inputs}
    ranked: set[Node] = set()
    for node in in_order(outputs):
        if not (varying := [one for one in node.inputs if one in real]):
            continue
        length = node.length
        is_long = length is not None and not (length.constant and length.value < n_rows)
        if node.op is ops.WEIGHT_BELOW or not ranked.isdisjoint(varying):
            ranked.add(node)
        given = tuple(real.get(one, one) for one in node.inputs)
        is_count = all(one in counts or _is_whole(one) for one in node.inputs)
        if is_count and node.op in WHOLE:
            counts.add(node)
        if node.dtype.kind == "b" and not is_long:
            # A guard against dividing by an empty count makes no jump that matters.
            if not (is_count and any(is_number(one, 0) for one in node.inputs)):
                choices.append(node)
            continue
        steady = {*smooth_inputs(node), *node.inputs[: node.op is ops.WHERE]}
        is_trimmed = is_long and node in ranked and node.op.meaning in partials.SELECTING
        if (
            node.op in JUMPING
            or node.op.meaning in REMAINDERS
            or is_trimmed
            or not steady.issuperset(varying)
            or not (node.dtype.kind == "f" or (node.dtype.kind != "b" and node.op in WHOLE))
            or (node.op is ops.CAST and node.dtype.kind != "f" and is_long)
        ):
            raise Untraceable(NOT_SMOOTH)
        is_cast = node.op is ops.CAST
        real[node] = given[0] if is_cast else g.make(node.op, given, FLOAT, node.parameter)
    return [real.get(output, output) for output in outputs], choices


def _is_whole(node: Node) -> bool:
    """Whether it is the same whole numbers on every resample, as a plain sample's size is."""
    return node.op is ops.INPUT or (node.constant and not np.any(value_of(node) * 1.0 % 1))


def _is_unchanged(g: Graph, truth: Node, value: Any) -> Node:
    known = g.column(value.astype(float)) if truth.length else float(value)
    differs = g.cast(g.apply(np.not_equal, g.cast(truth, FLOAT), known), FLOAT)
    return g.apply(np.equal, g.sum(differs) if truth.length else differs, 0)


def _variance(
    g: Graph, output: Node, sources: list[CountedPart], inputs: list[Node], n_undrawn: int
) -> Node:
    data = [node for node in in_order([output]) if node.constant and node.length]
    has_gaps = any(
        node.dtype.kind == "f" and not np.isfinite(value_of(node)).all() for node in data
    )
    slopes = dict(zip(inputs, gradient(g, output, inputs, is_wary=has_gaps), strict=True))
    total = g.constant(0)
    for source in sources:
        resampler: Any = source.resampler
        counts, influence = source.counts, slopes[source.counts]
        if isinstance(resampler, ClusterResampler):
            assert resampler.group_of is not None
            influence = g.add(influence, slopes[source.part.size])
            influence = g.bincount(g.column(resampler.group_of), influence, resampler.size)
            firsts = np.unique(resampler.group_of, return_index=True)[1]
            counts = g.take(counts, g.column(firsts))
        if isinstance(resampler, StratifiedResampler | RaoWuResampler):
            if isinstance(resampler, RaoWuResampler):
                sizes, lost = resampler.per_stratum.astype(float), 1 + n_undrawn
                numbers = np.arange(len(sizes)).repeat(resampler.per_stratum)
            else:
                sizes, lost, numbers = resampler.sizes.astype(float), 1, resampler.strata
            strata = g.column(numbers)
            totals = g.bincount(strata, g.multiply(counts, influence), len(sizes))
            centred = g.subtract(influence, g.take(g.divide(totals, g.column(sizes)), strata))
            factors = (sizes / np.maximum(sizes - lost, 1))[numbers]
            scatter = g.dot(g.multiply(counts, g.column(factors)), g.multiply(centred, centred))
        else:
            n = resampler.n_observed if isinstance(resampler, CountResampler) else resampler.size
            centred = g.subtract(influence, g.divide(g.dot(counts, influence), n))
            scatter = g.multiply(g.dot(counts, g.multiply(centred, centred)), n / (n - 1))
        total = g.add(total, scatter)
    return total
