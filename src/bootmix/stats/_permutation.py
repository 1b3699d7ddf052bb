"""`permutation_test`: lay out the permutations, run the statistic on them, and count."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import Summary, describe, tabulate
from bootmix._core.seeds import draw_seed, scipy_seeding
from bootmix._core.storage import Stored
from bootmix._validation.limits import require_memory
from bootmix._validation.settings import ALTERNATIVES, choice, engine_choice, whole_number
from bootmix.stats._drawing import fill_checked
from bootmix.stats._engines.choice import choose_permuted_engine
from bootmix.stats._engines.compiled import CompiledEngine
from bootmix.stats._engines.permuted import PermutedEngine, PermutedFormula
from bootmix.stats._names import column_names, entry_names
from bootmix.stats._resampling.permutations import Permutations
from bootmix.stats._resampling.samples import check_samples

TYPES = ("independent", "samples", "pairings")
TWO_SAMPLES = "`data` must be a tuple containing at least two samples"


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTestResult(Stored):
    """The result of `permutation_test`.

    Attributes
    ----------
    statistic : float or ndarray
        The statistic on the data.
    pvalue : float or ndarray
        The p-value, for the alternative that was asked for.
    null_distribution : ndarray
        The statistic on each permutation, along the first axis.
    exact : bool
        Whether every permutation was taken once.
    engine : {"compiled", "python"}
        Where the statistic was evaluated.
    engine_reason : str or None
        Why the statistic ran in Python, if it did.
    names, columns : list or None
        `names` has the name of each entry if the statistic returns a dict or a pandas Series.
        `columns` has the names of a DataFrame's columns if the statistic reduces each of them.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import permutation_test
    >>> result = permutation_test(([1, 2, 3],), np.mean, permutation_type="samples")
    >>> print(result.statistic, result.pvalue, result.null_distribution.shape, result.exact)
    2.0 0.25 (8,) True
    """

    _stored = "alternative"

    statistic: Any
    pvalue: Any
    null_distribution: Array
    exact: bool
    engine: Literal["compiled", "python"]
    engine_reason: str | None = None
    _alternative: str = field(default="two-sided", repr=False)
    names: list[Any] | None = field(default=None, repr=False, kw_only=True)
    columns: list[Any] | None = field(default=None, repr=False, kw_only=True)

    __repr__ = describe

    def __str__(self) -> str:
        count = f"{'all ' * self.exact}{len(self.null_distribution):,}"
        title = f"Permutation test on {count} permutations, {self._alternative}"
        return tabulate(title, *self._table(), self.engine_reason or "")

    def to_frame(self) -> Any:
        """Convert the result to a pandas DataFrame.

        Returns
        -------
        pandas.DataFrame
            A row for each entry of the statistic, with the columns "observed" and "p-value".

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.stats import permutation_test
        >>> result = permutation_test(([1, 2, 3],), np.mean, permutation_type="samples")
        >>> print(result.to_frame().loc["statistic", "p-value"])
        0.25
        """
        return Summary("", *self._table(), "").to_frame()

    def _table(self) -> tuple[list[str], dict[str, Array]]:
        columns = {"observed": np.ravel(self.statistic), "p-value": np.ravel(self.pvalue)}
        return entry_names(self), columns


@scipy_seeding
def permutation_test(
    data: Any,
    statistic: Callable[..., Any],
    *,
    permutation_type: str = "independent",
    vectorized: bool | None = None,
    n_resamples: float = 9999,
    batch: int | None = None,
    alternative: str = "two-sided",
    axis: int = 0,
    rng: Any = None,
    random_state: Any = None,
    scheme: Any = None,
    engine: str = "auto",
    progress: bool = False,
) -> PermutationTestResult:
    """Test a null hypothesis by comparing a statistic with its values on permuted data.

    This is a drop-in for `scipy.stats.permutation_test`. The arguments from `scheme` onwards are
    bootmix's additions.

    Parameters
    ----------
    data : sequence of array_like
        The samples, such as ``(x, y)``. Apart from `axis`, their shapes broadcast.
    statistic : callable
        Takes one argument per sample and returns a number or an array. Most functions made of
        NumPy, `scipy.stats`, `sklearn.metrics` and pandas run compiled, with no edit.
    permutation_type : {"independent", "samples", "pairings"}, default "independent"
        What is permuted. "independent" pools the rows and splits them among the samples afresh, to
        test whether the samples come from one distribution. "samples" exchanges paired observations
        between the samples, or flips the signs of a single sample. "pairings" reorders each sample
        by itself, to test for association.
    vectorized : bool, optional
        Whether `statistic` takes N-D arrays and an `axis` argument. By default, that is assumed if
        it has a parameter named `axis`.
    n_resamples : int or inf, default 9999
        How many permutations to draw. If there are no more than this, each is taken once and the
        test is exact.
    batch : int, optional
        The most permutations that one call of a Python statistic gets. It never changes the result.
    alternative : {"two-sided", "less", "greater"}, default "two-sided"
        Which values of the statistic count against the null hypothesis. The two-sided p-value is
        twice the lesser of the other two, and at most 1.
    axis : int, default 0
        The axis of the observations. Slices along the other axes share their permutations.
    rng : int, Generator, BitGenerator or SeedSequence, optional
        The seed, or a generator to take it from. One seed gives one result, for any number of
        threads. If neither this nor `random_state` is passed, the seed comes from NumPy's global
        state, which ``np.random.seed`` sets.
    random_state : int, RandomState or Generator, optional
        SciPy's older name for `rng`.
    scheme : Stratified or Clustered, optional
        Permute within strata, or permute whole clusters. With "independent", the labels are those
        of all the samples one after another, or `scheme` is a list with one for each sample.
    engine : {"auto", "compiled", "python"}, default "auto"
        Where the statistic runs. "auto" compiles it where it can, "python" calls it on every
        permutation, and "compiled" raises an error if it cannot be compiled. A seed gives the same
        permutations under each.
    progress : bool, default False
        Show a progress bar.

    Returns
    -------
    PermutationTestResult
        With `statistic`, `pvalue`, `null_distribution`, `exact`, `engine` and `engine_reason`.

    Warns
    -----
    RuntimeWarning
        If the statistic is NaN on the data, where the p-value is NaN too, or on some permutations.

    Examples
    --------
    >>> from bootmix.stats import permutation_test
    >>> treated, control = [94, 197, 16, 38, 99, 141, 23], [52, 104, 146, 10, 50, 31, 40, 27, 46]
    >>> def difference(x, y):
    ...     return x.mean() - y.mean()
    >>> result = permutation_test((treated, control), difference, n_resamples=20_000)
    >>> print(result.pvalue.round(2), result.exact, result.engine)
    0.28 True compiled
    """
    kind = choice(permutation_type, TYPES, "`permutation_type` must be in")
    alternative = choice(alternative, ALTERNATIVES, "`alternative` must be in")
    if vectorized not in (True, False, None):
        raise ValueError("`vectorized` must be `True`, `False`, or `None`.")
    if not callable(statistic):
        raise TypeError(f"`statistic` must be callable, not {statistic!r:.60}.")
    if not hasattr(data, "__len__"):
        raise TypeError(f"{TWO_SAMPLES}, not a {type(data).__name__}.")
    if kind == "independent" and len(data) < 2:
        raise ValueError(f"{TWO_SAMPLES}, unless `permutation_type` is 'samples' or 'pairings'.")
    arrays = check_samples(data, axis, False).arrays
    if not (isinstance(n_resamples, float) and n_resamples == math.inf):
        n_resamples = whole_number(n_resamples, 1, "`n_resamples` must be a positive integer.")
    if batch is not None:
        batch = whole_number(batch, 1, "`batch` must be a positive integer or None.")
    wanted, seed = engine_choice(engine), draw_seed(rng, random_state)
    permutations = Permutations(arrays, kind, scheme, n_resamples)
    if (count := permutations.total or n_resamples) == math.inf:
        raise ValueError(
            "There are too many permutations to take all. Give a finite `n_resamples`."
        )

    python, units = PermutedEngine(permutations, statistic, vectorized, batch), range(int(count))
    estimate = python.estimate
    require_memory(32 * estimate.size * units.stop, f"`n_resamples` of {units.stop:,}")
    chosen = choose_permuted_engine(python, wanted, units.stop, 3)
    null = np.empty((*estimate.shape, units.stop), estimate.dtype)
    fill_checked(chosen, seed, null, units, "permutation test" if progress else None, None)
    if isinstance(chosen, CompiledEngine) and isinstance(chosen.formula, PermutedFormula):
        if chosen.name == "python":
            warnings.warn(str(chosen.reason), RuntimeWarning, stacklevel=3)
        else:  # what ties with the data in the kernel's arithmetic is a tie
            own = chosen.formula.observed().astype(null.dtype)[..., None]
            np.copyto(null, estimate[..., None], where=_within_rounding(null, own))

    pvalue = _pvalue(null, estimate, alternative, exact=bool(permutations.total))
    if all(array.dtype.kind == "f" for array in arrays):
        pvalue = pvalue.astype(np.result_type(*arrays, np.float32))
    if doubt := _doubt(null, estimate):
        warnings.warn(doubt, RuntimeWarning, stacklevel=3)
    shown = estimate[()], pvalue[()], np.moveaxis(null, -1, 0), bool(permutations.total)
    columns = column_names(data, arrays[0].shape[:-1], axis)
    labels: Any = {"names": python.naming.names, "columns": columns}
    return PermutationTestResult(*shown, chosen.name, chosen.reason, alternative, **labels)


@np.errstate(all="ignore")
def _within_rounding(null: Array, observed: Array) -> Array:
    """By SciPy's tolerance, which is relative to the observed value."""
    tolerance = 100 * np.finfo(null.dtype).eps * np.abs(observed)
    return (null == observed) | ((np.abs(null - observed) <= tolerance) & np.isfinite(observed))


@np.errstate(all="ignore")
def _ties(null: Array, observed: Array) -> Array:
    """The rounding of two means can exceed a tolerance that is relative to their difference.

    So values also tie if they are very near, by the spread of the distribution, and if none is
    nearly as near, as some would be if the statistic itself ranged over many orders of magnitude.
    """
    gaps, place = np.abs(null - observed), 3 * null.shape[-1] // 4
    spread = np.partition(gaps, place)[..., place, None]
    tolerance = max(1e-11, 10 * np.finfo(null.dtype).eps) * np.where(spread < np.inf, spread, 0)
    near = gaps <= tolerance
    stand_apart = (near == (gaps <= 1000 * tolerance)).all(axis=-1, keepdims=True)
    return _within_rounding(null, observed) | (near & stand_apart)


def _pvalue(null: Array, estimate: Array, alternative: str, exact: bool) -> Array:
    """Among random permutations the data count as one more, so the test never exceeds its size."""
    observed, extra = estimate[..., None], int(not exact)
    ties = _ties(null, observed)
    less = np.count_nonzero(ties | (null < observed), axis=-1) + extra
    greater = np.count_nonzero(ties | (null > observed), axis=-1) + extra
    counts = {"less": less, "greater": greater, "two-sided": 2 * np.minimum(less, greater)}
    pvalue = np.minimum(counts[alternative] / (null.shape[-1] + extra), 1)
    return np.where(np.isnan(estimate), np.nan, pvalue)


def _doubt(null: Array, estimate: Array) -> str:
    if np.isnan(estimate).any():
        return (
            "The statistic is NaN on the data, and so is its p-value. Remove missing values, or "
            "use a statistic that omits them."
        )
    if count := np.isnan(null).reshape(-1, null.shape[-1]).any(axis=0).sum():
        return (
            f"The statistic is NaN on {count:,} of {null.shape[-1]:,} permutations. They count as "
            "less extreme than the data, so the p-value may be too small. Use a statistic that is "
            "defined on every permutation."
        )
    return ""
