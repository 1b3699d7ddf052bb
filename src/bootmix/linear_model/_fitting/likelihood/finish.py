"""Take a descent on to the optimum with one Hessian, which also gives the standard errors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bootmix._core.arrays import Array
from bootmix.linear_model._fitting.likelihood.descent import Descent, DescentResult, Goals
from bootmix.linear_model._fitting.likelihood.fit import Coordinates, LogisticFit, penalty_matrix
from bootmix.linear_model._fitting.likelihood.newton import inverse_hessian
from bootmix.linear_model._fitting.solution import gram_rank

STEPS_PER_ITERATION = 10  # of L-BFGS, in `n_iter_`, where they only lead up to Newton's method
CHOLESKY = {
    False: (lapack.dpotrf, lapack.dpocon, lapack.dpotrs),
    True: (lapack.spotrf, lapack.spocon, lapack.spotrs),
}


@dataclass(frozen=True)
class Curvature:
    """The Hessian of the loss at the optimum, and all else that a `LogisticFit` needs."""

    hessian: Array
    single: bool  # whether it was summed in float32
    coordinates: Coordinates
    strengths: Array
    log_likelihood: float
    count: float
    keeps_root: bool

    def fit(self) -> LogisticFit:
        coordinates, d = self.coordinates, len(self.strengths)
        penalty = penalty_matrix(np.diag(self.strengths), coordinates.free)
        root, rank = inverse_hessian(self.hessian + penalty).root, d
        if self.strengths.any():
            rank = design_rank(self.hessian, d, bool(coordinates.free[-1]), self.single)
        return LogisticFit(
            coordinates.errors(root),
            self.log_likelihood,
            root.shape[1] - float(np.sum(root * (penalty @ root))),
            self.count,
            rank,
            np.ones(d + 1, bool),
            root=coordinates.tables(root.T)[:, 0].T if self.keeps_root else None,
        )


def design_rank(hessian: Array, d: int, intercept: bool, single: bool = False) -> int:
    """The rank of the centred columns, from the first class's block of the loss's Hessian."""
    gram = hessian[: d + intercept, : d + intercept]
    # Larger squares raise the threshold of 1e-12 above float32's rounding.
    return max(gram_rank(gram, gram.diagonal() * (1e6 if single else 1)) - intercept, 0)


class Optimum(NamedTuple):
    theta: Array
    n_iter: int
    loss: float = np.nan
    hessian: Array | None = None  # of the loss. None means that `theta` is only a start.
    single: bool = False


def find_optimum(descent: Descent, tol: float, max_iter: int, precise: bool) -> Optimum:
    """Separation, collinearity and slow descents are left to Newton's method, with no Hessian."""
    likelihood, strengths = descent.likelihood, descent.strengths
    rows, size, information = likelihood.rows, len(likelihood.free), likelihood.information
    n = rows.n if rows.weights is None else int(np.count_nonzero(rows.weights))
    # Standard errors are those of the last point before the last step. On few rows, a closer one
    # costs next to nothing.
    shift = tol * min(0.1, n / 1e6)
    shift = max(shift if strengths.any() else min(shift, 1e-6), 1e-13)
    # With few rows, factoring the Hessian would cost more than all the rest. The descent then goes
    # the whole way, if the penalty ensures that the Hessian has an inverse.
    firm = bool((strengths > 1e-8 * descent.curvature * descent.squares).all())
    alone = size > 160 and n < 4 * size and firm and not precise
    single = descent.single and n >= 4 * size and size > 32 and tol > 1e-9 and not precise
    if alone:
        shift = max(shift, tol / 30)
    elif single and strengths.any() and n * size**2 > 3e7:  # here each pass counts
        shift = tol / 4
    goals = Goals(information * shift**2, 10 * shift**2)
    goals = goals._replace(slope=tol * likelihood.count / 4) if alone else goals
    most = min(40 + size // (2 - alone), STEPS_PER_ITERATION * (max_iter // 2))
    found = descent.run(goals, most)
    n_iter = -(-found.n_steps // STEPS_PER_ITERATION)
    goal = min(goals.decrement, goals.relative * (found.loss + descent.penalty(found.table)))
    goal = max(10 * goal, descent.rounding)
    if alone and found.n_steps < most and found.decrement <= goal:
        theta = found.table.ravel()[likelihood.free]
        return Optimum(theta, n_iter + 1, found.loss, likelihood(theta)[2])
    return _polish(descent, found, n_iter, goal, single)


def _polish(
    descent: Descent, found: DescentResult, n_iter: int, goal: float, single: bool
) -> Optimum:
    """Take whole steps of Newton's method, of which one is nearly always enough."""
    likelihood, strengths = descent.likelihood, descent.strengths
    free, (m, p) = likelihood.free, likelihood.shape
    theta, loss, gradient = found.table.ravel()[free], found.loss, found.gradient.ravel()[free]
    ridge = np.concatenate([strengths, [0.0]])[: p - 1 + likelihood.intercept]
    mixing = np.eye(m) - (m > 1) / (m + 1)
    near, last = 1e-4 * likelihood.information, n_iter + 4
    # The least eigenvalue of a Hessian with unit diagonal, if it is to be used. float32 leaves
    # errors of about 1e-8 in it. Classical errors from float64 X are held to six digits.
    least = {
        False: 1e-11,
        True: 1e-4 if strengths.any() or likelihood.rows.X.itemsize < 8 else 1e-2,
    }
    while n_iter < last and found.decrement < near:
        n_iter += 1
        own_loss, own_gradient, hessian = likelihood(theta, single)
        pull = (mixing @ theta.reshape(m, -1) * ridge).ravel()
        if not single:
            loss, gradient = own_loss, own_gradient + pull
        step = _newton_step(hessian, mixing[..., None] * ridge, gradient, single, least[single])
        if step is None and single:
            single, n_iter = False, n_iter - 1
            continue
        if step is None or not (decrement := -float(gradient @ step)) < near:
            break
        done = decrement <= goal
        if done and decrement > 1e-13 * likelihood.information:
            done = not _has_outliers(hessian, descent)
        if not strengths.any():  # under separation the gain vanishes, and the step does not
            moves = np.square(likelihood.table(step)[:, :-1]) * descent.squares
            done &= bool(moves.max() < 1e-10)
        if done:
            # The objective falls by half the decrement, and the loss is that less the penalty.
            loss -= decrement / 2 + float(pull @ step) + descent.penalty(likelihood.table(step))
            return Optimum(theta + step, n_iter, loss, hessian, single)
        theta, single = theta + step, False
    return Optimum(theta, n_iter)


def _has_outliers(hessian: Array, descent: Descent) -> bool:
    """Whether a column owes its size to rows of little curvature, which a short step moves far."""
    squares = descent.squares
    curvatures = hessian.diagonal().reshape(descent.likelihood.shape[0], -1).sum(axis=0)
    ratios = curvatures[: len(squares)][squares > 0] / squares[squares > 0]
    return bool(len(ratios) and ratios.min() < ratios.mean() / 4)


def _newton_step(
    hessian: Array, penalty: Array, gradient: Array, single: bool, least: float
) -> Array | None:
    """`penalty` is the diagonal of each block. None if an eigenvalue is about `least` or less."""
    m, _, p = penalty.shape
    diagonal = hessian.diagonal() + np.einsum("aaj->aj", penalty).ravel()
    if not diagonal.min() > 0:
        return None
    scales, dtype = diagonal**-0.5, np.float32 if single else np.float64
    matrix: Array = hessian.astype(dtype)
    np.einsum("ajbj->abj", matrix.reshape(m, p, m, p))[...] += penalty
    matrix *= scales.astype(dtype)
    matrix *= scales.astype(dtype)[:, None]
    potrf, pocon, potrs = CHOLESKY[single]
    factor, failed = potrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if failed or not pocon(factor, 1.0, uplo="L")[0] > least:
        return None
    return -scales * potrs(factor, gradient * scales, lower=True)[0]
