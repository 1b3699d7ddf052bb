"""What a fitted mixture says about rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.utils import gen_batches

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows
from bootmix.mixture._e_step import in_vector_groups
from bootmix.mixture._far_rows import FAR, predict_far
from bootmix.mixture._observations import Observations
from bootmix.mixture._parameters import Parameters

Output = Literal["labels", "log_density", "responsibilities"]


def predict(data: Observations, fit: Parameters, wanted: Output, dtype: Any) -> Array:
    result, any_far = _predict_complete(data, fit, wanted, dtype)

    def store(numbers: Array, log_density: Array, _: Array, shares: Array) -> None:
        found = log_density if wanted == "log_density" else shares
        with np.errstate(over="ignore"):  # a log density beyond float32 rounds to -inf
            result[numbers] = found.argmax(axis=1) if wanted == "labels" else found

    if any_far:
        far = np.flatnonzero(_predict_complete(data, fit, "log_density", float)[0] < FAR)
        for batch in gen_batches(len(far), 2**12) if len(far) else []:
            store(far[batch], *predict_far(data.X[far[batch]], fit))
    if data.incomplete:
        _predict_incomplete(data.incomplete, fit, store)
    return result


def _predict_complete(
    data: Observations, fit: Parameters, wanted: Output, dtype: Any
) -> tuple[Array, bool]:
    """The output, which is 0 for the other rows, and whether any row is too far for the kernel."""
    rows, by_component, far = data.complete, wanted == "responsibilities", []
    shape = (len(data.X), fit.k) if by_component else len(data.X)
    allocate = np.zeros if data.incomplete else np.empty
    out = allocate(shape, np.int64 if wanted == "labels" else dtype)
    kernel = partial(kernels.em.predict, rows, fit.view(), out.ravel(), by_component, FAR)
    rows.sweep(lambda *batch: far.append(kernel(*batch)), fit.seconds_per_row / 2)
    return out, any(far)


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
