"""Give a user's Numba function the C signature that the kernels call.

Its arguments travel as one record, so new values of the same shapes need no new compilation.
"""

from functools import cache, lru_cache
from typing import Any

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


def wrap(function: Any, version: int, args: Any, kwargs: Any, block_size: int | None) -> Any:
    """The wrapper, the record of arguments, and whether it starts Numba's threads; or else None.

    A function that draws a block gets an `rng` too, and returns a number if `block_size` is 0.
    Arguments other than numbers and arrays, or writing to one, leave it to be called from Python.
    """
    values = [*args, *kwargs.values()]
    if not all(isinstance(v, int | float | np.number | np.ndarray) for v in values):
        return None
    arrays = [np.asarray(value) for value in values]
    if not all(a.dtype.kind in "biuf" and a.size and a.nbytes < 2**28 for a in arrays):
        return None
    fields = [(f"f{i}", a.dtype, a.shape) for i, a in enumerate(arrays)]
    record = np.zeros(1, np.dtype([*fields, ("end", np.int64)], align=True))
    for i, array in enumerate(arrays):
        record[f"f{i}"] = array
    prefixes = ("",) * len(args) + tuple(f"{name}=" for name in kwargs)
    try:
        wrapper, parallel = _compile(function, version, record.dtype, prefixes, block_size)
    except (numba.core.errors.NumbaError, AttributeError):  # blobs, or a method that `rng` lacks
        return None
    return wrapper, record, parallel


@lru_cache(maxsize=64)
def _compile(
    function: Any, version: int, layout: Any, prefixes: tuple[str, ...], block_size: int | None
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
