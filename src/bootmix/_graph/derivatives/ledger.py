"""Collect what each node's uses pass back to it, and add it up when they all have."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.derivatives.adjoints import Adjoint, of_value, total
from bootmix._graph.graph import FLOAT, Graph
from bootmix._graph.nodes import Node, value_of


@dataclass
class Account:
    """A use may read a whole node, a run of its rows, or the rows at any positions."""

    whole: list[Adjoint] = field(default_factory=list)
    runs: dict[tuple[int, Node | None], list[Adjoint]] = field(default_factory=dict)
    picked: dict[Node, list[Adjoint]] = field(default_factory=dict)


class Ledger:
    """It contains the nodes that `vary` smoothly with the inputs. It ignores any other."""

    def __init__(self, g: Graph, vary: set[Node]) -> None:
        self.g, self.vary = g, vary
        self.accounts: defaultdict[Node, Account] = defaultdict(Account)

    def __contains__(self, node: Node) -> bool:
        return node in self.vary

    def add(self, node: Node, adjoint: Adjoint, length: Node | None = None) -> None:
        """`length` is that of the use, so that a number gets the sum over its rows."""
        if node in self.vary:
            own = adjoint.summed(length) if length and not node.length else adjoint
            self.accounts[node].whole.append(own)

    def add_run(self, node: Node, start: int, length: Node | None, adjoint: Adjoint) -> None:
        self.accounts[node].runs.setdefault((start, length), []).append(adjoint)

    def add_at(self, node: Node, index: Node, adjoint: Adjoint) -> None:
        if index.constant and not index.length and node.length.constant:
            row = min(max(int(index.value), 0), int(node.length.value) - 1)
            self.add_run(node, row, None, adjoint)
        else:
            self.accounts[node].picked.setdefault(index, []).append(adjoint)

    def settle(self, node: Node) -> Adjoint | None:
        """None if the result does not depend on it."""
        if (account := self.accounts.pop(node, None)) is None:
            return None
        parts = account.whole
        if account.runs:
            parts += self._laid_out(node, account.runs)
        if account.picked:
            parts += self._scattered(node, account.picked)
        return total(parts)

    def _laid_out(
        self, node: Node, runs: dict[tuple[int, Node | None], list[Adjoint]]
    ) -> list[Adjoint]:
        """Runs that do not overlap are joined into one column, with zeros between them."""
        g, size, found = self.g, int(node.length.value), []
        waiting = sorted(((*key, total(own)) for key, own in runs.items()), key=lambda run: run[0])
        while waiting:
            pieces, later, end, has_gaps, is_steep = [], [], 0, False, False
            for start, length, adjoint in waiting:
                if start < end:
                    later.append((start, length, adjoint))
                    continue
                pieces += [*self._zeros(start - end), adjoint.value(length)]
                has_gaps |= start > end or bool(adjoint.used)
                end, is_steep = (
                    start + int(length.value if length else 1),
                    is_steep | adjoint.is_steep,
                )
            column = g.concatenate(pieces + self._zeros(size - end))
            found.append(of_value(g, column, has_gaps or end < size, is_steep))
            waiting = later
        return found

    def _zeros(self, count: int) -> list[Node]:
        return [self.g.full(0, self.g.constant(count) if count > 1 else None)] * (count > 0)

    def _scattered(self, node: Node, picked: dict[Node, list[Adjoint]]) -> list[Adjoint]:
        g, sums = self.g, {index: total(own) for index, own in picked.items()}
        if singles := {index: sums.pop(index) for index in list(sums) if not index.length}:
            values = g.concatenate([adjoint.value() for adjoint in singles.values()])
            is_steep = any(adjoint.is_steep for adjoint in singles.values())
            index = g.concatenate([g.cast(index, FLOAT) for index in singles])
            sums[index] = of_value(g, values, True, is_steep)
        return [self._summed_by(index, node.length, adjoint) for index, adjoint in sums.items()]

    def _summed_by(self, index: Node, size: Node, adjoint: Adjoint) -> Adjoint:
        has_gaps = True
        if index.constant and size.constant:
            rows = value_of(index).clip(0, max(size.value - 1, 0)).astype(np.intp)
            has_gaps = not np.bincount(rows, minlength=int(size.value)).all()
        return adjoint.moved(
            index.length, lambda x: self.g.node(ops.SUM_BY, (x, index, size), FLOAT), has_gaps
        )
