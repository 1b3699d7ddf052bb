"""Sums over the MPI ranks that share a fit's rows. An error on one rank is raised on all."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from bootmix._core import kernels
from bootmix._execution.executors import use_executor
from bootmix._execution.failures import Failure
from bootmix._execution.fingerprints import fingerprint

T = TypeVar("T")


class Shards:
    """Without a communicator, this process is the only rank."""

    def __init__(self, comm: Any = None) -> None:
        self.comm, self.sharded, self.failed = comm, comm is not None, False
        self.rank: int = comm.Get_rank() if self.sharded else 0

    def combine(self, value: T, merge: Callable[[T, T], T]) -> T:
        """One exchange. mpi4py merges objects in rank order, and gives all ranks one result."""
        if not self.sharded:
            return value

        def merged(left: Any, right: Any) -> Any:
            for side in (left, right):
                if isinstance(side, Failure):
                    return side
            try:
                if left[0] != right[0]:
                    raise RuntimeError(
                        "The ranks are out of step, so their arithmetic differs. Make the same "
                        "calls on every rank of `comm`, with the same libraries and the same "
                        "BOOTMIX_SIMD."
                    )
                return left[0], merge(left[1], right[1])
            except Exception as error:
                return Failure.of(error, "on comparing the ranks")

        result = self.comm.allreduce((merge.__name__, value), op=merged)
        if isinstance(result, Failure):
            self.failed = True
            raise result.original()
        return result[1]

    def sum(self, value: T) -> T:
        return self.combine(value, operator.add) if self.sharded else value

    def gather(self, value: T) -> list[T]:
        return self.combine([value], operator.concat) if self.sharded else [value]  # type: ignore[arg-type]

    def first(self, value: T) -> T:
        """Rank 0's value, or a copy of it."""
        shared = self.combine(value, lambda left, right: left)
        return shared if self.rank else value

    def agree(self, facts: dict[str, Any]) -> None:
        """Raise unless all ranks give the same facts."""

        def alike(left: dict[str, int], right: dict[str, int]) -> dict[str, int]:
            if names := [name for name in left | right if left.get(name) != right.get(name)]:
                raise ValueError(f"The ranks differ in {', '.join(names)}. They must agree.")
            return left

        if self.sharded:
            self.combine({name: fingerprint(value) for name, value in facts.items()}, alike)

    def agree_on(self, estimator: Any) -> None:
        """Raise unless all ranks have the same estimator, and the same columns in their shards."""
        if self.sharded:
            settings = estimator.get_params().items()
            facts = {f"`{name}`": value for name, value in settings if name != "random_state"}
            facts["the estimator"] = type(estimator).__name__
            facts["the number of features"] = estimator.n_features_in_
            facts["the feature names (an empty shard needs them too)"] = getattr(
                estimator, "feature_names_in_", None
            )
            self.agree(facts | {"the CPU variant (set BOOTMIX_SIMD)": kernels.variant})


UNSHARDED = Shards()


@contextmanager
def shards_of(comm: Any) -> Iterator[Shards]:
    """A rank that fails tells the others at their next exchange, such as the one at the end."""
    if comm is None:
        yield UNSHARDED
        return
    if not hasattr(comm, "allreduce") or not comm or comm.Is_inter():
        raise TypeError(f"`comm` must be an mpi4py intracommunicator, not {comm!r:.60}.")
    shards = Shards(comm)
    try:
        with use_executor(None):
            yield shards
    except Exception as error:
        if not shards.failed:
            comm.allreduce(Failure.of(error, f"on rank {shards.rank}"), op=_first_failure)
        raise
    shards.combine(None, _finished)


def _first_failure(left: Any, right: Any) -> Any:
    return left if isinstance(left, Failure) or not isinstance(right, Failure) else right


def _finished(left: None, right: None) -> None:
    return None
