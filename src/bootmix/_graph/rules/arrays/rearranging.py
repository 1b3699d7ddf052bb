"""Functions that only move the items of fixed arrays, which NumPy itself does to their codes."""

from functools import partial
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.recorder.calls import is_computed, rule, unwrap, wrap
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import choose
from bootmix._graph.rules.arrays.axes import unlabelled
from bootmix._graph.rules.arrays.creation import asarray, of_codes


def _codes(a: Any, dtype: Any = None) -> Array:
    if (a := asarray(a, dtype)).fixed_shape is None:
        refuse("it rearranges an array whose size varies")
    return a.codes


def _known(settings: Any) -> Any:
    return refuse("its settings are computed") if is_computed(settings) else unwrap(settings)


def moved(function: Any, a: Any, /, *args: Any, **options: Any) -> StandIn:
    """For a function that gives a new array of the items of its first argument."""
    a = unlabelled(a)
    return of_codes(np.array(function(_codes(a), *_known(args), **_known(options))), a.dtype)


rule(np.rot90)(lambda m, *args, **options: _view(moved(np.rot90, m, *args, **options), m))


def _view(found: StandIn, a: Any) -> StandIn:
    return StandIn(found.value).as_view_of(asarray(a))


@rule(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    a = asarray(array)
    if mode == "constant":
        return moved(np.pad, a, pad_width, constant_values=_codes(constant_values, a.dtype))
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        refuse(f"it pads in the mode {mode!r}")
    return moved(np.pad, a, pad_width, mode)


def _several(function: Any, *arrays: Any, **options: Any) -> tuple[StandIn, ...]:
    """For a function that gives an array of the items of each argument."""
    given = list(map(asarray, arrays))
    found = function(*(_codes(x) for x in given), **_known(options))
    results = []
    for x, codes in zip(given, found, strict=True):
        is_view = function is not np.meshgrid or not options.get("copy", True)
        result = of_codes(codes.copy(), x.dtype)
        results.append(_view(result, x) if is_view else result)
    return tuple(results)


rule(np.meshgrid)(partial(_several, np.meshgrid))
rule(np.broadcast_arrays)(partial(_several, np.broadcast_arrays))


def _nested(function: Any, arrays: Any) -> Any:
    return [_nested(function, x) for x in arrays] if type(arrays) is list else function(arrays)


def _joined(function: Any, arrays: Any) -> StandIn:
    dtypes: list[np.dtype[Any]] = []
    _nested(lambda x: dtypes.append(asarray(x).dtype), arrays)
    dtype = np.result_type(*dtypes)
    return of_codes(np.array(function(_nested(lambda x: _codes(x, dtype), arrays))), dtype)


rule(np.block)(partial(_joined, np.block))
rule(np.dstack)(lambda tup: _joined(np.dstack, list(map(asarray, tup))))
rule(np.resize)(partial(moved, np.resize))
rule(np.diag_indices_from)(lambda arr: wrap(np.diag_indices_from(_codes(arr))))


def _target(a: Any) -> StandIn:
    return (
        a
        if type(a) is StandIn
        else refuse("it stores computed values in an array that is not followed")
    )


def _stored(function: Any, a: Any, values: Any, *args: Any, **options: Any) -> None:
    """For a function that writes values into its first argument."""
    codes = _codes(_target(a)).copy()
    function(codes, _codes(values, a.dtype), *_known(args), **_known(options))
    a[...] = of_codes(codes, a.dtype)


rule(np.fill_diagonal)(lambda a, val, wrap=False: _stored(np.fill_diagonal, a, val, wrap))


@rule(np.copyto)
def _copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    if not np.can_cast((src := asarray(src)).dtype, _target(dst).dtype, "same_kind"):
        refuse(f"it stores values of type {src.dtype} in an array of {dst.dtype}")
    dst[...] = choose(where, asarray(src, dst.dtype), dst)


@rule(np.putmask)
def _putmask(a: Any, mask: Any, values: Any) -> None:
    shape = _codes(_target(a)).shape
    repeated = moved(np.resize, asarray(values, a.dtype), shape)
    a[...] = choose(asarray(mask, bool).reshape(shape), repeated, a)


@rule(np.ufunc.at)
def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any, /) -> None:
    """As in `np.add.at(totals, group, values)`."""
    if ufunc not in (np.add, np.subtract) or _target(a).dtype != np.float64:
        refuse(f"it calls `{ufunc.__name__}.at` other than to add to an array of float64")
    shape = _codes(a).shape
    places = np.arange(a.size).reshape(shape)[_known(indices)]
    weights = moved(np.broadcast_to, asarray(b, a.dtype), places.shape).ravel()
    a[...] = ufunc(a, np.bincount(places.ravel(), weights, a.size).reshape(shape))
