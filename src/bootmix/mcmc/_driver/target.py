"""A user's log density, whether recorded, Python, vectorised, a LowLevelCallable or Numba's."""

import ctypes
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache, partial
from time import perf_counter
from typing import Any, NoReturn, TypedDict
from weakref import WeakKeyDictionary, ref

import numpy as np
from scipy import LowLevelCallable

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import DensityKind
from bootmix._graph.functions.compiled import NotCompiled
from bootmix._graph.functions.engine import Engine
from bootmix._graph.functions.parameters import Parameters
from bootmix._graph.functions.recording import Call, CallOnRows, with_vector
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._numba.threads import turn

SIGNATURES = ("double (int, double *, void *)", "double (int, double *)")
NUMBA_FROM_PYTHON = (
    "it is a Numba function that is vectorized, or whose arguments a kernel cannot pass"
)


class Compiled(TypedDict):
    """Cython converts this to the struct of the same name."""

    address: int
    data: int
    kind: int  # a DensityKind


IN_PYTHON = Compiled(address=0, data=0, kind=DensityKind.RETURNING)


def density_engine(wanted: Any, n_calls: float) -> Engine:
    return Engine("log density", wanted, n_calls)


def is_numba(function: Any) -> bool:
    return type(function).__module__.startswith("numba.") and hasattr(function, "py_func")


# For each Numba function: a weak reference to its oldest code, and how often that has changed.
_versions: WeakKeyDictionary[Any, tuple[Any, int]] = WeakKeyDictionary()


def code_version(function: Any) -> int:
    """How often Numba's `function.recompile()`, which replaces all of its code, was noticed."""
    if not is_numba(function):
        return 0
    seen, count = _versions.get(function, (None, 0))
    oldest = next(iter(function.overloads.values()), None)
    if oldest is not None and (seen is None or seen() is not oldest.library):
        count += seen is not None
        _versions[function] = ref(oldest.library), count
    return count


def picklable(function: Any) -> Any:
    """A worker that has met a function keeps its old code, so a recompiled one goes as a copy."""
    return _copy(function, count) if (count := code_version(function)) else function


@lru_cache(maxsize=64)
def _copy(function: Any, version: int) -> Any:
    import numba

    return numba.jit(function.py_func, locals=function.locals, **function.targetoptions)


def require_finite(where: str, x: Array, parameters: Parameters | None = None) -> None:
    """A point that is finite on the free scale of its `parameters` may overflow on the user's."""
    if (is_lost := ~np.isfinite(parameters.constrained(x)[0] if parameters else x)).any():
        raise ValueError(ran_off(is_lost, f"infinity for {where}", parameters))


def ran_off(is_lost: Any, end: str, parameters: Parameters | None) -> str:
    """The message for the items that `is_lost` marks, on the user's scale."""
    lost = np.flatnonzero(is_lost).tolist()
    shown = [parameters.names[j] for j in lost] if parameters and parameters.is_named else lost
    return (
        f"Parameters {shown} ran off to {end}. The density is probably improper, or ignores those "
        "parameters. Give each of them a proper prior, or a finite bound that stops it."
    )


class UserFunction:
    """A function with its arguments. `compiled` points into memory that this object keeps alive."""

    compiled = IN_PYTHON
    parallel: bool | None = None  # whether it starts Numba's threads, where that is known
    seconds = 1e-6  # a guess at one call
    block_size: int | None = None  # of a conditional, as `wrap` takes it

    def __init__(self, function: Any, args: Any, kwargs: Any = None) -> None:
        if not (kwargs is None or isinstance(kwargs, Mapping)):
            raise TypeError(f"`kwargs` must be a dict, not {kwargs!r:.60}.")
        self.function = function
        self.kwargs: Any = kwargs or {}
        self.args = args if isinstance(args, tuple | list) else (args,)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"function": picklable(self.function), "_memory": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.compiled["kind"] == DensityKind.WRITING:  # whose address means nothing here
            self.compile()

    def compile(self) -> None:
        """Give a Numba function an address, if its arguments allow."""
        from bootmix.mcmc._numba.wrappers import wrap

        function, self.compiled, self.parallel = self.function, IN_PYTHON, None
        if made := wrap(function, code_version(function), self.args, self.kwargs, self.block_size):
            code, record, self.parallel = self._memory = made
            kind = DensityKind.WRITING
            self.compiled = Compiled(address=code.address, data=record.ctypes.data, kind=kind)
            code_version(function)  # that may have been its first compilation

    def turn(self) -> AbstractContextManager[Any]:
        """For calls from Python. A Numba function that is not yet compiled may be parallel."""
        fresh = is_numba(self.function) and not self.function.overloads
        return turn(fresh or self.parallel)


class Target(UserFunction):
    """The log density that a sampler draws from, on the free scale of its `parameters`."""

    needs_recording = False  # whether a function that is compiled already is of no use as it is

    def __init__(
        self,
        function: Any,
        args: Any,
        vectorized: bool,
        kwargs: Any = None,
        engine: Engine | None = None,
        parameters: Parameters | None = None,
    ) -> None:
        super().__init__(function, args, kwargs)
        self.parameters, self.is_plain = parameters, not parameters or parameters.is_plain
        self.passing = parameters.call_free if parameters and not self.is_plain else with_vector
        if parameters:
            parameters.require_distinct(function, len(self.args), self.kwargs)
        self.vectorized, self.engine = vectorized, engine or density_engine("python", 0)
        if isinstance(function, LowLevelCallable):
            has_more = len(self.args) or self.kwargs or (parameters and parameters.is_named)
            if function.signature not in SIGNATURES or has_more or vectorized:
                raise ValueError(
                    f"A LowLevelCallable must have the signature {SIGNATURES[0]!r}, taking (d, x, "
                    f"user_data), and no `args`, names or vectorizing. It has "
                    f"{function.signature!r}."
                )
            self.compiled = _unpack(function)
        elif not callable(function):
            raise TypeError(f"The log density must be callable, not {function!r:.60}.")

    def prepare(self, x: Array, call: Call | None = None) -> None:
        """Wrap a Numba function or record a plain one, and tell the time of a call at the point.

        `call` is how to record it, if it does not simply take a vector and return a number.
        """
        engine = self.engine
        takes_address = self.is_plain and not self.needs_recording
        if is_numba(self.function) and not takes_address:
            engine.compile(replace(call or self._call(), function=self.function.py_func), x)
        elif is_numba(self.function):
            if not (self.vectorized or engine.wanted == "python"):
                self.compile()
            if not self.compiled["address"]:
                engine.refuse(NUMBA_FROM_PYTHON)
        elif not isinstance(self.function, LowLevelCallable):
            engine.compile(call or self._call(), x)
        elif not takes_address:
            engine.refuse(
                "it is a LowLevelCallable, which can be neither bounded nor differentiated"
            )
        if engine.compiled:
            self.python_seconds, self.seconds = self.seconds, engine.compiled.seconds
            self.parallel = False
        elif self.in_kernel["address"]:
            times = []
            for _ in range(2):
                with turn(self.parallel):
                    began = perf_counter()
                    kernels.metropolis._call_compiled(self.compiled, x.copy())
                    times.append(perf_counter() - began)
            self.seconds = max(min(times) - 2e-6, 5e-8)  # less the cost of the call from Python

    def _call(self, kind: type[Call] = Call, **more: Any) -> Call:
        keywords = self.parameters.keywords if self.parameters else ()
        parts = self.function, self.args, self.kwargs
        return kind(*parts, passing=self.passing, keywords=keywords, **more)

    def describe(self, x: Array) -> str:
        return self.parameters.describe(x) if self.parameters else str(x)

    @property
    def in_kernel(self) -> Compiled:
        """What a kernel calls."""
        if recorded := self.engine.compiled:
            return Compiled(address=recorded.address, data=0, kind=DensityKind.RECORDED)
        return IN_PYTHON if self.engine.why_python else self.compiled

    def fall_back(self, refusal: NotCompiled) -> None:
        self.engine.fall_back(refusal)
        self.seconds, self.parallel = self.python_seconds, None

    def __call__(self, x: Array) -> Any:
        if isinstance(self.function, LowLevelCallable):
            return self.passing(
                partial(kernels.metropolis._call_compiled, self.compiled), x, (), {}
            )
        return self.passing(self.function, x, self.args, self.kwargs)

    @property
    def on_point(self) -> Any:
        """The quickest thing to call."""
        is_bare = self.is_plain and not (self.args or self.kwargs or self.compiled["address"])
        return self.function if is_bare else self.__call__

    def on_rows(self, points: Array) -> Any:
        if not self.vectorized:
            return list(map(self.on_point, points))
        values = self(points)
        if type(values) is not np.ndarray or values.dtype != float:
            values = numeric_array(values, "A vectorized log density")
        if values.size != len(points):
            raise ValueError(
                f"A vectorized log density must return one value for each of {len(points)} rows, "
                f"not shape {values.shape}. Sum along `axis=1` only, or pass `vectorized=False`."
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
            try:
                found = self.on_rows(points.copy())
            except TypeError as error:
                if self.parameters:
                    self.parameters.explain_call(error, self.function, self.args, self.kwargs)
                raise
            values = numeric_array(found, "The log density").astype(float)
        self.seconds = (perf_counter() - began) / len(points)
        if values.size != len(points):
            shape = values.shape[1:]
            raise ValueError(
                f"The log density must return one number, not shape {shape}. Sum it over the data."
            )
        for chain, (x, value) in enumerate(zip(points, values.flat, strict=True)):
            if value == -np.inf:
                raise ValueError(
                    f"The start of chain {chain}, {self.describe(x)}, is outside the support. "
                    "Choose an `x0` at which the log density is above -inf."
                )
            if not value < np.inf:
                self.refuse(f"chain {chain}", x, value)
        on_rows = self._call(CallOnRows, rows=points.copy())
        self.prepare(points[0], on_rows if self.vectorized else None)
        return values.ravel()

    def raise_failure(self) -> None:
        """If a kernel stopped because the recording did, and not for a fault in the density."""
        if self.engine.compiled:
            self.engine.compiled.raise_failure()

    def refuse(self, where: str, x: Array, value: float | None = None) -> NoReturn:
        self.raise_failure()
        require_finite(where, x, self.parameters)
        where = f"{where} at {self.describe(x)}"
        if self.in_kernel["address"]:  # a call from Python raises what the compiled one could not
            call = self.engine.compiled.call.on if self.engine.compiled else self
            try:
                again = call(x.copy())
            except Exception as error:
                error.add_note(f"In the log density, for {where}.")
                raise
            if again is None:
                raise TypeError(
                    f"A log density must be one number, not None, for {where}. Check that every "
                    "branch returns a value."
                )
            value = again if value is None and not again < np.inf else value
        found, check = "NaN", "Check the data for NaN."
        if value == np.inf:
            found, check = "+inf", "Check that it is proper, and give each parameter a prior."
        raise ValueError(
            f"The log density returned {found} for {where}. {check} Return -inf outside the "
            f"support{', or declare `bounds`' * bool(self.parameters)}."
        )


def _unpack(function: Any) -> Compiled:
    capsule, name = ctypes.py_object(tuple.__getitem__(function, 0)), function.signature.encode()
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    context = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    data = context(("PyCapsule_GetContext", ctypes.pythonapi))(capsule)
    return Compiled(address=address, data=data or 0, kind=DensityKind.RETURNING)
