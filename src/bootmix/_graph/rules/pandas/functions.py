"""pandas' own functions, and what other libraries' functions make of a Series or a frame."""

from functools import cache, partial
from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.reach import library_of
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.pandas.columns import (
    Coded,
    Labels,
    as_column,
    by_pandas,
    default_labels,
    is_present,
    numeric,
    pandas,
)
from bootmix._graph.rules.pandas.known import Known
from bootmix._graph.rules.pandas.objects import (
    DataFrame,
    Items,
    PandasObject,
    Series,
    computed,
    copied,
)

# NumPy passes these on to the method of the same name, whose defaults may differ from its own.
REDUCTIONS = {np.sum, np.mean, np.std, np.var, np.min, np.max, np.amin, np.amax, np.prod}
REDUCTIONS |= {np.any, np.all}
METHODS = {np.cumsum, np.cumprod, np.clip, np.round, np.around, np.argmax, np.argmin, np.take}
METHODS |= {np.argsort, np.repeat, np.squeeze, np.transpose, np.searchsorted, np.swapaxes}
# These give plain arrays for a Series or a frame, as all of scikit-learn's rules do.
_DROP_LABELS = """array asarray asanyarray ascontiguousarray copy ravel atleast_1d atleast_2d
    concatenate stack hstack vstack column_stack append tile roll expand_dims fromiter zeros_like
    ones_like full_like empty_like where select nonzero flatnonzero argwhere isin isclose nan_to_num
    sort partition lexsort unique union1d intersect1d setdiff1d bincount histogram digitize interp
    histogram_bin_edges diff ediff1d gradient convolve correlate sliding_window_view nancumsum
    median percentile quantile nanmedian nanpercentile nanquantile average nansum nanmean nanvar
    nanstd nanmin nanmax count_nonzero cov corrcoef dot outer inner einsum diag trace norm solve inv
    pinv lstsq polyfit polyval eigvalsh eigh eigvals eig svd rankdata winsorize trimboth describe
    mode pearsonr spearmanr kendalltau pointbiserialr linregress ttest_1samp ttest_rel ttest_ind
    f_oneway mannwhitneyu kruskal wilcoxon ks_2samp levene bartlett ranksums jarque_bera chisquare
    crosstab chi2_contingency fisher_exact odds_ratio ecdf cdf sf ppf isf pdf logpdf logcdf logsf
    pmf logpmf comb moment percentileofscore scoreatpercentile kstest theilslopes logsumexp
    factorial perm polygamma multigammaln"""
DROP_LABELS = frozenset(_DROP_LABELS.split())
ON_ARRAYS = "scipy.interpolate", "scipy.integrate", "scipy.signal", "scipy.ndimage"
DEPEND_ON_VERSION = {"zscore", "softmax", "log_softmax"}
NAMES = {"amin": "min", "amax": "max", "around": "round"}
RENAMED = {"a_min": "lower", "a_max": "upper", "min": "lower", "max": "upper"}


def _as_array(thing: Any) -> Any:
    return thing._as_array() if isinstance(thing, PandasObject) else thing


def _by_method(function: Any, recorder: Any, a: Any, *args: Any, **options: Any) -> Any:
    a, name = computed(a), NAMES.get(function.__name__, function.__name__)
    if not isinstance(a, PandasObject) and function is not np.clip:
        return _on_arrays(recorder, a, *args, **options)
    if type(a) not in (Series, DataFrame):
        refuse(f"it passes `{name}` an Index or an extension array, or a Series as a bound")
    if function in REDUCTIONS:
        options = options if args else {"axis": None} | options
        options = {"ddof": 0} | options if name in ("std", "var") else options
        if args[1:]:
            refuse(f"it passes `{name}` a type")
    return getattr(a, name)(*args, **{RENAMED.get(key, key): x for key, x in options.items()})


def _on_arrays(recorder: Any, *args: Any, **options: Any) -> Any:
    return recorder(*map(_as_array, args), **{key: _as_array(x) for key, x in options.items()})


@cache
def _gives_array(function: Any, ndim: int) -> bool:
    frame = pandas().DataFrame([[1.0, 2.0], [3.0, 5.0]])
    return type(function(frame if ndim > 1 else frame[0])) is np.ndarray


def _are_numbers(found: Any) -> bool:
    if isinstance(found, tuple | list):
        return all(map(_are_numbers, found))
    return not found.ndim if type(found) is StandIn else np.isscalar(found)


def _without_labels(function: Any, recorder: Any, *args: Any, **options: Any) -> Any:
    """An array in the place of a Series would go on with NumPy's defaults, such as its `ddof`."""
    found, name = _on_arrays(recorder, *args, **options), getattr(function, "__name__", "")
    if name in ("winsorize", "theilslopes") and pandas().__version__.startswith("2."):
        refuse("it passes a Series to a function that in some versions changes it in place")
    is_plain = name in DROP_LABELS and not function.__module__.startswith("numpy.ma")
    is_plain |= function.__module__.startswith(ON_ARRAYS) or isinstance(found, Opaque)
    if is_plain or _are_numbers(found) or library_of(function) == "sklearn":
        return found
    if not (name in DEPEND_ON_VERSION and _gives_array(function, found.ndim)):
        refuse("it passes a pandas object to a function that may keep its labels")
    return found


def _ufunc(ufunc: np.ufunc, *inputs: Any) -> Any:
    first = next(x for x in inputs if isinstance(x, PandasObject))
    return first.__array_ufunc__(ufunc, "__call__", *inputs)


def _accumulate(function: Any, x: Any) -> Any:
    return x._with(function(numeric(x._column)))


def _adapted(function: Any, recorder: Any) -> Any:
    name = getattr(function, "__name__", "")
    if type(function) is np.ufunc:
        return partial(_ufunc, function)
    if type(getattr(function, "__self__", None)) is np.ufunc:
        return partial(_accumulate, function) if name == "accumulate" else None
    if library_of(function) == "numpy" and (function in REDUCTIONS or function in METHODS):
        return partial(_by_method, function, recorder)
    if function is np.ptp:  # which treats a frame by column
        return lambda a: recorder(series(a)._column)
    if library_of(function) == "pandas" or function is np.isscalar:
        return recorder
    return recorder and partial(_without_labels, function, recorder)


PandasObject.HOOKS["function"] = _adapted


def _index(index: Any, length: Any) -> Labels:
    if index is None:
        return default_labels(length)
    if is_computed(index):
        refuse("it labels rows by computed values")
    return Labels(pandas().Index(unwrap(index)))


@rule("pandas.Series")
def series(data: Any, index: Any = None, dtype: Any = None, name: Any = None) -> Any:
    data = data._computed() if type(data) is Known else data
    if type(data) is Series and index is None:
        found = Series(data._column, data._labels, data._name if name is None else name)
    elif type(data) is Series or (type(data) is dict and index is not None):
        refuse("it makes a Series by looking up labels")
    else:
        if type(data) is dict:
            data, index = list(data.values()), list(data)
        column = data._column if type(data) is Items else as_column(data)
        length = (column.at if type(column) is Coded else column).shape[0]
        found = Series(column, _index(index, length), name)
        if index is not None and len(found) != length:
            refuse("a Series and its labels differ in length")
    return found if dtype is None else found.astype(dtype)


@rule("pandas.DataFrame")
def frame(data: Any, index: Any = None, columns: Any = None) -> DataFrame:
    if type(data) is not dict:
        if isinstance(data, PandasObject | list) or data.ndim != 2:
            refuse("it makes a frame of something other than a dict or a matrix")
        names = range(data.shape[1]) if columns is None else unwrap(columns)
        data = dict(zip(names, [data[:, at] for at in range(data.shape[1])], strict=True))
    elif columns is not None:
        refuse("it gives a frame both a dict and its columns")
    parts = [x for x in map(computed, data.values()) if type(x) is Series]
    if parts and (index is not None or not all(x._labels.same_as(parts[0]._labels) for x in parts)):
        refuse("it aligns rows whose labels may differ")
    first = parts[0] if parts else series(next(iter(data.values())), index)
    found = DataFrame(pandas().Index(list(data)), first._labels, {})
    for name, value in data.items():
        found[name] = value
    return found


def _is_present(obj: Any) -> Any:
    if type(obj) in (Series, DataFrame):
        return obj.notna()
    x = obj if type(obj) is Items else lift(obj)
    return is_present(series(x)._column) if x.ndim == 1 else x == x


rule("pandas.notna")(_is_present)
rule("pandas.isna")(lambda obj: ~_is_present(obj) if getattr(obj, "ndim", 1) else obj != obj)


@rule("pandas.cut")
def _cut(x: Any, bins: Any, **options: Any) -> Any:
    if is_computed((bins, options)) or not np.ndim(unwrap(bins)):
        refuse("it cuts at edges that depend on the resample")
    cut = partial(pandas().cut, bins=unwrap(bins), **unwrap(options))
    column = by_pandas(cut, series(x)._column)
    if type(x) is Series:
        return x._with(column)
    return Items(column, lambda s: s.array) if type(column) is Coded else copied(column)


@rule("pandas.crosstab")
def _crosstab(index: Any, columns: Any, *, normalize: Any = False) -> Any:
    both = frame({"row": index, "column": columns})
    both = both.dropna()
    rows, others = (both.groupby(name, observed=True) for name in ("row", "column"))
    for groups in (rows, others):
        if len(getattr(groups._index, "categories", groups._index)) > len(groups._index):
            refuse("it counts categories that have no rows")
    own = {
        name: np.stack([(row & mask).sum() for row in rows._masks.values()])
        for name, mask in zip(others._index, others._masks.values(), strict=True)
    }
    table = DataFrame(others._index, Labels(rows._index), own)
    if normalize == "index":
        return table.div(table.sum(axis=1), axis=0)
    if normalize is False:
        return table
    return table / {"columns": table.sum(), "all": (n := table.sum().sum()), True: n}[normalize]
