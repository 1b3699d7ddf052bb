"""`rolling` and `expanding` windows of a Series."""

import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.arrays.terms import Term, expect, where
from bootmix._graph.rules.numpy.cumulative import windows
from bootmix._graph.rules.pandas.columns import numeric
from bootmix._graph.rules.pandas.objects import Series, method


class Window(Opaque):
    """Without a `width`, it reaches back to the first row."""

    def __init__(self, x: Series, width: int | None, least: int) -> None:
        if not 0 < least <= (width or least):
            refuse("its `min_periods` is not supported")
        self._x, self._width, self._least = x, width, least
        self._values = Term(numeric(x._column).node).astype()
        expect(~np.isinf(self._values), "a value is infinite")

    def _lagged(self, x: Any, before: float) -> list[Any]:
        """Each item of every window. Those that come before the first row are `before`."""
        assert self._width
        g = graph()
        padding = [g.full(before, g.constant(self._width - 1))] * (self._width > 1)
        found = windows(g.concatenate([*padding, x.node]), self._width)
        return [Term(g.slice(one, 0, x.node.length)) for one in found]

    def _reduced(self, ufunc: np.ufunc, x: Any, neutral: float) -> Any:
        x = where(np.isnan(self._values), neutral, x)
        if self._width is None:
            return Term(graph().accumulate(ufunc, x.node))
        return reduce(ufunc, self._lagged(x, neutral))

    def _summary(self, name: str, ddof: int = 1) -> Series:
        size = self._reduced(np.add, 1.0, 0)
        if name in ("min", "max"):
            extreme = (np.minimum, np.inf) if name == "min" else (np.maximum, -np.inf)
            found = self._reduced(extreme[0], self._values, extreme[1])
        else:
            found = self._reduced(np.add, self._values, 0)
            found = found if name == "sum" else found / size
        if name in ("var", "std"):
            if self._width is None:
                refuse("it takes the variance of an expanding window")
            items = self._lagged(self._values, np.nan)
            squares = sum(where(np.isnan(x), 0, (x - found) ** 2) for x in items)
            # Equal values have no variance at all in pandas, whatever the rounding of their mean.
            squares = where(squares > 1e-29 * size * found * found, squares, 0)
            found = where(size > ddof, squares / (size - ddof), np.nan)
            found = found if name == "var" else np.sqrt(found)
        return self._x._with(StandIn(where(size >= self._least, found, np.nan).astype(FLOAT).node))

    def __getattr__(self, name: str) -> Any:
        if name in ("var", "std"):
            return partial(self._summary, name)
        if name in ("sum", "mean", "min", "max"):
            return lambda: self._summary(name)
        return super().__getattr__(name)


@method(Series)
def _rolling(x: Series, window: int, min_periods: int | None = None) -> Window:
    width = operator.index(window)
    return Window(x, width, width if min_periods is None else min_periods)


method(Series, name="expanding")(lambda x, min_periods=1: Window(x, None, min_periods))
