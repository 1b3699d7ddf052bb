"""Give a user's Numba function the C signature that the kernels call.

Its arguments travel as one record, so new values of the same shapes need no new compilation.
"""

from functools import cache, lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import numba
import numpy as np

# The result goes by pointer, over NaN, because an exception cannot cross into C.
SOURCE = """
def wrapper(x, d, out, data):
    record = numba.carray(data, 1, layout)[0]
    try:
        value = function(numba.carray(x, d), {arguments})
        {store}
    except Exception:
        pass
"""
STORE_NUMBER = "out[0] = value"
STORE_BLOCK = "if value.size == {size}: numba.carray(out, {size})[:] = value.ravel()"


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def read_only(context: Any, array: Any) -> Any:
    """All threads share the arguments, so a function that writes to one must fail to compile."""
    return array.copy(readonly=True)(array), lambda context, builder, signature, args: args[0]


class Wrapped(NamedTuple):
    address: int = 0  # of the wrapper, or 0 if the function must be called from Python
    data: int = 0  # the address of its arguments
    parallel: bool | None = None  # whether it, or anything that it calls, starts Numba's threads
    memory: Any = None  # which must outlive the use of those addresses


# For each function: a weak reference to its oldest code, and how often that has changed.
_versions: WeakKeyDictionary[Any, tuple[Any, int]] = WeakKeyDictionary()


def version(function: Any) -> int:
    """How often `function.recompile()`, which replaces all of its code, has been noticed."""
    seen, count = _versions.get(function, (None, 0))
    oldest = next(iter(function.overloads.values()), None)
    if oldest is not None and (seen is None or seen() is not oldest.library):
        count += seen is not None
        _versions[function] = ref(oldest.library), count
    return count


def for_pickling(function: Any) -> Any:
    """A worker that has met a function keeps its old code, so a recompiled one goes as a copy."""
    return _copy(function, count) if (count := version(function)) else function


@lru_cache(maxsize=64)
def _copy(function: Any, version: int) -> Any:
    return numba.jit(function.py_func, locals=function.locals, **function.targetoptions)


def wrap(function: Any, args: Any, kwargs: Any, block_size: int | None = None) -> Wrapped:
    """A function that draws a block gets an `rng` too.

    A `block_size` of 0 means that it returns a number. Arguments other than numbers and arrays,
    or writing to one, leave the function to be called from Python.
    """
    values = [*args, *kwargs.values()]
    if not all(isinstance(v, int | float | np.number | np.ndarray) for v in values):
        return Wrapped()
    arrays = [np.asarray(value) for value in values]
    if not all(a.dtype.kind in "biuf" and a.size and a.nbytes < 2**28 for a in arrays):
        return Wrapped()
    fields = [(f"f{i}", a.dtype, a.shape) for i, a in enumerate(arrays)]
    record = np.zeros(1, np.dtype([*fields, ("end", np.int64)], align=True))
    for i, array in enumerate(arrays):
        record[f"f{i}"] = array
    prefixes = ("",) * len(args) + tuple(f"{name}=" for name in kwargs)
    try:
        wrapper, parallel = _compile(
            function, version(function), record.dtype, prefixes, block_size
        )
    except (numba.core.errors.NumbaError, AttributeError):  # blobs, or a method that `rng` lacks
        return Wrapped()
    version(function)  # that may have been its first compilation
    return Wrapped(wrapper.address, record.ctypes.data, parallel, (wrapper, record))


@lru_cache(maxsize=64)
def _compile(
    function: Any,
    version: int,
    layout: np.dtype[Any],
    prefixes: tuple[str, ...],
    block_size: int | None,
) -> tuple[Any, bool]:
    """The wrapper holds a copy of the function's code, so each `version` needs its own."""
    arguments = [
        prefix + (f"read_only(record.f{i}[:])" if layout[i].shape else f"record.f{i}")
        for i, prefix in enumerate(prefixes)
    ]
    source = SOURCE.format(
        arguments=", ".join(["random"] * (block_size is not None) + arguments),
        store=STORE_BLOCK.format(size=block_size) if block_size else STORE_NUMBER,
    )
    names = {"numba": numba, "function": function, "layout": layout, "read_only": read_only}
    if block_size is not None:
        from bootmix.mcmc._numba.generator import RANDOM

        names["random"] = RANDOM
    exec(source, names)
    doubles = numba.types.CPointer(numba.float64)
    signature = numba.void(doubles, numba.intp, doubles, numba.types.voidptr)
    wrapper = numba.cfunc(signature)(names["wrapper"])
    return wrapper, "numba_parallel_for" in wrapper.inspect_llvm()


@cache
def seeding_function() -> Any:
    """Seeds the generator that Numba keeps for the calling thread."""

    def seed(value: int) -> None:
        np.random.seed(value)

    return numba.cfunc(numba.void(numba.uint32))(seed)
