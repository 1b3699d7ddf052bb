"""`MarkovChain`."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array

from bootmix._core.arrays import Array
from bootmix._core.kernels.finite import simulate_path
from bootmix._core.seeds import draw_seed, scipy_seeding
from bootmix._core.storage import Stored
from bootmix._execution.batches import KernelPace, run_batches
from bootmix._validation.arrays import finite_array, numeric_array
from bootmix._validation.limits import require_memory
from bootmix._validation.settings import whole_number
from bootmix.mcmc._docstrings import with_shared_text


class MarkovChain(Stored):
    """A Markov chain on the states 0, ..., n - 1, given by its transition matrix.

    Parameters
    ----------
    P : array_like of shape (n, n)
        The chain goes from state i to state j with probability ``P[i, j]``. Each row must be
        non-negative and sum to 1.

    Attributes
    ----------
    P : ndarray of shape (n, n)
        The transition matrix, which is read-only.
    is_irreducible : bool
        Whether every state can reach every other.
    period : int
        The chain's period, which is 1 if it is aperiodic. With several closed classes, it is the
        least common multiple of their periods.
    is_ergodic : bool
        Whether the chain is irreducible and aperiodic.
    stationary_distributions : ndarray of shape (n_classes, n)
        A row for each closed class, in order of their first states. A closed class is a set of
        states that all reach each other and that the chain cannot leave.

    Examples
    --------
    >>> from bootmix.mcmc import MarkovChain
    >>> weather = MarkovChain([[0.9, 0.1], [0.3, 0.7]])
    >>> print(weather.is_ergodic, weather.stationary_distributions)
    True [[0.75 0.25]]
    """

    def __init__(self, P: Any) -> None:
        given = numeric_array(P, "`P`")
        self.P = finite_array(given, "`P`")
        if self.P.ndim != 2 or len(self.P) != self.P.shape[1] or not self.P.size:
            raise ValueError(f"`P` must be a square matrix, not shape {self.P.shape}.")
        tolerance = 1e-5 if given.dtype == np.float32 else 1e-8
        sound = (self.P >= 0).all(axis=1) & (np.abs(self.P.sum(axis=1) - 1) <= tolerance)
        if not sound.all():
            raise ValueError(
                f"Each row of `P` must be non-negative and sum to 1; row {sound.argmin()} is not."
            )
        self.P.flags.writeable = False

    def __repr__(self) -> str:
        return f"MarkovChain({len(self.P)} states)"

    @property
    def is_irreducible(self) -> bool:
        """Whether every state can reach every other."""
        return len(self._closed_classes[0]) == len(self.P)

    @cached_property
    def period(self) -> int:
        """The period; with several closed classes, the least common multiple of theirs."""
        periods = []
        for states in self._closed_classes:
            edges = csr_array(self.P[np.ix_(states, states)] > 0)
            depth = csgraph.shortest_path(edges, unweighted=True, indices=0).astype(int)
            start, end = edges.nonzero()
            periods.append(int(np.gcd.reduce(depth[start] + 1 - depth[end])))
        return math.lcm(*periods)

    @property
    def is_ergodic(self) -> bool:
        """Whether it is irreducible and aperiodic."""
        return self.is_irreducible and self.period == 1

    @cached_property
    def stationary_distributions(self) -> Array:
        """One row for each closed class, in order of their first states."""
        rows = np.zeros((len(self._closed_classes), len(self.P)))
        for row, states in zip(rows, self._closed_classes, strict=True):
            row[states] = _stationary(self.P[np.ix_(states, states)])
        rows.flags.writeable = False
        return rows

    @scipy_seeding
    @with_shared_text
    def simulate(self, n_steps: int, *, start: int = 0, rng: Any = None) -> Array:
        """Draw a path of the chain.

        Parameters
        ----------
        n_steps : int
            The length of the path, counting its first state.
        start : int, default 0
            The first state.
        {rng}

        Returns
        -------
        ndarray of int, of shape (n_steps,)
            The states in the order visited.

        Examples
        --------
        >>> from bootmix.mcmc import MarkovChain
        >>> path = MarkovChain([[0.9, 0.1], [0.3, 0.7]]).simulate(1_000_000, rng=0)
        >>> print((path == 0).mean().round(2))
        0.75
        """
        n_steps = whole_number(n_steps, 1, "`n_steps` must be a positive integer.")
        message = f"`start` must be a state from 0 to {len(self.P) - 1}."
        if whole_number(start, 0, message) >= len(self.P):
            raise ValueError(f"{message} Got {start}.")
        require_memory(8 * n_steps, f"`n_steps={n_steps:.6g}`")
        cumulative = self.P.cumsum(axis=1)
        cumulative /= cumulative[:, -1:].copy()
        path = np.empty(n_steps, np.int64)
        path[0] = start
        take_steps = partial(simulate_path, cumulative, draw_seed(rng), path)
        run_batches(take_steps, range(1, n_steps), KernelPace(3e-8))
        return path

    @cached_property
    def _closed_classes(self) -> list[Array]:
        edges = csr_array(self.P > 0)
        labels = csgraph.connected_components(edges, connection="strong")[1]
        start, end = (labels[states] for states in edges.nonzero())
        closed = np.setdiff1d(labels, start[start != end])
        classes = [np.flatnonzero(labels == label) for label in closed]
        return sorted(classes, key=lambda states: states[0])


def _stationary(P: Array) -> Array:
    """Grassmann, Taksar and Heyman (1985). It never subtracts, so tiny rates keep their digits."""
    for last in range(len(P) - 1, 0, -1):
        P[:last, last] /= P[last, :last].sum()
        P[:last, :last] += np.outer(P[:last, last], P[last, :last])
    weights = np.ones(len(P))
    for state in range(1, len(P)):
        weights[state] = weights[:state] @ P[:state, state]
        weights[: state + 1] /= weights[: state + 1].sum()  # or else they could overflow
    return weights
