"""What a fitted mixture says about rows."""

from typing import Any, Literal

import numpy as np
from sklearn.utils import gen_batches

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix.mixture._far_rows import FAR, describe_far
from bootmix.mixture._incomplete import Data, describe
from bootmix.mixture._parameters import Parameters

Output = Literal["labels", "log_density", "shares"]


def predict(data: Data, parameters: Parameters, wanted: Output, dtype: Any) -> Array:
    result, any_far = _of_complete_rows(data, parameters, wanted, dtype)

    def store(numbers: Array, log_density: Array, _: Array, shares: Array) -> None:
        found = {"labels": shares.argmax(axis=1), "log_density": log_density, "shares": shares}
        with np.errstate(over="ignore"):  # a log density beyond float32 rounds to -inf
            result[numbers] = found[wanted]

    if any_far:
        far = np.flatnonzero(_of_complete_rows(data, parameters, "log_density", float)[0] < FAR)
        for batch in gen_batches(len(far), 2**12) if len(far) else []:
            store(far[batch], *describe_far(data.X[far[batch]], parameters))
    if data.incomplete:
        describe(data.incomplete, parameters, store)
    return result


def _of_complete_rows(
    data: Data, parameters: Parameters, wanted: Output, dtype: Any
) -> tuple[Array, bool]:
    """The output, which is 0 for the other rows, and whether any row is too far for the kernel."""

    def rows_of(output: Output) -> int:
        return len(data.X) if output == wanted else 0

    allocate = np.zeros if data.incomplete else np.empty
    outputs = {
        "labels": allocate(rows_of("labels"), np.int64),
        "log_density": allocate(rows_of("log_density"), dtype),
        "shares": allocate((rows_of("shares"), parameters.k), dtype),
    }
    far = []

    def work(start: int, stop: int, threads: int) -> None:
        arrays = outputs["labels"], outputs["log_density"], outputs["shares"]
        far.append(
            kernels.em.predict(data.complete, parameters, start, stop, threads, *arrays, FAR)
        )

    data.complete.sweep(work, parameters.seconds_per_row / 2)
    return outputs[wanted], any(far)


def impute(data: Data, parameters: Parameters) -> Array:
    completed = np.array(data.X)

    def store(numbers: Array, _: Array, cells: Array, __: Array) -> None:
        if not (held := np.abs(cells).max(axis=1) <= np.finfo(completed.dtype).max).all():
            raise ValueError(
                f"Row {numbers[~held][0]} of X is so far from the mixture that its imputed cells "
                f"overflow {completed.dtype}. Remove that row, or scale the data."
            )
        completed[numbers] = cells

    if data.incomplete:
        describe(data.incomplete, parameters, store)
    return completed
