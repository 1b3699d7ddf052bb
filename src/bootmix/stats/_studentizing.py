"""The bootstrap-t: each replicate's distance from the estimate, in its own standard errors."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from bootmix._core.arrays import Array, precision
from bootmix._core.seeds import Seed
from bootmix._execution.batches import KernelPace, Pace
from bootmix._execution.checkpoints import Checkpoint
from bootmix._execution.jobs import fill
from bootmix._graph.nodes import Untraceable
from bootmix._graph.recorder.trust import hidden_behaviour, is_mild
from bootmix.stats._engines.choice import choose_engine
from bootmix.stats._engines.compiled import Engine
from bootmix.stats._engines.python import EngineJob, PythonEngine
from bootmix.stats._engines.recorded import DIFFERS, NO_SHORTCUTS
from bootmix.stats._planning.influence import DataVariancePlan, VariancePlan
from bootmix.stats._planning.plan import OTHER_PATH, Outcome
from bootmix.stats._planning.recording import record_statistic
from bootmix.stats._planning.strategy import Allowed
from bootmix.stats._resampling.base import Resampler
from bootmix.stats._resampling.clustered import ClusterResampler, RaoWuResampler
from bootmix.stats._resampling.counted import CountResampler
from bootmix.stats._resampling.stratified import StratifiedResampler

LINEARISED_SCHEMES = (
    Resampler,
    StratifiedResampler,
    ClusterResampler,
    RaoWuResampler,
    CountResampler,
)


class DerivedErrors:
    """Standard errors from the statistic's own derivatives. It serves as an engine does."""

    def __init__(self, python: PythonEngine) -> None:
        self.python = python
        try:
            with np.errstate(all="ignore"):
                self._record()
        except Untraceable as error:
            raise _no_derivatives(str(error)) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return DerivedErrors, (self.python,)

    def _record(self) -> None:
        python = self.python
        if not all(type(one) in LINEARISED_SCHEMES for one in python.resamplers):
            raise Untraceable("its `scheme` does not draw independent rows or clusters")
        surveys = [one for one in python.resamplers if isinstance(one, RaoWuResampler)]
        if any(one.per_stratum.min() < 3 for one in surveys):
            raise Untraceable("a stratum has two clusters, and so only one in each resample")
        if python.weighted:
            raise Untraceable("it takes `weights`")
        if (doubt := hidden_behaviour(python.statistic)) and not is_mild(doubt):
            raise Untraceable(doubt)
        self.recorded = recorded = record_statistic(python)
        if recorded.path.refusal or (doubt and recorded.has_python_truths):
            raise Untraceable(recorded.path.refusal or doubt)
        self.plan = VariancePlan(recorded.path, recorded.parts, Allowed())
        self.seconds = self.plan.seconds
        on_data = DataVariancePlan(recorded.path, recorded.parts, Allowed()) if surveys else None
        self.estimate = self._errors(lambda plan, _: (on_data or plan).on_data(), np.zeros(1, int))[
            ..., 0
        ]
        own = np.reshape([*map(recorded.at_sample, recorded.path.outputs)], python.estimate.shape)
        if (abs(own - python.estimate) > 1e-5 * abs(own) + 1e-3 * self.estimate).any():
            raise Untraceable(DIFFERS)

    @cached_property
    def _unexpanded(self) -> VariancePlan:
        return VariancePlan(self.recorded.path, self.recorded.parts, Allowed(expansion=False))

    @np.errstate(all="ignore")
    def _errors(self, run: Callable[[VariancePlan, Array], Outcome], units: Array) -> Array:
        variances, verdicts = run(self.plan, units)
        if verdicts is not None:  # the expanded sums may have cancelled
            again = np.flatnonzero(verdicts)
            variances[:, again], verdicts = run(self._unexpanded, units[again])
            if verdicts is not None:
                is_branch = OTHER_PATH in verdicts
                raise _no_derivatives(
                    "it takes another branch on some resamples"
                    if is_branch
                    else "some resamples cannot run compiled"
                )
        return np.sqrt(np.maximum(variances, 0)).reshape(*self.python.estimate.shape, -1)

    def pace(self) -> Pace:
        return KernelPace(self.seconds, max(64, 2**20 // self.plan.n_values))

    def replicates(self, seed: Seed, start: int, stop: int) -> Array:
        return self._errors(lambda plan, units: plan.resampled(seed, units), np.arange(start, stop))

    def checked(self, seed: Seed, start: int, values: Array) -> Array:
        return values


def _no_derivatives(reason: str) -> ValueError:
    return ValueError(
        f"method='studentized' cannot derive the statistic's standard error, because {reason}. "
        "Pass `standard_error=`, a function of the same samples, or choose another `method`."
    )


def engine_of_errors(engine: Engine, function: Any, samples: Any, **options: Any) -> Any:
    """An engine for the standard error. The `options` go to `choose_engine`."""
    if function is None:
        return DerivedErrors(engine.python)
    try:
        errors = choose_engine(samples, engine.resamplers, function, **options, draws=NO_SHORTCUTS)
    except Exception as error:
        error.add_note("This happened in `standard_error`.")
        raise
    names, own = engine.python.naming.names, errors.python.naming.names
    if errors.estimate.shape != engine.estimate.shape or (names and own and names != own):
        raise ValueError(
            "`standard_error` must return what `statistic` does, with any names in the same order, "
            f"but gave {own or errors.estimate.shape} for {names or engine.estimate.shape}."
        )
    if (errors.estimate < 0).any():
        raise ValueError("`standard_error` returned a negative number for the data.")
    return errors


def studentized(
    errors: Any,
    estimate: Array,
    distribution: Array,
    seed: Seed,
    units: range,
    progress: bool = False,
    saved: Checkpoint | None = None,
) -> Array:
    """These units' replicates, each rescaled about the estimate to the data's standard error.

    The basic interval of the rescaled replicates is the studentized interval.
    """
    own = np.empty(distribution.shape, distribution.dtype)
    if units:
        job = EngineJob(partial(errors.replicates, seed), errors.seconds, errors.pace)
        label, was = "standard errors" if progress else None, getattr(errors, "name", "")
        fill(job, own, units, label, saved, 1, partial(errors.checked, seed))
        if getattr(errors, "name", "") != was:  # the batches before the mismatch are suspect too
            fill(job, own, units, label)
    own, centre = own[..., units.start :], estimate.astype(distribution.dtype)[..., None]
    if (own < 0).any():
        raise ValueError("`standard_error` returned a negative number for a resample.")
    with np.errstate(all="ignore"):
        values = distribution[..., units.start :]
        distances = values - centre.astype(np.float64)
        # A constant resample leaves rounding error, or the square root's undefined slope at 0.
        own[
            (own <= 4 * precision(own.dtype).eps * abs(values)) | (np.isnan(own) & (values == 0))
        ] = 0
        scale = np.where(errors.estimate > 0, errors.estimate, np.nan)[..., None]
        return centre + scale * np.where(distances == 0, 0, distances / own)
