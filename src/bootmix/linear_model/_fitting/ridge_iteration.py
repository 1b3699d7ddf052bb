"""scikit-learn's iteration for `BayesianRidge`, and a second run in the data's own units.

Its start, its `tol` and its default hyperpriors all suppose slopes and noise of about 1.
"""

from dataclasses import dataclass, replace

import numpy as np

from bootmix.linear_model._fitting.evidence import MarginalLikelihood, require_precisions
from bootmix.linear_model._fitting.scatter import Scatter

DEFAULT_RATE = 1e-6  # of `alpha_2` and `lambda_2`
# The defaults suit these squared slopes, and a variance of y above this one.
SMALL_SLOPES, LARGE_SLOPES, SMALL_VARIANCE = 1e-5, 1e3, 1e-3

Precisions = tuple[float, float]  # of the weights, then of the noise


@dataclass(frozen=True)
class RidgeIteration:
    """The settings have the names that `BayesianRidge` gives them."""

    evidence: MarginalLikelihood
    start: Precisions
    tol: float
    max_iter: int
    alpha_1: float
    alpha_2: float
    lambda_1: float
    lambda_2: float
    # Floors on the sums of squares, for when no hyperprior keeps them from zero.
    residual_floor: float
    weight_floor: float = 1e-100

    def run(self) -> tuple[list[Precisions], bool]:
        """The precisions at the start and after each step, and whether they converged."""
        evidence, path, previous = self.evidence, [self.start], None
        for _ in range(self.max_iter):
            at = path[-1]
            coef = evidence.weights(*at) @ evidence.axes
            gamma, squares = evidence.gamma(*at), evidence.residual_squares(*at)
            prior = max(gamma + 2 * self.lambda_1, 1e-100) / max(
                coef @ coef + 2 * self.lambda_2, self.weight_floor
            )
            noise = (evidence.n - gamma + 2 * self.alpha_1) / (
                squares + 2 * self.alpha_2 or self.residual_floor
            )
            path.append((prior, noise))
            if previous is not None and np.abs(coef - previous).sum() < self.tol:
                return path, True
            previous = coef
        return path, False

    def score(self, prior: float, noise: float) -> float:
        """The log evidence, plus the unnormalised log hyperpriors."""
        hyperpriors = self.lambda_1 * np.log(prior) - self.lambda_2 * prior
        hyperpriors += self.alpha_1 * np.log(noise) - self.alpha_2 * noise
        return self.evidence.log_evidence(prior, noise) + hyperpriors

    def rescaled(
        self, end: Precisions, scatter: Scatter, noise_start: float | None
    ) -> "RidgeIteration | None":
        """The iteration with its defaults in the units of the data, if this one ends wrongly."""
        evidence, total = self.evidence, scatter.total_squares()[0]
        columns, variance = np.square(scatter.root).sum(axis=0), total / scatter.count
        columns = columns[np.sqrt(columns / scatter.count) > 1e-13 * np.abs(scatter.x_mean)]
        if not (columns.size and variance > scatter.variance_floor()[0]):
            return None
        # The squared slopes at which a typical column, or the smallest, would explain all of y.
        typical, steepest = total / columns.mean(), total / columns.min()
        small_noise, small_slopes = variance < SMALL_VARIANCE, typical < SMALL_SLOPES
        if not (small_noise or small_slopes or steepest > LARGE_SLOPES):
            return None
        require_precisions(1 / typical)
        noise_rate = small_noise and self.alpha_2 == DEFAULT_RATE
        prior_rate = self.lambda_2 == DEFAULT_RATE
        scaled = replace(
            self,
            start=(1 / typical, noise_start or 1 / variance),
            tol=self.tol * np.sqrt(typical),
            alpha_2=self.alpha_2 * (variance if noise_rate else 1),
            lambda_2=self.lambda_2 * (typical if prior_rate else 1),
            weight_floor=max(1e-100 * typical, 1e-307),
        )
        # The ends are compared by the evidence, and by the hyperpriors that both runs share.
        alpha_2, lambda_2 = self.alpha_2 * (not noise_rate), self.lambda_2 * (not prior_rate)
        shared = replace(self, alpha_2=alpha_2, lambda_2=lambda_2)
        best = scaled.run()[0][-1]
        if steepest > 1e3 * typical and evidence.n > len(evidence.singular) + 1:
            # Columns in very different units give the evidence several maxima.
            other = replace(scaled, start=(1 / steepest, scaled.start[1]))
            if shared.score(*(other_end := other.run()[0][-1])) > shared.score(*best) + 2:
                scaled, best = other, other_end
        gain = shared.score(*best) - shared.score(*end)
        fit, plain_fit = (evidence.singular * evidence.weights(*at) for at in (best, end))
        moved = np.linalg.norm(fit - plain_fit) > 0.02 * np.linalg.norm(fit)
        weights = np.square(evidence.weights(*best)).sum()
        wrong = (
            not np.isfinite(gain)
            or (moved and gain > 0.05)
            or (noise_rate and evidence.residual_squares(*best) < 20 * DEFAULT_RATE)
            or (prior_rate and small_slopes and weights < 2 * DEFAULT_RATE and gain > 2)
        )
        return scaled if wrong and not min(best) < 0 else None
