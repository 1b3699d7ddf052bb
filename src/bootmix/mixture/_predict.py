"""What a fitted mixture says about rows."""

from typing import Any, Literal

import numpy as np

from bootmix._runtime import kernels
from bootmix._runtime.arrays import Array
from bootmix.mixture._incomplete import Data, describe
from bootmix.mixture._parameters import Parameters

Output = Literal["labels", "log_density", "shares"]


def predict(data: Data, parameters: Parameters, wanted: Output, dtype: Any) -> Array:
    def rows_of(output: Output) -> int:
        return len(data.X) if output == wanted else 0

    outputs = {
        "labels": np.empty(rows_of("labels"), np.int64),
        "log_density": np.empty(rows_of("log_density"), dtype),
        "shares": np.empty((rows_of("shares"), parameters.k), dtype),
    }

    def work(start: int, stop: int, threads: int) -> None:
        kernels.em.predict(data.complete, parameters, start, stop, threads, *outputs.values())

    def store(numbers: Array, log_density: Array, _: Array, shares: Array) -> None:
        found = {"labels": shares.argmax(axis=1), "log_density": log_density, "shares": shares}
        outputs[wanted][numbers] = found[wanted]

    data.complete.sweep(work, parameters.seconds_per_row / 2)
    if data.incomplete:
        describe(data.incomplete, parameters, store)
    return outputs[wanted]


def impute(data: Data, parameters: Parameters) -> Array:
    completed = np.array(data.X)

    def store(numbers: Array, _: Array, cells: Array, __: Array) -> None:
        completed[numbers] = cells

    if data.incomplete:
        describe(data.incomplete, parameters, store)
    return completed
