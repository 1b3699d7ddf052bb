"""The chains' state: a structured array with an element for each chain, and its stored form."""

from typing import Any

import numpy as np

from bootmix._core.arrays import Array

# Fields that no step reads before writing them: what it offers, and the copy that a function gets.
SCRATCH = ("proposed", "argument")
PADDING = 128  # bytes between the chains, so that their threads share no cache line

# A checkpoint of format 1 holds a row of floats for each chain, with the fields in order. There,
# a generator is ten 32-bit words, scaled so that they do not dwarf the rest in a comparison.
GENERATOR_WORDS = 10
WORD_SCALE = 2.0**-64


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
