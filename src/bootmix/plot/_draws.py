"""The draws of a trace or an ensemble, and the parameters that a user picks among them."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._validation.settings import whole_number
from bootmix.mcmc._traces.names import columns_by_name, shown_names
from bootmix.plot._axes import position, require


class Draws:
    """`values` is (chain, draw, parameter). `columns` has those of each name, block and label."""

    names: list[str]

    def __init__(self, chains: Any, discard: int) -> None:
        stats: dict[str, Array] = {}
        if hasattr(chains, "get_chain"):
            values = chains.get_chain().swapaxes(0, 1)
            self._name({"x": values.shape[2:]}, None)
            self._name_as_emcee(getattr(chains, "parameter_names", None) or {})
        else:
            require(chains, "blocks", "a Trace or an EnsembleSampler")
            values, stats = chains.draws, getattr(chains, "sample_stats", None) or {}
            self._name(chains.blocks, labels := getattr(chains, "labels", None))
            self.names = self.names if labels else list(chains.names)
        discard = whole_number(discard, 0, "`discard` must be a non-negative integer.")
        if discard >= values.shape[1]:
            raise ValueError(
                f"`discard={discard}` leaves none of the {values.shape[1]} draws. Lower `discard`, "
                "or run the chains for longer."
            )
        self.values: Array = values[:, discard:]
        self.diverging = np.asarray(stats.get("diverging", np.zeros(values.shape[:2])), bool)
        self.diverging = self.diverging[:, discard:]

    def _name(self, blocks: Any, labels: Any) -> None:
        self.names = shown_names(blocks, labels)
        self.columns = columns_by_name(blocks, labels)
        self.blocks = [np.ravel(self.columns[name]) for name in blocks]

    def _name_as_emcee(self, given: dict[str, Any]) -> None:
        """Each name has an index, a list of them or a slice."""
        places = {str(name): np.arange(len(self.names))[where] for name, where in given.items()}
        for name, own in places.items():
            for k, j in enumerate(np.ravel(own)):
                self.names[j] = f"{name}[{k}]" if own.ndim else name
                self.columns[self.names[j]] = j
        self.columns |= places
        self.blocks = [np.ravel(own) for own in places.values()] or self.blocks

    def columns_of(self, choice: Any, argument: str) -> Array:
        """Those of a number, a name, a block or a label, in its own shape."""
        if isinstance(choice, str) and choice in self.columns:
            return np.asarray(self.columns[choice])
        return np.asarray(position(choice, self.names, argument))

    def chosen(self, choices: Any, argument: str, most: int) -> list[int]:
        """The columns of one such choice or of a list of them, each once."""
        found = [self.columns_of(one, argument) for one in as_list(choices)]
        columns = list(dict.fromkeys(int(j) for own in found for j in own.flat))
        if not 0 < len(columns) <= most:
            raise ValueError(
                f"`{argument}` must pick from 1 to {most} parameters, which is all that there is "
                f"room for, but picks {len(columns)}. Pass a list of names or numbers."
            )
        return columns


def is_single(choice: Any) -> bool:
    return isinstance(choice, str | Integral) or not isinstance(choice, Iterable)


def as_list(choices: Any) -> list[Any]:
    return [choices] if is_single(choices) else list(choices)
