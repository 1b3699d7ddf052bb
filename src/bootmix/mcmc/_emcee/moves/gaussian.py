"""`GaussianMove`, the one move of the kernel that makes no use of the other walkers."""

import math
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import MoveKind
from bootmix._validation.arrays import finite_array
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._emcee.moves.bases import MHMove, check_dimension
from bootmix.mcmc._emcee.moves.builtin import Settings

MODES = {
    "vector": MoveKind.GAUSSIAN,
    "random": MoveKind.RANDOM_AXIS,
    "sequential": MoveKind.NEXT_AXIS,
}


@with_shared_text
class GaussianMove(MHMove):
    """A Metropolis step for every walker, with a normal proposal that ignores the others.

    Parameters
    ----------
    cov : float, or array_like of shape (ndim,) or (ndim, ndim)
        The variance of the step in every parameter, or a variance for each, or the covariance
        matrix.
    mode : {"vector", "random", "sequential"}, default "vector"
        Whether a step moves all the parameters, one at random, or each in turn. A matrix needs
        "vector".
    factor : float, optional
        If given, each step's size is multiplied by a log-uniform number between ``1 / factor`` and
        `factor`. It must be at least 1.

    Attributes
    ----------
    cov, mode, factor : object
        The arguments, with `cov` as an array.
    ndim : int or None
        The number of parameters that `cov` is for, or None if it is one number.

    Examples
    --------
    {example_sampler}
    >>> move = emcee.moves.GaussianMove([1.0, 2.0])
    >>> sampler = emcee.EnsembleSampler(16, 2, log_prob, moves=move, rng=0)
    >>> state = sampler.run_mcmc(start, 3000)
    >>> print(sampler.get_chain(discard=100).std().round(1))
    1.0
    """

    def __init__(self, cov: Any, mode: str = "vector", factor: float | None = None) -> None:
        self.cov, self.mode, self.factor = finite_array(cov, "`cov`").astype(float), mode, factor
        self.ndim = len(self.cov) if self.cov.size > 1 else None
        self.index = 0  # the next parameter, when it runs from Python
        self._root()

    @with_shared_text
    def get_proposal(self, coords: Array, random: Any) -> tuple[Array, Array]:
        """Propose a normal step from each position.

        Parameters
        ----------
        coords : ndarray of shape (n, ndim)
            The positions of the walkers.
        random : numpy.random.RandomState
            The source of all the proposal's random numbers.

        {proposal_returned}

        Examples
        --------
        {example_walkers}
        >>> move = moves.GaussianMove(0.5, mode="random")
        >>> proposals, log_factors = move.get_proposal(moving, random)
        >>> print((proposals != moving).sum(axis=1))
        [1 1 1 1 1 1 1 1]
        """
        (n, d), root = coords.shape, self._root()
        z = random.randn(n, d) * (self.factor ** random.uniform(-1, 1) if self.factor else 1)
        if self.mode == "random":
            z *= np.arange(d) == random.randint(d, size=(n, 1))
        elif self.mode == "sequential":
            z *= np.arange(d) == self.index % d
            self.index += 1
        return coords + (z @ root if root.ndim == 2 else z * root), np.zeros(n)

    def _root(self) -> Array:
        """The standard deviations, or a matrix R with R'R = `cov`."""
        cov = np.asarray(self.cov, float)
        if cov.ndim > 2 or cov.shape[1:] not in ((), cov.shape[:1]):
            raise ValueError(
                f"Invalid proposal scale dimensions: `cov` has shape {cov.shape}. Give a number, a "
                "vector or a square matrix."
            )
        if self.factor is not None and not 1 <= self.factor < math.inf:
            raise ValueError(f"`factor` must be 1 or more, not {self.factor}.")
        is_matrix = cov.ndim == 2 and cov.size > 1
        if self.mode not in (modes := ["vector"] if is_matrix else list(MODES)):
            raise ValueError(f"`mode` must be one of {modes} for this `cov`, not {self.mode!r}.")
        if (variances := cov.diagonal() if is_matrix else cov.ravel()).min() < 0:
            raise ValueError("The variances in `cov` must not be negative.")
        if not is_matrix:
            return np.sqrt(variances)
        try:
            return np.linalg.cholesky(cov).T
        except np.linalg.LinAlgError:  # a singular one moves within a subspace
            scales = np.sqrt(np.where(variances, variances, 1))
            values, vectors = np.linalg.eigh(cov / scales / scales[:, None])
        if values[0] < -1e-8:
            raise ValueError("`cov` must be positive semi-definite.")
        return (vectors * np.sqrt(values.clip(0))).T * scales

    def _settings(self, ndim: int) -> Settings:
        check_dimension(self, ndim)
        root = self._root()
        kind = MoveKind.CORRELATED_GAUSSIAN if root.ndim == 2 else MODES[self.mode]
        roots = np.broadcast_to(root, (ndim,) * root.ndim).ravel()
        return {"kind": kind, "log_factor": math.log(self.factor or 1), "roots": roots}
