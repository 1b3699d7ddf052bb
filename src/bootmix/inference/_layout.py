"""The names and shapes of a fit's parameters, and what they give its result."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix._graph.functions.constraints import Box, Simplex
from bootmix._graph.functions.parameters import Blocks, Parameters, named_point
from bootmix._validation.arrays import numeric_array
from bootmix._validation.limits import require_memory


class Layout(StoredPart, kind="layout"):
    """`kinds` says which blocks are "simplex" or "ordered"."""

    _stored = "blocks is_named kinds"

    def __init__(self, blocks: Blocks, is_named: bool, kinds: dict[str, str]) -> None:
        self.blocks, self.is_named, self.kinds = blocks, is_named, kinds

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.blocks, self.is_named)

    def rows(self, kind: str) -> list[Array]:
        """For each block of this kind, the positions of its items, with a row for each vector."""
        positions, places = np.arange(self.parameters.size), self.parameters.places
        names = [name for name in self.blocks if self.kinds.get(name) == kind]
        return [positions[places[name]].reshape(-1, self.blocks[name][-1]) for name in names]

    def labels(self, positions: Iterable[int]) -> list[Any]:
        """How a message lists these items."""
        names = self.parameters.names
        return [names[i] if self.is_named else int(i) for i in positions]

    def shown(self, x: Array) -> Any:
        """How a message gives this point, in the form of a start."""
        blocks = {name: block.tolist() for name, block in self.parameters.split(x).items()}
        return blocks if self.is_named else x.tolist()

    def positions(self, chosen: Any) -> list[int]:
        """Of the items that the user has chosen by position, by name or by their block's name."""
        everything = range(self.parameters.size)
        if chosen is None:
            return list(everything)
        known = {name: [i] for i, name in enumerate(self.parameters.names)}
        known |= {name: list(everything[at]) for name, at in self.parameters.places.items()}
        found = []
        for one in chosen if np.iterable(chosen) and not isinstance(chosen, str) else [chosen]:
            if isinstance(one, bool) or not isinstance(one, str | Integral):
                raise TypeError(f"`parameters` must hold names or positions, not {one!r:.60}.")
            if isinstance(one, str) and one in known:
                found += known[one]
            elif not isinstance(one, str) and -len(everything) <= int(one) < len(everything):
                found.append(everything[int(one)])
            else:
                raise ValueError(
                    f"`parameters` has {one!r}, but the fit has {len(everything)} parameters, in "
                    f"the blocks {self.blocks}."
                )
        return found


def vector_layout(name: str, size: int) -> Layout:
    return Layout({name: (size,)}, False, {})


def check_start(x0: Any, noun: str, bounds: Any) -> tuple[Layout, Array, Array, Array]:
    """The layout, the start as a vector, and each item's lower and upper bound."""
    if isinstance(x0, Mapping):
        blocks, start = named_point(x0, noun)
    else:
        start = numeric_array(x0, f"`{noun}`").astype(np.float64)
        if start.ndim > 1 or not start.size or not np.isfinite(start).all():
            raise ValueError(
                f"`{noun}` must be a finite number, a vector of them that is not empty, or a dict."
            )
        blocks, start = {noun.removesuffix("0"): (start.size,)}, start.ravel()
    require_memory(256 * len(start) ** 2, f"The Hessian of {len(start)} parameters in `{noun}`")
    parameters = Parameters(blocks, isinstance(x0, Mapping), bounds)
    parameters.require_valid(start, noun, may_touch=True)
    (low, high), kinds = np.repeat([[-np.inf], [np.inf]], len(start), axis=1), {}
    for name, constraint in parameters.constraints.items():
        place = parameters.places[name]
        if isinstance(constraint, Box):
            low[place], high[place] = constraint.low, constraint.high
        else:
            kinds[name] = constraint.declared
        if isinstance(constraint, Simplex):
            rows = start[place].reshape(-1, constraint.size)
            low[place], high[place], start[place] = 0, 1, (rows.T / rows.sum(axis=1)).T.ravel()
    return Layout(blocks, parameters.is_named, kinds), start, low, high


def check_arguments(args: Any, kwargs: Any) -> tuple[tuple[Any, ...], Any]:
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"`kwargs` must be a dict, not {kwargs!r:.60}.")
    return tuple(args) if isinstance(args, tuple | list) else (args,), dict(kwargs or {})


class NamedResult:
    """The base of a result whose vectors have an item for each parameter."""

    def _named(self) -> tuple[Layout, Array]:
        """The layout, and the point that was found."""
        raise NotImplementedError

    def _columns(self) -> dict[str, Array]:
        raise NotImplementedError

    @property
    def names(self) -> list[str]:
        """The name of each parameter, in the order of the result's vectors.

        Returns
        -------
        list of str
            An item of an array is named with its index, such as "beta[2]".

        Examples
        --------
        >>> from bootmix.inference import laplace_approximation
        >>> start = {"a": 1, "b": [1, 1]}
        >>> laplace_approximation(lambda a, b: -a**2 - b @ b, start).names
        ['a', 'b[0]', 'b[1]']
        """
        return self._named()[0].parameters.names

    def __getitem__(self, name: str) -> Any:
        layout, x = self._named()
        if name not in self:
            raise KeyError(f"This fit has the blocks {list(layout.blocks)}, not {name!r}.")
        return (
            layout.parameters.split(x)[name] if name in layout.blocks else x[self.names.index(name)]
        )

    def __contains__(self, name: str) -> bool:
        return name in self._named()[0].blocks or name in self.names

    def to_frame(self) -> Any:
        """Convert the table that the result prints to a pandas DataFrame.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter, indexed by `names`.

        Examples
        --------
        >>> from bootmix.inference import laplace_approximation
        >>> result = laplace_approximation(lambda mu: -((mu - 3) ** 2) / 8, {"mu": 0})
        >>> print(result.to_frame().round(2))
            mode   sd
        mu   3.0  2.0
        """
        return import_module("pandas").DataFrame(self._columns(), index=self.names)
