"""A `Sampler` and its state: a structured array with an element for each chain."""

from typing import Any, NamedTuple, TypedDict

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._graph.functions.parameters import Parameters
from bootmix.mcmc._driver.target import Target
from bootmix.mcmc._trace import Trace

# Fields that no step reads before writing them: what it offers, and the copy that a function gets.
SCRATCH = ("proposed", "argument")
PADDING = 128  # bytes between the chains, so that their threads share no cache line

# A checkpoint of format 1 holds a row of floats for each chain, with the fields in order. There,
# a generator is ten 32-bit words, scaled so that they do not dwarf the rest in a comparison.
GENERATOR_WORDS = 10
WORD_SCALE = 2.0**-64


class Schedule(TypedDict):
    """Which steps to take and keep. Cython converts this to the struct of the same name."""

    seed: Seed
    start: int
    stop: int
    n_warmup: int
    thin: int
    first_chain: int
    first_draw: int


class Kept(NamedTuple):
    """What is kept of some steps. The first statistic, if there are any, is the log density."""

    draws: Array  # as (chain, draw, parameter)
    statistics: Array  # as (chain, draw, statistic)

    def part(self, chains: slice, draws: slice) -> "Kept":
        return Kept(self.draws[chains, draws], self.statistics[chains, draws])

    def fill(self, other: "Kept") -> None:
        self.draws[...], self.statistics[...] = other


class Sampler:
    """Only `state` and `tuning` may change as it runs: a worker's copy is sent just those two."""

    state: Array  # from `new_state`
    tuning: Any = None  # what warm-up has learnt for all of the chains
    seconds: float  # a guess at one step of one chain
    target: Target | None = None  # if the state has the fields "x" and "log_density"
    density: Target | None = None  # the user's, if the sampler calls one
    parallel: bool | None = False  # whether a user's function starts Numba's threads, if known
    resume_interval = 1  # it can stop and resume only at multiples of this many steps

    checked_steps = 16  # the most that a resume takes again, to notice a changed function
    parameters: Parameters | None = None  # if it moves on their free scale
    name = ""  # of its function, if a trace can continue it
    lasting: tuple[str, ...] = ()  # the fields of the state that go on then

    def advance(self, schedule: Schedule, kept: Kept, threads: int) -> None:
        """A draw on the free scale goes at the start of its row."""
        raise NotImplementedError

    def ending(self) -> dict[str, Any]:
        """In plain values, what a later run needs to go on from here."""
        assert self.parameters
        state = {name: self.state[name].copy() for name in self.lasting}
        found = {"sampler": self.name, "state": state, "tuning": None}
        return found | {"is_named": self.parameters.is_named, "bounds": self.parameters.declared}

    def problems(self, trace: Trace) -> list[str]:
        """Those that only this sampler can have, each with its remedy."""
        return []

    def time_steps(self) -> None:
        """Set `seconds` and `parallel` from the user's functions, for the way that they run."""

    def stuck_parameter(self, still: Array, last: Array) -> str:
        """Say which parameter should have moved and did not, if any. A model may hold some fixed.

        `still` marks those that never moved and `last` is the last draw, as (chain, parameter).
        """
        return ""


def new_state(n_chains: int, **fields: Any) -> Array:
    """Each field's values broadcast along the chains. Only "generator" does not hold floats."""
    formats = [
        (object if name == "generator" else float, np.shape(values)[1:])
        for name, values in fields.items()
    ]
    size = sum(np.dtype(kind).itemsize for kind in formats) + PADDING
    state = np.zeros(n_chains, {"names": list(fields), "formats": formats, "itemsize": size})
    for name, values in fields.items():
        state[name] = values
    return state


def numeric_fields(state: Any) -> dict[str, Any]:
    """The views that a kernel takes by name."""
    return {name: state[name] for name in state.dtype.names if name != "generator"}


def to_rows(state: Any) -> Array:
    columns = [
        [_to_words(rng) for rng in state[name]] if name == "generator" else state[name]
        for name in state.dtype.names
        if name not in SCRATCH
    ]
    return np.column_stack(columns)


def load_rows(state: Any, rows: Array) -> None:
    for name in state.dtype.names:
        if name == "generator":
            words, rows = np.hsplit(rows, [GENERATOR_WORDS])
            for rng, own in zip(state[name], words, strict=True):
                _load_words(rng, own)
        elif name not in SCRATCH:
            state[name].flat, rows = np.hsplit(rows, [state[name][0].size])


def _to_words(rng: Any) -> Array:
    bits = rng.bit_generator.state
    wide = bits["state"]["state"] << 128 | bits["state"]["inc"]
    words = np.frombuffer(wide.to_bytes(32, "little"), "<u4")
    return np.array([*words, bits["has_uint32"], bits["uinteger"]]) * WORD_SCALE


def _load_words(rng: Any, scaled: Array) -> None:
    words = (scaled / WORD_SCALE).astype("<u4")
    position, inc = divmod(int.from_bytes(words[:8].tobytes(), "little"), 2**128)
    spare = {"has_uint32": int(words[8]), "uinteger": int(words[9])}
    rng.bit_generator.state |= {"state": {"state": position, "inc": inc}, **spare}
