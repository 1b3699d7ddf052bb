"""Convolutions along several axes. In an image's flat column, each tap is a run of rows."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT, is_number
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.catalogue import column_of, item_of, row_codes
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.creation import asarray, of_codes
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.curves.tables import floats, require_finite

MOST_TAPS = 2048
# Beyond both of these, the library's Fourier transform is faster than a sum.
FEW_TAPS, MOST_PRODUCTS = 400, 2_000_000
# The modes of `scipy.ndimage`, by the names that `np.pad` has for them.
PADDINGS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
PADDINGS |= {"constant": "constant", "grid-constant": "constant"}
PADDINGS |= {"grid-mirror": "symmetric", "grid-wrap": "wrap"}


def _image_and_kernel(image: Any, kernel: Any) -> tuple[Any, Any]:
    image, kernel = numbers(image), numbers(kernel)
    if not (image.fixed_shape and kernel.fixed_shape and image.ndim == kernel.ndim):
        refuse("it convolves arrays whose sizes vary, or that differ in dimensions")
    if np.result_type(image.dtype, kernel.dtype) != FLOAT:
        refuse("it convolves values that are not in float64")
    require_finite(image, kernel)  # so that a tap of zero counts for nothing
    return floats(image), floats(kernel)


def _correlated(image: Any, kernel: Any, pads: Any, mode: str = "constant", fill: Any = 0) -> Any:
    """The weighted sum of each window that lies wholly inside the padded image."""
    if kernel.size > MOST_TAPS:
        refuse(f"its kernel has over {MOST_TAPS:,} items")
    g, values = graph(), {"constant_values": asarray(fill, FLOAT).codes}
    padded = np.pad(image.codes, pads, mode, **(values if mode == "constant" else {}))  # type: ignore[call-overload]
    rows, column = np.arange(padded.size).reshape(padded.shape), column_of(g, padded.ravel())
    starts = rows[tuple(map(slice, kernel.shape))].ravel().tolist()
    length, taps = g.constant(padded.size - starts[-1]), kernel.codes.ravel().tolist()
    terms = [
        g.multiply(g.slice(column, start, length), tap)
        for start, tap in zip(starts, map(partial(item_of, g), taps), strict=True)
        if not (start and is_number(tap, 0))
    ]
    whole_windows = tuple(map(slice, np.subtract(padded.shape, kernel.shape) + 1))
    return of_codes(row_codes(g, reduce(g.add, terms))[rows[whole_windows]], FLOAT)


def convolved(in1: Any, in2: Any, mode: str, is_direct: bool, *boundary: Any) -> StandIn:
    """As the functions of `scipy.signal` define their modes."""
    image, kernel = _image_and_kernel(in1, in2)
    if mode == "valid" and np.less(image.shape, kernel.shape).any():
        image, kernel = kernel, image
        if np.less(image.shape, kernel.shape).any():
            refuse("neither array that it convolves is the larger along every axis")
    pads = [
        {"valid": (0, 0), "same": (n // 2, (n - 1) // 2), "full": (n - 1, n - 1)}[mode]
        for n in kernel.shape
    ]
    products = kernel.size * math.prod(np.add(image.shape, np.sum(pads, 1)))
    if not is_direct and kernel.size > FEW_TAPS and products > MOST_PRODUCTS:
        refuse("it convolves two large arrays, which the library does faster")
    return _correlated(image, np.flip(kernel), pads, *boundary)


@rule("scipy.signal.convolve2d")
def _convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> StandIn:
    if np.ndim(in1) != 2:
        refuse("its arrays are not images")
    require_finite(fillvalue)
    padding = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}[boundary]
    return convolved(in1, in2, mode, True, padding, fillvalue)


def _filter(
    way: int, input: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0
) -> StandIn:
    """A correlation if `way` is 1, and a convolution if it is -1."""
    image, kernel = _image_and_kernel(input, weights)
    if numbers(input).dtype != FLOAT or np.less(image.shape, kernel.shape).any():
        refuse("it filters values that are not in float64, or that are fewer than its weights")
    require_finite(cval)
    kernel = np.where(abs(kernel) > np.finfo(FLOAT).eps, kernel, 0.0)  # SciPy drops the rest
    pads = [(n // 2, (n - 1) // 2)[::way] for n in kernel.shape]
    kernel = asarray(kernel if way == 1 else np.flip(kernel))
    return _correlated(image, kernel, pads, PADDINGS[mode], cval)


rule("scipy.ndimage.correlate")(partial(_filter, 1))
rule("scipy.ndimage.convolve")(partial(_filter, -1))
