"""Recognise a statistic as a formula that can run compiled, or else say why it runs in Python."""

import warnings
from functools import partial
from typing import Any

from bootmix._graph.recorder.calls import name_of
from bootmix._graph.recorder.trust import RANDOM, hidden_behaviour, is_mild, numpy_raises
from bootmix.stats._auc import auc
from bootmix.stats._correlation import correlation
from bootmix.stats._engines.builtins import BuiltinFormula, can_wrap_round, is_builtin, unwrap
from bootmix.stats._engines.compiled import CompiledEngine, Engine
from bootmix.stats._engines.permuted import PermutedEngine, PermutedFormula
from bootmix.stats._engines.python import PythonEngine, takes_weights
from bootmix.stats._engines.recorded import DRAWS, NO_SHORTCUTS, RecordedFormula
from bootmix.stats._planning.budget import Budget
from bootmix.stats._reductions.sums import SHARED_RESAMPLE_ROWS, fits_float64
from bootmix.stats._resampling.base import Resampler, WeightingResampler
from bootmix.stats._resampling.samples import Samples

IN_DOUBT = (
    "`engine` is 'compiled', but the statistic runs in Python, since its compiled form might "
    "differ on some resamples: {}. Remove that, or pass engine='auto'."
)


def choose_engine(
    samples: Samples,
    resamplers: list[Resampler],
    statistic: Any,
    vectorized: Any,
    batch: int | None,
    wanted: str,
    stacklevel: int,
    resumed: str | None = None,
    draws: int = DRAWS,
    n_resamples: int = 0,
) -> Engine:
    """`stacklevel` is what the caller would give a warning of its own.

    `resumed` is the engine of the checkpoint or result that this run continues. It is kept where
    it can be, since above 2,048 rows the two engines may draw different resamples from one seed.
    So is the version of its `draws`.
    """
    if not callable(statistic):
        raise TypeError(f"`statistic` must be callable, not {statistic!r:.60}.")
    warn = partial(warnings.warn, category=RuntimeWarning, stacklevel=stacklevel + 1)
    function, n_samples = unwrap(statistic)[0], len(samples.arrays)
    builtin = samples.frame is None and is_builtin(statistic, n_samples)
    if len(resamplers) > 1 and needs_pairs(function):
        warn(
            "Without `paired=True` the samples are resampled apart, which destroys their "
            "correlation. Pass `paired=True` to draw the same rows from each.",
            category=UserWarning,
        )
    numeric = all(map(fits_float64, samples.arrays))
    in_python = wanted == "python" or (wanted, resumed) == ("auto", "python")
    wraps_round = builtin and resumed != "compiled" and can_wrap_round(function, samples.arrays[0])
    if wraps_round:
        warn(
            f"`{function.__name__}` can overflow on these {samples.arrays[0].dtype} values, and "
            "NumPy then wraps round to a wrong answer. Convert the sample to float."
        )
    by_rows = len(resamplers) == 1 and resamplers[0].is_plain
    by_rows &= draws != NO_SHORTCUTS or samples.sizes[0] <= SHARED_RESAMPLE_ROWS
    if builtin and numeric and by_rows and not (in_python or wraps_round):
        return CompiledEngine(BuiltinFormula(samples, resamplers, statistic))

    weighting = resamplers[0].title if isinstance(resamplers[0], WeightingResampler) else ""
    weighted = (
        bool(weighting) and takes_weights(statistic, n_samples) and (not builtin or in_python)
    )
    python = PythonEngine(samples, resamplers, statistic, vectorized, batch, weighted=weighted)
    is_free = wanted == "auto" and not (weighting or resumed)
    n_rows, in_batches = sum(samples.sizes), python.vectorized and samples.whole_axis is None
    budget = Budget(n_resamples + n_rows, n_rows, in_batches) if is_free else None
    obstacles = {
        "`engine` is 'python'": wanted == "python",
        "the run that it continues was begun there": in_python,
        "its integers can overflow": wraps_round and not weighting,
        "it takes `weights`": weighted,
        "NumPy is set to raise floating-point errors": is_free and numpy_raises(),
        **{one.why_python: True for one in resamplers if one.why_python},
    }
    if not (reason := next((text for text, holds in obstacles.items() if holds), "")):
        # Python has no other form of a statistic without `weights`, or of the draws so far.
        is_needed = bool(weighting) or resumed == "compiled"
        formula, doubt = _recorded(python, draws, budget, is_needed or wanted == "compiled")
        compiles = formula and not formula.refusal
        reason = doubt or (formula.refusal if formula else "")
        if formula and compiles and (is_needed or not doubt):
            remedy = "Give it a `weights` argument" if weighting else "Start a new run"
            if doubt:
                warn(
                    "The compiled statistic may differ from your function on some resamples, "
                    f"because {doubt}. {remedy}, so that it can run in Python."
                )
            return CompiledEngine(formula)
        if compiles and wanted == "compiled":
            wanted = "auto"
            warn(IN_DOUBT.format(reason))
    _leave_to_python(python, reason, wanted)
    if weighting and not weighted:
        raise TypeError(
            f"{python.reason} With {weighting} it must therefore take `weights`, with no value of "
            "its own. Pass any weights of yours as a paired sample."
        )
    return python


def choose_permuted_engine(
    python: PermutedEngine, wanted: str, n_resamples: int, stacklevel: int
) -> Engine:
    """As `choose_engine`, for a permutation test."""
    if wanted == "python":
        reason = "`engine` is 'python'"
    elif wanted == "auto" and numpy_raises():
        reason = "NumPy is set to raise floating-point errors"
    else:
        n_rows = sum(map(len, python.permutations.data_rows))
        in_batches = python.vectorized and not python.permutations.ragged
        budget = Budget(n_resamples, n_rows, in_batches) if wanted == "auto" else None
        formula, doubt = _recorded(python, DRAWS, budget, wanted == "compiled", PermutedFormula)
        reason = doubt or (formula.refusal if formula else "")
        if formula and not formula.refusal:
            if not doubt:
                return CompiledEngine(formula)
            if wanted == "compiled":
                wanted = "auto"
                warnings.warn(IN_DOUBT.format(reason), RuntimeWarning, stacklevel=stacklevel + 1)
    _leave_to_python(python, reason, wanted)
    return python


def _leave_to_python(python: PythonEngine, reason: str, wanted: str) -> None:
    python.reason = f"The statistic runs in Python because {reason}."
    if wanted == "compiled":
        raise ValueError(
            f"`engine` is 'compiled', but the statistic cannot be: {reason}. Change that, or pass "
            "engine='auto' to let it run in Python."
        )


def _recorded(
    python: PythonEngine,
    draws: int,
    budget: Budget | None,
    even_in_doubt: bool,
    kind: type[RecordedFormula] = RecordedFormula,
) -> tuple[RecordedFormula | None, str]:
    """The statistic's formula, and why that might differ from it on some resample."""
    doubt = hidden_behaviour(python.statistic)
    # Recording a random function would use up its generator's numbers.
    if RANDOM in doubt or (doubt and not (even_in_doubt or is_mild(doubt))):
        return None, doubt
    formula = kind(python, draws, budget=budget)
    return formula, "" if is_mild(doubt) and not formula.has_python_truths else doubt


def needs_pairs(function: Any) -> bool:
    return (
        function is correlation
        or function is auc
        or name_of(function) == "sklearn.metrics.roc_auc_score"
    )
