"""Where a function of a vector runs: compiled for as long as it can be, and then in Python."""

from typing import Any, Literal

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.warning import warn
from bootmix._graph.functions.budget import Budget
from bootmix._graph.functions.compiled import CompiledFunction, NotCompiled
from bootmix._graph.functions.recording import Call
from bootmix._graph.recorder.trust import numpy_raises
from bootmix._validation.settings import engine_choice

NUMPY_RAISES = "NumPy is set to raise floating-point errors"
CHANGES_OFTEN = (
    "its data change so often, or are so large, that noticing that and recording it again would "
    "not pay"
)
CHANGED_MEANWHILE = "another of your functions changes its data, or could do so unnoticed"
MOST_CHECKED = 4  # points of a batch
MOST_SEARCHED = 2048  # points of a batch, among which each parameter's extremes are sought
FEW_POINTS, MOST_SKIPPED = 1024, 32  # small batches that reach no farther are seldom checked


class Engine:
    """`noun` names the function in messages. `wanted` is the user's `engine` argument.

    `kind` is CompiledGradient for work that needs the gradient too.
    """

    def __init__(
        self,
        noun: str,
        wanted: Any,
        n_calls: float,
        kind: type[CompiledFunction] = CompiledFunction,
    ) -> None:
        self.noun, self.wanted, self.kind = noun, engine_choice(wanted), kind
        self.budget = Budget(np.inf if self.wanted == "compiled" else n_calls)
        self.compiled: CompiledFunction | None = None
        self.call: Call | None = None
        self.is_too_large_to_watch = False
        self.why_python = "`engine` is 'python'" * (self.wanted == "python")
        self.why_not_recorded = ""  # which does not hold back a function that is already compiled

    @property
    def name(self) -> Literal["compiled", "python"]:
        return "python" if self.why_python else "compiled"

    @property
    def reason(self) -> str | None:
        why = self.why_python
        return f"The {self.noun} runs in Python because {why}." if why else None

    def compile(self, call: Call, start: Array) -> None:
        """Record the function, unless its last recording is watched and still holds."""
        last, self.call = self.call, call
        self.lowest, self.highest, self.n_skipped = np.inf, -np.inf, 0  # of the values checked
        if numpy_raises():
            self.refuse(NUMPY_RAISES)
            return
        if self.compiled and last and call.is_like(last) and self.compiled.is_current():
            return
        is_another = last is not None and last.function is not call.function
        is_passing = self.why_python in (NUMPY_RAISES, CHANGES_OFTEN)
        if self.wanted != "python" and (is_another or is_passing):
            self.why_python = ""
        self.compiled = None
        if self.why_not_recorded:
            self.refuse(self.why_not_recorded)
        if last and not (self.why_python or self.budget.start_again(self.is_too_large_to_watch)):
            self.refuse(CHANGES_OFTEN)
        if not self.why_python:
            try:
                self.compiled = self.kind(call, start, self.budget)
            except NotCompiled as refusal:
                self.refuse(*refusal.args)

    def watch(self, n_calls: int) -> None:
        """Copy the function's data, if comparing them is quick beside so many calls in Python."""
        if self.compiled:
            quick = (
                np.inf if self.wanted == "compiled" else n_calls * self.budget.python_seconds / 2
            )
            self.compiled.snapshot.take(1e-4 + quick)
            self.is_too_large_to_watch = not self.compiled.snapshot.is_taken

    def beware_of_other_code(self, n_calls: int) -> None:
        """Other code of the user's is to run after every so many calls of the function."""
        self.watch(n_calls)
        if self.compiled and self.is_too_large_to_watch:
            self.refuse(CHANGED_MEANWHILE)

    def require_unchanged(self) -> None:
        """After that other code has run."""
        if self.compiled and not self.compiled.snapshot.holds():
            raise NotCompiled(CHANGED_MEANWHILE)

    def refuse(self, why: str) -> None:
        """Before any work is done."""
        self.compiled = None
        if self.wanted == "compiled":
            raise ValueError(f"`engine` is 'compiled', but the {self.noun} cannot be: {why}.")
        self.why_python = self.why_python or why

    def fall_back(self, refusal: NotCompiled) -> None:
        """After work has begun."""
        self._retired = self.compiled  # which a kernel on another thread may still be running
        self.compiled, (self.why_python,) = None, refusal.args
        if refusal.is_mismatch or self.wanted == "compiled":
            warn(f"The {self.noun} goes on in Python, because {self.why_python}.")

    def confirm(self, points: Array, values: Array | None = None) -> None:
        """Check the extremes of a batch, as (..., parameter), against the function itself.

        The last point is always among them. It raises NotCompiled on a mismatch.
        """
        if not (self.compiled and points.size):
            return
        chosen = []
        if values is not None:
            lowest, highest = values.min(), values.max()
            places = [values.argmin()] if lowest < self.lowest else []
            places += [values.argmax()] if highest > self.highest else []
            self.lowest, self.highest = min(lowest, self.lowest), max(highest, self.highest)
            self.n_skipped += 1
            if values.size < FEW_POINTS and not places and self.n_skipped < MOST_SKIPPED:
                return
            self.n_skipped = 0
            chosen = [points[np.unravel_index(place, values.shape)] for place in places]
        if len(points) > 1:
            chosen += _farthest(points)
        some = np.array([*chosen[:MOST_CHECKED], points[(-1,) * (points.ndim - 1)]])
        self.compiled.confirm(some, self.compiled.values(some))

    def __getstate__(self) -> dict[str, Any]:
        """Another process records the function again, at the same start."""
        old = self.compiled
        parts = old and (old.call, old.recorder.typical, old.snapshot.is_taken)
        fresh = {"compiled": parts, "_retired": None, "budget": Budget(self.budget.n_calls)}
        return vars(self) | fresh

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state["compiled"]:
            call, start, is_watched = state["compiled"]
            self.compiled = self.kind(call, start, self.budget)
            if is_watched:
                self.compiled.snapshot.take(np.inf)


def _farthest(points: Array) -> list[Array]:
    """Two points that lie farthest from the others in some parameter, below and above."""
    some = points[:: 1 + points[..., 0].size // MOST_SEARCHED].reshape(-1, points.shape[-1])
    by_parameter = np.ascontiguousarray(some.T)
    with np.errstate(all="ignore"):
        gaps = by_parameter - by_parameter.mean(axis=1, keepdims=True)
        gaps /= np.abs(gaps).mean(axis=1, keepdims=True) + 1e-300
    return [some[place % len(some)] for place in (gaps.argmin(), gaps.argmax())]
