"""Covariances and correlations."""

from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.slices import Slices
from bootmix._graph.rules.arrays.terms import Term, as_array, centred, clipped, expect, paired


def _variables(m: Any, y: Any, rowvar: bool) -> list[Any]:
    arrays = [numbers(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 or (x.ndim == 2 and x.value.shape[bool(rowvar)] == 1) for x in arrays):
        refuse("it has one observation, or over two dimensions")
    found = [Slices([x], -1 if rowvar else 0, least=2).columns for x in arrays]
    return paired([x.astype() for columns in found for (x,) in columns])


def _symmetric(k: int, entry: Any) -> StandIn:
    lower = {(i, j): entry(i, j) for i in range(k) for j in range(i + 1)}
    entries = [lower[max(i, j), min(i, j)] for i in range(k) for j in range(k)]
    return as_array(entries, [k, k] if k > 1 else [])


@rule(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
) -> StandIn:
    variables, ddof = _variables(m, y, rowvar), int(not bias) if ddof is None else ddof
    if ddof != int(ddof):
        refuse("its `ddof` is not whole")
    given = [Term(numbers(w).node).astype() for w in (fweights, aweights) if w is not None]
    found = paired([*variables, *given])
    variables, given, weights = found[: len(variables)], found[len(variables) :], 1
    for w in given:
        expect(w >= 0, "a weight is negative or NaN")
        weights = weights * w
    if fweights is not None:
        expect(np.rint(given[0]).equals(given[0]), "a frequency is not whole")
    total = weights.sum() if given else variables[0].size  # type: ignore[attr-defined]
    lost = ddof if aweights is None or not ddof else ddof * (weights * given[-1]).sum() / total
    if given or ddof > 1:
        expect(total - lost > 1e-9 * total, "a covariance has no degrees of freedom")
    deviations = [x - (x * weights).sum() / total for x in variables]
    result = _symmetric(
        len(variables),
        lambda i, j: (deviations[j] * deviations[i] * weights).sum() / (total - lost),
    )
    result.kind = np.ndarray
    return result


@rule(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> StandIn:
    _, deviations, variances = zip(*map(centred, _variables(x, y, rowvar)), strict=True)

    def entry(i: int, j: int) -> Any:
        if i == j:
            return variances[i] / variances[i]
        covariance = (deviations[j] * deviations[i]).mean()
        return clipped(covariance / np.sqrt(variances[j] * variances[i]), -1, 1)

    return _symmetric(len(variances), entry)
