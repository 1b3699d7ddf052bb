"""What a fitted mixture says about rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._execution.rows import Rows
from bootmix.mixture._e_step import in_vector_groups
from bootmix.mixture._far_rows import FAR, FAR_IN_SINGLE, predict_far
from bootmix.mixture._observations import Observations, refuse_non_finite
from bootmix.mixture._parameters import Parameters, is_wide

Output = Literal["labels", "log_density", "responsibilities"]


def predict(data: Observations, fit: Parameters, wanted: Output, dtype: Any) -> Array:
    """The complete rows need not have been checked, since one that is not finite shows as far."""
    X = data.X
    allocate = np.zeros if data.incomplete else np.empty
    shape = (len(X), fit.k) if wanted == "responsibilities" else len(X)
    result = allocate(shape, np.int64 if wanted == "labels" else dtype)

    def store(numbers: Array, log_density: Array, _: Array, shares: Array) -> None:
        found = log_density if wanted == "log_density" else shares
        with np.errstate(over="ignore"):  # a log density beyond float32 rounds to -inf
            result[numbers] = found.argmax(axis=1) if wanted == "labels" else found

    if len(far := _predict_complete(data.complete, fit, result)):
        refuse_non_finite(X, allow_missing=data.incomplete is not None)
    if len(far) and fit.single:
        fit = Parameters(fit.kind, fit.weights, fit.means, fit.factors, fit.posterior, fixed=True)
        far = _predict_complete(Rows(X, None, far), fit, result)
    for start in range(0, len(far), 2**12):
        batch = far[start : start + 2**12]
        store(batch, *predict_far(X[batch], fit))
    if data.incomplete:
        _predict_incomplete(data.incomplete, fit, store)
    return result


def _predict_complete(rows: Rows, fit: Parameters, out: Array) -> Array:
    """Fill in these rows of `out`, and return those that are too far for the kernel."""
    if is_wide(fit.d):  # no sum depends on the blocks, so a few costly rows can still be shared
        rows = Rows(rows.X, None, rows.subset, min(-(-rows.n // thread_count()) + 7 & ~7, 256) or 1)
    floor, n_far = FAR_IN_SINGLE if fit.single else FAR, []
    kernel = partial(kernels.em.predict, rows, fit.view(), out.ravel(), out.ndim == 2, floor)
    rows.sweep(lambda *batch: n_far.append(kernel(*batch)), fit.seconds_per_row / 2)
    if not any(n_far):
        return np.empty(0, np.int64)
    marks = out if out.ndim == 1 else out[:, 0]
    return np.flatnonzero(marks < 0 if out.dtype.kind == "i" else np.isnan(marks))


def _predict_incomplete(
    rows: Rows, fit: Parameters, store: Callable[[Array, Array, Array, Array], None]
) -> None:
    """Call `store(row numbers, log densities, completed rows, responsibilities)` in batches."""
    groups, seconds_per_row = in_vector_groups(fit)

    def work(start: int, stop: int, threads: int) -> None:
        assert rows.subset is not None
        log_density, cells, shares = kernels.incomplete.predict(rows, groups, start, stop, threads)
        numbers, shares = rows.subset[rows.span(start, stop)], shares[:, : fit.k]
        if (far := ~(log_density >= FAR)).any():
            log_density[far], cells[far], shares[far] = predict_far(rows.X[numbers[far]], fit)
        store(numbers, log_density, cells, shares)

    rows.sweep(work, seconds_per_row, 8 * (fit.d + fit.k) * rows.block)


def impute(data: Observations, fit: Parameters) -> Array:
    completed = np.array(data.X)

    def store(numbers: Array, _: Array, cells: Array, __: Array) -> None:
        if not (held := np.abs(cells).max(axis=1) <= np.finfo(completed.dtype).max).all():
            raise ValueError(
                f"Row {numbers[~held][0]} of X is so far from the mixture that its imputed cells "
                f"overflow {completed.dtype}. Remove that row, or scale the data."
            )
        completed[numbers] = cells

    if data.incomplete:
        _predict_incomplete(data.incomplete, fit, store)
    return completed
