"""Choose between the compiled and the Python engine, and run a formula in the compiled one."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, Pace, run_batches
from bootmix.stats._engines.builtins import (
    Formula,
    can_wrap_round,
    check_sample_count,
    formula_for,
    unwrap,
)
from bootmix.stats._engines.compiled import TracedEngine, trace
from bootmix.stats._engines.python import PythonEngine, takes_weights
from bootmix.stats._engines.reductions import SHARED_RESAMPLE_ROWS
from bootmix.stats._resampling.resamplers import Dirichlet, Plan, Simulation
from bootmix.stats._resampling.samples import Samples
from bootmix.stats._tracing import formulas as _formulas
from bootmix.stats._tracing.rebind import rule_for

BATCH_VALUES = 2**18


class CompiledEngine:
    """Runs a formula in float64, whatever the type of the data and of the result."""

    name: Literal["compiled", "python"] = "compiled"
    reason = None

    def __init__(
        self,
        samples: Samples,
        plans: list[Plan],
        statistic: Callable[..., Any],
        build: Callable[..., Formula],
    ) -> None:
        arrays = [array.astype(np.float64, copy=False) for array in samples.arrays]
        self.samples, self.plans = Samples(arrays, samples.paired, samples.originals), plans
        # The function itself gives the estimate, and so checks its own keywords.
        self.plain = PythonEngine(self.samples, plans, statistic, vectorized=True, trusted=True)
        self.formula = build(*(array.reshape(-1, array.shape[-1]) for array in arrays))
        self.reduction, self.recipe = self.formula.reduction, (samples, plans, statistic, build)
        self.seconds = self.reduction.seconds_per_unit
        # NumPy keeps float32, unless `q` is an array of float64.
        single = all(array.dtype == np.float32 for array in samples.arrays)
        single &= type(unwrap(statistic)[1].get("q", 0)) in (int, float, np.float32)
        self.dtype = np.dtype(np.float32 if single else np.float64)
        self.estimate = self.plain.estimate

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledEngine, self.recipe

    def scipys_estimate(self) -> Array:
        return self.plain.scipys_estimate()

    def pace(self) -> Pace:
        largest = max(64 * thread_count(), BATCH_VALUES // self.reduction.n_values)
        return KernelPace(self.reduction.seconds_per_unit, largest)

    def replicates(self, seed: Seed, start: int, stop: int) -> Array:
        threads = thread_count(self.reduction.seconds_per_unit * (stop - start))
        n = self.reduction.n_rows
        with np.errstate(all="ignore"):
            values = self._finish(self.reduction.resampled(seed, start, stop, threads), n)
            if n <= SHARED_RESAMPLE_ROWS and np.count_nonzero(np.isnan(values)):
                self._redo_nan(values, seed, start)
        return values

    def left_out(self, part: int) -> Iterator[Array]:
        n = self.reduction.n_rows
        if n == 2:  # one row remains, which is one side of the centre
            yield from self.plain.left_out(part)
            return
        for reduced in self.reduction.left_out():
            yield self._finish(reduced, n - 1)

    def _finish(self, reduced: Array, n: int) -> Array:
        return self.formula.finish(reduced, n).reshape(*self.estimate.shape, -1)

    def _redo_nan(self, values: Array, seed: Seed, first_unit: int) -> None:
        doubtful = np.isnan(values) & ~np.isnan(self.estimate)[..., None]
        columns = np.flatnonzero(doubtful.reshape(-1, values.shape[-1]).any(axis=0))

        def work(start: int, stop: int) -> None:
            some = columns[start:stop]
            redone = self.plain.replicates_at(seed, first_unit + some)
            values[..., some] = np.where(doubtful[..., some], redone, values[..., some])

        run_batches(work, range(len(columns)), self.plain.pace())


Engine = CompiledEngine | TracedEngine | PythonEngine


def choose_engine(
    samples: Samples,
    plans: list[Plan],
    statistic: Any,
    vectorized: Any,
    batch: int | None,
    wanted: str,
    stacklevel: int,
    resumed: str | None = None,
) -> Engine:
    """`stacklevel` is what the caller would give a warning of its own.

    `resumed` is the engine that wrote the checkpoint being resumed, which is kept where it can be.
    """
    if not callable(statistic):
        raise TypeError(f"`statistic` must be callable, not {statistic!r:.60}.")
    check_sample_count(statistic, len(samples.arrays))
    function = unwrap(statistic)[0]
    if len(plans) > 1 and rule_for(function) in (_formulas.correlation, _formulas.auc):
        warnings.warn(
            "Without `paired=True` the samples are resampled apart, which destroys their "
            "correlation.",
            stacklevel=stacklevel + 1,
        )
    build = formula_for(statistic)
    fits_float64 = all(
        array.dtype.kind in "biu" or array.dtype in (np.float32, np.float64)
        for array in samples.arrays
    )
    in_python = wanted == "python" or (wanted, resumed) == ("auto", "python")
    wraps_round = build and resumed != "compiled" and can_wrap_round(function, samples.arrays[0])
    if wraps_round:
        warnings.warn(
            f"`{function.__name__}` can overflow on these {samples.arrays[0].dtype} values, and "
            "NumPy then wraps round to a wrong answer. Convert the sample to float.",
            RuntimeWarning,
            stacklevel=stacklevel + 1,
        )
    by_rows = [type(plan) for plan in plans] == [Plan]
    if build and fits_float64 and by_rows and not (in_python or wraps_round):
        return CompiledEngine(samples, plans, statistic, build)

    bayesian = isinstance(plans[0], Dirichlet)
    weighted = (
        bayesian and takes_weights(statistic, len(samples.arrays)) and (not build or in_python)
    )
    plain = PythonEngine(samples, plans, statistic, vectorized, batch, weighted=weighted)
    obstacles = {
        "`engine` is 'python'": wanted == "python",
        "its checkpoint was begun there": in_python,
        "its integers can overflow": wraps_round and not bayesian,
        "it takes `weights`": weighted,
        "a `Parametric` model draws there": any(isinstance(plan, Simulation) for plan in plans),
        "only samples of one dimension are traced": samples.arrays[0].ndim > 1,
        "the data's type is not one that the kernels take": not fits_float64,
    }
    if not (reason := next((text for text, holds in obstacles.items() if holds), "")):
        traced = trace(plain)
        # Python has no other form of a statistic without `weights`, or of a checkpoint's draws.
        if traced.tape.doubt and not traced.tape.refusal and (bayesian or resumed == "compiled"):
            remedy = "Give it a `weights` argument" if bayesian else "Use a new `checkpoint`"
            warnings.warn(
                f"The compiled statistic may differ from your function on some resamples, because "
                f"{traced.tape.doubt}. {remedy}, so that it can run in Python.",
                RuntimeWarning,
                stacklevel=stacklevel + 1,
            )
            return traced
        if not (reason := traced.tape.refusal or traced.tape.doubt):
            return traced
        if wanted == "compiled" and not traced.tape.refusal:
            wanted = "auto"
            warnings.warn(
                "`engine` is 'compiled', but the statistic runs in Python, since its compiled form "
                f"might differ on some resamples: {reason}. Remove that, or pass engine='auto'.",
                RuntimeWarning,
                stacklevel=stacklevel + 1,
            )
    plain.reason = f"The statistic runs in Python because {reason}."
    if wanted == "compiled":
        raise ValueError(f"`engine` is 'compiled', but the statistic cannot be: {reason}.")
    if bayesian and not weighted:
        raise TypeError(
            f"{plain.reason} With `Bayesian` it must therefore take `weights`, with no value of "
            "its own. Pass any weights of yours as a paired sample."
        )
    return plain
