"""A family's methods on numbers and columns: location and scale, the support, invalid shapes."""

from collections.abc import Sequence
from functools import reduce
from operator import and_, or_
from typing import Any

import numpy as np
from scipy import special

from bootmix._graph.graph import is_number
from bootmix._graph.nodes import Node
from bootmix._graph.rules.arrays.terms import Term, node_of, where
from bootmix._graph.rules.arrays.values import holds_unless_nan, passes_on_nan
from bootmix._graph.rules.scipy.distributions.discrete import is_whole
from bootmix._graph.rules.scipy.distributions.family import (
    Family,
    log_of_tail,
    masks,
    never,
    pick,
    surely,
    total,
)

OPPOSITE = {"cdf": "sf", "sf": "cdf"}


def has_formula(family: Family, method: str) -> bool:
    if method in ("cdf", "sf", "logcdf", "logsf"):
        return bool(family.cdf or family.logcdf)
    source = {"pdf": "logpdf", "isf": "ppf"}.get(method, method)
    return bool(getattr(family, source, None))


def _widened(node: Node) -> Any:
    """SciPy standardises float32 values in float32, if all of them are that."""
    return Term(node) if node.dtype == np.float32 else Term(node).astype()


def _is_implied(truth: Any, terms: list[Any]) -> bool:
    """Whether it fails only where some term is NaN anyway, as it does for most links of a GLM."""
    source = holds_unless_nan(truth.node)
    return source is not None and any(passes_on_nan(node_of(term), source) for term in terms)


class Member:
    """One distribution of a family, or one for each row."""

    def __init__(self, family: Family, is_discrete: bool, parameters: Sequence[Node]) -> None:
        self.family, self.is_discrete = family, is_discrete
        self.shapes = [Term(node).astype() for node in parameters[:-2]]
        self.loc, self.scale = map(_widened, parameters[-2:])
        if family.valid:
            self.valid = family.valid(*self.shapes)
        else:
            self.valid = [shape > 0 for shape in self.shapes]
            for shape in self.shapes:
                never(shape.equals(np.inf), "a distribution's shape is infinite")
        ends = family.support(*self.shapes) if callable(family.support) else family.support
        self.low, self.high = (Term(node_of(end)) for end in ends)

    def _standardised(self, x: Node) -> tuple[Any, Any]:
        """The point in the standard form, and what has its sign and is known if the data are."""
        gap = _widened(x)
        if is_number(self.loc.node, 0):
            gap = gap.astype(np.promote_types(gap.node.dtype, self.loc.node.dtype))
        else:
            gap = gap - self.loc
        z = (gap if is_number(self.scale.node, 1) else gap / self.scale).astype()
        if gap.node.constant and not z.node.constant and is_number(self.low.node, 0):
            never(self.scale.equals(np.inf), "a distribution's scale is infinite")
            return z, gap
        return z, z

    def _finished(self, terms: list[Any], valid: list[Any], *cases: tuple[Any, Any]) -> Any:
        """The sum of the terms, but each case's value where it holds, and NaN where not valid."""
        offset, columns = masks([one for one in valid if cases or not _is_implied(one, terms)])
        found = total([*terms, offset])
        for truth, value in cases:
            found = pick(truth, total([value, offset]), found)
        return where(reduce(and_, columns), found, np.nan) if columns else found

    def density(self, x: Node, is_log: bool) -> Any:
        z, signed = self._standardised(x)
        family, outside = self.family, []
        if not is_number(self.low.node, -np.inf):
            outside.append(signed <= self.low if family.is_open else signed < self.low)
        if family.is_open:
            outside.append(signed.equals(np.inf))
        if is_bounded := not is_number(self.high.node, np.inf):
            outside.append(z > self.high)
        if self.is_discrete:
            outside.append(~is_whole(z))
        outside = [truth for truth in outside if not surely(truth, False)]
        valid = list(self.valid)
        if is_bounded or self.is_discrete:  # whose formulas may not pass on a NaN
            valid.append(signed.equals(signed))
        # On the whole line, the logarithm of a scale that is not positive gives the NaN by itself.
        if not (is_log and family.support == (-np.inf, np.inf)):
            valid.append(self.scale > 0)
        if is_log:
            terms = [*family.logpdf(z, *self.shapes), -np.log(self.scale).astype()]  # type: ignore[misc]
        else:
            found = self._pdf(z)
            terms = [found if is_number(self.scale.node, 1) else found / self.scale]
        cases = [(reduce(or_, outside), -np.inf if is_log else 0.0)] if outside else []
        return self._finished(terms, valid, *cases)

    def _pdf(self, z: Any) -> Any:
        if self.family.pdf:
            return self.family.pdf(z, *self.shapes)
        return np.exp(total(self.family.logpdf(z, *self.shapes)))  # type: ignore[misc]

    def _tail(self, side: str, z: Any) -> Any:
        if formula := getattr(self.family, side):
            return formula(z, *self.shapes)
        if formula := getattr(self.family, f"log{side}"):
            return np.exp(formula(z, *self.shapes))
        return 1 - self._tail(OPPOSITE[side], z)

    def _log_tail(self, side: str, z: Any) -> Any:
        if formula := getattr(self.family, f"log{side}"):
            return formula(z, *self.shapes)
        if self.is_discrete:
            return np.log(self._tail(side, z))
        return log_of_tail(self._tail(side, z), lambda x: self._tail(OPPOSITE[side], x), z)

    def tail(self, x: Node, side: str, is_log: bool) -> Any:
        """`side` is "cdf" or "sf"."""
        z, signed = self._standardised(x)
        valid = [*self.valid, self.scale > 0]
        ends = (-np.inf, 0.0) if is_log else (0.0, 1.0)
        below, above = ends if side == "cdf" else ends[::-1]
        if self.is_discrete:
            valid.append(z.equals(z))
            cases = [(z < self.low, below), (z >= self.high, above)]
        elif not self.family.has_limits:
            last = signed if is_number(self.high.node, np.inf) else z
            cases = [(signed <= self.low, below), (last >= self.high, above)]
        else:
            cases = []
        found = (self._log_tail if is_log else self._tail)(
            side, np.floor(z) if self.is_discrete else z
        )
        found = self._finished([found], valid, *cases)
        if self.is_discrete and is_log and side == "cdf":  # which is so for invalid shapes too
            return pick(z >= self.high, 0, found)
        return found

    def quantile(self, level: Node, is_upper: bool) -> Any:
        """In the standard form."""
        q, family = Term(level).astype(), self.family
        if is_upper and family.isf:
            found = family.isf(q, *self.shapes)
        else:
            found = family.ppf(1 - q if is_upper else q, *self.shapes)  # type: ignore[misc]
        if family.ppf is special.ndtri:  # which is right at 0 and 1, and beyond them
            return found
        first, last = (self.high, self.low) if is_upper else (self.low, self.high)
        valid = [*self.valid, q >= 0, q <= 1]
        return self._finished([found], valid, (q.equals(0), first), (q.equals(1), last))

    def mean(self) -> Any:
        """In the standard form."""
        return self._finished([self.family.mean(*self.shapes)], self.valid)  # type: ignore[misc]
