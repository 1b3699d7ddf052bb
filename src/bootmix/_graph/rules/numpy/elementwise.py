"""Functions that treat each item apart but are not ufuncs, on numbers and on text."""

from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np

from bootmix._graph.graph import BOOL, FLOAT
from bootmix._graph.recorder.calls import METHODS, PROPERTIES, is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import SHORT
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import PYTHON_NUMBERS, StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype, choose, common_type, python_number
from bootmix._graph.rules.arrays.axes import on_data, with_method
from bootmix._graph.rules.arrays.complex_parts import parts, real_part
from bootmix._graph.rules.arrays.creation import array, asarray, full_like, pooled
from bootmix._graph.rules.arrays.reductions import numbers


@with_method(np.clip, tables=True)
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    out: Any = None,
) -> Any:
    found: Any = numbers(a)
    for ufunc, *bounds in [(np.maximum, a_min, min), (np.minimum, a_max, max)]:
        for bound in bounds:
            found = found if bound is None else ufunc(found, bound)
    if out is None:
        return StandIn(found.value)
    if type(out) is not StandIn or out.dtype != found.dtype:
        refuse("it clips into an array of another type")
    out[...] = found
    return out


@with_method(np.round, np.around, tables=True)
def _round(a: Any, decimals: int = 0) -> Any:
    a = numbers(a)
    if a.dtype == BOOL or abs(decimals) > 22:  # beyond which a power of ten is not exact
        refuse("it rounds truth values, or to over 22 places")
    if a.dtype.kind != "f" and decimals >= 0:
        return StandIn(a.value)
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return astype(np.rint(a / scale) * scale, a.dtype, copy=False)
    return np.rint(a * scale) / scale if decimals else np.rint(a)


@rule(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> StandIn:
    x = numbers(x)
    if x.dtype.kind != "f":
        return StandIn(x.value)
    found, most = x, np.finfo(x.dtype).max
    for is_met, given, default in [
        (x != x, nan, None),
        (x == np.inf, posinf, most),
        (x == -np.inf, neginf, -most),
    ]:
        found = choose(is_met, astype(default if given is None else given, x.dtype), found)
    return found


@rule(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x: Any = lift(a)
    y: Any = lift(b)
    if y.kind not in PYTHON_NUMBERS and y.dtype.kind != "f":
        y = astype(numbers(y), FLOAT)
    elif y.kind in PYTHON_NUMBERS:
        y = y * 1.0 if is_computed(y) else float(y)
    is_near = np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y)
    found = is_near | np.equal(x, y)
    return found | (np.isnan(x) & np.isnan(y)) if equal_nan else found


@rule(np.allclose)
def _allclose(*args: Any, **options: Any) -> StandIn:
    return python_number(_isclose(*args, **options).all().node, bool)


@rule(np.isin)
def _isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    g, x = graph(), asarray(element)
    if (known := on_data(np.isin, x, test_elements, invert=invert)) is not None:
        return known
    x, members = numbers(x), pooled(numbers(test_elements))
    found: Any
    if members.node_array.long_axes or members.size > SHORT:
        below, up_to = (
            StandIn(x.node_array.map(partial(g.weight_below, members.node, 1, side=side)))
            for side in ("left", "right")
        )
        found = (up_to > below) & (x == x)
    else:
        found = np.False_
        for member in members:
            found = found | (x == member)
    return array(~found if invert else found)


@rule(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> StandIn:
    conditions, choices = list(map(asarray, condlist)), list(map(lift, choicelist))
    if any(one.dtype != BOOL for one in conditions):
        refuse("its conditions are not truth values")
    dtype = common_type(*choices, lift(default))
    found = asarray(default, dtype)
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        found = choose(condition, asarray(choice, dtype), found)
    return array(found)


@rule(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **options: Any) -> StandIn:
    x = numbers(x)
    is_many = isinstance(condlist, list | tuple) or asarray(condlist).ndim > x.ndim
    masks = [asarray(one, BOOL) for one in (condlist if is_many else [condlist])]
    if any(one.ndim != x.ndim for one in masks):
        refuse("its conditions do not have the shape of its values")
    if len(funclist) == len(masks) + 1:
        masks.append(~reduce(or_, masks))
    points = x if x.ndim else x[None]
    found = full_like(points, 0)
    for mask, piece in zip(masks, funclist, strict=True):
        mask = mask if x.ndim else mask[None]
        if is_computed(mask) or mask.any():
            is_function = callable(piece)
            found[mask] = piece(points[mask], *args, **options) if is_function else piece
    return found if x.ndim else array(found[0])


@rule(np.sinc)
def _sinc(x: Any) -> Any:
    angle = np.pi * numbers(x)
    angle = choose(angle == 0, 1e-20, angle)
    return np.sin(angle) / angle


rule(np.isposinf)(lambda x: numbers(x) == np.inf)
rule(np.isneginf)(lambda x: numbers(x) == -np.inf)


def _part(imaginary: bool, z: Any) -> Any:
    if (z := lift(z)).dtype.kind == "c":
        part = (lambda x: parts(x)[1]) if imaginary else real_part
        return StandIn(z.node_array.map(part)).as_view_of(z)
    return StandIn(full_like(z, 0).value) if imaginary else z


PROPERTIES["real"] = rule(np.real)(partial(_part, False))
PROPERTIES["imag"] = rule(np.imag)(partial(_part, True))
METHODS["conj"] = METHODS["conjugate"] = lambda z: np.conjugate(z) if z.dtype.kind == "c" else z


@rule(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    angle = np.arctan2(_part(True, z), _part(False, z))
    return angle * (180 / np.pi) if deg else angle


def _on_text(name: str, a: Any, *args: Any, **options: Any) -> StandIn:
    if any(np.ndim(one) for one in unwrap([*args, *options.values()])):
        refuse("it combines arrays of text")
    found = on_data(getattr(np.strings, name), asarray(a), *args, **options)
    return refuse("it works on computed text") if found is None else found


_TEXT = """lower upper title capitalize swapcase strip lstrip rstrip replace startswith endswith
    find rfind count zfill"""
for _name in _TEXT.split():
    rule(f"numpy.strings.{_name}", f"numpy.char.{_name}")(partial(_on_text, _name))
