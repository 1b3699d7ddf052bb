"""Unroll an iteration for as long as a typical point needs, and a little longer."""

from collections.abc import Iterator
from typing import Any

from bootmix._graph.recorder.recording import guard
from bootmix._graph.rules.arrays.terms import expect, where
from bootmix._graph.rules.solvers.callbacks import scope, typical

# These may ask whether they need more steps. A loop of many would split into too many paths.
MOST_BRANCHING = 4


class Search:
    """An iteration whose `answer` is kept from the first step at which it is `done`."""

    def __init__(self) -> None:
        self.answer: Any = None
        self.done: Any = None
        self._sound: Any = None

    def finish(self, truth: Any, answer: Any) -> None:
        if self.done is not None:
            truth, answer = self.done | truth, where(self.done, self.answer, answer)
        self.done, self.answer = truth, answer

    def expect(self, truth: Any) -> None:
        """A point at which this is false, and which is not yet done, is left to the function."""
        truth = truth if self.done is None else truth | self.done
        self._sound = truth if self._sound is None else self._sound & truth

    def run(self, steps: Iterator[int], reason: str) -> Any:
        """Each step yields how many more are worth having, if a typical point needs no more.

        The `reason` is for a point that is unsound, or that is not done in the end.
        """
        shared, n_spare = scope(), 0
        shared.n_searches += 1
        may_branch = not shared.depth and shared.n_searches <= MOST_BRANCHING
        for wanted in steps:
            is_over = self.done if self._sound is None else self.done | ~self._sound
            if is_over.node.constant and is_over.node.value:
                break
            if typical(is_over) and (n_spare := n_spare + 1) > wanted:
                if not may_branch or guard(is_over.node):
                    break
                n_spare = 0
        expect(self.done if self._sound is None else self.done & self._sound, reason)
        return self.answer
