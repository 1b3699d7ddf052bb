"""`einsum` and `tensordot`, as products of matrices wherever they are that."""

import math
import string
from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.creation import transpose
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.linear_algebra.layouts import (
    is_fixed,
    of_parameters,
    transposed,
)
from bootmix._graph.rules.linear_algebra.patterns import diagonal
from bootmix._graph.rules.linear_algebra.products import matmul, multiplied, summed

Indexed = tuple[str, StandIn]  # an array, and a letter for each of its axes


def _summed_product(operands: list[Indexed], kept: str) -> StandIn:
    """Broadcast them all, multiply, and sum over the indices that are not kept."""
    order = list(dict.fromkeys(kept + "".join(indices for indices, _ in operands)))
    found = None
    for indices, x in operands:
        axes = [indices.index(i) for i in order if i in indices]
        if axes != sorted(axes):
            is_known = of_parameters() and not is_computed(x)
            x = lift(x.transpose(axes)) if is_known else transpose(x, axes)
        x = lift(x[(*(slice(None) if i in indices else None for i in order), ...)])
        found = x if found is None else multiplied(found, x)
    assert found is not None
    return summed(found, tuple(range(len(kept), len(order)))) if order[len(kept) :] else found


def _as_product(first: Indexed, second: Indexed, kept: str) -> StandIn | None:
    """If their sum of products is a product of matrices. A known array may have more axes."""
    (left, a), (right, b) = first, second
    shared = [i for i in left if i in right]
    rows, columns = ([i for i in one if i not in shared] for one in (left, right))
    if not shared or set(rows + columns) != set(kept):
        return None
    if list(kept) != rows + columns:
        return _as_product(second, first, kept) if list(kept) == columns + rows else None
    sizes = dict(zip(left, a.shape, strict=True))
    if any(sizes.setdefault(i, size) != size for i, size in zip(right, b.shape, strict=True)):
        return None
    factors = []
    for indices, x, groups in [(left, a, (rows, shared)), (right, b, (shared, columns))]:
        axes = [indices.index(i) for group in groups for i in group]
        shape = [math.prod(sizes[i] for i in group) for group in groups if group]
        if not is_computed(x):
            factors.append(lift(unwrap(x).transpose(axes).reshape(shape)))
        elif len(shape) == x.ndim:
            factors.append(x if axes == sorted(axes) else transposed(x))
        else:
            return None
    found = matmul(*factors)
    return found if found.ndim == len(kept) else lift(found.reshape([sizes[i] for i in kept]))


def _contraction(operands: list[Indexed], kept: str) -> StandIn:
    dtype = np.result_type(*(x.dtype for _, x in operands))
    operands = [(indices, astype(x, dtype, copy=False)) for indices, x in operands]
    if len(operands) == 1 or not (of_parameters() and is_fixed(*(x for _, x in operands))):
        return _summed_product(operands, kept)
    first, *others = operands
    while others:  # in pairs, so that each index is summed over as soon as it can be
        second = others.pop(next((k for k, x in enumerate(others) if set(x[0]) & set(first[0])), 0))
        needed = kept + "".join(indices for indices, _ in others)
        left = "".join(i for i in dict.fromkeys(first[0] + second[0]) if i in needed)
        left = left if others else kept
        found = _as_product(first, second, left)
        first = left, _summed_product([first, second], left) if found is None else found
    return first[1]


def _without_repeats(indices: str, x: StandIn) -> Indexed:
    """An index that is given twice picks a diagonal."""
    for index, count in Counter(indices).items():
        for _ in range(count - 1):
            first, second = indices.index(index), indices.rindex(index)
            if x.shape[first] != x.shape[second]:
                refuse("it takes the diagonal of axes whose sizes differ")
            x = diagonal(x, 0, first, second)
            indices = indices[:first] + indices[first + 1 : second] + indices[second + 1 :] + index
    return indices, x


@rule(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> StandIn:
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    arrays, counts = list(map(numbers, operands)), Counter(filter(str.isalpha, given))
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    inputs = [  # the axes of an ellipsis broadcast, so they are named from the last
        one.replace("...", spare[: max(x.ndim - len(one) + 3, 0)][::-1])
        for one, x in zip(given.split(","), arrays, strict=True)
    ]
    used = set("".join(inputs))
    broadcast = "".join(letter for letter in spare[::-1] if letter in used)
    output = output if arrow else "..." + "".join(sorted(x for x in counts if counts[x] == 1))
    kept = output.replace("...", broadcast)
    is_valid = len(set(kept)) == len(kept) and set(broadcast) <= set(kept) <= used
    if not is_valid or "." in used or list(map(len, inputs)) != [x.ndim for x in arrays]:
        refuse(f"it takes the `einsum` {subscripts!r}")
    return _contraction(list(map(_without_repeats, inputs, arrays)), kept)


@rule(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> StandIn:
    a, b, axes = numbers(a), numbers(b), unwrap(axes)
    own, other = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = string.ascii_lowercase[: a.ndim], list(string.ascii_uppercase[: b.ndim])
    pairs = normalize_axis_tuple(own, a.ndim), normalize_axis_tuple(other, b.ndim)
    for i, j in zip(*pairs, strict=True):
        if (a.value.shape[i] == 1) != (b.value.shape[j] == 1):
            refuse("it multiplies arrays whose sizes do not match")
        right[j] = left[i]
    kept = "".join(i for i in [*left, *right] if (i in left) != (i in right))
    return StandIn(_contraction([(left, a), ("".join(right), b)], kept).value, np.ndarray)
