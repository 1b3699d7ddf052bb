"""What an `EnsembleSampler` is given: its moves and its density."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix.mcmc._driver.target import Target, picklable
from bootmix.mcmc.moves import DEMove, StretchMove


def weighted_moves(moves: Any) -> list[tuple[Any, float]]:
    moves = StretchMove() if moves is None else moves
    listed = moves if isinstance(moves, Iterable) else [moves]
    pairs = [
        (_adopted(entry[0]), entry[1]) if isinstance(entry, tuple | list) else (_adopted(entry), 1)
        for entry in listed
    ]
    for move, _ in pairs:
        if type(move) not in (StretchMove, DEMove):
            raise TypeError(
                f"{type(move).__module__}.{type(move).__name__} cannot run compiled. Use "
                "bootmix.mcmc.moves.StretchMove or DEMove, `metropolis_hastings`, or emcee itself."
            )
    weights = [weight for _, weight in pairs]
    if not (0 < sum(weights) < np.inf and min(weights) >= 0):
        raise ValueError("The weights of `moves` must be non-negative, and not all zero.")
    return pairs


def _adopted(move: Any) -> Any:
    """Our twin of one of emcee's own moves, or else the move."""
    twin = {"StretchMove": StretchMove, "DEMove": DEMove}.get(type(move).__name__)
    if twin and type(move).__module__.startswith("emcee."):
        return twin(**{field.name: getattr(move, field.name) for field in fields(twin)})
    return move


def move_table(moves: list[tuple[Any, float]], nwalkers: int, ndim: int) -> Array:
    """A row for each move, as mcmc/ensemble.pyx reads it."""
    for move, _ in moves:
        if nwalkers < 2 * ndim and not move.live_dangerously:
            raise RuntimeError(
                "It is unadvisable to use a red-blue move with fewer walkers than twice the number "
                "of dimensions."
            )
        partners = nwalkers - -(-nwalkers // max(int(move.nsplits), 1))
        if move.nsplits > nwalkers or partners < 1 + isinstance(move, DEMove):
            raise ValueError(f"{move} has too few partners among {nwalkers} walkers.")
    cumulative = np.cumsum([weight for _, weight in moves], dtype=float)
    return np.array(
        [
            [c, *move._row(ndim)]
            for c, (move, _) in zip(cumulative / cumulative[-1], moves, strict=True)
        ]
    )


class LogProbability(StoredPart, kind="log probability"):
    """The user's function with its arguments, under emcee's names for them."""

    _stored = "f args kwargs names"

    def __init__(self, f: Any, args: Any, kwargs: Any, names: Any, ndim: int) -> None:
        self.f, self.args, self.kwargs = f, [] if args is None else list(args), kwargs or {}
        self.names = (
            names
            if names is None or isinstance(names, dict)
            else {n: j for j, n in enumerate(names)}
        )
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
        return (
            Target(self, (), False)
            if self.names
            else Target(self.f, self.args, vectorized, self.kwargs)
        )


def split_blobs(results: Any, dtype: Any) -> tuple[Array, Array | None]:
    """The log densities, and whatever else the function returned, in emcee's shapes."""
    rows = [tuple(result) if np.iterable(result) else (result,) for result in results]
    longer = [row for row in rows if len(row) > 1]
    try:
        log_prob = np.array([float(np.asarray(row[0]).item()) for row in rows])
    except (TypeError, ValueError, IndexError):
        raise ValueError("log_prob_fn should return scalar") from None
    if not longer:
        return log_prob, None
    if len(longer) < len(results):
        raise ValueError("log_prob_fn must return its blobs at every point, even where it is -inf.")
    rest = [row[1:] for row in rows]
    if dtype is None:
        try:
            dtype = np.array(rest).dtype
        except ValueError:
            dtype = object
        dtype = object if np.dtype(dtype).kind in "US" else dtype
    blobs = np.array(rest, dtype)
    return log_prob, blobs.reshape(len(blobs), *(n for n in blobs.shape[1:] if n != 1))


def refuse_arguments(retired: dict[str, Any]) -> None:
    if retired:
        raise TypeError(
            f"The arguments {list(retired)} are not supported. In place of emcee 2's, use `moves`, "
            "`pool`, `args`, `thin_by` or a `State`."
        )
