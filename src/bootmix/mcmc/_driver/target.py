"""A user's log density, whether Python, vectorised, a LowLevelCallable or Numba's."""

import ctypes
from contextlib import AbstractContextManager
from time import perf_counter
from typing import Any, NoReturn, TypedDict

import numpy as np
from scipy import LowLevelCallable

from bootmix._core.arrays import Array
from bootmix._core.kernels.metropolis import _call_compiled
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._numba.threads import turn

SIGNATURES = ("double (int, double *, void *)", "double (int, double *)")


class Compiled(TypedDict):
    """Cython converts this to the struct of the same name."""

    address: int
    data: int
    by_pointer: bool


IN_PYTHON = Compiled(address=0, data=0, by_pointer=False)


def is_numba(function: Any) -> bool:
    return type(function).__module__.startswith("numba.") and hasattr(function, "py_func")


def code_version(function: Any) -> int:
    """It changes when a Numba function is recompiled."""
    if not is_numba(function):
        return 0
    from bootmix.mcmc._numba.wrappers import version

    return version(function)


def picklable(function: Any) -> Any:
    if not is_numba(function):
        return function
    from bootmix.mcmc._numba.wrappers import for_pickling

    return for_pickling(function)


def require_finite(where: str, x: Array) -> None:
    if lost := np.flatnonzero(~np.isfinite(x)).tolist():
        raise ValueError(
            f"Parameters {lost} ran off to infinity for {where}. The density is improper, or "
            "ignores those parameters. Give each of them a proper prior."
        )


class UserFunction:
    """A function with its arguments. `compiled` points into memory that this object keeps alive."""

    compiled = IN_PYTHON
    parallel: bool | None = None  # whether it starts Numba's threads, where that is known
    seconds = 1e-6  # a guess at one call
    block_size: int | None = None  # of a conditional, as `wrap` takes it

    def __init__(self, function: Any, args: Any, kwargs: Any = None) -> None:
        self.function, self.kwargs = function, kwargs or {}
        self.args = args if isinstance(args, tuple | list) else (args,)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"function": picklable(self.function), "_memory": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.compiled["address"]:  # which means nothing in another process
            self.compile()

    def compile(self) -> None:
        """Give a Numba function an address, if its arguments allow."""
        from bootmix.mcmc._numba.wrappers import wrap

        wrapped = self._memory = wrap(self.function, self.args, self.kwargs, self.block_size)
        self.compiled = Compiled(address=wrapped.address, data=wrapped.data, by_pointer=True)
        self.parallel = wrapped.parallel

    def turn(self) -> AbstractContextManager[Any]:
        """For calls from Python. A Numba function that is not yet compiled may be parallel."""
        fresh = is_numba(self.function) and not self.function.overloads
        return turn(fresh or self.parallel)


class Target(UserFunction):
    """The log density that a sampler draws from."""

    def __init__(self, function: Any, args: Any, vectorized: bool, kwargs: Any = None) -> None:
        super().__init__(function, args, kwargs)
        self.vectorized = vectorized
        if isinstance(function, LowLevelCallable):
            if function.signature not in SIGNATURES or len(self.args) or self.kwargs or vectorized:
                raise ValueError(
                    f"A LowLevelCallable must have the signature {SIGNATURES[0]!r}, taking (d, x, "
                    f"user_data), and no `args` or vectorizing. It has {function.signature!r}."
                )
            self.compiled = _unpack(function)
        elif not callable(function):
            raise TypeError(f"The log density must be callable, not {function!r:.60}.")

    def prepare(self, x: Array) -> None:
        """Wrap a Numba function, and time one call at the point `x`."""
        if is_numba(self.function) and not self.vectorized:
            self.compile()
        if self.compiled["address"]:
            times = []
            for _ in range(2):
                with turn(self.parallel):
                    began = perf_counter()
                    _call_compiled(self.compiled, x.copy())
                    times.append(perf_counter() - began)
            self.seconds = max(min(times) - 2e-6, 5e-8)  # less the cost of the call from Python

    def __call__(self, x: Array) -> Any:
        if isinstance(self.function, LowLevelCallable):
            return _call_compiled(self.compiled, x)
        return self.function(x, *self.args, **self.kwargs)

    @property
    def on_point(self) -> Any:
        """The quickest thing to call."""
        return (
            self.__call__ if self.args or self.kwargs or self.compiled["address"] else self.function
        )

    def on_rows(self, points: Array) -> Any:
        if not self.vectorized:
            return list(map(self.on_point, points))
        values = self(points)
        if type(values) is not np.ndarray or values.dtype != float:
            values = numeric_array(values, "A vectorized log density")
        if values.size != len(points):
            raise ValueError(
                f"A vectorized log density must return one value for each of {len(points)} rows, "
                f"not shape {values.shape}."
            )
        return values.ravel()

    def values(self, points: Array) -> Array:
        """At each row, outside a run of the chains."""
        with self.turn():
            return np.ravel(self.on_rows(points))

    def supports(self, draws: Array) -> bool:
        """Whether it could have given these. A bound that has moved shows at their extremes."""
        if not draws.size:
            return True
        places = np.hstack([draws.argmin(axis=1), draws.argmax(axis=1)])[:, :64]
        extremes = draws[np.arange(len(draws)), places.T]
        return all(self.values(points).min() > -np.inf for points in extremes)

    def check_starts(self, points: Array) -> Array:
        with self.turn():
            began = perf_counter()
            values = numeric_array(self.on_rows(points.copy()), "The log density").astype(float)
        self.seconds = (perf_counter() - began) / len(points)
        if values.size != len(points):
            raise ValueError(
                f"The log density must return one number, not shape {values.shape[1:]}."
            )
        for chain, value in enumerate(values.flat):
            if value == -np.inf:
                raise ValueError(
                    f"The start of chain {chain}, {points[chain]}, is outside the support."
                )
            if not value < np.inf:
                self.refuse(f"chain {chain}", points[chain], value)
        self.prepare(points[0])
        return values.ravel()

    def refuse(self, where: str, x: Array, value: float | None = None) -> NoReturn:
        require_finite(where, x)
        if self.compiled["address"]:  # a call from Python raises what the compiled one could not
            try:
                again = self(x.copy())
            except Exception as error:
                error.add_note(f"In the log density, for {where} at {x}.")
                raise
            if again is None:
                raise TypeError(f"A log density must be one number, not None, for {where} at {x}.")
            value = again if value is None and not again < np.inf else value
        raise ValueError(
            f"The log density returned {'+inf' if value == np.inf else 'NaN'} for {where} at {x}. "
            "Return -inf outside the support."
        )


def _unpack(function: Any) -> Compiled:
    capsule = ctypes.py_object(tuple.__getitem__(function, 0))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    context = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule, function.signature.encode()
    )
    data = context(("PyCapsule_GetContext", ctypes.pythonapi))(capsule)
    return Compiled(address=address, data=data or 0, by_pointer=False)
