"""`bootstrap_result=`: the earlier results that a call extends or merges."""

from itertools import pairwise
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._execution.fingerprints import fingerprint
from bootmix._execution.rounding import agree_to_rounding, spread_of_draws
from bootmix._validation.arrays import numeric_array
from bootmix._validation.limits import require_memory
from bootmix.stats._engines.recorded import DRAWS
from bootmix.stats._resampling.base import Resampler
from bootmix.stats._resampling.samples import Samples
from bootmix.stats._results import BootstrapResult


def is_design(resampler: Resampler) -> bool:
    """Whether the scheme says what the rows stand for, as counts and a survey's strata do."""
    return resampler.kind in ("COUNTED", "RAO_WU")


class PreviousResults:
    """One result is taken on trust, as in SciPy. Those in a list are checked."""

    def __init__(self, given: Any, n_resamples: int) -> None:
        self.listed = type(given) in (list, tuple)
        self.results = list(given) if self.listed else [] if given is None else [given]
        self.sources: list[Any] = []
        self.had_scheme = False
        self.widening: Array | None = None
        self.engine: str | None = None
        self.draws = DRAWS
        if self.results or not n_resamples:
            self._read(n_resamples)

    def _read(self, n_resamples: int) -> None:
        if not all(hasattr(result, "bootstrap_distribution") for result in self.results):
            raise ValueError(
                "`bootstrap_result` must have attribute `bootstrap_distribution'. Pass what an "
                "earlier call of `bootstrap` returned."
            )
        self.results = [r for r in self.results if np.size(r.bootstrap_distribution)]
        if not (self.results or n_resamples):
            raise ValueError(
                "Either `bootstrap_result.bootstrap_distribution.size` or `n_resamples` must be "
                "positive. With `n_resamples=0`, pass an earlier result as `bootstrap_result`."
            )
        self.sources = [getattr(r, "_provenance", None) for r in self.results]
        self.had_scheme = any(getattr(result, "_has_scheme", False) for result in self.results)
        self.widening = getattr(self.results[0], "_widening", None) if self.results else None
        engines = {result.engine for result in self.results if isinstance(result, BootstrapResult)}
        # More resamples are drawn as the first were, so that a seed extends its own run.
        self.engine = engines.pop() if len(engines) == 1 and n_resamples else None
        self.draws = min([DRAWS, *(getattr(result, "_draws", DRAWS) for result in self.results)])

    @property
    def is_scipys(self) -> bool:
        return bool(self.results) and not (
            self.listed or isinstance(self.results[0], BootstrapResult)
        )

    def rescaled(self, source: str) -> list[Array]:
        """Their replicates as the studentized interval reads them, with errors from `source`."""
        parts = [getattr(result, "_rescaled", None) for result in self.results]
        if any(part is None for part in parts):
            raise ValueError(
                "`bootstrap_result` was not drawn with method='studentized', so its replicates "
                "have no standard errors. Draw a new run."
            )
        for own in (result._error_source for result in self.results):
            if own != source:
                raise ValueError(
                    f"`bootstrap_result` has its standard errors from {own}, and this call from "
                    f"{source}. Pass the same `standard_error` again, or draw a new run."
                )
        return parts  # type: ignore[return-value]

    def require_groups(self, labels: Array) -> None:
        for result in self.results:
            if not np.array_equal(getattr(result, "groups", None), labels):  # type: ignore[arg-type]
                raise ValueError(
                    "`bootstrap_result` does not have the groups that `by` gives. Pass the same "
                    "`by` as before, or leave out `bootstrap_result`."
                )

    def require_names(self, names: list[Any] | None) -> None:
        for own in (getattr(result, "names", None) for result in self.results):
            if own and names and own != names:
                raise ValueError(
                    f"`bootstrap_result` is for a statistic with the names {own!r:.200}, in that "
                    f"order, and not {names!r:.200}. Pass the same `statistic` as before, or leave "
                    "out `bootstrap_result`."
                )

    def compare(
        self, samples: Samples, resamplers: list[Resampler], estimate: Array, groups: Any = ()
    ) -> None:
        schemes = ["rows" if one.is_plain else one.identity() for one in resamplers]
        self.data = fingerprint([*samples.identity(), *schemes, *groups])
        for result, source in zip(self.results, self.sources, strict=True):
            has_design = getattr(result, "_has_design", False) or is_design(resamplers[0])
            if has_design and source and source[0] != self.data:
                raise ValueError(
                    "`bootstrap_result` is from different data or another `scheme`. With "
                    "`Counted`, or `Clustered` with `strata`, pass the same data and scheme again."
                )
        if self.listed:
            self._check_list(estimate)

    def extended(self, estimate: Array, dtype: Any, n_resamples: int) -> Array:
        """Their distributions, and room for more. Numbering on lets the same seed extend a run."""
        shape = estimate.shape
        parts = [
            np.atleast_1d(numeric_array(result.bootstrap_distribution, "`bootstrap_result`"))
            for result in self.results
        ]
        size = n_resamples
        for part in parts:
            size += part.shape[-1]
            if part.shape[:-1] != shape:
                raise ValueError(
                    f"`bootstrap_result` is for a statistic of shape {part.shape[:-1]}, not "
                    f"{shape}. Pass the same `statistic` and `data` as before, or leave out "
                    "`bootstrap_result`."
                )
        # The interval may need as much again, for a copy in float64 or for finding its ends.
        require_memory(2 * estimate.nbytes * size, f"`n_resamples={n_resamples:.6g}`")
        if not parts:
            return np.empty((*shape, size), dtype)
        distribution = np.empty((*shape, size), np.result_type(dtype, *parts))
        np.concatenate(parts, axis=-1, out=distribution[..., : size - n_resamples])
        return distribution

    def provenance(self, seed: Seed, units: range) -> tuple[Any, ...] | None:
        """The data's fingerprint, and each seed's halves with its first and last units."""
        streams = [(seed["low"], seed["high"], units.start, units.stop - 1)] if units else []
        for source in self.sources:
            if source is None or source[0] != self.data:
                return None
            streams += source[1]
        return self.data, tuple(streams)

    def _check_list(self, estimate: Array) -> None:
        for number, (result, source) in enumerate(zip(self.results, self.sources, strict=True)):
            which = f"Result {number} in `bootstrap_result`"
            if source is None:
                raise ValueError(
                    f"{which} has no record of its data and seed, so it cannot be merged. Only "
                    "bootmix's results have one; pass any other on its own."
                )
            if source[0] != self.data:
                raise ValueError(
                    f"{which} is from different data, or another scheme or pairing. Merge only "
                    "results that have the `data`, `scheme` and `paired` of this call."
                )
            if np.shape(result.estimate) != estimate.shape or not agree_to_rounding(
                estimate, result.estimate, spread_of_draws(result.bootstrap_distribution)[..., 0]
            ):
                raise ValueError(
                    f"{which} is for another statistic: its estimate differs. Merge only results "
                    "of the same `statistic`."
                )
        streams = sorted((s, i) for i, source in enumerate(self.sources) for s in source[1])
        for (one, first), (other, second) in pairwise(streams):
            if one[:2] == other[:2] and other[2] <= one[3]:
                raise ValueError(
                    f"Results {first} and {second} in `bootstrap_result` have the same seed, and "
                    "so the same resamples. Give each job its own `rng`."
                )
