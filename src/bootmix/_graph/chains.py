"""Say a loop's arithmetic as chains, which the interpreter runs on rows that stay in registers.

The registers hold a strip of one column. A link combines that with operands in memory, and leaves
its result there, so a column is stored only if more than the next link needs it.
"""

from typing import NamedTuple

from bootmix._graph.nodes import Node

SYMMETRIC = {"ADD", "MULTIPLY", "EQUAL", "NOT_EQUAL", "SUM_PRODUCTS"}
BINARY = SYMMETRIC | {"SUBTRACT", "DIVIDE", "QUOTIENT", "MINIMUM", "MAXIMUM", "LESS", "LESS_EQUAL"}
BINARY |= {"DOT"}
UNARY = {"NEGATIVE", "ABSOLUTE", "SQRT", "FLOOR", "RINT", "SINGLE", "SUM"}
OF_ONE_INPUT_TWICE = {"MULTIPLY": "SQUARE", "SUM_PRODUCTS": "SUM_SQUARES"}
# What follows the product, and whether the product is its second input.
AFTER_PRODUCT = {
    "MULTIPLY_ADD": ("ADD", False),
    "MULTIPLY_SUBTRACT": ("SUBTRACT", False),
    "SUBTRACT_PRODUCT": ("SUBTRACT", True),
}
IN_CHAINS = {*BINARY, *UNARY, *AFTER_PRODUCT, "COPY", "WHERE"}


class Link(NamedTuple):
    name: str  # in the enum of pyx/graph/chains.h
    operands: tuple[Node, ...] = ()
    is_swapped: bool = False  # whether the strip is the second input

    @property
    def form(self) -> int:
        """What is added to its code."""
        numbers = sum(1 << place for place, x in enumerate(self.operands) if not x.length)
        return numbers + 2 * self.is_swapped


class Registers:
    """Follows what they hold along one chain."""

    def __init__(self) -> None:
        self.held: Node | None = None
        self.is_unsaved = False  # whether it is needed again, and has not been stored

    def links(self, node: Node, last_uses: list[Node]) -> list[Link]:
        """Those that work out the node. Nothing after it needs the inputs in `last_uses`."""
        held, (first, links) = self.held, self._arithmetic(node)
        is_lost = first is not held or (node.length and held not in last_uses)
        is_read = any(held in link.operands for link in links)
        before = self.saved() if is_lost or is_read else []
        if first is not held:
            before.append(Link("LOAD", (first,)))
        if node.length:
            self.held, self.is_unsaved = node, True
        else:  # a sum leaves the strip as it is
            self.held, self.is_unsaved = first, self.is_unsaved and first not in last_uses
        return before + links

    def saved(self) -> list[Link]:
        """The link that stores the strip, unless that is done or needless."""
        links = [Link("STORE", (self.held,))] if self.held and self.is_unsaved else []
        self.is_unsaved = False
        return links

    def _arithmetic(self, node: Node) -> tuple[Node, list[Link]]:
        """The input that must be in the registers, and the links from there."""
        name, inputs = node.op.opcode or "", node.inputs
        if name in BINARY:
            return self._binary(name, *inputs)
        if name in AFTER_PRODUCT:
            a, b, c = inputs
            if c is self.held:
                return c, [Link(name, (a, b) if b.length else (b, a))]
            (first, links), (then, is_swapped) = self._binary("MULTIPLY", a, b), AFTER_PRODUCT[name]
            return first, [*links, Link(then, (c,), is_swapped)]
        return inputs[0], [] if name == "COPY" else [Link(name, inputs[1:])]

    def _binary(self, name: str, a: Node, b: Node) -> tuple[Node, list[Link]]:
        if a is b and name in OF_ONE_INPUT_TWICE:
            return a, [Link(OF_ONE_INPUT_TWICE[name])]
        if a is self.held or (a.length and b is not self.held):
            return a, [Link(name, (b,))]
        return b, [Link(name, (a,), name not in SYMMETRIC)]
