"""Factor X when some of its columns are, or nearly are, sums of the others.

A pivoted Cholesky factor finds the columns that X'X can handle. The rest are fitted on those as
further targets, and their residuals, which come from the data, show how near they are.
"""

import numpy as np
from scipy.linalg import lapack

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._execution import products
from bootmix._execution.triangles import cholesky, solve_upper
from bootmix.linear_model._fitting.normal_equations import (
    QUICK_QR,
    REFINED_LIMIT,
    REFINED_RIDGE_LIMIT,
    Factor,
    NormalEquations,
    column_squares,
    rounding_noise,
)
from bootmix.linear_model._fitting.scaling import CONDITION_LIMIT


@serial_blas()
def factor_collinear(sums: NormalEquations, resolution: float) -> Factor | None:
    """The factor without a penalty, or None if the rank of X is not plain."""
    if sums.centred is None:
        return None
    (xx, xy), d = sums.centred, sums.X.shape[1]
    x_squares, noise = sums.squares[:d], rounding_noise(d, d, resolution)
    scale = np.sqrt(np.where(x_squares > 0, x_squares, 1))
    size = np.sqrt(x_squares + sums.count * sums.origin[:d] ** 2)
    xx /= scale
    xx /= scale[:, None]
    lower, pivots, rank, _ = lapack.dpstrf(xx.T, 100 / REFINED_LIMIT, True, True)
    if not rank:
        return None
    pivots = pivots - 1
    kept, varying = pivots[:rank], rank + np.flatnonzero(x_squares[pivots[rank:]])
    others, upper = pivots[varying], lower.T[:rank] * scale[pivots]
    root = upper[:, :rank]
    kernels.blocks.fill_lower(root, False)
    clearance = np.min(scale[kept] / size[kept] / (30 * noise)) ** 2
    if not kernels.blocks.inverse_norm(root, scale[kept]) < min(REFINED_LIMIT, clearance):
        return None

    k, t = len(others), xy.shape[1]
    sums.add_targets(others)
    rotated = np.hstack([upper[:, varying], solve_upper(root, xy[kept], transposed=True)])
    sums.refine(root, kept, rotated, leftover := np.empty(k + t), 0)
    coef = solve_upper(root, rotated)
    terms = np.sqrt(column_squares(coef[:, :k] * size[kept, None]) + size[others] ** 2)
    near = np.flatnonzero(leftover[:k] > (noise * terms) ** 2)
    whole, targets = np.zeros((d, d)), np.zeros((d, t))
    whole[:rank, kept], whole[:rank, others] = root, rotated[:, :k]
    targets[:rank], leftover, m = rotated[:, k:], leftover[k:], len(near)
    if m:
        rest = _residual_factor(sums, kept, coef, np.r_[near, k : k + t], m)
        if (
            rest is None
            or not kernels.blocks.inverse_norm(rest[:m, :m], 3 * noise * terms[near]) < 1
        ):
            return None
        whole[rank : rank + m, others[near]], targets[rank : rank + m] = rest[:m, :m], rest[:m, m:]
        kept, leftover = np.r_[kept, others[near]], column_squares(rest[m:, m:])
    offset = np.delete(sums.offset, slice(d, d + k))
    return Factor(whole, targets, leftover, offset, sums.squares, kept)


def _residual_factor(
    sums: NormalEquations, kept: Array, coef: Array, targets: Array, m: int
) -> Array | None:
    """R from the QR of the weighted residuals of these targets, of which `m` are columns of X.

    Beyond its first `m` rows, only the length of each column counts. The result is None if a QR
    of all of X would cost no more.
    """
    width, coef = len(targets), coef[:, targets]
    if m > QUICK_QR:
        factor = np.zeros((width, width))
        for _, weights, residuals in sums.residuals(kept, coef, targets):
            factor += products.gram(residuals, weights, mirror=False)
        scale = np.sqrt(factor.diagonal())
        if (
            cholesky(factor, m)
            and kernels.blocks.inverse_norm(factor[:m, :m], scale[:m]) < CONDITION_LIMIT
            and ((leftover := factor.diagonal()[m:]) >= 1e-6 * scale[m:] ** 2).all()
        ):
            factor[m:, m:] = np.diag(np.sqrt(leftover))
            return factor
    if m > sums.X.shape[1] // 2:
        return None
    factor = np.zeros((width, width))
    for _, weights, residuals in sums.residuals(kept, coef, targets):
        residuals *= 1 if weights is None else np.sqrt(weights[:, None])
        factor = np.asarray(np.linalg.qr(np.vstack([factor, residuals]), mode="r"))
    return np.ascontiguousarray(factor)


def null_space(root: Array, independent: Array) -> tuple[Array, Array]:
    """The columns that depend on the `independent` ones, and their coefficients on those."""
    root = root[: len(independent)]
    dependent = np.setdiff1d(np.flatnonzero(root.any(axis=0)), independent)
    return dependent, solve_upper(root.take(independent, axis=1), root[:, dependent])


@serial_blas()
def with_ridge(factor: Factor, ridge: float) -> Factor | None:
    """Add the penalty to a collinear factor; or None if what is left of X is ill conditioned.

    The null space of X gets a heavy penalty, where rounding would overpower the ridge. That leaves
    the solution as it is, since a ridge has no component there.
    """
    kept, d = np.asarray(factor.independent), len(factor.root)
    dependent, links = null_space(factor.root, kept)
    null = np.zeros((len(dependent), d))
    null[:, kept], null[:, dependent] = -links.T, np.eye(len(dependent))
    null *= (np.abs(null) @ np.sqrt(factor.squares[:d]) / column_squares(null.T))[:, None]
    root = products.gram(np.vstack([factor.root[: len(kept)], null]), mirror=False)
    root.flat[:: d + 1] += ridge
    scale = np.sqrt(root.diagonal())
    if not (cholesky(root) and kernels.blocks.inverse_norm(root, scale) < REFINED_RIDGE_LIMIT):
        return None
    rotated, coef = np.zeros((2, *factor.rotated.shape))
    for _ in range(3):  # the later times refine it
        gradient = factor.root.T @ (factor.rotated - factor.root @ coef) - ridge * coef
        rotated += solve_upper(root, gradient - null.T @ (null @ coef), transposed=True)
        coef = solve_upper(root, rotated)
    misfit = column_squares(factor.rotated - factor.root @ coef) + ridge * column_squares(coef)
    return Factor(root, rotated, factor.leftover + misfit, factor.offset, factor.squares)


@serial_blas()
def solve_collinear_rows(
    rows: Array, targets: Array, size: Array, noise: float
) -> tuple[int, Array, Array] | None:
    """The rank, the coefficients of least norm and the residuals' squares, from X X'.

    None unless each direction is plainly there, or below `noise` in units of the columns' `size`.
    """
    squares, axes = np.linalg.eigh(products.row_gram(rows))
    real = squares > max(squares[-1] / REFINED_LIMIT, (2 * noise * size.max()) ** 2)
    if not real.any() or np.linalg.norm(axes[:, ~real].T @ rows / size) > noise * sum(~real) ** 0.5:
        return None
    coef, residuals = np.zeros((rows.shape[1], targets.shape[1])), targets
    for _ in range(2):  # the second time refines it
        coef += rows.T @ (axes[:, real] @ (axes[:, real].T @ residuals / squares[real, None]))
        residuals = targets - rows @ coef
    return int(real.sum()), coef, column_squares(residuals)
