"""A user's log density with its gradient: compiled, or from the user's own function for it."""

import dis
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix._core.threads import thread_count
from bootmix._core.warning import warn
from bootmix._graph.functions.compiled import NotCompiled
from bootmix._graph.functions.engine import Engine
from bootmix._graph.functions.gradient import CompiledGradient
from bootmix._graph.functions.parameters import Parameters
from bootmix._graph.functions.recording import one_number
from bootmix._graph.recorder.reach import NOT_USERS
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._driver.target import Target

MOST_CHECKED = 200  # slopes of a gradient that the user gives
USUAL_CALLS = 2e5  # of a run, for the budget of a density that has a gradient to fall back on


class GradientTarget(Target):
    """Its points, values and gradients are on the free scale."""

    parameters: Parameters
    needs_recording = True
    n_differenced = 0  # points whose gradient came from finite differences beside a compiled one
    last_error = ""  # the latest that was taken for an impossible point

    def __init__(
        self,
        function: Any,
        gradient: Any,
        args: Any,
        kwargs: Any,
        vectorized: bool,
        parameters: Parameters,
        engine: Any,
    ) -> None:
        if not (gradient is None or callable(gradient)):
            raise TypeError(f"`gradient` must be callable, not {gradient!r:.60}.")
        n_calls = USUAL_CALLS if gradient else np.inf
        chosen = Engine("log density", engine, n_calls, CompiledGradient)
        super().__init__(function, args, vectorized, kwargs, chosen, parameters)
        self.gradient = gradient

    @property
    def gradient_seconds(self) -> float:
        if self.engine.compiled:
            return self.seconds
        return self.seconds * (3 if self.gradient else 2 * self.parameters.n_free) + 1e-5

    def check_starts(self, points: Array) -> Array:
        with np.errstate(all="ignore"):  # under which the compiled density runs, too
            values = super().check_starts(points)
        if not (self.engine.compiled or self.gradient):
            raise ValueError(
                f"`nuts` needs the gradient of the log density, which cannot be compiled because "
                f"{self.engine.why_python}. Rewrite that part, pass `gradient`, or use "
                "`metropolis_hastings`."
            )
        return values

    @np.errstate(all="ignore")
    def at_starts(self, points: Array) -> tuple[Array, Array]:
        """The values and the gradients. The user's own gradient is checked, if it is to be used."""
        values, slopes = map(np.array, zip(*map(self.value_and_gradient, points), strict=True))
        for chain in np.flatnonzero(~np.isfinite(slopes).all(axis=1)):
            raise ValueError(
                f"The gradient of the log density is not finite at the start of chain {chain}, "
                f"{self.describe(points[chain])}. Start elsewhere."
            )
        if not self.engine.compiled:
            self._check_gradient(points[0], slopes[0])
        return values, slopes

    def for_kernel(self, x: Any, floor: float) -> tuple[float, Array]:
        """A trajectory may stray to where the arithmetic fails, and then it has only diverged."""
        point = np.array(x)
        try:
            if not self.engine.compiled:
                return self.value_and_gradient(point, floor)
            with (
                muted(),
                np.errstate(all="ignore"),
            ):  # a kernel's threads lack the caller's settings
                return self.value_and_gradient(point, floor)
        except (ArithmeticError, ValueError) as error:
            if not _is_numerical(error):
                error.add_note(f"In the log density or its gradient, at {self.describe(point)}.")
                raise
            self.last_error = f"{error!r:.120}"
            return math.nan, np.zeros(len(point))

    def value_and_gradient(self, x: Array, floor: float = -np.inf) -> tuple[float, Array]:
        """Where there is no formula, differences stand in. Any gradient leaves the draws exact."""
        compiled: Any = self.engine.compiled
        value, slopes = compiled.value_and_gradient(x) if compiled else (self._value(x), None)
        if not (floor <= value < np.inf and value > -np.inf):
            return value, np.zeros(len(x))
        if self.gradient and (slopes is None or np.isnan(slopes).any()):
            return value, self._given(x)
        slopes = np.full(len(x), np.nan) if slopes is None else slopes
        for number, j in enumerate(np.flatnonzero(np.isnan(slopes))):
            self.n_differenced += bool(compiled and not number)
            step = np.where(np.arange(len(x)) == j, 1e-6 * (abs(x[j]) + 1e-3), 0)
            rises = _chords(compiled.value if compiled else self._value, x, step, value)
            slopes[j] = rises.mean() / step[j]
        return value, slopes

    def gradients(self, points: Array) -> Array:
        slopes = np.full(points.shape, np.nan)
        if compiled := self.engine.compiled:
            threads = min(len(points), thread_count(self.seconds * len(points)))
            outputs, stops = kernels.function.follow_paths(compiled.paths, points.copy(), threads)
            slopes = np.where(stops[:, :1] < 0, outputs[:, 1:], np.nan)
        with self.turn(), np.errstate(all="ignore"):
            for row in np.flatnonzero(np.isnan(slopes).any(axis=1)):
                slopes[row] = self.for_kernel(points[row], -np.inf)[1]
        return slopes

    def warn_if_slow(self, n_gradients: float) -> None:
        """`n_gradients` is what the kept draws took."""
        if self.n_differenced > max(n_gradients / 2, 1000):
            warn(
                "The draws are sound, but were slow to make, because many points needed finite "
                "differences: a branch of the log density does not compile, or its gradient is "
                "NaN. Rewrite that part, or pass `gradient`."
            )

    def fall_back(self, refusal: NotCompiled) -> None:
        super().fall_back(refusal)
        if not self.gradient:
            warn(
                f"`nuts` goes on with finite differences, which are slow, because {refusal}. "
                "Rewrite that part of the log density, or pass `gradient`."
            )

    def _value(self, x: Array) -> float:
        found = self.on_rows(x[None].copy())[0]
        return found if isinstance(found, float) else float(one_number(found))

    def _given(self, free: Array) -> Array:
        parameters = self.parameters
        x = parameters.constrained(free)[0] if parameters.constraints else free
        point = (x[None] if self.vectorized else x).copy()
        found = parameters.call(self.gradient, point, self.args, self.kwargs)
        if parameters.is_named and isinstance(found, Mapping):
            if set(found) != set(parameters.blocks):
                raise ValueError(
                    f"`gradient` must return {list(parameters.blocks)}, not {list(found)}."
                )
            found = np.hstack([np.ravel(found[name]) for name in parameters.blocks])
        slopes = numeric_array(found, "The result of `gradient`").astype(np.float64).ravel()
        if len(slopes) != parameters.size:
            raise ValueError(f"`gradient` must return {parameters.size} values, not {len(slopes)}.")
        return parameters.free_gradient(free, x, slopes)

    def _check_gradient(self, x: Array, slopes: Array) -> None:
        """The true slope lies between those of the chords on either side, but for rounding."""
        value = self._value(x)
        own = value - float(self.parameters.constrained(x)[1])
        is_single = abs(float(np.float32(own)) - own) <= 1e-14 * abs(own)
        rounding = (1e-6 if is_single else 1e-12) * (abs(value) + 1)
        for j in np.unique(np.linspace(0, len(x) - 1, MOST_CHECKED).astype(int)).tolist():
            step = np.where(np.arange(len(x)) == j, 1e-5 * (abs(x[j]) + 1e-3), 0)
            chords = _chords(self._value, x, step, value)
            slack = 0.02 * np.abs(chords).max() + np.ptp(chords) + rounding
            if slack < np.inf and abs(slopes[j] * step[j] - chords.mean()) > slack:
                raise ValueError(
                    f"`gradient` is not the gradient of the log density. At {self.describe(x)}, it "
                    f"gives a slope of {slopes[j]:.4g} along coordinate {j}, where that is "
                    f"{chords.mean() / step[j]:.4g}. Correct `gradient` or, if the density "
                    "compiles, leave it out."
                )


def _chords(function: Callable[[Array], Any], x: Array, step: Array, value: float) -> Array:
    """The rise over the step on each side that is within the support, or else NaN."""
    rises = np.array([function(x + step) - value, value - function(x - step)], float)
    return rises[np.isfinite(rises)] if np.isfinite(rises).any() else np.full(1, np.nan)


def _is_numerical(error: Exception) -> bool:
    """Whether Python or a library raised it, and not a `raise` of the user's or of ours."""
    last: Any = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    library = last.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    is_raised = last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    return not is_raised or library in NOT_USERS - {"bootmix"}
