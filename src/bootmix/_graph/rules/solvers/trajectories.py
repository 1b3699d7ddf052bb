"""Read a solution from the attempts that made it: at its own steps, or at any times."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import is_computed
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.arrays.terms import Term, as_array, clipped
from bootmix._graph.rules.solvers.callbacks import real
from bootmix._graph.rules.solvers.runge_kutta import Attempt, State, Stepper, advanced


def _joined(terms: Sequence[Any]) -> Any:
    return Term(graph().concatenate([x.node for x in terms]))


def _taken(table: Any, rows: Any) -> Any:
    return Term(graph().take(table.node, rows.node))


def _polynomials(method: Any) -> Any:
    """For each stage, the coefficients of its weight at any fraction of a step, lowest first."""
    if not hasattr(method, "D"):
        return method.P
    whole, (first, last) = np.zeros(16), np.eye(16)[[0, method.n_stages]]
    whole[: method.n_stages] = method.B
    return np.vstack([whole, first - whole, 2 * whole - first - last, method.D]).T


class Trajectory(Opaque):
    """It stands for the `OdeSolution` that `dense_output` gives."""

    def __init__(self, stepper: Stepper) -> None:
        self._stepper, self._problem = stepper, stepper.problem
        self._attempts = stepper.attempts
        self._times = [*(x.t for x in self._attempts), stepper.t]

    def _picked(self, states: list[State], rows: Any) -> list[Any]:
        """Each unknown, from those rows of a list of states."""
        tables = list(map(_joined, zip(*states, strict=True)))
        if not states[0][0].node.length:
            return [_taken(table, rows) for table in tables]
        size = self._problem.size
        return [_taken(tables[0], rows * size + j) for j in range(size)]

    def _steps(self) -> Any:
        """The rows of the times that SciPy keeps: the first, and each that a step has moved."""
        g, times = graph(), self._times
        moved = [x.is_accepted & ~x.h.equals(0) for x in self._attempts]
        kept = _joined([times[0].equals(times[0]), *moved]).node
        return Term(g.compress(g.arange(kept.length), kept))

    def _own_times(self) -> StandIn:
        return StandIn(_taken(_joined(self._times), self._steps()).node)

    def _own_states(self) -> StandIn:
        states = [*(x.y for x in self._attempts), self._stepper.y]
        return as_array(self._picked(states, self._steps()), [self._problem.size, 1])

    def _slopes(self, attempt: Attempt) -> list[State]:
        """With those of the stages that only the interpolation needs."""
        method, (t, h, y, slopes, is_accepted) = self._problem.method, attempt
        if hasattr(method, "A_EXTRA"):
            for a, c in zip(method.A_EXTRA, method.C_EXTRA.tolist(), strict=True):
                reached = advanced(y, h, a, slopes)
                slopes = [*slopes, self._problem.f(t + c * h, *reached, unless=~is_accepted)]
        return slopes

    def _rows(self, t: Any) -> Any:
        """Of the attempts that end at one time, the first is the one that was accepted."""
        problem, sign = self._problem, 1 if self._problem.is_forward else -1
        ends = (sign * _joined(self._times[1:])).node

        def place(x: Any, side: str = "left") -> Any:
            return Term(graph().searchsorted(ends, (sign * x).node, side)).astype()

        return clipped(place(t), place(problem.start, "right"), place(problem.end))

    def __call__(self, t: Any) -> StandIn:
        t, method, attempts = real(t, "a time"), self._problem.method, self._attempts
        if t.ndim > 1 or is_computed(t.size) or not t.size:
            refuse("it reads a solution at times that are not a list of a fixed length")
        at = Term(t.node).astype()
        rows = self._rows(at)
        h = _taken(_joined([x.h for x in attempts]), rows)
        fraction = (at - _taken(_joined(self._times), rows)) / h
        factors = fraction, 1 - fraction if hasattr(method, "D") else fraction
        totals: list[Any] = []
        stages = zip(*map(self._slopes, attempts), strict=True)
        for coefficients, slopes in zip(_polynomials(method).tolist(), stages, strict=True):
            if any(coefficients):
                weight: Any = 0
                for power, coefficient in reversed(list(enumerate(coefficients))):
                    weight = (weight + coefficient) * factors[power % 2]
                terms = [weight * x for x in self._picked(list(slopes), rows)]
                totals = [a + b for a, b in zip(totals, terms, strict=True)] if totals else terms
        starts = self._picked([x.y for x in attempts], rows)
        found = [y + h * total for y, total in zip(starts, totals, strict=True)]
        return as_array(found, [len(found), 1] if t.ndim else [len(found)])
