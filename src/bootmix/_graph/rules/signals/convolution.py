"""Convolutions and filters along one axis, as sums of shifted copies, and the padding they need."""

from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import shortened
from bootmix._graph.recorder.recording import current, graph, real_value, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import along_axis, asarray, concatenate, filled
from bootmix._graph.rules.arrays.rearranging import moved
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.curves.tables import Table, floats, require_finite
from bootmix._graph.rules.numpy.cumulative import WIDEST_WINDOW, windows
from bootmix._graph.rules.signals.images import PADDINGS, convolved

WIDEST_KERNEL = 1024  # of a density, whose recording is used for far longer than a statistic's
NARROW, MOST_PRODUCTS = 256, 500_000  # a wider kernel compiles only if the work is less than that


def _padded(a: StandIn, axis: int, widths: Any, mode: str, values: Any = (0, 0)) -> Any:
    if not any(widths):
        return a
    if mode == "constant":
        shapes = [[width if i == axis else n for i, n in enumerate(a.shape)] for width in widths]
        pairs = zip(shapes, values, strict=True)
        ends = [[filled(shape, value, a.dtype)] if shape[axis] else [] for shape, value in pairs]
        return concatenate([*ends[0], a, *ends[1]], axis)
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        refuse(f"it pads by the mode {mode!r}")
    rows = np.pad(np.arange(int(a.shape[axis])), widths, mode)  # type: ignore[call-overload]
    return np.moveaxis(Table(np.moveaxis(a, axis, 0))[rows], 0, axis)  # type: ignore[type-var]


@rule(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    a, widths = asarray(array), np.asarray(unwrap(pad_width))
    if widths.dtype.kind != "i" or widths.min() < 0:
        refuse("its widths are not counts")
    if a.fixed_shape and mode == "constant":
        values = asarray(constant_values, a.dtype).codes
        return moved(np.pad, a, widths, constant_values=values)
    if a.fixed_shape and mode in PADDINGS.values():
        return moved(np.pad, a, widths, mode)
    values = np.broadcast_to(asarray(constant_values), (a.ndim, 2))
    for axis, pair in enumerate(np.broadcast_to(widths, (a.ndim, 2)).tolist()):
        a = _padded(a, axis, pair, mode, values[axis])
    return a.copy()


def _slid(a: StandIn, weights: StandIn, axis: int = 0) -> StandIn:
    """The weighted sum of each window that lies wholly inside `a`."""
    g, dtype = graph(), np.result_type(a.dtype, weights.dtype)
    taps = [g.cast(one, dtype) for one in shortened(weights.node_array).nodes]
    widest = WIDEST_KERNEL if current.get().of_parameters else WIDEST_WINDOW

    def slide(x: Node) -> Node:
        return reduce(g.add, map(g.multiply, windows(g.cast(x, dtype), len(taps), widest), taps))

    return along_axis(a, axis, slide)


def _longer_first(a: Any, v: Any) -> tuple[StandIn, StandIn, bool]:
    """And whether they were swapped. A sample, whose length varies, is taken for the longer."""
    a, v = numbers(a), numbers(v)
    if a.ndim != 1 or v.ndim != 1:
        refuse("it convolves arrays that do not have one dimension")
    if is_computed(a.size) and is_computed(v.size):
        refuse("its window is as long as a sample")
    is_swapped = is_computed(v.size) or (not is_computed(a.size) and v.size > a.size)
    a, v = (v, a) if is_swapped else (a, v)
    require_all(a.size >= v.size + (is_swapped and is_computed(a.size)), "an array is too short")
    return a, v, is_swapped


def _correlated(a: StandIn, v: StandIn, mode: str) -> StandIn:
    width = len(v)
    pads = {"valid": (0, 0), "same": (width // 2, (width - 1) // 2), "full": (width - 1,) * 2}[mode]
    if width > NARROW and not is_computed(a.size) and width * (a.size + sum(pads)) > MOST_PRODUCTS:
        refuse("it convolves two long arrays, which the library does faster")
    if any(pads):
        require_all(np.isfinite(v), "a window is not finite")
    return _slid(_padded(a, 0, pads, "constant"), v)


@rule(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid") -> StandIn:
    a, v, is_swapped = _longer_first(a, v)
    return _correlated(a, v, mode)[:: -1 if is_swapped else 1].copy()


@rule(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> StandIn:
    a, v, _ = _longer_first(a, v)
    return _correlated(a, v[::-1], mode)


@rule("scipy.signal.convolve")
def _signal_convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> StandIn:
    if np.ndim(in1) > 1 and method in ("auto", "direct", "fft"):
        return convolved(in1, in2, mode, method == "direct")
    a, v, is_swapped = _longer_first(in1, in2)
    if np.result_type(a.dtype, v.dtype) != FLOAT or method not in ("auto", "direct", "fft"):
        refuse("it convolves values that are not in float64")
    if method != "direct":  # a Fourier transform spreads NaN everywhere
        require_finite(a, v)
    if mode == "same" and is_swapped:  # which gives the middle, as long as the first array
        found = _correlated(a, v[::-1], "full")[(len(a) - 1) // 2 :][: len(v)]
    else:
        found = _correlated(a, v[::-1], mode)
    return StandIn(graph().node(ops.APPROXIMATE, (found.node,), FLOAT))


@rule("scipy.signal.fftconvolve", "scipy.signal.oaconvolve")
def _fft_convolve(in1: Any, in2: Any, mode: str = "full") -> StandIn:
    if any(x.dtype.kind == "f" and x.dtype != FLOAT for x in map(numbers, (in1, in2))):
        refuse("it takes a Fourier transform in float32")
    if mode == "valid" and np.ndim(in1) > 1 and 1 in (*np.shape(in1), *np.shape(in2)):
        refuse("it broadcasts an axis of one item in the mode 'valid'")
    return _signal_convolve(floats(in1), floats(in2), mode, "fft")


@rule("scipy.signal.correlate")
def _signal_correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> StandIn:
    return _signal_convolve(in1, np.flip(numbers(in2)), mode, method)


def _filter(
    way: int,
    input: Any,
    weights: Any,
    axis: int = -1,
    output: None = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> StandIn:
    """A correlation if `way` is 1, and a convolution if it is -1."""
    a, weights = numbers(input), floats(weights)
    axis, before = normalize_axis_index(axis, a.ndim), len(weights) // 2 + origin
    if output is not None or a.dtype != FLOAT or not 0 <= before < len(weights):
        refuse("it filters values that are not in float64, or into an array, or off centre")
    pads = [before, len(weights) - 1 - before][::way]
    return _slid(_padded(a, axis, pads, PADDINGS[mode], (cval, cval)), weights[::way], axis)


rule("scipy.ndimage.correlate1d")(partial(_filter, 1))
rule("scipy.ndimage.convolve1d")(partial(_filter, -1))


@rule("scipy.ndimage.uniform_filter1d")
def _uniform_filter1d(input: Any, size: int, *args: Any, **options: Any) -> StandIn:
    require_finite(input)  # as SciPy keeps a running sum
    return _filter(1, input, np.full(size, 1 / size), *args, **options)


def _gaussian_weights(sigma: Any, order: int, truncate: float, radius: Any) -> Any:
    from scipy.ndimage import gaussian_filter1d

    if not is_computed(sigma):
        radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
        impulse = np.pad([1.0], radius)
        return gaussian_filter1d(impulse, float(sigma), order=order, mode="constant", radius=radius)
    if order or sigma.ndim or sigma.dtype != FLOAT:
        refuse("it takes a derivative of a Gaussian of computed width")
    require_all((sigma > 1e-15) & (sigma < np.inf), "the width of a Gaussian is not positive")
    reach = radius
    if radius is None:  # so there is room for the width to double, and the rest has no weight
        reach = np.floor(truncate * sigma + 0.5)
        radius = 2 * int(real_value(reach.node)) + 8
        require_all(reach <= radius, "a Gaussian is over twice as wide as it was at the start")
    offsets = np.arange(-radius, radius + 1.0)
    weights = np.where(abs(offsets) <= reach, np.exp(-0.5 / (sigma * sigma) * offsets**2), 0.0)
    return weights / weights.sum()


@rule("scipy.ndimage.gaussian_filter1d")
def _gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: None = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
) -> StandIn:
    if is_computed(sigma):
        require_finite(input, cval)
    weights = _gaussian_weights(sigma, order, truncate, radius)
    return _filter(-1, input, weights, axis, output, mode, cval)


@rule("scipy.ndimage.gaussian_filter")
def _gaussian_filter(input: Any, sigma: Any, **options: Any) -> StandIn:
    found = numbers(input).copy()
    if "axis" in options:
        refuse("its arguments are not valid")
    widths = list(sigma) if np.ndim(sigma) else [sigma] * found.ndim
    for axis, width in zip(range(found.ndim), widths, strict=True):
        if is_computed(width) or width > 1e-15:
            found = _gaussian_filter1d(found, width, axis, **options)
    return found


def _delayed(x: Any, lag: int) -> Any:
    return _padded(x[:-lag], 0, (lag, 0), "constant") if lag < len(x) else 0.0


@rule("scipy.signal.lfilter")
def _lfilter(b: Any, a: Any, x: Any, axis: int = -1) -> StandIn:
    b, a, x = (lift(np.atleast_1d(numbers(one))) for one in (b, a, x))
    if np.result_type(b.dtype, a.dtype, x.dtype) != FLOAT or a.ndim + b.ndim > 2 or len(a) > 3:
        refuse("it filters with feedback of an order above 2, or not in float64")
    axis, a = normalize_axis_index(axis, x.ndim), floats(a)
    require_all(a[0] != 0, "the first coefficient of a filter is zero")
    padded = _padded(astype(x, FLOAT), axis, (len(b) - 1, 0), "constant")
    found = np.moveaxis(_slid(padded, lift(b[::-1] / a[0]), axis), axis, 0)  # type: ignore[type-var]
    # Multiplying both sides by A(-z) leaves feedback at even lags alone, and so doubles the lag.
    feedback = list(a[1:] / a[0])
    for doublings in range((len(found) - 1).bit_length() if feedback else 0):
        lagged = [_delayed(found, (i + 1) << doublings) for i in range(len(feedback))]
        found = found - feedback[0] * lagged[0]
        if len(feedback) == 1:
            feedback = [-feedback[0] * feedback[0]]
        else:
            found = found + feedback[1] * lagged[1]
            feedback = [2 * feedback[1] - feedback[0] * feedback[0], feedback[1] * feedback[1]]
    require_finite(found)
    return np.moveaxis(found, 0, axis).copy()  # type: ignore[type-var]
