"""SciPy's tests and measures for tables of counts."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.recording import refuse, whole_rows
from bootmix._graph.recorder.stand_in import lift
from bootmix._graph.rules.arrays.arithmetic import python_number
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import asarray
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Result
from bootmix._graph.rules.arrays.slices import check_alternative
from bootmix._graph.rules.numpy.counting import unique


def _counts(table: Any, are_whole: bool = False) -> Any:
    table = numbers(table)
    if table.ndim != 2 or (are_whole and table.dtype.kind not in "iu" and whole_rows()):
        refuse("its table is not a matrix of integers")
    require_all(table >= 0, "a count is negative")
    return table.astype(FLOAT)


def _chi_squared(observed: Any, expected: Any, freedom: Any) -> dict[str, Any]:
    found = ((observed - expected) ** 2 / expected).sum()
    return {"statistic": lambda: found, "pvalue": lambda: special.chdtrc(freedom, found)}


@rule("scipy.stats.chi2_contingency")
def _chi2_contingency(observed: Any, correction: bool = True) -> Result:
    table = _counts(observed)
    expected = table.sum(1, keepdims=True) * table.sum(0, keepdims=True) / table.sum()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    require_all(expected > 0, "a row or a column of a table is empty")
    require_all(freedom > 0, "a table has one row or one column")
    if correction and freedom == 1:
        table = table + np.clip(expected - table, -0.5, 0.5)
    parts = _chi_squared(table, expected, freedom)
    parts |= {"dof": lambda: freedom, "expected_freq": lambda: expected}
    return Result(" ".join(parts), parts)


@rule("scipy.stats.chisquare")
def _chisquare(f_obs: Any, f_exp: Any = None, ddof: int = 0) -> Result:
    observed = asarray(numbers(f_obs), FLOAT)
    expected: Any = observed.mean() if f_exp is None else asarray(numbers(f_exp), FLOAT)
    if observed.ndim != 1 or expected.ndim != (f_exp is not None):
        refuse("its counts are not vectors")
    if f_exp is not None:
        require_all(abs(expected.sum() / observed.sum() - 1) < 1e-8, "the totals differ")
    require_all((freedom := observed.size - 1 - ddof) > 0, "there are no degrees of freedom")
    return Result("statistic pvalue", _chi_squared(observed, expected, freedom))


@rule("scipy.stats.contingency.association")
def _association(observed: Any, method: str = "cramer", correction: bool = False) -> Any:
    table = _counts(observed, are_whole=True)
    share = _chi2_contingency(table, correction).statistic / table.sum()
    m, n = (size - 1.0 for size in table.shape)
    scale = {"cramer": np.minimum(m, n), "tschuprow": np.sqrt(m * n), "pearson": 1 + share}[method]
    return python_number(np.sqrt(share / scale).node, float)


@rule("scipy.stats.contingency.crosstab")
def _crosstab(first: Any, second: Any, /) -> Result:
    (rows, i), (columns, j) = (unique(x, return_inverse=True) for x in (first, second))
    for labels in (rows, columns):
        require_all(labels == labels, "a category is NaN")
    m, n = len(rows), len(columns)
    counts = np.bincount(i * n + j, minlength=m * n).reshape(m, n)
    return Result("elements count", {"elements": lambda: (rows, columns), "count": lambda: counts})


def _odds_ratio(table: Any) -> Any:
    (a, b), (c, d) = _counts(table, are_whole=True)
    require_all((a * d > 0) | (b * c > 0), "a row or a column of a table is empty")
    return a * d / (b * c)


@rule("scipy.stats.fisher_exact")
def _fisher_exact(table: Any, alternative: Any = None) -> Result:
    check_alternative(alternative or "two-sided")
    ratio = _odds_ratio(table)
    p = partial(refuse, "it uses the p-value of `fisher_exact`, which does not compile")
    return Result("statistic pvalue", {"statistic": lambda: ratio, "pvalue": p}, "pvalue")


@rule("scipy.stats.contingency.odds_ratio")
def _sample_odds_ratio(table: Any, *, kind: str = "conditional") -> Result:
    if kind != "sample":
        refuse("it takes the conditional odds ratio, which is found by a search")
    ratio = _odds_ratio(table)
    return Result("", {"statistic": lambda: ratio})


@rule("scipy.stats.contingency.relative_risk")
def _relative_risk(
    exposed_cases: Any, exposed_total: Any, control_cases: Any, control_total: Any
) -> Result:
    (a, m), (c, n) = _counts([[exposed_cases, exposed_total], [control_cases, control_total]])
    require_all((a <= m) & (c <= n) & (m > 0) & (c > 0), "a group is empty or has no cases")
    return Result("", {"relative_risk": lambda: python_number(lift(a / m / (c / n)).node, float)})
