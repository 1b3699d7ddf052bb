"""A checksum that tells whether two runs were given the same data."""

from numbers import Number, Real
from typing import Any
from zlib import crc32

import numpy as np

from bootmix._core.arrays import Array


def fingerprint(value: Any, before: int = 0) -> int:
    """CRC-32 of numbers and text, however they are held. Any other object counts by its type."""
    if type(value) is np.ndarray:
        return _of_array(value, before)
    if type(value) is str:
        return crc32(ascii(value).encode(), before)
    if isinstance(value, list | tuple):
        if not (value and isinstance(value[0], Real) and all(isinstance(v, Real) for v in value)):
            for item in value:
                before = fingerprint(item, before)
            return crc32(b"%d items" % len(value), before)
    elif isinstance(value, dict):
        return fingerprint(sorted(value.items(), key=lambda item: str(item[0])), before)
    elif isinstance(value, set | frozenset):
        return fingerprint(sorted(map(fingerprint, value)), before)
    elif isinstance(value, np.ma.MaskedArray):
        return fingerprint([value.data, np.ma.getmaskarray(value)], before)
    elif isinstance(value, type) or not (hasattr(value, "__array__") or isinstance(value, Number)):
        named = isinstance(value, str | bytes | range | slice | type)
        text = value if named else type(value).__name__
        return crc32(ascii(text).encode(), before)
    return _of_array(np.asarray(value), before)


def _of_array(array: Array, before: int) -> int:
    before = crc32(repr(array.shape).encode(), before)
    if array.dtype == np.float64 and array.flags.c_contiguous:
        return crc32(array.data, before)
    if array.dtype.hasobject:
        items = array.ravel().tolist()
        return fingerprint([repr(v) if isinstance(v, Number) else v for v in items], before)
    wide = np.float64 if array.dtype.kind in "biuf" else array.dtype
    flags: Any = ["buffered", "external_loop", "zerosize_ok"]
    for chunk in np.nditer(array, flags, None, wide, "C", "same_kind"):
        before = crc32(np.ascontiguousarray(chunk).view(np.uint8).data, before)
    return before
