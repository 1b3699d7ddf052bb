"""The classes that a user's own moves derive from, and the `Model` that they are given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import Stored
from bootmix.mcmc._emcee.state import State

BLOBS_MISSING = (
    "log_prob_fn must return its blobs at every point, even where it is -inf, and a `State` that "
    "is given a `log_prob` must be given them too."
)


class Model(NamedTuple):
    """What `Move.propose` may use."""

    log_prob_fn: Any  # the density at one point
    compute_log_prob_fn: Callable[[Array], tuple[Array, Any]]  # the values and blobs of many
    map_fn: Callable[..., Any]
    random: Any  # a `RandomState`, seeded afresh for each step


class Move(Stored):
    """A subclass defines ``propose(model, state)``, which returns ``state, accepted``."""

    def tune(self, state: State, accepted: Array) -> None:
        """Called after each of this move's steps, in a run with ``tune=True``."""

    def update(
        self, old_state: State, new_state: State, accepted: Array, subset: Array | None = None
    ) -> State:
        """Copy the accepted walkers of `new_state` into `old_state`, and return that.

        `accepted` and `subset` are masks of all walkers. `new_state` holds only those of `subset`.
        """
        into = accepted if subset is None else accepted & subset
        taken = accepted if subset is None else accepted[subset]
        old_state.coords[into] = new_state.coords[taken]
        old_state.log_prob[into] = new_state.log_prob[taken]
        if new_state.blobs is not None:
            if old_state.blobs is None:
                raise ValueError(BLOBS_MISSING)
            old_state.blobs[into] = new_state.blobs[taken]
        return old_state


class RedBlueMove(Move):
    """A move in which sets of walkers take turns. A subclass defines `get_proposal`.

    Parameters
    ----------
    nsplits : int, default 2
        The number of sets.
    randomize_split : bool, default True
        Whether the walkers are dealt into sets afresh at each step.
    live_dangerously : bool, default False
        Whether to allow fewer walkers than twice the dimension.
    """

    def __init__(
        self, nsplits: int = 2, randomize_split: bool = True, live_dangerously: bool = False
    ) -> None:
        self.nsplits = int(nsplits)
        self.randomize_split, self.live_dangerously = randomize_split, live_dangerously

    def setup(self, coords: Array) -> None:
        """Called with all walkers at the start of each of this move's steps."""

    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
        """Proposals for the walkers `s`, given the other sets `c`, and log Hastings factors."""
        raise NotImplementedError("A subclass of RedBlueMove must define `get_proposal`.")

    def propose(self, model: Model, state: State) -> tuple[State, Array]:
        """Take one step. Returns the state, and which walkers moved."""
        nwalkers, ndim = state.coords.shape
        check_enough_walkers(self, nwalkers, ndim)
        self.setup(state.coords)
        labels, accepted = np.arange(nwalkers) % self.nsplits, np.zeros(nwalkers, bool)
        if self.randomize_split:
            model.random.shuffle(labels)
        masks = [labels == label for label in range(self.nsplits)]
        for moving in masks:
            others = [state.coords[mask] for mask in masks if mask is not moving]
            proposal = self.get_proposal(state.coords[moving], others, model.random)
            offered, accepted[moving] = _judge(model, state.log_prob[moving], *proposal)
            state = self.update(state, offered, accepted, moving)
        return state, accepted


class MHMove(Move):
    """A Metropolis-Hastings step for every walker, with a proposal of your own.

    Parameters
    ----------
    proposal_function : callable
        From ``(coords, random)`` to the proposals and, for each, the log of the density of the
        reverse proposal less that of the forward one.
    ndim : int, optional
        The only dimension for which it is valid.
    """

    def __init__(self, proposal_function: Any, ndim: int | None = None) -> None:
        self.get_proposal, self.ndim = proposal_function, ndim

    def propose(self, model: Model, state: State) -> tuple[State, Array]:
        """Take one step. Returns the state, and which walkers moved."""
        check_dimension(self, state.coords.shape[1])
        proposal = self.get_proposal(state.coords, model.random)
        offered, accepted = _judge(model, state.log_prob, *proposal)
        return self.update(state, offered, accepted), accepted


def _judge(model: Model, log_prob: Array, points: Array, log_factors: Any) -> tuple[State, Array]:
    """The state of the proposals, and which of them Metropolis and Hastings's rule accepts."""
    offered = State(points, *model.compute_log_prob_fn(points))
    # The log of a uniform is minus an exponential. In this form, two of -inf give no NaN.
    threshold = log_prob - model.random.standard_exponential(len(log_prob))
    return offered, offered.log_prob + np.ravel(log_factors) > threshold


def check_enough_walkers(move: RedBlueMove, nwalkers: int, ndim: int) -> None:
    if nwalkers < 2 * ndim and not move.live_dangerously:
        raise RuntimeError(
            "It is unadvisable to use a red-blue move with fewer walkers than twice the number "
            "of dimensions."
        )


def check_dimension(move: MHMove, ndim: int) -> None:
    if move.ndim not in (None, ndim):
        raise ValueError(f"Dimension mismatch in proposal: it has {move.ndim}, not {ndim}.")
