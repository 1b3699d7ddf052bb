"""Integrals and derivatives of values on a grid, and grids that are even in the logarithm."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from bootmix._graph.graph import BOOL, FLOAT
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.recording import current, refuse, require_rows
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.axes import at, require_all
from bootmix._graph.rules.arrays.creation import asarray, concatenate
from bootmix._graph.rules.arrays.reductions import float_type, numbers
from bootmix._graph.rules.curves.tables import Table, floats, replaced, require_finite, trailing

HEAD, TAIL = slice(None, -1), slice(1, None)


def _steps(y: StandIn, x: Any, dx: Any, axis: int) -> Any:
    """The widths of the intervals, ready to broadcast against `y`."""
    if x is None:
        return dx
    if (x := numbers(x)).ndim == 1:
        return trailing(np.diff(x), y.ndim - 1 - axis)
    return np.diff(x, axis=axis - y.ndim)


def _trapezia(y: StandIn, steps: Any, axis: int) -> Any:
    return steps * (at(y, axis, TAIL) + at(y, axis, HEAD)) / 2.0


@rule(np.trapezoid, "numpy.trapz")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> StandIn:
    axis = normalize_axis_index(axis, (y := numbers(y)).ndim)
    steps, n = _steps(y, x, dx, axis), y.shape[axis]
    if current.get().of_parameters and y.dtype == FLOAT and not is_computed((steps, n)):
        # Weights let the values be summed as they are made, without being stored.
        known = np.asarray(unwrap(steps), FLOAT)
        is_one_grid = not known.ndim or (np.ndim(x) == 1 and known.size == n - 1)
        if n > 1 and is_one_grid and (known > 0).all():
            weights = np.convolve(np.broadcast_to(known.ravel(), n - 1), [0.5, 0.5])
            return (y * trailing(weights, y.ndim - 1 - axis)).sum(axis)
    return _trapezia(y, steps, axis).sum(axis)


def _after(first: Any, totals: Any, axis: int) -> Any:
    edge = tuple(1 if one == axis else size for one, size in enumerate(totals.shape))
    return concatenate([np.zeros(edge, totals.dtype) + first, totals], axis)


@rule("scipy.integrate.cumulative_trapezoid")
def _cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> StandIn:
    axis = normalize_axis_index(axis, (y := numbers(y)).ndim)
    if x is not None and (np.ndim(x) not in (1, y.ndim) or is_computed(initial)):
        refuse("its abscissae do not fit its values")
    if x is not None:
        n = numbers(x).shape[axis if np.ndim(x) > 1 else 0]
        require_all(n == y.shape[axis], "the abscissae and values differ in length")
    if initial is not None and (is_computed(initial) or initial != 0):
        refuse("its `initial` is not zero")
    totals: Any = np.cumsum(_trapezia(y, _steps(y, x, dx, axis), axis), axis)
    return totals if initial is None else _after(0, totals, axis)


def _ratio(a: Any, b: Any) -> Any:
    """Simpson's rule takes it for zero where an interval has no width."""
    return replaced(a / replaced(b, b == 0, 1.0), b == 0, 0.0)


def _along_last(y: Any, x: Any, dx: Any, axis: int) -> tuple[Any, Any]:
    """The values and the widths of the intervals, with the axis of integration last."""
    if (y := numbers(y)).dtype.kind == "f" and y.dtype != FLOAT:
        refuse(f"it integrates in {y.dtype}")
    y = np.moveaxis(floats(y), axis, -1)
    if x is None:
        if np.ndim(dx):
            refuse("its `dx` is not a number")
        return y, floats(dx) * np.ones(y.shape[-1] - 1)
    x = np.moveaxis(x, axis, -1) if (x := numbers(x)).ndim > 1 else x
    if x.ndim not in (1, y.ndim) or x.shape[-1] != y.shape[-1]:
        refuse("its abscissae do not fit its values")
    return y, floats(np.diff(x))


@rule("scipy.integrate.simpson")
def _simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> StandIn:
    y, steps = _along_last(y, x, dx, axis)
    if (n := int(y.shape[-1])) < 3:
        return _trapezia(y, steps, y.ndim - 1).sum(-1)
    end = n - 2 + n % 2  # of the pairs of intervals
    back, on = steps[..., 0:end:2], steps[..., 1:end:2]
    span, ratio = back + on, _ratio(back, on)
    weights = 2 - _ratio(1.0, ratio), span * _ratio(span, back * on), 2 - ratio
    values = y[..., 0:end:2], y[..., 1:end:2], y[..., 2 : end + 1 : 2]
    areas: Any = sum(span / 6 * w * one for w, one in zip(weights, values, strict=True))
    total = areas.sum(-1)
    if n % 2:
        return total
    # The odd interval gets the area under the parabola through the last three points.
    back, on = steps[..., -2], steps[..., -1]
    total = total + _ratio(on * (2 * on + 3 * back), 6 * (back + on)) * y[..., -1]
    total = total + _ratio(on * (on + 3 * back), 6 * back) * y[..., -2]
    return total - _ratio(on**3, 6 * back * (back + on)) * y[..., -3]


@rule("scipy.integrate.cumulative_simpson")
def _cumulative_simpson(
    y: Any, *, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> StandIn:
    y, steps = _along_last(y, x, dx, axis)
    if (n := int(y.shape[-1])) < 3 or np.ndim(initial):
        refuse("it has fewer than three points, or an array for `initial`")
    if x is not None:
        require_all(steps > 0, "the abscissae do not rise")
    # An interval shares a parabola with its partner: the next one or the one before, in turn.
    own = np.arange(n - 1)
    is_first = (own % 2 == 0) & (own < n - 2)
    way = np.where(is_first, 1, -1)
    y, steps = np.moveaxis(y, -1, 0), np.moveaxis(steps, -1, 0)
    steps, values = trailing(steps, y.ndim - steps.ndim), Table(y)
    other = Table(steps)[own + way]
    share, ratio = (0.5, 1.0) if x is None else (steps / (steps + other), steps / other)
    weights = 3 - share, 3 + share * ratio + share, -share * ratio
    outer = own + ~is_first
    areas = sum(steps / 6 * w * values[outer + i * way] for i, w in enumerate(weights))
    totals = np.cumsum(areas, 0)
    totals = totals if initial is None else _after(initial, totals + initial, 0)
    return StandIn(lift(np.moveaxis(totals, 0, axis)).value)


@rule("scipy.integrate.romb")
def _romb(y: Any, dx: Any = 1.0, axis: int = -1) -> StandIn:
    y, _ = _along_last(y, None, dx, axis)
    if (n := int(y.shape[-1]) - 1) < 1 or n & (n - 1):
        refuse("its number of intervals is not a power of two")
    # Richardson's extrapolation, applied to the weights of ever finer trapezoid rules.
    rows = np.arange(n + 1)
    weights = np.array([(rows % (n >> i) == 0) * float(n >> i) for i in range(n.bit_length())])
    weights[:, [0, -1]] /= 2
    for order in range(1, len(weights)):
        weights = weights[1:] + np.diff(weights, axis=0) / (4**order - 1)
    require_finite(y)
    return (y * weights[0]).sum(-1) * dx


@rule("scipy.integrate.fixed_quad")
def _fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: int = 5) -> tuple[Any, None]:
    from scipy.special import roots_legendre

    points, weights = map(lift, roots_legendre(n))
    for limit in (a, b):
        require_all(abs(limit) != np.inf, "a limit of an integral is infinite")
    values = func((b - a) * (points + 1) / 2.0 + a, *args)
    return (b - a) / 2.0 * np.sum(weights * values, axis=-1), None


def _gradient_along(f: StandIn, spacing: Any, axis: int, edge_order: int) -> StandIn:
    if length := f.node_array.lengths[axis]:
        require_rows(length, 3)
    before, middle, after = (at(f, axis, slice(*ends)) for ends in [(-2,), (1, -1), (2, None)])
    if np.ndim(spacing):
        steps = trailing(np.diff(asarray(spacing, FLOAT)), f.ndim - 1 - axis)
        back, on = steps[HEAD], steps[TAIL]
        require_all(steps != 0, "two coordinates of a gradient are equal")
        require_finite(f)
        inner = (on / back * (middle - before) + back / on * (after - middle)) / (back + on)
        widths = [steps[0], steps[-1]] + ([steps[1], steps[-2]] if edge_order == 2 else [])
    else:
        inner, widths = (after - before) / (2.0 * spacing), [spacing] * (2 * edge_order)
    pairs = zip([0, -2, 1, -3], widths, strict=False)
    slopes = [(at(f, axis, [i + 1]) - at(f, axis, [i])) / width for i, width in pairs]
    if edge_order == 2:
        require_finite(f)
        for end in (0, 1):
            share = widths[end] / (widths[end] + widths[end + 2])
            slopes[end] = slopes[end] + (slopes[end] - slopes[end + 2]) * share
    return concatenate([slopes[0], inner, slopes[1]], axis, dtype=f.dtype)


@rule(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    if (f := numbers(f)).dtype == BOOL or edge_order not in (1, 2):
        refuse("it takes a gradient of truth values, or of an order above 2")
    f = astype(f, float_type(f), copy=False)
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    if len(spacings) < 2 and not any(map(np.ndim, spacings)):
        spacings = (spacings or (1.0,)) * len(axes)
    found = [_gradient_along(f, *pair, edge_order) for pair in zip(spacings, axes, strict=True)]
    return found[0] if len(found) == 1 else tuple(found)


@rule(np.logspace)
def _logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    if np.ndim(base):
        refuse("its base is not a number")
    return np.power(base, np.linspace(start, stop, num, endpoint))


@rule(np.geomspace)
def _geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> Any:
    start, stop = floats(start), floats(stop)
    require_all(start * stop > 0, "the ends of a geometric grid differ in sign")
    logs = np.linspace(np.log10(abs(start)), np.log10(abs(stop)), num, endpoint)
    found = lift(np.sign(start) * np.power(10.0, logs))
    found[0] = start
    if endpoint:
        found[-1] = stop
    return found
