"""What a fitted mixture says about rows, and rows drawn from it."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn import mixture
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows
from bootmix._validation.limits import require_memory
from bootmix.mixture._e_step import in_vector_groups
from bootmix.mixture._far_rows import FAR, predict_far
from bootmix.mixture._observations import Observations
from bootmix.mixture._parameters import Parameters

Output = Literal["labels", "log_density", "responsibilities"]


def predict(data: Observations, parameters: Parameters, wanted: Output, dtype: Any) -> Array:
    result, any_far = _predict_complete(data, parameters, wanted, dtype)

    def store(numbers: Array, log_density: Array, _: Array, shares: Array) -> None:
        found = log_density if wanted == "log_density" else shares
        with np.errstate(over="ignore"):  # a log density beyond float32 rounds to -inf
            result[numbers] = found.argmax(axis=1) if wanted == "labels" else found

    if any_far:
        far = np.flatnonzero(_predict_complete(data, parameters, "log_density", float)[0] < FAR)
        for batch in gen_batches(len(far), 2**12) if len(far) else []:
            store(far[batch], *predict_far(data.X[far[batch]], parameters))
    if data.incomplete:
        _predict_incomplete(data.incomplete, parameters, store)
    return result


def _predict_complete(
    data: Observations, parameters: Parameters, wanted: Output, dtype: Any
) -> tuple[Array, bool]:
    """The output, which is 0 for the other rows, and whether any row is too far for the kernel."""
    rows, by_component, far = data.complete, wanted == "responsibilities", []
    shape = (len(data.X), parameters.k) if by_component else len(data.X)
    allocate = np.zeros if data.incomplete else np.empty
    out = allocate(shape, np.int64 if wanted == "labels" else dtype)
    kernel = partial(kernels.em.predict, rows, parameters.view(), out.ravel(), by_component, FAR)
    rows.sweep(lambda *batch: far.append(kernel(*batch)), parameters.seconds_per_row / 2)
    return out, any(far)


def _predict_incomplete(
    rows: Rows, parameters: Parameters, store: Callable[[Array, Array, Array, Array], None]
) -> None:
    """Call `store(row numbers, log densities, completed rows, responsibilities)` in batches."""
    groups, seconds_per_row = in_vector_groups(parameters)

    def work(start: int, stop: int, threads: int) -> None:
        assert rows.subset is not None
        log_density, cells, shares = kernels.incomplete.predict(rows, groups, start, stop, threads)
        numbers, shares = rows.subset[rows.span(start, stop)], shares[:, : parameters.k]
        if (far := ~(log_density >= FAR)).any():
            far_rows = rows.X[numbers[far]]
            log_density[far], cells[far], shares[far] = predict_far(far_rows, parameters)
        store(numbers, log_density, cells, shares)

    rows.sweep(work, seconds_per_row, 8 * (parameters.d + parameters.k) * rows.block)


def impute(data: Observations, parameters: Parameters) -> Array:
    completed = np.array(data.X)

    def store(numbers: Array, _: Array, cells: Array, __: Array) -> None:
        if not (held := np.abs(cells).max(axis=1) <= np.finfo(completed.dtype).max).all():
            raise ValueError(
                f"Row {numbers[~held][0]} of X is so far from the mixture that its imputed cells "
                f"overflow {completed.dtype}. Remove that row, or scale the data."
            )
        completed[numbers] = cells

    if data.incomplete:
        _predict_incomplete(data.incomplete, parameters, store)
    return completed


def sample(model: Any, n_samples: int) -> tuple[Array, Array]:
    """Draw rows with scikit-learn's random numbers."""
    check_is_fitted(model, "means_")
    if not n_samples >= 1:
        raise ValueError(
            f"Invalid value for 'n_samples': {n_samples}. The sampling requires at least one "
            "sample."
        )
    k, d = np.shape(model.means_)
    require_memory(16 * (d + 1) * int(n_samples), f"`n_samples={n_samples}`")
    if model.covariance_type in ("diag", "spherical"):
        return mixture.GaussianMixture.sample(model, n_samples)
    # NumPy factors a covariance by its SVD, which loses a column in far smaller units.
    covariances = np.broadcast_to(model.covariances_, (k, d, d)).astype(float)
    sds = np.sqrt(np.einsum("cii->ci", covariances))
    if (sds.max(axis=1) < 1e7 * sds.min(axis=1)).all() or not sds.all():
        return mixture.GaussianMixture.sample(model, n_samples)
    standard = mixture.GaussianMixture(k, random_state=model.random_state)
    standard.weights_, standard.means_ = model.weights_, np.zeros((k, d))
    standard.covariances_ = covariances / sds[:, None] / sds[..., None]
    rows, labels = standard.sample(n_samples)
    return np.asarray(model.means_)[labels] + rows * sds[labels], labels
