"""Bayesian linear regression along the principal axes of X, where it never touches the data.

The weights have the prior N(0, I / alpha) and the noise the precision beta (Bishop 2006, 3.5).
"""

from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix._execution.products import gram, matmul
from bootmix.inference._evidence import Evidence
from bootmix.linear_model._fitting.scaling import raise_out_of_range
from bootmix.linear_model._fitting.scatter import Scatter
from bootmix.linear_model._fitting.spectrum import graded_svd, svd_by_eigenvectors

MAX_ITER = 1000


def regression_evidence(
    log_evidence: float, has_intercept: bool, n_rows: float | None, is_logistic: bool = False
) -> Evidence:
    """For `model_probabilities`. Shifting the columns of X leaves a flat intercept as it is."""
    outcome, unit = ("classes", "log odds") if is_logistic else ("a continuous y", "units of y")
    prior = f"a flat one on the intercept in {unit}" * bool(has_intercept)
    return Evidence(float(log_evidence), 0.0, prior, outcome, n_rows)


def require_precisions(*precisions: float) -> None:
    if not all(1e-307 < precision < np.inf for precision in precisions):
        raise_out_of_range("the precisions")


class MarginalLikelihood(StoredPart, kind="spectrum"):
    """The evidence as a function of the two precisions, which may be columns of values.

    The data enter through |y - X w|^2 = |rotated - root w|^2 + leftover.
    """

    _stored = "singular axes eigenvalues targets leftover n"

    def __init__(self, root: Array, rotated: Array, scatter: Scatter, n: float) -> None:
        """`root` and `rotated` are those of `scatter`, in the coordinates of the prior."""
        found = svd_by_eigenvectors(root, scatter.likely_rank)
        left, self.singular, self.axes = found or graded_svd(root)
        self.targets, blank = rotated @ left, np.flatnonzero(~left.any(axis=0))
        if len(blank):  # one of these axes stands for all that X cannot fit
            for _ in range(2):
                rest = rotated - left @ self.targets
                self.targets += rest @ left
            self.targets[blank[0]] = np.linalg.norm(rest)
        self.eigenvalues, self.leftover, self.n = self.singular**2, scatter.leftover[0], n

    def weights(self, alpha: Any, beta: Any) -> Array:
        """The posterior mean, along the axes."""
        return self.singular * self.targets / (alpha / beta + self.eigenvalues)

    def covariance(self, alpha: float, beta: float) -> Array:
        """That of the posterior. Across the axes the data say nothing, and the prior stands."""
        axes, along = self.axes, 1 / (alpha + beta * self.eigenvalues)
        if len(axes) == (d := axes.shape[1]):
            return gram(axes, along)
        result = gram(axes, along - 1 / alpha)
        result.flat[:: d + 1] += 1 / alpha
        # That cancels for a column that lies almost within the axes, as a very large one does.
        within = np.flatnonzero(np.einsum("ij,ij->j", axes, axes) > 1 - 1e-4)
        across = np.equal.outer(within, np.arange(d)).astype(float)
        for _ in range(2):
            across -= matmul(matmul(across, axes.T), axes)
        rows = matmul(axes[:, within].T * along, axes) + across / alpha
        rows[:, within] = (rows[:, within] + rows[:, within].T) / 2
        result[within], result[:, within] = rows, rows.T
        return result

    def residual_squares(self, alpha: Any, beta: Any) -> Any:
        unfitted = self.targets / (1 + beta / alpha * self.eigenvalues)
        return self.leftover + np.square(unfitted).sum(axis=-1)

    def gamma(self, alpha: float, beta: float) -> float:
        """The number of weights that the data determine."""
        return np.sum(self.eigenvalues / (alpha / beta + self.eigenvalues))

    def posterior(self, alpha: float, beta: float) -> tuple[Array, float, float]:
        """`weights`, `gamma` and `residual_squares` at once, for an iteration's step."""
        ratio = alpha / beta
        inverse = 1 / (ratio + self.eigenvalues)
        scaled = self.targets * inverse
        unfitted = ratio * scaled if ratio < np.inf else self.targets
        return (
            self.singular * scaled,
            self.eigenvalues @ inverse,
            self.leftover + unfitted @ unfitted,
        )

    def log_evidence(self, alpha: Any, beta: Any) -> Any:
        """log N(y | 0, I / beta + X X' / alpha), whose eigenvalues are `inflation` / beta."""
        inflation = 1 + beta / alpha * self.eigenvalues
        by_axis = np.log(inflation) + beta * self.targets**2 / inflation
        rest = self.n * np.log(2 * np.pi / beta) + beta * self.leftover
        return -0.5 * (by_axis.sum(axis=-1) + np.reshape(rest, by_axis.shape[:-1]))

    def maximize(
        self, alpha: float | None, beta: float | None, floor: float
    ) -> tuple[float, float, int]:
        """Set each precision that is None, and count the iterations. 1 / beta stays above `floor`.

        The evidence can have several maxima, so the fixed point starts from the best of a grid.
        """
        if alpha is not None and beta is not None:
            return alpha, beta, 0
        positive = self.eigenvalues[self.eigenvalues > 0] if self.eigenvalues[0] else np.ones(1)
        largest_ratio = 1e12 * positive[0]
        require_precisions(largest_ratio)
        # Wherever alpha / beta is far below every eigenvalue, one step finds the maximum.
        ratios = np.exp(np.arange(np.log(positive[-1]) - 12, np.log(largest_ratio), 0.5))[:, None]
        if alpha is None and beta is None:
            squares = self.leftover + (self.targets**2 / (1 + self.eigenvalues / ratios)).sum(1)
            betas = 1 / np.maximum(squares / max(self.n, 1e-9), floor)[:, None]
        elif alpha is None:
            betas = np.full_like(ratios, beta)
        else:
            betas = np.minimum(alpha / ratios, 1 / floor)
        alphas = ratios * betas if alpha is None else np.full_like(ratios, alpha)
        best = np.nan_to_num(self.log_evidence(alphas, betas), nan=-np.inf).argmax()
        a, b = alphas[best, 0], betas[best, 0]

        for n_iter in range(1, MAX_ITER + 1):  # noqa: B007
            gamma, before = self.gamma(a, b), (a, b)
            if beta is None and self.n - gamma > 1e-9:
                b = 1 / max(self.residual_squares(*before) / (self.n - gamma), floor)
            if alpha is None:
                squares = np.square(self.weights(*before)).sum()
                a = gamma / squares if gamma < largest_ratio * b * squares else largest_ratio * b
            if max(abs(a / before[0] - 1), abs(b / before[1] - 1)) < 1e-10:
                break
        return float(a), float(b), n_iter
