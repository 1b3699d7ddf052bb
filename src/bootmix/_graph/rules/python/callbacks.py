"""NumPy's functions that call one of the user's, on each item or on each piece of an array."""

from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import WRAPPERS, Wrapper, call, is_computed, unwrap, wrap
from bootmix._graph.recorder.recording import current, refuse
from bootmix._graph.recorder.stand_in import lift
from bootmix._graph.rules.arrays.creation import array, asarray


class Vectorized(Wrapper):
    """`copy` is that of the function inside, if it was vectorized before the recording began."""

    def __init__(self, real: np.vectorize, copy: Any = None) -> None:
        self._real, self._copy = real, copy

    def _original(self) -> Any:
        return self._real

    def __call__(self, *args: Any, **options: Any) -> Any:
        real, function = self._real, self._copy or self._real.pyfunc
        if not current.get().of_parameters:
            return call(real, args, options)
        if real.signature or len(real.otypes or "d") > 1:
            refuse("it vectorizes a function of arrays, or one with several results")
        given = dict(enumerate(args)) | options
        arrays = {name: asarray(x) for name, x in given.items() if name not in real.excluded}
        if any(x.fixed_shape is None for x in arrays.values()):
            refuse("it vectorizes a function over an array whose size varies")
        shape = np.broadcast_shapes(*(x.shape for x in arrays.values()))
        items = {name: np.broadcast_to(x, shape).ravel() for name, x in arrays.items()}

        def result(values: dict[Any, Any]) -> Any:
            values = given | values
            return function(*[values.pop(place) for place in range(len(args))], **values)

        # NumPy finds the type from a call on its own numbers, and then passes Python's.
        first = {name: x[0] for name, x in items.items()}
        dtype = real.otypes[0] if real.otypes else asarray(result(first)).dtype
        rows = zip(*(x.tolist() for x in items.values()), strict=True)
        found = [result(dict(zip(items, row, strict=True))) for row in rows]
        if any(lift(x).ndim for x in found):
            refuse("it vectorizes a function that returns arrays")
        return (
            array(found, dtype) if is_computed(found) else wrap(np.array(unwrap(found), dtype))
        ).reshape(shape)


WRAPPERS["numpy.vectorize"] = Vectorized
