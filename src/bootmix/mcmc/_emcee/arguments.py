"""What an `EnsembleSampler` is given: its moves and its density."""

import math
from collections.abc import Iterable
from dataclasses import fields
from itertools import accumulate
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.kernels.ensemble import MOVE_DTYPE
from bootmix._core.storage import StoredPart
from bootmix.mcmc._driver.target import Target, picklable
from bootmix.mcmc.moves import _BY_NAME, StretchMove


def weighted_moves(moves: Any) -> list[tuple[Any, float]]:
    moves = StretchMove() if moves is None else moves
    listed = moves if isinstance(moves, Iterable) else [moves]
    entries = [entry if isinstance(entry, tuple | list) else (entry, 1) for entry in listed]
    pairs = [(_compiled_move(entry[0]), entry[1]) for entry in entries]
    weights = [weight for _, weight in pairs]
    if not (0 < sum(weights) < np.inf and min(weights) >= 0):
        raise ValueError("The weights of `moves` must be non-negative, and not all zero.")
    return pairs


def _compiled_move(move: Any) -> Any:
    """The move itself if it is bootmix's, or bootmix's version of one of emcee's."""
    module, name = type(move).__module__, type(move).__name__
    if type(move) is (ours := _BY_NAME.get(name)):
        return move
    if ours and module.startswith("emcee."):
        return ours(**{field.name: getattr(move, field.name) for field in fields(ours)})
    raise TypeError(
        f"{module}.{name} cannot run compiled. Use bootmix.mcmc.moves.{' or '.join(_BY_NAME)}, "
        "`metropolis_hastings`, or emcee itself."
    )


def move_table(moves: list[tuple[Any, float]], nwalkers: int, ndim: int) -> Array:
    """The kernel's `Move` struct for each move."""
    rows, totals = [], list(accumulate(float(weight) for _, weight in moves))
    for (move, _), total in zip(moves, totals, strict=True):
        if nwalkers < 2 * ndim and not move.live_dangerously:
            raise RuntimeError(
                "It is unadvisable to use a red-blue move with fewer walkers than twice the number "
                "of dimensions."
            )
        largest_set = math.ceil(nwalkers / max(int(move.nsplits), 1))
        if move.nsplits > nwalkers or nwalkers - largest_set < move._n_partners:
            raise ValueError(f"{move} has too few partners among {nwalkers} walkers.")
        row = move._settings(ndim) | {"cumulative_weight": total / totals[-1]}
        row |= {"nsplits": int(move.nsplits), "randomize_split": bool(move.randomize_split)}
        rows.append(tuple(row.get(name, 0) for name in MOVE_DTYPE.names))
    return np.array(rows, MOVE_DTYPE)


class LogProbability(StoredPart, kind="log probability"):
    """The user's function with its arguments, under emcee's names for them."""

    _stored = "f args kwargs names"

    def __init__(self, f: Any, args: Any, kwargs: Any, names: Any, ndim: int) -> None:
        self.f, self.args, self.kwargs = f, [] if args is None else list(args), kwargs or {}
        as_given = names is None or isinstance(names, dict)
        self.names = names if as_given else {name: j for j, name in enumerate(names)}
        if self.names is not None and set(np.hstack(list(self.names.values()))) != set(range(ndim)):
            raise ValueError(f"`parameter_names` must name each of {ndim} parameters, once.")

    def __call__(self, x: Array) -> Any:
        density = Target(self.f, self.args, False, self.kwargs)
        point: Any = {name: x[j] for name, j in self.names.items()} if self.names else x
        with density.turn():  # a pool may call this from several threads
            return density(point)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"f": picklable(self.f)}

    def density(self, vectorized: bool) -> Target:
        if self.names:
            return Target(self, (), False)
        return Target(self.f, self.args, vectorized, self.kwargs)


def refuse_arguments(retired: dict[str, Any]) -> None:
    if retired:
        raise TypeError(
            f"The arguments {list(retired)} are not supported. In place of emcee 2's, use `moves`, "
            "`pool`, `args`, `thin_by` or a `State`."
        )
