"""Sandwich standard errors, from the scores of rows or clusters, corrected for their leverage.

In coordinates that make the Hessian the identity, a cluster has a score s and a part B = Q'Q of
the Hessian. Leaving it out moves the estimate by (I - B)^-1 s, exactly for least squares and by one
Newton step otherwise. HC3 and CR3 add up the squares of those moves, HC2 and CR2 those of
(I - B)^-1/2 s, and the others those of s. A row is a cluster of one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from bootmix._core.arrays import Array
from bootmix._validation.limits import require_memory
from bootmix.linear_model._fitting import scaling
from bootmix.linear_model._fitting.solution import least_squares

BATCH = 2**16  # numbers in the rows that are worked on together
WHOLE = 1 - 1e-8  # a leverage above this is 1: no other cluster says anything in that direction


@dataclass(frozen=True)
class Residuals:
    """A fitted model at its training rows.

    With several classes, `chances` holds their probabilities. Otherwise the columns of `values`
    are separate targets.
    """

    X: Array
    values: Array  # y less its fitted mean, as (row, row of coef_)
    variances: Array  # that the model gives each row, up to a common factor
    rounding: Array  # a bound on the rounding error of each column of the linear predictor
    chances: Array | None = None


@dataclass(frozen=True)
class RobustErrors:
    errors: Array  # (row of coef_, feature then intercept), with no factor for the sample's size
    alone: Array  # which of them need what only one cluster can tell
    n_parameters: int  # for each row of coef_
    stationary: bool  # whether the scores add up to zero, as they do at a fit to these rows


class Sandwich:
    """Row i stands for `copies[i]` observations, each of weight `weights[i]`."""

    def __init__(self, fit: Residuals, weights: Array, copies: Array, intercept: bool) -> None:
        self.fit, self.copies, self.intercept = fit, copies, intercept
        self.weights = np.ldexp(weights, -scaling.exponent(weights.max()))
        self.kept = np.flatnonzero(self.weights * copies)
        self.unit = scaling.exponent(np.abs(fit.values[self.kept]).max(axis=0))
        curvature = self.weights * copies * fit.variances
        self.design = least_squares(fit.X, np.zeros(len(fit.X)), curvature, intercept, 0)
        root, scatter = self.design.inverse_root, self.design.scatter
        # This takes the coefficients of `_columns` to the features', and then the intercept.
        self.unwhiten = np.vstack([root, -scatter.x_mean @ root])
        if intercept:
            self.unwhiten = np.c_[self.unwhiten, np.r_[np.zeros(len(root)), scatter.count**-0.5]]
        self.n_parameters = self.width = self.unwhiten.shape[1]
        self.depth, self.mixing = 1, np.eye(0)  # `depth` is the number of rows of Q for one of X
        if fit.chances is not None:
            self._whiten_classes(fit.chances.shape[1])

    def _whiten_classes(self, k: int) -> None:
        """Logits share a Hessian, which whitening the columns alone does not make the identity."""
        self.depth, self.width, self.unit = k, k * self.n_parameters, np.zeros(1, int)
        require_memory(32 * self.width**2, f"The Hessian of {self.width} coefficients")
        self.mixing, hessian = np.eye(self.width), np.zeros((self.width, self.width))
        for rows in self._batches(None):
            root = self._parts(rows, self.weights[rows] * self.copies[rows])[0]
            hessian += root.reshape(-1, self.width).T @ root.reshape(-1, self.width)
        values, axes = np.linalg.eigh(hessian)
        real = values > 1e-13 * values.max(initial=0)  # adding to every logit changes nothing
        self.mixing = axes[:, real] / np.sqrt(values[real])
        self.unwhiten = np.kron(np.eye(k) - 1 / k, self.unwhiten) @ self.mixing

    def errors(self, groups: Array | None, power: float) -> RobustErrors:
        """`power` is that of (I - B)^-1."""
        targets, (terms, p) = len(self.unit), self.unwhiten.shape
        lengths = scaling.row_norms(self.unwhiten)
        directions = self.unwhiten / np.where(lengths > 0, lengths, 1)[:, None]
        squares, unseen = np.zeros((targets, terms)), np.zeros(terms)
        total, noise = np.zeros((targets, p)), np.zeros(targets)
        for rows in self._batches(groups):
            weights, copies = self.weights[rows], self.copies[rows]
            if groups is not None:  # a row's copies all lie in its cluster
                weights, copies = weights * copies, np.ones((len(rows), 1))
            root, scores = self._parts(rows, weights)
            total += np.einsum("g,gtp->tp", copies[:, 0], scores)
            noise += np.einsum("g,gtp,gtp->t", copies[:, 0], scores, scores)
            scores, whole = corrected(root, scores, power)
            moves = scores.reshape(len(rows) * targets, p) @ directions.T
            squares += (copies[:, 0] @ np.square(moves).reshape(len(rows), -1)).reshape(-1, terms)
            unseen += np.square(whole @ directions.T).sum(axis=0)
        shape = self.fit.values.shape[1], -1
        errors = (np.sqrt(squares) * lengths).reshape(shape)
        x_units = np.append(np.broadcast_to(self.design.units.x, self.fit.X.shape[1]), 0)
        with np.errstate(over="ignore"):
            errors = np.ldexp(errors, self.unit[:, None] - x_units)
            rounding = np.square(np.ldexp(self.fit.rounding, -self.unit))[:targets]
        # The total is the step to the best fit, which must be a small part of a standard error.
        allowed = 1e-3 * noise / max(p, 1) + rounding * self.design.scatter.count
        stationary = bool((np.square(total).sum(axis=1) <= allowed).all())
        alone = np.broadcast_to(unseen > 1e-8, squares.shape).reshape(shape)
        return RobustErrors(errors, alone, self.n_parameters, stationary)

    def _batches(self, groups: Array | None) -> Iterator[Array]:
        """The rows of clusters of one size at a time, as (cluster, row)."""
        if groups is None:
            tables = [self.kept[:, None]]
        else:
            labels = groups[self.kept]
            sizes = np.bincount(labels)[labels]
            order = np.lexsort((labels, sizes))
            distinct, starts = np.unique(sizes[order], return_index=True)
            pieces = np.split(self.kept[order], starts[1:])
            tables = [rows.reshape(-1, size) for rows, size in zip(pieces, distinct, strict=True)]
        for table in tables:
            numbers = table.shape[1] * self.depth * max(self.width, self.fit.X.shape[1])
            require_memory(32 * numbers, f"A cluster of {table.shape[1]} rows")
            yield from (table[some] for some in gen_batches(len(table), max(1, BATCH // numbers)))

    def _columns(self, rows: Array) -> Array:
        """X at these rows, in columns that are orthonormal under the fit's weights."""
        design = self.design
        centred = scaling.divided(self.fit.X[rows.ravel()], design.units.x) - design.scatter.x_mean
        columns = np.full((rows.size, self.n_parameters), design.scatter.count**-0.5)
        columns[:, : design.rank] = centred @ design.inverse_root
        return columns.reshape(*rows.shape, self.n_parameters)

    def _parts(self, rows: Array, weights: Array) -> tuple[Array, Array]:
        """Q as (cluster, row, coordinate), and s as (cluster, target, coordinate)."""
        fit, columns = self.fit, self._columns(rows)
        scores = (np.ldexp(fit.values[rows], -self.unit) * weights[..., None]).mT @ columns
        if fit.chances is None:
            return columns * np.sqrt(weights * fit.variances[rows])[..., None], scores
        # diag(p) - p p' is R'R, where R[c] = sqrt(p[c]) (e[c] - p).
        chances = fit.chances[rows]
        factor = np.eye(self.depth) - chances[:, :, None]
        factor *= np.sqrt(weights[..., None] * chances)[..., None]
        root = (factor[..., None] * columns[:, :, None, None]).reshape(-1, self.width) @ self.mixing
        scores = scores.reshape(len(rows), -1) @ self.mixing
        return root.reshape(len(rows), -1, root.shape[1]), scores[:, None]


def corrected(root: Array, scores: Array, power: float) -> tuple[Array, Array]:
    """(I - B)^-power s for each cluster, and the unit vectors along which some B is 1.

    A cluster's own fixed effect is such a direction. The score has no part along it, so the
    inverse leaves it out. B = Q'Q shares its eigenvalues with Q Q', and the smaller is factored.
    """
    (_, m, p), leverage = root.shape, np.einsum("gij,gij->g", root, root)
    some = slice(None) if power else leverage > WHOLE
    root = root[some]
    if m == 1:
        values, axes = leverage[some, None], root
    elif m < p:
        values, left = np.linalg.eigh(root @ root.mT)
        axes = left.mT @ root
    else:
        values, right = np.linalg.eigh(root.mT @ root)
        axes = right.mT * np.sqrt(np.maximum(values, 0))[..., None]
    whole = values > WHOLE  # and each row of `axes` has the squared length of its eigenvalue
    if power:
        rest = np.where(whole, 1, 1 - values)
        gain = 1 / rest if power == 1 else 1 / (rest + np.sqrt(rest))  # (rest^-power - 1) / values
        scores = scores + (scores @ axes.mT * np.where(whole, -1, gain)[:, None]) @ axes
    return scores, axes[whole]
