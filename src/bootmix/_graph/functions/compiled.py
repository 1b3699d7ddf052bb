"""A function of a vector that records its paths as points need them, and checks its answers."""

import contextvars
import math
import threading
import weakref
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NoReturn

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix._core.threads import thread_count
from bootmix._graph.functions.budget import Budget
from bootmix._graph.functions.reciprocals import overflow_checks
from bootmix._graph.functions.recording import Call, CallOnRows, PointRecorder
from bootmix._graph.functions.shortcuts import with_shortcuts
from bootmix._graph.graph import MOST_NODES
from bootmix._graph.lowering import Program
from bootmix._graph.nodes import Node, Untraceable, evaluate
from bootmix._graph.paths import Path
from bootmix._graph.recorder.snapshot import Snapshot
from bootmix._graph.recorder.trust import hidden_behaviour, is_mild, warnings_raise

DIFFERS = (
    "its compiled form gave another answer, as it would if the function has hidden state or loses "
    "digits to rounding"
)
EFFECTS = "not its own", "may have effects"  # how the refusals for them end
MANY_PATHS = "it branches in so many ways on its parameters that recording them all would not pay"


class NotCompiled(Exception):
    """The function must run in Python. The one argument says why, and follows "because"."""

    @property
    def is_mismatch(self) -> bool:
        return self.args[0] == DIFFERS


class CompiledFunction:
    """Making one raises NotCompiled if the function cannot be, and so may any later use of it.

    The value at a point is the same whichever paths were met before it, and on any thread.
    """

    n_slopes = 0  # the outputs that follow the function's own

    def __init__(self, call: Call, start: Array, budget: Budget) -> None:
        self.call, self.budget, self.snapshot = call, budget, Snapshot()
        self.may_try = not warnings_raise()
        self.doubt = hidden_behaviour(call.parts, self.snapshot, call.shared, self.may_try)
        if self.doubt and not is_mild(self.doubt):
            raise NotCompiled(self.doubt)
        self.recorder, self.columns = PointRecorder(call, start), dict[Node, Array]()
        self.guards: list[list[Node]] = []  # of each path
        self.failure: BaseException | None = None  # that ended its use, or that a kernel met
        self.lock, self.context = threading.RLock(), contextvars.copy_context()
        self._add_root(self._recorded(start, {}), start)
        if isinstance(call, CallOnRows):
            self._require_independent(call)
        # A weak reference, so that no cycle keeps the copies of the data alive.
        self._resolve = partial(CompiledFunction._for_kernel, weakref.proxy(self))
        self.address = self.paths.address(self._resolve)

    def _add_root(self, path: Path, start: Array) -> None:
        if path.refusal:
            raise NotCompiled(path.refusal)
        self.shape, self.width = path.shape, math.prod(path.shape)
        self.paths = kernels.function.Paths(len(start), self.width + self.n_slopes)
        try:
            program = self._attach(path, 0, 0)
        except (Untraceable, Exception) as error:  # NumPy may fail on data that the function skips
            raise NotCompiled(_reason(error)) from None
        self.seconds, self.shared_seconds = program.seconds, program.shared_seconds
        is_single = self.recorder.graph.has_type(np.dtype(np.float32))
        self.tolerance = 1e-4 if is_single else 1e-9
        if not self._confirm_new_path(start):
            with np.errstate(all="ignore"):
                values = self.recorder.values_at(start)
                failed = [why for node, why in path.conditions if not evaluate([node], values)[0]]
            if any(failed):
                raise NotCompiled(f"at the start {next(filter(None, failed))}")

    def _require_independent(self, call: CallOnRows) -> None:
        with muted(), np.errstate(all="ignore"), suppress(ValueError, TypeError, LookupError):
            together = call.on_rows(call.rows.copy())
            if np.allclose(self.values(call.rows), together, self.tolerance, 1e-6, equal_nan=True):
                return
        raise NotCompiled("its value for one row depends on the other rows")

    def is_current(self) -> bool:
        """Whether all that the function can reach is as it was when the snapshot was taken."""
        return not (self.may_try and warnings_raise()) and self.snapshot.holds()

    def values(self, points: Array) -> Array:
        """At each row, as (point, *shape). The function's own exceptions pass through."""
        points = np.ascontiguousarray(points, np.float64)
        threads = min(len(points), thread_count(self.seconds * len(points)))
        values, stops = kernels.function.follow_paths(self.paths, points, threads)
        values = values[:, : self.width]
        for row in np.flatnonzero((stops[:, 0] >= 0) | np.isnan(values[:, 0])).tolist():
            values[row] = self.value(points[row]).reshape(self.width)
        return values.reshape(len(points), *self.shape)

    def value(self, x: Array) -> Array:
        """At one point. If that is left to the function, the shape is the function's own."""
        with self.lock:
            if (outputs := self._outputs(x)) is None:
                return np.asarray(self.call.on(x.copy()))
        return outputs[: self.width].reshape(self.shape)

    def _outputs(self, x: Array) -> Array | None:
        """None if the point is left to the function. The caller holds the lock."""
        point = np.ascontiguousarray(x, np.float64)[None]
        while True:
            values, stops = kernels.function.follow_paths(self.paths, point, 1)
            number, guard = stops[0].tolist()
            if number < 0 and not math.isnan(values[0, 0]):
                return values[0]
            if number < 0 or guard < 0:
                return None
            self._add_path(x, number, guard)

    def confirm(self, points: Array, values: Array) -> None:
        """Check these values against the function itself."""
        for x, ours in zip(points, values, strict=True):
            try:
                with muted(), np.errstate(all="ignore"):
                    agrees = self._agrees(x, ours)
            except Exception:
                agrees = False
            if not agrees:
                self._give_up(DIFFERS)

    def _agrees(self, x: Array, ours: Array) -> bool:
        """To rounding, which is measured if the value may be the difference of large terms."""
        theirs = np.asarray(self.call.checked_on(x.copy(), self.recorder.typical), np.float64)
        if theirs.shape != self.shape:
            return False
        if not self.shape and math.isclose(ours, theirs, rel_tol=self.tolerance):
            return True
        if np.allclose(ours, theirs, self.tolerance, self.tolerance, equal_nan=True):
            return True
        # Over so short a step the function is straight, so its second differences are noise.
        steps = 1e-10 * x * np.random.default_rng(0).uniform(-1, 1, (4, len(x)))
        sums = [self.call.on(x + step) + self.call.on(x - step) for step in steps]
        bends = np.abs(np.array(sums, np.float64) - 2 * theirs)
        noise = np.max(bends, axis=0, initial=0, where=np.isfinite(bends))
        return bool(np.allclose(ours, theirs, self.tolerance, 1e-7 + 64 * noise, equal_nan=True))

    def raise_failure(self) -> None:
        """Raise what stopped a kernel, unless that was the function's own fault."""
        if (failure := self.failure) is not None:
            self.failure = failure if isinstance(failure, NotCompiled) else None
            raise failure

    def _for_kernel(self, x: list[float]) -> float:
        try:
            with self.lock:
                if self.failure:
                    return math.nan
                # A kernel's other threads lack the caller's context, with NumPy's settings.
                return float(self.context.copy().run(self.value, np.array(x)))
        except Exception:  # the caller meets it again, by calling the function at that point
            return math.nan
        except BaseException as interruption:
            self.failure = interruption
            return math.nan

    def _give_up(self, reason: str) -> NoReturn:
        self.failure = NotCompiled(reason)
        raise self.failure

    def _recorded(self, x: Array, decided: dict[Node, bool]) -> Path:
        self.raise_failure()
        path = self.recorder.path_at(x, decided)
        if self.doubt and self.recorder.has_python_truths:
            self._give_up(self.doubt)
        if any(words in path.refusal for words in EFFECTS):  # on what other paths have folded
            self._give_up(path.refusal)
        self.budget.charge(path, self.recorder.has_slow_calls)
        if self.guards and (self.budget.is_spent or len(path.graph.nodes) > MOST_NODES):
            self._give_up(MANY_PATHS)
        return path

    def _add_path(self, x: Array, parent: int, guard: int) -> None:
        guards = self.guards[parent]
        path = self._recorded(x, dict.fromkeys(guards[:guard], True) | {guards[guard]: False})
        is_whole = not path.refusal and path.shape == self.shape
        for candidate in chain([path] * is_whole, path.deferring()):
            with suppress(Untraceable, Exception):
                self._attach(candidate, parent, guard)
                break
        else:
            self._give_up(MANY_PATHS)  # which have filled the graph
        self._confirm_new_path(x)

    def _lowered(self, path: Path) -> Program:
        quick = path.with_roots(with_shortcuts(path.graph, path.roots))
        conditions = quick.conditions + overflow_checks(path.graph, quick.roots)
        in_stages = bool(self.n_slopes)
        return Program(path.graph, quick.outputs, conditions, {}, self.columns, in_stages)

    def _attach(self, path: Path, parent: int, guard: int) -> Program:
        program, inputs = self._lowered(path), self.recorder.inputs
        # The scratch's first line is spare, and takes the parameters that the path does not use.
        offsets = np.array([program.offsets.get(one, 0) for one in inputs], np.int64)
        self.guards.append(path.guards)
        is_column = bool(inputs[0].length)
        self.paths.add(program.kernel, offsets, is_column, len(path.guards), parent, guard)
        return program

    def _confirm_new_path(self, x: Array) -> bool:
        """Returns whether the point has a compiled value to confirm."""
        point = np.ascontiguousarray(x, np.float64)[None]
        values, stops = kernels.function.follow_paths(self.paths, point, 1)
        if has_value := stops[0, 0] < 0 and not math.isnan(values[0, 0]):
            self.confirm(point, values[:, : self.width].reshape(1, *self.shape))
        return has_value


def _reason(error: BaseException) -> str:
    own = isinstance(error, Untraceable)
    return str(error) if own else f"working out its constants raised {error!r:.120}"
