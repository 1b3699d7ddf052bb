"""The classes that a user's own moves derive from, and the `Model` that they are given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import Stored
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._emcee.state import State

BLOBS_MISSING = (
    "If log_prob_fn returns an array of terms, sum them: only the first counts as the log density, "
    "and the rest are taken for blobs. If you do want blobs, log_prob_fn must return its blobs at "
    "every point, even where it is -inf, and a `State` that is given a `log_prob` must be given "
    "them too."
)


class Model(NamedTuple):
    """What `Move.propose` may use."""

    log_prob_fn: Any  # the density at one point
    compute_log_prob_fn: Callable[[Array], tuple[Array, Any]]  # the values and blobs of many
    map_fn: Callable[..., Any]
    random: Any  # a `RandomState`, seeded afresh for each step


@with_shared_text
class Move(Stored):
    """The base class of all moves.

    A subclass defines ``propose(model, state)``, which takes one step and returns the new `State`
    and a boolean array of the walkers that moved. ``model.compute_log_prob_fn(coords)`` gives the
    log densities and blobs of many points, and ``model.random`` is the `np.random.RandomState` to
    draw from. Most moves are simpler to write with `RedBlueMove` or `MHMove`.

    Examples
    --------
    This move mirrors every walker, which is valid for a symmetric density:

    {example_sampler}
    >>> class Mirror(emcee.moves.Move):
    ...     def propose(self, model, state):
    ...         return emcee.State(-state.coords, state.log_prob), np.ones(len(state.coords), bool)
    >>> sampler = emcee.EnsembleSampler(16, 2, log_prob, moves=Mirror(), rng=0)
    >>> np.array_equal(sampler.run_mcmc(start, 1).coords, -start)
    True
    """

    @with_shared_text
    def tune(self, state: State, accepted: Array) -> None:
        """Adjust the move after one of its steps. It does nothing unless a subclass overrides it.

        A sampler calls it only in a run with ``tune=True``.

        Parameters
        ----------
        {save_step}

        Examples
        --------
        {example_sampler}
        >>> class Cautious(emcee.moves.StretchMove):
        ...     def tune(self, state, accepted):
        ...         if accepted.mean() < 0.2:
        ...             self.a = 1 + 0.9 * (self.a - 1)
        >>> move = Cautious(a=100)
        >>> sampler = emcee.EnsembleSampler(16, 2, log_prob, moves=move, rng=0)
        >>> state = sampler.run_mcmc(start, 50, tune=True)
        >>> move.a < 100
        True
        """

    def update(
        self, old_state: State, new_state: State, accepted: Array, subset: Array | None = None
    ) -> State:
        """Copy the accepted proposals into the ensemble's state.

        Parameters
        ----------
        old_state : State
            All the walkers. It is changed in place.
        new_state : State
            The proposals for the walkers of `subset`, with their log densities and any blobs.
        accepted : ndarray of bool, of shape (nwalkers,)
            Which walkers take their proposals.
        subset : ndarray of bool, of shape (nwalkers,), optional
            Which walkers have proposals. By default all do.

        Returns
        -------
        State
            `old_state`, after the change.

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.mcmc import State, moves
        >>> old, new = State(np.zeros((3, 1)), np.zeros(3)), State(np.ones((3, 1)), -np.ones(3))
        >>> moves.Move().update(old, new, np.array([True, False, True])).coords.ravel()
        array([1., 0., 1.])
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


@with_shared_text
class RedBlueMove(Move):
    """The base class of moves in which sets of walkers take turns.

    Each set's proposals may depend on the other sets, which stand still meanwhile. A subclass
    defines `get_proposal`.

    Parameters
    ----------
    {nsplits}
    {split_options}

    Attributes
    ----------
    nsplits, randomize_split, live_dangerously : object
        The arguments, which may be changed between steps.

    Examples
    --------
    {example_sampler}
    >>> class Jitter(emcee.moves.RedBlueMove):
    ...     def get_proposal(self, s, c, random):
    ...         return s + np.concatenate(c).std(axis=0) * random.randn(*s.shape), np.zeros(len(s))
    >>> sampler = emcee.EnsembleSampler(16, 2, log_prob, moves=Jitter(), rng=0)
    >>> sampler.run_mcmc(start, 50).coords.shape
    (16, 2)
    """

    def __init__(
        self, nsplits: int = 2, randomize_split: bool = True, live_dangerously: bool = False
    ) -> None:
        self.nsplits = int(nsplits)
        self.randomize_split, self.live_dangerously = randomize_split, live_dangerously

    @with_shared_text
    def setup(self, coords: Array) -> None:
        """Prepare for a step. `propose` calls this first, and a subclass may override it.

        Parameters
        ----------
        coords : ndarray of shape (nwalkers, ndim)
            The positions of all the walkers.

        Examples
        --------
        {example_sampler}
        >>> class Counting(emcee.moves.StretchMove):
        ...     n_steps = 0
        ...     def setup(self, coords):
        ...         self.n_steps += 1
        >>> move = Counting()
        >>> state = emcee.EnsembleSampler(16, 2, log_prob, moves=move, rng=0).run_mcmc(start, 50)
        >>> move.n_steps
        50
        """

    @with_shared_text
    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
        """Propose new positions for one set of walkers. A subclass must define this.

        {get_proposal}

        Examples
        --------
        {example_walkers}
        >>> class Jitter(moves.RedBlueMove):
        ...     def get_proposal(self, s, c, random):
        ...         return s + random.randn(*s.shape), np.zeros(len(s))
        >>> proposals, log_factors = Jitter().get_proposal(moving, [others], random)
        >>> proposals.shape, log_factors.shape
        ((8, 2), (8,))
        """
        raise NotImplementedError("A subclass of RedBlueMove must define `get_proposal`.")

    @with_shared_text
    def propose(self, model: Model, state: State) -> tuple[State, Array]:
        """Take one step, in which each set of walkers makes its proposals in turn.

        {propose}

        Examples
        --------
        {example_model}
        >>> state, accepted = moves.StretchMove().propose(model, state)
        >>> state.coords.shape, accepted.shape
        ((8, 2), (8,))
        """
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


@with_shared_text
class MHMove(Move):
    """A Metropolis-Hastings step for every walker, with a proposal of your own.

    Parameters
    ----------
    proposal_function : callable
        ``proposal_function(coords, random)`` is given all the positions and a
        `np.random.RandomState`. It returns the proposals and, for each, the log density of
        proposing the reverse move minus that of the forward one, which is 0 for a symmetric
        proposal.
    ndim : int, optional
        The number of parameters for which the proposal is valid. Any other then raises an error.

    Attributes
    ----------
    get_proposal : callable
        The `proposal_function`.
    ndim : int or None
        The argument of that name.

    Examples
    --------
    {example_sampler}
    >>> def uniform_step(coords, random):
    ...     return coords + random.uniform(-1, 1, coords.shape), np.zeros(len(coords))
    >>> move = emcee.moves.MHMove(uniform_step)
    >>> emcee.EnsembleSampler(16, 2, log_prob, moves=move, rng=0).run_mcmc(start, 50).coords.shape
    (16, 2)
    """

    def __init__(self, proposal_function: Any, ndim: int | None = None) -> None:
        self.get_proposal, self.ndim = proposal_function, ndim

    @with_shared_text
    def propose(self, model: Model, state: State) -> tuple[State, Array]:
        """Take one step, in which all the walkers make their proposals at once.

        {propose}

        Examples
        --------
        {example_model}
        >>> state, accepted = moves.GaussianMove(0.5).propose(model, state)
        >>> state.coords.shape, accepted.shape
        ((8, 2), (8,))
        """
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
            "It is unadvisable to use a red-blue move with fewer walkers than twice the number of "
            f"dimensions. Raise `nwalkers` from {nwalkers} to at least {2 * ndim}, or give the "
            "move `live_dangerously=True`."
        )


def check_dimension(move: MHMove, ndim: int) -> None:
    if move.ndim not in (None, ndim):
        raise ValueError(
            f"Dimension mismatch in proposal: the move is for {move.ndim} parameters, but the "
            f"sampler has {ndim}. Give the move a `cov` or an `ndim` to match."
        )
