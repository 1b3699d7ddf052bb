"""From a sampler's weighted moves to the kernel's table of them."""

import math
from collections.abc import Iterable
from dataclasses import fields
from itertools import accumulate
from typing import Any

import numpy as np

from bootmix._core.kernels.ensemble import MOVE_DTYPE, Workspace
from bootmix._core.kernels.enums import MoveKind
from bootmix.mcmc._emcee.moves.bases import RedBlueMove, check_enough_walkers
from bootmix.mcmc._emcee.moves.builtin import (
    DEMove,
    DESnookerMove,
    KDEMove,
    Settings,
    StretchMove,
    WalkMove,
)
from bootmix.mcmc._emcee.moves.gaussian import GaussianMove

BUILT_IN: dict[str, Any] = {
    move.__name__: move
    for move in (StretchMove, DEMove, DESnookerMove, WalkMove, KDEMove, GaussianMove)
}
METHODS = frozenset({"propose", "get_proposal", "setup", "update", "tune"})


def weighted_moves(moves: Any) -> list[tuple[Any, float]]:
    moves = StretchMove() if moves is None else moves
    listed = moves if isinstance(moves, Iterable) else [moves]
    entries = [entry if isinstance(entry, tuple | list) else (entry, 1) for entry in listed]
    pairs = [(move, float(weight)) for move, weight in entries]
    for move, _ in pairs:
        if isinstance(move, type) or not hasattr(move, "propose"):
            raise TypeError(f"`moves` must hold objects such as StretchMove(), not {move!r:.60}.")
    weights = [weight for _, weight in pairs]
    if not (0 < sum(weights) < np.inf and min(weights) >= 0):
        raise ValueError("The weights of `moves` must be non-negative, and not all zero.")
    return pairs


class MoveTable:
    """The moves of a run. `in_python` sends even the built-in ones through their `propose`."""

    def __init__(self, moves: Any, nwalkers: int, ndim: int, in_python: bool) -> None:
        pairs = [(move, weight) for move, weight in weighted_moves(moves) if weight]
        self.moves: list[Any] = []
        self.watched: list[Iterable[Any]] = []  # live views of what the table was made from
        self.python_moves: list[str] = []
        self.keeps_to_span = True  # whether all proposals are combinations of the walkers
        self.seconds = 0.0  # a guess at the proposals of one step
        rows, roots = [], np.empty(0)
        totals = list(accumulate(weight for _, weight in pairs))
        for (given, _), total in zip(pairs, totals, strict=True):
            move = _built_in(given)
            row = move and _settings(move, nwalkers, ndim)
            self.moves.append(move or given)
            self.keeps_to_span &= isinstance(move, RedBlueMove)
            if row and not in_python:
                own = vars(given)
                self.watched += [own.values()]
                self.watched += [vars(own["get_proposal"]).values()] if METHODS & own.keys() else []
            else:
                row = {"kind": MoveKind.PYTHON_MOVE}
                self.python_moves.append(type(given).__name__)
            self.seconds = max(self.seconds, _seconds(row["kind"], nwalkers, ndim))
            row |= {"cumulative_weight": total / totals[-1], "root": len(roots)}
            roots = np.append(roots, row["roots"]) if "roots" in row else roots
            rows.append(tuple(row.get(name, 0) for name in MOVE_DTYPE.names))
        self.description = rows, roots, self.python_moves
        self.workspace = Workspace(np.array(rows, MOVE_DTYPE), roots, nwalkers, ndim)


def _built_in(move: Any) -> Any:
    """The move if it is exactly one of ours, our version if it is one of emcee's, or else None."""
    if (ours := BUILT_IN.get(type(move).__name__)) is None:
        return None
    replaced = METHODS & vars(move).keys()
    if type(move) is ours:
        return None if replaced else move
    if not type(move).__module__.startswith("emcee.moves."):
        return None
    if ours is GaussianMove:
        return _gaussian_of(move.get_proposal) if replaced == {"get_proposal"} else None
    return None if replaced else ours(*(getattr(move, field.name) for field in fields(ours)))


def _gaussian_of(proposal: Any) -> GaussianMove | None:
    """emcee holds the arguments in its proposal: `scale` is a covariance only if it is a matrix."""
    if not {"scale", "mode", "_log_factor"} <= getattr(proposal, "__dict__", {}).keys():
        return None
    cov = proposal.scale if np.ndim(proposal.scale) == 2 else np.square(proposal.scale)
    return GaussianMove(cov, proposal.mode, math.exp(proposal._log_factor or 0))


def _settings(move: Any, nwalkers: int, ndim: int) -> Settings | None:
    if not isinstance(move, RedBlueMove):
        return move._settings(ndim) | {"nsplits": 1}
    check_enough_walkers(move, nwalkers, ndim)
    if (row := move._settings(ndim)) is None:  # type: ignore[attr-defined]
        return None
    nsplits = int(move.nsplits)
    if nsplits > nwalkers or nwalkers - math.ceil(nwalkers / max(nsplits, 1)) < row["n_partners"]:
        raise ValueError(
            f"{move} has too few partners among {nwalkers} walkers. Each walker needs "
            f"{row['n_partners']} outside its own set, and `nsplits` must be from 2 to `nwalkers`. "
            "Raise `nwalkers`, or change the move's settings."
        )
    return row | {"nsplits": nsplits, "randomize_split": bool(move.randomize_split)}


def _seconds(kind: int, nwalkers: int, ndim: int) -> float:
    if kind == MoveKind.PYTHON_MOVE:
        return 1e-2
    every_pair = kind in (MoveKind.WALK, MoveKind.KERNEL_DENSITY)
    terms = nwalkers if every_pair else ndim if kind == MoveKind.CORRELATED_GAUSSIAN else 1
    return 1e-9 * nwalkers * terms * (ndim + 10)
