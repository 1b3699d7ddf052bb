"""What every sampler is: a state for each chain, which can be saved, and a way to advance it."""

from typing import Any, TypedDict

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed, keyed_generator

# A cache line between the chains' rows of state, so that their threads share none.
PADDING = 16


class Schedule(TypedDict):
    """Cython converts this to the struct of the same name."""

    start: int
    stop: int
    n_warmup: int
    thin: int
    first_chain: int
    first_draw: int


class Sampler:
    state: Array
    seconds: float  # a guess at one step of one chain
    granule = 1  # it can stop and resume only at multiples of this many steps
    together = False  # whether the chains must stay in one process

    def advance(self, schedule: Schedule, draws: Array, threads: int) -> None:
        raise NotImplementedError

    def save(self) -> Array:
        """(chain, value)."""
        return self.state[:, :-PADDING].copy()

    def load(self, rows: Array) -> None:
        """Become the chains of these rows, changing nothing that a shallow copy shares."""
        self.state = np.pad(rows, [(0, 0), (0, PADDING)])

    def tuning(self) -> dict[str, Any]:
        """The attributes that the chains share, and that change during warm-up."""
        return {}

    def recomputed(self) -> Array:
        """`save`, with whatever follows from the chains' positions worked out again."""
        return self.save()

    def supports(self, draws: Array) -> bool:
        """Whether it could have drawn these."""
        return True

    def frozen(self, still: Array, last: Array) -> str:
        """Say which parameter should have moved and did not, if any. A model may hold some fixed.

        `still` marks those that never moved and `last` is the last draw, as (chain, parameter).
        """
        return ""


def chain_generators(seed: Seed, n_chains: int) -> list[np.random.Generator]:
    """For a user's functions to draw from."""
    return [keyed_generator(seed, c) for c in range(n_chains)]


# PCG64's state and increment take four 32-bit words each, and its spare word two more.
GENERATOR_WORDS = 10
WORD_SCALE = 2.0**-64  # so that they do not dwarf the rest of a row, when that is compared


def generator_rows(generators: list[np.random.Generator]) -> Array:
    rows = []
    for generator in generators:
        state: Any = generator.bit_generator.state
        wide = state["state"]["state"] << 128 | state["state"]["inc"]
        words = np.frombuffer(wide.to_bytes(32, "little"), "<u4")
        rows.append([*words, state["has_uint32"], state["uinteger"]])
    return np.array(rows) * WORD_SCALE


def generators_from(rows: Array) -> list[np.random.Generator]:
    generators = []
    for *words, has_spare, spare in (rows / WORD_SCALE).astype(np.int64).tolist():
        state, inc = divmod(int.from_bytes(np.array(words, "<u4").tobytes(), "little"), 2**128)
        bits = np.random.PCG64(0)
        bits.state = {
            "bit_generator": "PCG64",
            "state": {"state": state, "inc": inc},
            "has_uint32": has_spare,
            "uinteger": spare,
        }
        generators.append(np.random.Generator(bits))
    return generators
