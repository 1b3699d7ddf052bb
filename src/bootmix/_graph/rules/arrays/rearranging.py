"""Functions that only move the items of fixed arrays, which NumPy itself does to their codes."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.recorder.calls import PROPERTIES, is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import elementwise
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import choose
from bootmix._graph.rules.arrays.axes import require_all, unlabelled
from bootmix._graph.rules.arrays.creation import asarray, of_codes, ravel
from bootmix._graph.rules.arrays.keys import ALL, OUT_OF_RANGE
from bootmix._graph.rules.arrays.results import Opaque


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


@rule(np.broadcast_arrays)
def _broadcast_arrays(*arrays: Any) -> tuple[StandIn, ...]:
    given = list(map(asarray, arrays))
    values = [x.value for x in given]
    found = [elementwise(lambda *nodes, k=k: nodes[k], *values) for k in range(len(given))]
    return tuple(
        [StandIn(one, np.ndarray).as_view_of(x) for one, x in zip(found, given, strict=True)]
    )


@rule(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    axes = list(range(len(xi)))
    if {"xy": True, "ij": False}[indexing]:
        axes[:2] = axes[:2][::-1]
    keys = [tuple([ALL if one == axis else None for one in range(len(xi))]) for axis in axes]
    found: Any = [ravel(x)[key] for x, key in zip(xi, keys, strict=True)]
    found = found if sparse else _broadcast_arrays(*found)
    return tuple([x.copy() for x in found]) if copy else found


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


def _target(a: Any) -> StandIn:
    return (
        a
        if type(a) is StandIn
        else refuse("it stores computed values in an array that is not followed")
    )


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


@rule(np.put, method="put")
def _put(a: Any, ind: Any, v: Any) -> None:
    flat, places = ravel(_target(a)).copy(), ravel(ind)
    if places.dtype.kind not in "iu":
        refuse("its positions are not integers")
    flat[places] = moved(np.resize, asarray(v, a.dtype), _codes(places).size)
    a[...] = flat.reshape(a.shape)


class Items(Opaque):
    """For `.flat`, which reads and writes an array as if it had one dimension."""

    def __init__(self, a: StandIn) -> None:
        self._a = a

    def __getitem__(self, key: Any) -> Any:
        return ravel(self._a).copy()[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        _put(self._a, lift(np.arange(_codes(self._a).size))[key], values)

    def __iter__(self) -> Iterator[Any]:
        return (self[item] for item in range(self._a.size))


PROPERTIES["flat"] = Items


@rule(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    if (rest := asarray(indices)).dtype.kind not in "iu":
        refuse("its positions are not integers")
    sizes = np.atleast_1d(_known(shape)).tolist()
    require_all((rest >= 0) & (rest < math.prod(sizes)), OUT_OF_RANGE)
    rest = rest.astype(np.intp)
    return tuple([rest // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes)])


@rule(np.ix_)
def _ix(*args: Any) -> tuple[Any, ...]:
    lines = [np.nonzero(x)[0] if x.dtype == bool else x for x in map(asarray, args)]
    if any(x.ndim != 1 for x in lines):
        refuse("its positions do not have one dimension")
    return _meshgrid(*lines, sparse=True, indexing="ij")


@rule(np.choose)
def _choose(a: Any, choices: Any) -> Any:
    index, choices = asarray(a), list(choices)
    if index.dtype.kind not in "biu":
        refuse("its positions are not integers")
    require_all((index >= 0) & (index < len(choices)), OUT_OF_RANGE)
    return np.select([index == k for k in range(len(choices))], choices, False)[()]
