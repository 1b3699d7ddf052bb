"""The moves that the kernel has.

`_settings` gives a move's own fields of the struct `Move` in pyx/mcmc/moves.pxd, or None if it must
run from Python. `get_proposal` is the same proposal in NumPy, for subclasses and for long doubles.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import MoveKind
from bootmix._validation.arrays import finite_array
from bootmix._validation.settings import whole_number
from bootmix.mcmc._emcee.moves.bases import MHMove, RedBlueMove, check_dimension

Settings = dict[str, Any]
MODES = {
    "vector": MoveKind.GAUSSIAN,
    "random": MoveKind.RANDOM_AXIS,
    "sequential": MoveKind.NEXT_AXIS,
}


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
class StretchMove(RedBlueMove):
    """Move along the line through another walker, by a factor between 1 / `a` and `a`.

    The other arguments are those of `RedBlueMove`.
    """

    a: float = 2.0
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    __hash__ = RedBlueMove.__hash__

    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
        (other,) = _distinct(c, 1, len(s), random)
        z = (1 + (self.a - 1) * random.rand(len(s))) ** 2 / self.a
        return other + z[:, None] * (s - other), (s.shape[1] - 1) * np.log(z)

    def _settings(self, ndim: int) -> Settings:
        if not 0 < self.a < math.inf or self.a == 1:
            raise ValueError(f"StretchMove needs `a` above 1, not {self.a}.")
        return {"kind": MoveKind.STRETCH, "a": self.a, "n_partners": 1}


@dataclass
class DEMove(RedBlueMove):
    """Add `gamma0` (1 + `sigma` noise) times the gap between two other walkers.

    `gamma0` defaults to 2.38 / sqrt(2 ndim). The other arguments are those of `RedBlueMove`.
    """

    sigma: float = 1e-5
    gamma0: float | None = None
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    __hash__ = RedBlueMove.__hash__

    def setup(self, coords: Array) -> None:
        self.g0 = self._settings(coords.shape[1])["gamma0"]

    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
        one, two = _distinct(c, 2, len(s), random)
        gamma = self.g0 * (1 + self.sigma * random.randn(len(s), 1))
        return s + gamma * (one - two), np.zeros(len(s))

    def _settings(self, ndim: int) -> Settings:
        gamma0 = 2.38 / math.sqrt(2 * ndim) if self.gamma0 is None else self.gamma0
        if not math.isfinite(gamma0 + self.sigma):
            raise ValueError("DEMove needs a finite `sigma` and `gamma0`.")
        kind = MoveKind.DIFFERENTIAL_EVOLUTION
        return {"kind": kind, "gamma0": gamma0, "sigma": self.sigma, "n_partners": 2}


@dataclass
class DESnookerMove(RedBlueMove):
    """Move along the line through another walker, by `gammas` times the projected gap of two more.

    As in emcee, `nsplits` is always 4. The other arguments are those of `RedBlueMove`.
    """

    gammas: float = 1.7
    nsplits: int = 4
    randomize_split: bool = True
    live_dangerously: bool = False

    __hash__ = RedBlueMove.__hash__

    def __post_init__(self) -> None:
        self.nsplits = 4

    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
        anchor, one, two = _distinct(c, 3, len(s), random)
        line = s - anchor
        squares = np.sum(line * line, axis=1)
        along = self.gammas * np.sum(line * (one - two), axis=1) / np.where(squares, squares, 1)
        return s + along[:, None] * line, (s.shape[1] - 1) * np.log(np.abs(1 + along))

    def _settings(self, ndim: int) -> Settings:
        if not math.isfinite(self.gammas):
            raise ValueError("DESnookerMove needs a finite `gammas`.")
        return {"kind": MoveKind.SNOOKER, "gamma0": self.gammas, "n_partners": 3}


@dataclass
class WalkMove(RedBlueMove):
    """Take a normal step with the covariance of `s` other walkers, or of all in the other sets.

    The other arguments are those of `RedBlueMove`.
    """

    s: int | None = None
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    __hash__ = RedBlueMove.__hash__

    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
        helpers = _distinct(c, self.s, len(s), random) if self.s else np.concatenate(c)[:, None]
        z = random.randn(len(helpers), len(s)) / math.sqrt(len(helpers) - 1)
        return s + np.einsum("ki,kij->ij", z, helpers - helpers.mean(axis=0)), np.zeros(len(s))

    def _settings(self, ndim: int) -> Settings:
        s = 0 if self.s is None else whole_number(self.s, 2, "WalkMove needs `s` of 2 or more.")
        return {"kind": MoveKind.WALK, "n_helpers": s, "n_partners": max(s, 2)}


@dataclass
class KDEMove(RedBlueMove):
    """Draw from a Gaussian kernel density estimate of the other sets, which needs many walkers.

    `bw_method` is that of `scipy.stats.gaussian_kde`. The other arguments are those of
    `RedBlueMove`.
    """

    bw_method: Any = None
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    __hash__ = RedBlueMove.__hash__

    def get_proposal(self, s: Array, c: list[Array], random: Any) -> tuple[Array, Array]:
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


class GaussianMove(MHMove):
    """A Metropolis step for every walker, with a normal proposal.

    Parameters
    ----------
    cov : float, (ndim,) or (ndim, ndim) array
        The variance of every parameter's step, or of each, or the covariance matrix.
    mode : {"vector", "random", "sequential"}, default "vector"
        Move all parameters, one at random, or each in turn. A matrix needs "vector".
    factor : float, optional
        Each step's size is multiplied by a log-uniform number between 1 / `factor` and `factor`.
    """

    def __init__(self, cov: Any, mode: str = "vector", factor: float | None = None) -> None:
        self.cov, self.mode, self.factor = finite_array(cov, "`cov`").astype(float), mode, factor
        self.ndim = len(self.cov) if self.cov.size > 1 else None
        self.index = 0  # the next parameter, when it runs from Python
        self._root()

    def get_proposal(self, coords: Array, random: Any) -> tuple[Array, Array]:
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
            raise ValueError(f"Invalid proposal scale dimensions: `cov` has shape {cov.shape}.")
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
