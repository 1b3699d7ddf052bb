"""A prior and a likelihood, and where they are evaluated: in the kernel, here, or on workers."""

from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bootmix._core.arrays import Array
from bootmix._execution.batches import KernelPace, run_batches
from bootmix._execution.jobs import shares
from bootmix._execution.workers import Workers
from bootmix._graph.functions.compiled import NotCompiled
from bootmix._graph.functions.engine import Engine
from bootmix._graph.functions.recording import Call, CallOnRows
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._driver.target import UserFunction, is_numba
from bootmix.mcmc._smc.prior import Prior

ROWS = 128  # of one call of a vectorized likelihood, whatever the workers
LONGEST_SWEEP = 0.1  # seconds in the kernel, which does not notice Ctrl-C
ARITHMETIC = ArithmeticError, ValueError


class Particles(NamedTuple):
    points: Array  # on the free scale
    log_priors: Array  # with the Jacobian
    log_likelihoods: Array

    def take(self, rows: Any) -> "Particles":
        return Particles(*(array.take(rows, axis=0) for array in self))

    @staticmethod
    def joined(parts: "list[Particles]") -> "Particles":
        return Particles(*map(np.concatenate, zip(*parts, strict=True)))


class Model(UserFunction):
    workers: Workers | None = None  # that share the calls of a likelihood in Python
    is_abandoned = False  # which stops the runs on other threads at their next sweep

    def __init__(
        self, function: Any, args: Any, kwargs: Any, vectorized: bool, prior: Prior, engine: Engine
    ) -> None:
        if not callable(function):
            raise TypeError(f"`log_likelihood` must be callable, not {function!r:.60}.")
        super().__init__(function, args, kwargs)
        prior.require_distinct(function, len(self.args), self.kwargs)
        self.vectorized, self.prior, self.engine = vectorized, prior, engine
        self.prior_engine = Engine("prior", "auto", engine.budget.n_calls)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"workers": None}

    def compile_at(self, draws: Array, n_particles: int) -> None:
        """Record both functions at the most typical of these draws that the likelihood allows."""
        draws = draws[np.isfinite(draws).all(axis=1)]
        if not len(draws):
            raise ValueError(
                "The draws of `prior` are infinite or on its bounds. Check its parameters."
            )
        ranks = draws.argsort(axis=0).argsort(axis=0)
        draws = draws[np.abs(ranks - len(draws) / 2).max(axis=1).argsort(kind="stable")]
        start = next((x for x in draws if self._in_python(x[None])[0] > -np.inf), draws[0])
        function = self.function.py_func if is_numba(self.function) else self.function
        kind: Any = partial(CallOnRows, rows=draws[:4].copy()) if self.vectorized else Call
        passing: Any = {"passing": self.prior.call_likelihood, "keywords": self.prior.keywords}
        with np.errstate(all="ignore"):
            self.engine.compile(kind(function, self.args, self.kwargs, **passing), start)
            if self.engine.compiled and self.engine.compiled.seconds * n_particles < LONGEST_SWEEP:
                self.prior_engine.compile(self.prior.as_call(), start)

    def addresses(self, n_particles: int) -> tuple[int, int]:
        """Of the prior and the likelihood if the kernel is to call them, and otherwise zeros."""
        prior, likelihood = self.prior_engine.compiled, self.engine.compiled
        if prior and likelihood and likelihood.seconds * n_particles < LONGEST_SWEEP:
            return prior.address, likelihood.address
        return 0, 0

    @property
    def point_seconds(self) -> float:
        """A rough guess at the likelihood's time."""
        return self.engine.compiled.seconds if self.engine.compiled else 1e-4

    def evaluate(self, points: Array, floor: float = -np.inf) -> Particles:
        """The likelihood is -inf, without a call, wherever the log prior is not finite.

        Where the log prior is below `floor`, an error of arithmetic gives NaN.
        """
        log_priors, values = np.full((2, len(points)), -np.inf)
        if (rows := np.flatnonzero(np.isfinite(points).all(axis=1))).size:
            prior = self.prior_engine.compiled
            log_priors[rows] = (prior.values if prior else self.prior.log_densities)(points[rows])
        if (rows := np.flatnonzero(np.isfinite(log_priors))).size:
            values[rows] = self._shared_out(points[rows], log_priors[rows] < floor)
        return Particles(points, log_priors, values)

    def _shared_out(self, points: Array, is_far: Array) -> Array:
        found: list[Array] = []

        def work(start: int, stop: int) -> None:
            found.append(self._leniently(points[start:stop], is_far[start:stop]))

        if compiled := self.engine.compiled:
            pace = KernelPace(compiled.seconds, 2**18)
            run_batches(work, range(len(points)), pace)
            return np.concatenate(found)
        if not self.workers:
            return _in_pieces(points, is_far, self)
        size = ROWS if self.vectorized else 1
        groups = shares(range(-(-len(points) // size)), self.workers.pool.n_workers)
        places = [slice(size * own.start, size * own.stop) for own in groups]
        calls = [partial(_in_pieces, points[own], is_far[own]) for own in places]
        return np.concatenate(self.workers.map(calls, last=False))

    def _leniently(self, points: Array, is_far: Array) -> Array:
        compiled = self.engine.compiled
        values_at = compiled.values if compiled else self._in_python
        try:
            return values_at(points)
        except ARITHMETIC:
            if not is_far.any():
                raise
        values = np.full(len(points), np.nan)
        if not is_far.all():
            values[~is_far] = values_at(points[~is_far])
        for row in np.flatnonzero(is_far):
            with suppress(*ARITHMETIC):
                values[row] = values_at(points[row : row + 1])[0]
        return values

    def _in_python(self, points: Array) -> Array:
        function, args, kwargs = self.function, self.args, self.kwargs
        blocks = self.prior.split(self.prior.constrained(points)[0])
        with self.turn(), np.errstate(all="ignore"):
            if self.vectorized:
                found = function(*args, **blocks, **kwargs)
            else:
                rows = (
                    dict(zip(blocks, row, strict=True))
                    for row in zip(*blocks.values(), strict=True)
                )
                found = [_number(function(*args, **row, **kwargs)) for row in rows]
        values = numeric_array(found, "The log-likelihood").astype(np.float64)
        if values.size != len(points):
            raise ValueError(
                f"A vectorized log-likelihood must return one value for each of {len(points)} "
                f"rows, not shape {values.shape}. Keep the first axis when you sum, or pass "
                "`vectorized=False`."
            )
        return values.ravel()

    def raise_failure(self) -> None:
        """If the kernel gave NaN because a recording stopped, or for Ctrl-C."""
        if self.is_abandoned:
            raise CancelledError
        for engine in self.engine, self.prior_engine:
            if engine.compiled:
                engine.compiled.raise_failure()

    def refuse(self, x: Array, value: float) -> NoReturn:
        where = self.prior.describe(x)
        if self.engine.compiled:  # a call from Python raises what the compiled one could not
            try:
                self._in_python(x[None])
            except Exception as error:
                error.add_note(f"In the log-likelihood, at {where}.")
                raise
        raise ValueError(
            f"The log-likelihood returned {'+inf' if value == np.inf else 'NaN'} at {where}, which "
            "the prior allows. Check the data for NaN. Return -inf where the data are impossible, "
            "or narrow the prior. Under a prior with heavy tails, an overflow may be the cause."
        )

    def confirm(self, particles: Particles) -> None:
        """Check some compiled values against the functions themselves."""
        self.engine.confirm(particles.points, particles.log_likelihoods)
        self.prior_engine.confirm(particles.points, particles.log_priors)

    def fall_back(self, refusal: NotCompiled) -> None:
        prior = self.prior_engine.compiled
        if prior and prior.failure:
            self.prior_engine.fall_back(refusal)
        else:
            self.engine.fall_back(refusal)
            self.prior_engine.fall_back(NotCompiled("the log-likelihood does"))


def _in_pieces(points: Array, is_far: Array, model: Model) -> Array:
    pieces = [slice(start, start + ROWS) for start in range(0, len(points), ROWS)]
    return np.concatenate([model._leniently(points[own], is_far[own]) for own in pieces])


def _number(result: Any) -> Any:
    if isinstance(result, float):
        return result
    if (array := np.asarray(result)).size != 1 or array.dtype.kind not in "biuf":
        raise TypeError(
            f"The log-likelihood must be one number, not {result!r:.80}. Sum it over the data."
        )
    return array.item()
