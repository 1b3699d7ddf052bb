"""The moves of the kernel in which sets of walkers take turns.

`_settings` gives a move's own fields of the struct `Move` in pyx/mcmc/moves.pxd, or None if it must
run from Python. `get_proposal` is the same proposal in NumPy, for subclasses and for long doubles.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import MoveKind
from bootmix._validation.settings import whole_number
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._emcee.moves.bases import RedBlueMove

Settings = dict[str, Any]


def _distinct(c: list[Array], count: int, size: int, random: Any) -> Array:
    """`count` different partners for each of `size` walkers, as (count, size, parameter)."""
    partners = np.concatenate(c)
    if count > 3:
        return partners[random.rand(size, len(partners)).argsort(axis=1)[:, :count].T]
    picks = (random.rand(count, size) * (len(partners) - np.arange(count))[:, None]).astype(int)
    for later in range(count - 1, 0, -1):  # each pick steps over the ones before it
        picks[later:] += picks[later:] >= picks[later - 1]
    return partners[picks]


@dataclass
@with_shared_text
class StretchMove(RedBlueMove):
    """The default move, which takes a walker along the line through another.

    This is the stretch move of Goodman and Weare (2010).

    Parameters
    ----------
    a : float, default 2.0
        The distance between the two walkers is multiplied by a random factor between ``1 / a`` and
        `a`. A greater value makes bolder proposals, of which fewer are accepted.
    {nsplits}
    {split_options}

    Attributes
    ----------
    a, nsplits, randomize_split, live_dangerously : object
        The arguments, which may be changed between steps.

    Examples
    --------
    {example_sampler}
    >>> move = emcee.moves.StretchMove(a=3)
    >>> sampler = emcee.EnsembleSampler(16, 2, log_prob, moves=move, rng=0)
    >>> state = sampler.run_mcmc(start, 3000)
    >>> print(sampler.get_chain(discard=100).std().round(1))
    1.0
    """

    a: float = 2.0
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    __hash__ = RedBlueMove.__hash__

    @with_shared_text
    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
        """Propose to stretch or shrink each walker's distance from one in the other sets.

        {get_proposal}

        Examples
        --------
        {example_walkers}
        >>> move = moves.StretchMove()
        >>> proposals, log_factors = move.get_proposal(moving, [others], random)
        >>> proposals.shape, log_factors.shape
        ((8, 2), (8,))
        """
        (other,) = _distinct(c, 1, len(s), random)
        z = (1 + (self.a - 1) * random.rand(len(s))) ** 2 / self.a
        return other + z[:, None] * (s - other), (s.shape[1] - 1) * np.log(z)

    def _settings(self, ndim: int) -> Settings:
        if not 0 < self.a < math.inf or self.a == 1:
            raise ValueError(f"StretchMove needs `a` above 1, not {self.a}.")
        return {"kind": MoveKind.STRETCH, "a": self.a, "n_partners": 1}


@dataclass
@with_shared_text
class DEMove(RedBlueMove):
    """The differential evolution move, which adds a multiple of the gap between two walkers.

    Parameters
    ----------
    sigma : float, default 1e-5
        The multiplier is ``gamma0 * (1 + sigma * z)``, where z is a standard normal draw.
    gamma0 : float, optional
        The mean of the multiplier, by default ``2.38 / sqrt(2 * ndim)``.
    {nsplits}
    {split_options}

    Attributes
    ----------
    sigma, gamma0, nsplits, randomize_split, live_dangerously : object
        The arguments, which may be changed between steps.

    Examples
    --------
    {example_sampler}
    >>> move = emcee.moves.DEMove()
    >>> sampler = emcee.EnsembleSampler(16, 2, log_prob, moves=move, rng=0)
    >>> state = sampler.run_mcmc(start, 3000)
    >>> print(sampler.get_chain(discard=100).std().round(1))
    1.0
    """

    sigma: float = 1e-5
    gamma0: float | None = None
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    __hash__ = RedBlueMove.__hash__

    @with_shared_text
    def setup(self, coords: Array) -> None:
        """Work out the multiplier of the gap. `propose` calls this at the start of each step.

        Parameters
        ----------
        coords : ndarray of shape (nwalkers, ndim)
            The positions of all the walkers, of which only the number of parameters matters.

        Examples
        --------
        {example_walkers}
        >>> move = moves.DEMove()
        >>> move.setup(moving)
        >>> move.g0
        1.19
        """
        self.g0 = self._settings(coords.shape[1])["gamma0"]

    @with_shared_text
    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
        """Propose to shift each walker by a multiple of the gap between two in the other sets.

        {get_proposal}

        Examples
        --------
        {example_walkers}
        >>> move = moves.DEMove()
        >>> move.setup(moving)
        >>> proposals, log_factors = move.get_proposal(moving, [others], random)
        >>> proposals.shape, log_factors.shape
        ((8, 2), (8,))
        """
        one, two = _distinct(c, 2, len(s), random)
        gamma = self.g0 * (1 + self.sigma * random.randn(len(s), 1))
        return s + gamma * (one - two), np.zeros(len(s))

    def _settings(self, ndim: int) -> Settings:
        gamma0 = 2.38 / math.sqrt(2 * ndim) if self.gamma0 is None else self.gamma0
        if not math.isfinite(gamma0 + self.sigma):
            raise ValueError(
                f"DEMove needs a finite `sigma` and `gamma0`, not {self.sigma} and {gamma0}."
            )
        kind = MoveKind.DIFFERENTIAL_EVOLUTION
        return {"kind": kind, "gamma0": gamma0, "sigma": self.sigma, "n_partners": 2}


@dataclass
@with_shared_text
class DESnookerMove(RedBlueMove):
    """The snooker move of ter Braak and Vrugt (2008), a form of differential evolution.

    A walker moves along the line through a second one. The step is a multiple of the gap between
    two more, projected on that line.

    Parameters
    ----------
    gammas : float, default 1.7
        The multiplier of the projected gap.
    nsplits : int, default 4
        It is ignored: as in emcee, the walkers are always divided into 4 sets.
    {split_options}

    Attributes
    ----------
    gammas, nsplits, randomize_split, live_dangerously : object
        The arguments, which may be changed between steps.

    Examples
    --------
    {example_sampler}
    >>> move = emcee.moves.DESnookerMove()
    >>> sampler = emcee.EnsembleSampler(16, 2, log_prob, moves=move, rng=0)
    >>> state = sampler.run_mcmc(start, 3000)
    >>> print(sampler.get_chain(discard=100).std().round(1))
    1.0
    """

    gammas: float = 1.7
    nsplits: int = 4
    randomize_split: bool = True
    live_dangerously: bool = False

    __hash__ = RedBlueMove.__hash__

    def __post_init__(self) -> None:
        self.nsplits = 4

    @with_shared_text
    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
        """Propose a snooker step for each walker, using three from the other sets.

        {get_proposal}

        Examples
        --------
        {example_walkers}
        >>> move = moves.DESnookerMove()
        >>> proposals, log_factors = move.get_proposal(moving, [others], random)
        >>> proposals.shape, log_factors.shape
        ((8, 2), (8,))
        """
        anchor, one, two = _distinct(c, 3, len(s), random)
        line = s - anchor
        squares = np.sum(line * line, axis=1)
        along = self.gammas * np.sum(line * (one - two), axis=1) / np.where(squares, squares, 1)
        return s + along[:, None] * line, (s.shape[1] - 1) * np.log(np.abs(1 + along))

    def _settings(self, ndim: int) -> Settings:
        if not math.isfinite(self.gammas):
            raise ValueError(f"DESnookerMove needs a finite `gammas`, not {self.gammas}.")
        return {"kind": MoveKind.SNOOKER, "gamma0": self.gammas, "n_partners": 3}


@dataclass
@with_shared_text
class WalkMove(RedBlueMove):
    """A move that takes a normal step with the covariance of some other walkers.

    This is the walk move of Goodman and Weare (2010).

    Parameters
    ----------
    s : int, optional
        The number of other walkers to use, which is at least 2. By default it is all of those in
        the other sets.
    {nsplits}
    {split_options}

    Attributes
    ----------
    s, nsplits, randomize_split, live_dangerously : object
        The arguments, which may be changed between steps.

    Examples
    --------
    {example_sampler}
    >>> move = emcee.moves.WalkMove(s=4)
    >>> sampler = emcee.EnsembleSampler(16, 2, log_prob, moves=move, rng=0)
    >>> state = sampler.run_mcmc(start, 3000)
    >>> print(sampler.get_chain(discard=100).std().round(1))
    1.0
    """

    s: int | None = None
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    __hash__ = RedBlueMove.__hash__

    @with_shared_text
    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
        """Propose a normal step for each walker, shaped like the walkers of the other sets.

        {get_proposal}

        Examples
        --------
        {example_walkers}
        >>> move = moves.WalkMove()
        >>> proposals, log_factors = move.get_proposal(moving, [others], random)
        >>> proposals.shape, log_factors.shape
        ((8, 2), (8,))
        """
        helpers = _distinct(c, self.s, len(s), random) if self.s else np.concatenate(c)[:, None]
        z = random.randn(len(helpers), len(s)) / math.sqrt(len(helpers) - 1)
        return s + np.einsum("ki,kij->ij", z, helpers - helpers.mean(axis=0)), np.zeros(len(s))

    def _settings(self, ndim: int) -> Settings:
        s = 0 if self.s is None else whole_number(self.s, 2, "WalkMove needs `s` of 2 or more.")
        return {"kind": MoveKind.WALK, "n_helpers": s, "n_partners": max(s, 2)}


@dataclass
@with_shared_text
class KDEMove(RedBlueMove):
    """A move that draws from a Gaussian kernel density estimate of the other walkers.

    It needs many walkers to make a good estimate.

    Parameters
    ----------
    bw_method : {"scott", "silverman"}, float or callable, optional
        The rule for the bandwidth, by default "scott". A number is the kernel's width as a multiple
        of the walkers' spread. A callable is given the `scipy.stats.gaussian_kde` and returns that
        number; the move then runs from Python, which is slower.
    {nsplits}
    {split_options}

    Attributes
    ----------
    bw_method, nsplits, randomize_split, live_dangerously : object
        The arguments, which may be changed between steps.

    Examples
    --------
    {example_sampler}
    >>> move = emcee.moves.KDEMove()
    >>> sampler = emcee.EnsembleSampler(16, 2, log_prob, moves=move, rng=0)
    >>> state = sampler.run_mcmc(start, 3000)
    >>> print(sampler.get_chain(discard=100).std().round(1))
    1.0
    """

    bw_method: Any = None
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    __hash__ = RedBlueMove.__hash__

    @with_shared_text
    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
        """Propose points from a kernel density estimate of the other sets.

        {get_proposal}

        Examples
        --------
        {example_walkers}
        >>> move = moves.KDEMove()
        >>> proposals, log_factors = move.get_proposal(moving, [others], random)
        >>> proposals.shape, log_factors.shape
        ((8, 2), (8,))
        """
        from scipy.stats import gaussian_kde

        estimate = gaussian_kde(np.concatenate(c).T, self.bw_method)
        points = estimate.resample(len(s), random).T
        back, forward = estimate.logpdf(np.concatenate([s, points]).T).reshape(2, -1)
        return points, back - forward

    def _settings(self, ndim: int) -> Settings | None:
        if callable(method := self.bw_method):  # it is given SciPy's estimate
            return None
        power = -1 / (ndim + 4)
        if method is None or method in ("scott", "silverman"):
            bandwidth = ((ndim + 2) / 4) ** power if method == "silverman" else 1
        elif not isinstance(method, str) and 0 < method < math.inf:
            bandwidth, power = method, 0
        else:
            raise ValueError(
                f"`bw_method` must be 'scott', 'silverman', a positive number or a callable, not "
                f"{method!r}."
            )
        kind = MoveKind.KERNEL_DENSITY
        return {"kind": kind, "bandwidth": bandwidth, "power": power, "n_partners": ndim + 1}
