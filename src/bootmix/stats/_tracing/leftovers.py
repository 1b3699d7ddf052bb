"""What a stand-in becomes if the statistic has stored it, as in a log of its calls."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


def _forwarded(name: str) -> Any:
    return lambda self, *args: getattr(self.value, name)(*args)


class Leftover(NDArrayOperatorsMixin):
    """Acts as the `value` that it stood for on the data."""

    value: Any

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.value, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        plain = (x.value if isinstance(x, Leftover) else x for x in inputs)
        return getattr(ufunc, method)(*plain, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "value":
            raise AttributeError(name)
        return getattr(self.value, name)

    __bool__, __float__, __int__ = map(_forwarded, ["__bool__", "__float__", "__int__"])
    __len__, __getitem__, __repr__ = map(_forwarded, ["__len__", "__getitem__", "__repr__"])
    __format__ = _forwarded("__format__")


def settle(stand_in: Any, value: Any) -> None:
    stand_in.__class__, stand_in.__dict__ = Leftover, {"value": value}
