"""The bootstrap-t: each replicate's distance from the estimate, in its own standard errors."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bootmix._core.arrays import Array, precision
from bootmix._core.seeds import Seed
from bootmix._execution.batches import KernelPace, Pace
from bootmix._execution.checkpoints import Checkpoint
from bootmix._graph.nodes import Untraceable
from bootmix._graph.recorder.trust import hidden_behaviour, is_mild
from bootmix.stats._drawing import draw, fill_checked
from bootmix.stats._engines.choice import choose_engine
from bootmix.stats._engines.compiled import Engine
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._engines.recorded import DIFFERS, NO_SHORTCUTS
from bootmix.stats._planning.influence import DataVariancePlan, VariancePlan
from bootmix.stats._planning.plan import OTHER_PATH, Outcome
from bootmix.stats._planning.recording import record_statistic
from bootmix.stats._planning.strategy import Allowed
from bootmix.stats._planning.ties import Ties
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
    """Standard errors from the statistic's own derivatives. It serves as an engine does.

    If the statistic is compiled and needs no checks, one pass gives it along with its errors.
    """

    name = "compiled"

    def __init__(self, python: PythonEngine, is_compiled: bool = False) -> None:
        self.python, self.is_compiled = python, is_compiled
        self.kept: dict[int, Array] = {}  # the errors of each batch of `values`, by its first unit
        try:
            with np.errstate(all="ignore"):
                self._record()
        except Untraceable as error:
            raise _no_derivatives(str(error)) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return DerivedErrors, (self.python, self.is_compiled)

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
        path = recorded.path
        self.gives_values = self.is_compiled and not (
            path.conditions or Ties(path.graph, recorded.on_data).checked(path.outputs, [])
        )
        self.plan = VariancePlan(path, recorded.parts, Allowed(), self.gives_values)
        self.seconds = self.plan.seconds
        on_data = DataVariancePlan(path, recorded.parts, Allowed()) if surveys else None
        errors, _ = self._errors(lambda plan, _: (on_data or plan).on_data(), np.zeros(1, int))
        self.estimate = errors[..., 0]
        own = np.reshape([*map(recorded.at_sample, recorded.path.outputs)], python.estimate.shape)
        if (abs(own - python.estimate) > 1e-5 * abs(own) + 1e-3 * self.estimate).any():
            raise Untraceable(DIFFERS)

    @cached_property
    def _unexpanded(self) -> VariancePlan:
        path, parts = self.recorded.path, self.recorded.parts
        return VariancePlan(path, parts, Allowed(expansion=False), self.gives_values)

    @np.errstate(all="ignore")
    def _errors(
        self, run: Callable[[VariancePlan, Array], Outcome], units: Array
    ) -> tuple[Array, Array]:
        """With them come the statistic's values, if the plan gives those."""
        found, verdicts = run(self.plan, units)
        if verdicts is not None:  # the expanded sums may have cancelled
            again = np.flatnonzero(verdicts)
            found[:, again], verdicts = run(self._unexpanded, units[again])
            if verdicts is not None:
                is_branch = OTHER_PATH in verdicts
                raise _no_derivatives(
                    "it takes another branch on some resamples"
                    if is_branch
                    else "some resamples cannot run compiled"
                )
        found = found.reshape(-1, *self.python.estimate.shape, len(units))
        return np.sqrt(np.maximum(found[0], 0)), found[-1]

    def pace(self) -> Pace:
        return KernelPace(self.seconds, max(64, 2**20 // self.plan.n_values))

    def replicates(self, seed: Seed, start: int, stop: int) -> Array:
        batches = []
        while start < stop:
            kept = self.kept.pop(start, None)
            batches.append(self._resampled(seed, start, stop)[0] if kept is None else kept)
            if (end := start + batches[-1].shape[-1]) > stop:
                batches[-1], self.kept[stop] = np.split(batches[-1], [stop - start], axis=-1)
            start = end
        return np.concatenate(batches, axis=-1)

    def values(self, seed: Seed, start: int, stop: int) -> Array:
        """The statistic's own replicates."""
        self.kept[start], values = self._resampled(seed, start, stop)
        return values

    def _resampled(self, seed: Seed, start: int, stop: int) -> tuple[Array, Array]:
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
        return DerivedErrors(engine.python, engine.name == "compiled")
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
        raise ValueError(
            "`standard_error` returned a negative number for the data. It must return the "
            "statistic's standard error, which is 0 or more."
        )
    return errors


def draw_studentized(
    engine: Engine,
    errors: Any,
    seed: Seed,
    distribution: Array,
    units: range,
    progress: bool = False,
    saved: Checkpoint | None = None,
) -> Array:
    """Draw these units, and return each rescaled about the estimate to the data's standard error.

    The basic interval of the rescaled replicates is the studentized interval.
    """
    is_one_pass = isinstance(errors, DerivedErrors) and errors.gives_values
    draw(engine, seed, distribution, units, progress, saved, errors.values if is_one_pass else None)
    own, estimate = np.empty(distribution.shape, distribution.dtype), engine.estimate
    if units:
        fill_checked(errors, seed, own, units, "standard errors" if progress else None, saved, 1)
    own, centre = own[..., units.start :], estimate.astype(distribution.dtype)[..., None]
    if (own < 0).any():
        raise ValueError(
            "`standard_error` returned a negative number for a resample. It must return the "
            "statistic's standard error, which is 0 or more."
        )
    with np.errstate(all="ignore"):
        values = distribution[..., units.start :]
        distances = values - centre.astype(np.float64)
        # A constant resample leaves rounding error, or the square root's undefined slope at 0.
        own[
            (own <= 4 * precision(own.dtype).eps * abs(values)) | (np.isnan(own) & (values == 0))
        ] = 0
        scale = np.where(errors.estimate > 0, errors.estimate, np.nan)[..., None]
        return centre + scale * np.where(distances == 0, 0, distances / own)
