"""Rows so far from every component that their squared distances overflow or lose their digits."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp, softmax

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix.mixture._parameters import Parameters

FAR = -1e12  # below this log density, rounding shows in the responsibilities
FAR_IN_SINGLE = -1e7


@serial_blas()
def predict_far(X: Array, fit: Parameters) -> tuple[Array, Array, Array]:
    """The log densities, the rows with each NaN completed, and the responsibilities."""
    completed, log_density, shares = X.astype(float), np.empty(len(X)), np.empty((len(X), fit.k))
    patterns, numbers = np.unique(np.isnan(X), axis=0, return_inverse=True)
    with np.errstate(over="ignore", invalid="ignore"):
        for number, missing in enumerate(patterns):
            rows = np.flatnonzero(numbers == number)
            found = _one_pattern(completed[rows][:, ~missing], missing, fit)
            log_density[rows], completed[np.ix_(rows, missing)], shares[rows] = found
    return log_density, completed, shares


def _one_pattern(seen: Array, missing: Array, fit: Parameters) -> tuple[Array, Array, Array]:
    """With x = origin + size * unit, each log density is a quadratic in the size.

    The components are compared one power at a time, so that no term is lost beside a larger one.
    """
    origin, live = fit.weights @ fit.means[:, ~missing], np.flatnonzero(fit.weights).tolist()
    size = np.maximum(np.abs(seen - origin).max(axis=1, keepdims=True), np.finfo(float).tiny)
    unit = (seen - origin) / size
    square, linear, constant = np.zeros((3, len(seen), len(live)))
    slopes = []
    for i, c in enumerate(live):
        factor, slope, log_determinant = _marginal(fit, c, missing)
        along, mean = unit @ factor, (fit.means[c, ~missing] - origin) @ factor
        square[:, i], linear[:, i] = -0.5 * np.vecdot(along, along), along @ mean
        constant[:, i] = fit.derived[c] - log_determinant - 0.5 * mean @ mean
        slopes.append(slope)
    top_square = square.max(axis=1, keepdims=True)
    linear += size * (square - top_square)
    top_linear = linear.max(axis=1, keepdims=True)
    logits = size * (linear - top_linear) + constant
    log_density = (size * (size * top_square + top_linear))[:, 0] + logsumexp(logits, axis=1)

    shares, cells = np.zeros((len(seen), fit.k)), np.zeros((len(seen), missing.sum()))
    shares[:, live] = softmax(logits, axis=1)
    for c, slope in zip(live, slopes, strict=True):
        expected = fit.means[c, missing] + size * ((seen - fit.means[c, ~missing]) / size @ slope)
        cells += np.where(shares[:, [c]] > 0, shares[:, [c]] * expected, 0)
    return log_density, cells, shares


def _marginal(fit: Parameters, c: int, missing: Array) -> tuple[Array, Array, float]:
    """Of component c: the seen cells' precision factor, the missing cells' slopes on them, and the
    log of the missing cells' conditional density at its peak.
    """
    factor, m = fit.factor(c) if fit.matrices else np.eye(fit.d) * fit.factor(c), missing.sum()
    if not m:
        return factor, np.empty((fit.d, 0)), 0
    basis, triangle = np.linalg.qr(factor[missing].T, mode="complete")
    rotated = factor[~missing] @ basis
    slopes = -solve_triangular(triangle[:m], rotated[:, :m].T).T
    return rotated[:, m:], slopes, np.log(np.abs(triangle.diagonal()) / np.sqrt(2 * np.pi)).sum()
