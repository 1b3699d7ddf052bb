"""One call of `bootstrap`, from its checked arguments to its result, whole or group by group."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import ConfidenceInterval
from bootmix._core.seeds import Seed
from bootmix._core.warning import warn
from bootmix._execution.checkpoint_format import stored_settings
from bootmix._execution.checkpoints import Checkpoint, open_checkpoint
from bootmix._execution.jobs import fill
from bootmix._validation.limits import require_memory
from bootmix.stats._drawing import draw
from bootmix.stats._engines.choice import choose_engine
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._engines.recorded import NO_SHORTCUTS
from bootmix.stats._grouping import Grouping
from bootmix.stats._groups import (
    ACCELERATION,
    ESTIMATE,
    FLAGS,
    WIDENING,
    Flag,
    GroupJob,
    GroupNumbers,
)
from bootmix.stats._intervals import Distribution
from bootmix.stats._left_out import LeftOutValues
from bootmix.stats._pairing import ADVICE, could_be_paired, doubts_about_pairs, is_outside
from bootmix.stats._previous import PreviousResults, is_design
from bootmix.stats._resampling.base import Resampler
from bootmix.stats._resampling.clustered import RaoWuResampler
from bootmix.stats._resampling.samples import Samples
from bootmix.stats._results import BootstrapResult
from bootmix.stats._small_strata import widening
from bootmix.stats._studentizing import draw_studentized, engine_of_errors
from bootmix.stats._warnings import (
    FORGOTTEN_SCHEME,
    SPLIT_STRATA,
    doubts_about_design,
    doubts_about_values,
)


@dataclass(slots=True)
class Run:
    samples: Samples
    scheme: Any
    resamplers: list[Resampler]
    statistic: Callable[..., Any]
    vectorized: bool | None
    batch: int | None
    engine: str
    n_resamples: int
    method: str
    confidence_level: float
    alternative: str
    previous: PreviousResults
    seed: Seed
    is_own_seed: bool
    progress: bool
    checkpoint: Any
    columns: list[Any] | None
    standard_error: Callable[..., Any] | None

    def whole(self) -> BootstrapResult:
        previous, n_resamples = self.previous, self.n_resamples
        stored = {} if self.checkpoint is None else stored_settings(self.checkpoint)
        resumed = stored.get("engine", previous.engine)
        draws = stored.get("draws", 1) if stored else previous.draws
        draws = NO_SHORTCUTS if (errors_of := self._errors_of()) else draws
        earlier, rescaled = previous.rescaled(self._error_source) if errors_of else [], None
        given = self.samples, self.resamplers, self.statistic, self.vectorized, self.batch
        chosen = choose_engine(*given, self.engine, 4, resumed, draws, n_resamples)
        previous.compare(chosen.samples, self.resamplers, chosen.estimate)
        previous.require_names(chosen.python.naming.names)
        if previous.is_scipys:
            chosen.estimate = chosen.python.scipys_estimate()
        distribution = previous.extended(chosen.estimate, chosen.dtype, n_resamples)
        units = range(distribution.shape[-1] - n_resamples, distribution.shape[-1])
        settings: dict[str, Any] = {"engine": chosen.name, "first_resample": units.start}
        settings |= {"draws": draws} if draws != 1 else {}
        settings |= (
            {"studentized": self._error_source} if errors_of or "studentized" in stored else {}
        )
        errors = errors_of and errors_of(chosen, samples=self.samples)
        with self._saving(
            chosen.samples, {}, settings, chosen.estimate.shape, chosen.dtype
        ) as saved:
            self.seed = saved.seed if saved else self.seed
            work = self.seed, distribution, units, self.progress, saved
            if errors:
                rescaled = np.concatenate([*earlier, draw_studentized(chosen, errors, *work)], -1)
            else:
                draw(chosen, *work)
            estimate = chosen.estimate.astype(distribution.dtype)
            drawn = Distribution(distribution, estimate)
            drawn.rescaled = rescaled
            # Only in Python is the jackknife slow enough to show or to save.
            options: Any = (self.progress, saved) if isinstance(chosen, PythonEngine) else ()
            left_out = LeftOutValues(chosen, options)
            if self.method == "bca" and drawn.has_bca:
                drawn.acceleration = left_out.acceleration(drawn)
        error = drawn.standard_error
        factor = previous.widening if self._is_forgotten else widening(chosen, error)
        summary = self._summary(drawn, factor)
        if self._has_scheme:
            for message in doubts_about_design(self.resamplers) or left_out.doubts(units):
                warn(message)
        self._warn_if_forgotten()
        for message in doubts_about_values(chosen, summary[2]):
            warn(message)
        for message in doubts_about_pairs(chosen, drawn, self.method == "bca"):
            warn(message)
        shown = distribution, estimate, summary, chosen.reason, chosen.name
        labels = {"names": chosen.python.naming.names, "_rescaled": rescaled}
        return self._result(*shown, units, draws, factor, drawn.acceleration, labels)

    def by_groups(self, grouping: Grouping) -> BootstrapResult:
        previous, n_groups = self.previous, len(grouping.labels)
        previous.require_groups(grouping.labels)
        draws = NO_SHORTCUTS if (errors_of := self._errors_of()) else previous.draws
        earlier, rescaled = previous.rescaled(self._error_source) if errors_of else [], None
        options: Any = {"statistic": self.statistic, "vectorized": self.vectorized}
        options["batch"] = self.batch
        choose = partial(
            choose_engine,
            **options,
            draws=draws,
            wanted=self.engine,
            stacklevel=7,
            n_resamples=self.n_resamples,
        )
        means = self.scheme, choose, partial(PythonEngine, **options), self.method == "bca"
        job = GroupJob(self.samples, grouping, *means, self.n_resamples, self.seed, errors_of)
        previous.require_names(job.names)
        shape = n_groups, *job.shape
        distribution = previous.extended(np.empty(shape), job.dtype, self.n_resamples)
        size = distribution.shape[-1]
        require_memory(16 * distribution.size, f"`n_resamples` for {n_groups:,} groups")
        if size > self.n_resamples:
            job.earlier = distribution.reshape(n_groups, -1, size)[..., : size - self.n_resamples]
        found, unit_shape = GroupNumbers(job, distribution), (job.n_entries, job.width)
        settings: dict[str, Any] = {
            "n_resamples": self.n_resamples,
            "first_resample": job.units.start,
        }
        settings |= {"bca": job.is_bca, "studentized": self._error_source}
        by = {"by": grouping.identity()}
        with self._saving(self.samples, by, settings, unit_shape, np.float64) as saved:
            job.seed = self.seed = saved.seed if saved else self.seed
            if saved:
                job.require_engine_of(saved)
            label = "groups" if self.progress else None
            fill(job, found, range(n_groups), label, saved)
        numbers = found.rest
        if errors_of:
            new = numbers[..., :ESTIMATE].reshape(*shape, self.n_resamples)
            rescaled, numbers = np.concatenate([*earlier, new], axis=-1), numbers[..., ESTIMATE:]
        flags, numbers = numbers[:, 0, FLAGS].astype(int), numbers.reshape(-1, 4)
        estimate = numbers[:, ESTIMATE].astype(distribution.dtype).reshape(shape)
        previous.compare(self.samples, self.resamplers, estimate, grouping.identity())

        factor: Any = numbers[:, WIDENING].copy()
        factor = previous.widening if self._is_forgotten else factor if any(factor > 1) else None
        accelerations = numbers[:, ACCELERATION].copy() if job.is_bca else None
        summary = np.full((4, estimate.size), np.nan)
        if (large := (flags & Flag.TOO_SMALL == 0).repeat(job.n_entries)).any():
            own = slice(None) if large.all() else large
            drawn = Distribution(distribution.reshape(-1, size)[own], estimate.ravel()[own])
            drawn.name_of = lambda entry: grouping.name(
                np.flatnonzero(large)[entry] // job.n_entries
            )
            drawn.acceleration = None if accelerations is None else accelerations[own]
            drawn.rescaled = None if rescaled is None else rescaled.reshape(-1, size)[own]
            summary[:, own] = self._summary(drawn, None if factor is None else factor[own])
        for message in job.warnings(flags):
            warn(message)
        surveys = [one for one in self.resamplers if isinstance(one, RaoWuResampler)]
        if any(one.is_split_by(grouping.of_rows()) for one in surveys):
            warn(SPLIT_STRATA)
        self._warn_if_forgotten()
        reason = job.reason(flags)
        shown = distribution, estimate, summary, reason, "python" if reason else "compiled"
        labels = {"names": job.names, "groups": grouping.labels, "_by": grouping.headings}
        labels["_rescaled"] = rescaled
        return self._result(*shown, job.units, draws, factor, accelerations, labels)

    def _errors_of(self) -> Any:
        """For the studentized interval, the way from an engine to that of its standard error."""
        if self.method != "studentized":
            return None
        vectorized = None if self.samples.frame is None else False
        wanted = "python" if self.engine == "python" else "auto"
        options: Any = {"vectorized": vectorized, "batch": self.batch, "wanted": wanted}
        options |= {"stacklevel": 5, "n_resamples": self.n_resamples}
        return partial(engine_of_errors, function=self.standard_error, **options)

    @property
    def _error_source(self) -> str:
        """The name of what gives a studentized run its standard errors, or else nothing."""
        if (function := self.standard_error) is not None:
            return f"`{getattr(function, '__name__', type(function).__name__)}`"
        return "its derivatives" if self.method == "studentized" else ""

    @property
    def _has_scheme(self) -> bool:
        return self.scheme is not None and not all(one.is_plain for one in self.resamplers)

    @property
    def _is_forgotten(self) -> bool:
        """Whether the result that this call extends had a scheme, which the call lacks."""
        return self.scheme is None and self.previous.had_scheme

    def _warn_if_forgotten(self) -> None:
        if self._is_forgotten and (self.method == "bca" or self.n_resamples > 0):
            warn(FORGOTTEN_SCHEME)

    def _saving(
        self, samples: Samples, more_data: Any, settings: Any, shape: tuple[int, ...], dtype: Any
    ) -> AbstractContextManager[Checkpoint | None]:
        if self.checkpoint is None:
            return nullcontext()
        schemes = [resampler.identity() for resampler in self.resamplers]
        return open_checkpoint(
            self.checkpoint,
            "bootstrap by groups" if more_data else "bootstrap",
            data={"data": samples.identity(), "scheme": schemes} | more_data,
            settings={"paired": samples.paired} | settings,
            shape=(*shape, -1),
            dtype=dtype,
            seed=self.seed,
            own_seed=self.is_own_seed,
        )

    def _summary(self, drawn: Distribution, factor: Array | None) -> Array:
        """The low and high ends, the standard error and the bias, for each entry."""
        alpha = (1 - self.confidence_level) / (2 if self.alternative == "two-sided" else 1)
        if self.method == "bca" and could_be_paired(self.samples) and is_outside(drawn).any():
            drawn.advice = ADVICE
        ends, error = drawn.interval(self.method, alpha), drawn.standard_error
        if factor is not None:
            widened = drawn.widened(ends, self.method, factor)
            ends, error = np.where(factor == 1, ends, widened), factor * error
        return np.concatenate([ends.ravel(), error, drawn.bias]).reshape(4, -1)

    def _result(
        self,
        distribution: Array,
        estimate: Array,
        summary: Array,
        reason: str | None,
        engine: Any,
        units: range,
        draws: int,
        factor: Array | None,
        accelerations: Array | None,
        labels: dict[str, Any],
    ) -> BootstrapResult:
        summary = summary.astype(distribution.dtype, copy=False).reshape(4, *estimate.shape)
        low, high, error, bias = summary[0], summary[1], summary[2], summary[3]
        if self.alternative != "two-sided":
            endless = np.full_like(estimate, np.inf)[()]
            low, high = (-endless, high) if self.alternative == "less" else (low, endless)
        kind = f"{100 * self.confidence_level:g}% {self.method.replace('bca', 'BCa')} interval"
        shown = ConfidenceInterval(low, high), distribution, error, estimate[()], bias
        had_scheme = self._has_scheme or self._is_forgotten
        workings = self.previous.provenance(self.seed, units), kind, had_scheme, factor, draws
        settings = self.method, self.confidence_level, self.alternative, accelerations
        labels["_has_design"] = is_design(self.resamplers[0])
        labels["_error_source"] = self._error_source
        return BootstrapResult(
            *shown, engine, reason, *workings, settings, columns=self.columns, **labels
        )
