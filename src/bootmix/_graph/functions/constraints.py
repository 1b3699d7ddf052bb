"""Map free numbers onto a bounded block of parameters, and give the log Jacobian of that map.

The formulas are plain NumPy, so they work on stand-ins and on arrays alike. A block lies flat
along the last axis, and any axes before that hold separate points.
"""

import math
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from bootmix._core.arrays import Array


class Box:
    """Each item lies between its `low` and its `high`, and is fixed if those are equal."""

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high, self.is_free = low, high, low < high
        self.n_free = int(self.is_free.sum())
        low, high = low[self.is_free], high[self.is_free]
        kinds = np.isfinite(low) + 2 * np.isfinite(high)
        places = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
        self._groups = [(at, _alike(low[at]), _alike(high[at])) for at in places]
        grouped = [np.flatnonzero(self.is_free)[at] for at in places]
        self._order = np.argsort(np.concatenate([*grouped, np.flatnonzero(~self.is_free)]))

    @property
    def declared(self) -> Any:
        return self.low, self.high

    def constrained(self, free: Any) -> tuple[Any, Any]:
        if len(self._groups) == 1 and self.n_free == len(self.low):
            return _within(free, *self._groups[0][1:])
        found = [_within(free[..., at], low, high) for at, low, high in self._groups]
        fixed = self.low[~self.is_free] + np.zeros((*free.shape[:-1], 1))
        joined = np.concatenate([*(x for x, _ in found), *[fixed] * bool(fixed.size)], axis=-1)
        return joined[..., self._order], sum(log_jacobian for _, log_jacobian in found)

    def freed(self, x: Array) -> Array:
        x, low, high = x[..., self.is_free], self.low[self.is_free], self.high[self.is_free]
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        options = [logit((x - low) / (high - low)), np.log(x - low), np.log(high - x)]
        return np.select([has_low & has_high, has_low, has_high], options, x)

    def free_gradient(self, free: Array, x: Array, slopes: Array) -> Array:
        """That of a log density with its Jacobian, from its `slopes` on the user's scale."""
        slopes, low, high = slopes[self.is_free], self.low[self.is_free], self.high[self.is_free]
        has_low, has_high, p = np.isfinite(low), np.isfinite(high), expit(free)
        between = slopes * (high - low) * p * expit(-free) + 1 - 2 * p
        options = [between, 1 + slopes * np.exp(free), 1 - slopes * np.exp(free)]
        return np.select([has_low & has_high, has_low, has_high], options, slopes)

    def fault(self, x: Array, may_touch: bool) -> str:
        if not ((self.low <= x) & (x <= self.high)).all():
            return "must lie within `bounds`"
        touches = (self.is_free & ((x == self.low) | (x == self.high))).any()
        return "must lie strictly inside `bounds`, and not on one" * bool(touches and not may_touch)


def _alike(ends: Array) -> Any:
    """One number if they are all equal, which makes for less work."""
    return float(ends[0]) if (ends == ends[0]).all() else ends


def _within(free: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """The items have the same kind of bounds. Rounding must not put one on a bound."""
    has_low, has_high = np.isfinite(low).all(), np.isfinite(high).all()
    if not (has_low or has_high):
        return free, 0.0
    if has_low and has_high:
        x = (high - low) * expit(free)
        log_slopes = np.log(high - low) + (2 * log_expit(free) - free)
    else:
        x, log_slopes = np.exp(free), free
    if not has_low:
        x = high - x
    elif np.any(low):
        x = np.where((x := low + x) > low, x, np.nextafter(low, np.inf))
    if has_high:
        x = np.where(x < high, x, np.nextafter(high, -np.inf))
    return x, log_slopes.sum(axis=-1)


class _AlongLastAxis:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.n_rows, self.size = math.prod(shape[:-1]), shape[-1]

    def _rows(self, flat: Any) -> Any:
        *points, size = flat.shape
        return flat.reshape(*points, self.n_rows, size // self.n_rows) if self.n_rows > 1 else flat

    def _flat(self, rows: Any) -> Any:
        return (
            rows.reshape(*rows.shape[:-2], math.prod(rows.shape[-2:])) if self.n_rows > 1 else rows
        )


class Simplex(_AlongLastAxis):
    """Positive numbers that sum to 1: the softmax of a vector in Helmert's zero-sum basis.

    The Jacobian is that of all items but the last, for which Dirichlet's density is written.
    """

    declared = "simplex"

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(shape)
        self.n_free = self.n_rows * (self.size - 1)
        self._counts = np.arange(1.0, self.size)
        self._norms = np.sqrt(self._counts * (self._counts + 1))

    def constrained(self, free: Any) -> tuple[Any, Any]:
        steps = self._rows(free) / self._norms
        sums, zero = np.cumsum(steps, axis=-1), np.zeros((*steps.shape[:-1], 1))
        logs = np.concatenate([zero, -(sums + self._counts * steps)], axis=-1)
        logs = logs - logs.max(axis=-1, keepdims=True)
        weights = np.exp(logs)
        totals = weights.sum(axis=-1, keepdims=True)
        log_jacobian = self._flat(logs - np.log(totals)).sum(axis=-1)
        return self._flat(weights / totals), log_jacobian + self.n_rows * math.log(self.size) / 2

    def freed(self, x: Array) -> Array:
        return self._in_basis(np.log(self._rows(x)))

    def free_gradient(self, free: Array, x: Array, slopes: Array) -> Array:
        by_logs = self._rows(x * slopes + 1)
        return self._in_basis(by_logs - self._rows(x) * by_logs.sum(axis=-1, keepdims=True))

    def _in_basis(self, logs: Array) -> Array:
        gaps = np.cumsum(logs, axis=-1)[..., :-1] - self._counts * logs[..., 1:]
        return self._flat(gaps / self._norms)

    def fault(self, x: Array, may_touch: bool) -> str:
        sums_to_one = np.allclose(self._rows(x).sum(axis=-1), 1, rtol=0, atol=1e-6)
        is_sound = sums_to_one and (x.min() >= 0 if may_touch else x.min() > 0)
        return "must be positive and sum to 1, as it is a simplex" * (not is_sound)


class Ordered(_AlongLastAxis):
    """Increasing numbers: the first, and then the logarithms of the gaps."""

    declared = "ordered"

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(shape)
        self.n_free = self.n_rows * self.size

    def constrained(self, free: Any) -> tuple[Any, Any]:
        rows = self._rows(free)
        steps = np.concatenate([rows[..., :1], np.exp(rows[..., 1:])], axis=-1)
        return self._flat(np.cumsum(steps, axis=-1)), self._flat(rows[..., 1:]).sum(axis=-1)

    def freed(self, x: Array) -> Array:
        rows = self._rows(x)
        return self._flat(np.concatenate([rows[..., :1], np.log(np.diff(rows))], axis=-1))

    def free_gradient(self, free: Array, x: Array, slopes: Array) -> Array:
        found = np.cumsum(self._rows(slopes)[..., ::-1], axis=-1)[..., ::-1].copy()
        found[..., 1:] = found[..., 1:] * np.exp(self._rows(free)[..., 1:]) + 1
        return self._flat(found)

    def fault(self, x: Array, may_touch: bool) -> str:
        least = np.diff(self._rows(x)).min()
        return "must increase, as it is ordered" * (not (least >= 0 if may_touch else least > 0))


Constraint = Box | Simplex | Ordered
