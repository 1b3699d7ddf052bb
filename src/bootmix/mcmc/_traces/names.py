"""The names and labels of a trace's parameters, and the columns of the draws that they mean."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import indexed

Blocks = dict[str, tuple[int, ...]]
Labels = dict[str, list[str]]


def checked_labels(labels: Any, blocks: Blocks) -> Labels | None:
    if labels is None:
        return None
    if not isinstance(labels, Mapping):
        raise TypeError(f"`labels` must be a dict of the blocks' names, not {labels!r:.60}.")
    found = {name: [str(label) for label in own] for name, own in labels.items()}
    for name, own in found.items():
        if blocks.get(name) != (len(own),):
            raise ValueError(
                f"`labels` has {len(own)} for {name!r}, which must then be a block of shape "
                f"({len(own)},). The blocks are {blocks}."
            )
    return found or None


def block_places(blocks: Blocks) -> Iterator[tuple[str, slice]]:
    start = 0
    for name, shape in blocks.items():
        yield name, slice(start, start := start + math.prod(shape))


def item_names(blocks: Blocks) -> list[str]:
    return [term for name, shape in blocks.items() for term in indexed(name, shape)]


def item_labels(blocks: Blocks, labels: Labels | None) -> list[str]:
    """For each parameter its label, such as "age", or else its name."""
    given = labels or {}
    return [x for name, shape in blocks.items() for x in given.get(name) or indexed(name, shape)]


def shown_names(blocks: Blocks, labels: Labels | None) -> list[str]:
    """For each parameter a name that has its label, such as "coef[age]". No two are the same."""
    names = item_names(blocks)
    for block, place in block_places(blocks):
        own = (labels or {}).get(block, [])
        counts = Counter(own)
        for j, label in enumerate(own, place.start):
            if counts[label] == 1:  # Digits are quoted, since they would pass for a position.
                names[j] = f"{block}[{repr(label) if label.isdigit() else label}]"
    return names


def columns_by_name(blocks: Blocks, labels: Labels | None, with_bare_labels: bool = True) -> Any:
    """From all that a block or a parameter may be called, to its columns in its own shape.

    A label that is repeated, or that is also a name, does not count.
    """
    names, found = item_names(blocks), dict[str, int | Array]()
    if labels and with_bare_labels:
        bare = item_labels(blocks, labels)
        counts = Counter(bare)
        found |= {label: j for j, label in enumerate(bare) if counts[label] == 1}
    unspaced = [name.replace(", ", ",") for name in names]
    for spelling in (unspaced, shown_names(blocks, labels), names):
        found |= {name: j for j, name in enumerate(spelling)}
    for name, place in block_places(blocks):
        found[name] = np.arange(place.start, place.stop).reshape(blocks[name])
    return found
