"""scikit-learn's iteration for `BayesianRidge`, and a second run that no choice of units upsets.

Its start, its `tol` and its default hyperpriors all suppose slopes and noise of about 1.
"""

from dataclasses import dataclass, replace

import numpy as np

from bootmix.linear_model._evidence import Spectrum, require_precisions
from bootmix.linear_model._scatter import Scatter

DEFAULT_RATE = 1e-6  # of `alpha_2` and `lambda_2`
# The defaults suit these squared slopes, and a variance of y above this one.
SMALL_SLOPES, LARGE_SLOPES, SMALL_VARIANCE = 1e-5, 1e3, 1e-3

Precisions = tuple[float, float]  # of the weights, then of the noise


@dataclass(frozen=True)
class Iteration:
    """The settings have the names that `BayesianRidge` gives them."""

    spectrum: Spectrum
    start: Precisions
    tol: float
    max_iter: int
    alpha_1: float
    alpha_2: float
    lambda_1: float
    lambda_2: float
    least_squares: float  # of the residuals, and of the weights, where no hyperprior bounds them
    least_weights: float = 1e-100

    def run(self) -> tuple[list[Precisions], bool]:
        """The precisions at the start and after each step, and whether they converged."""
        spectrum, path, previous = self.spectrum, [self.start], None
        for _ in range(self.max_iter):
            at = path[-1]
            coef = spectrum.weights(*at) @ spectrum.axes
            gamma, squares = spectrum.gamma(*at), spectrum.residual_squares(*at)
            prior = max(gamma + 2 * self.lambda_1, 1e-100) / max(
                coef @ coef + 2 * self.lambda_2, self.least_weights
            )
            noise = (spectrum.n - gamma + 2 * self.alpha_1) / (
                squares + 2 * self.alpha_2 or self.least_squares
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
        return self.spectrum.log_evidence(prior, noise) + hyperpriors


def in_own_units(
    plain: Iteration, end: Precisions, scatter: Scatter, noise_start: float | None
) -> Iteration | None:
    """The iteration with its defaults in the units of the data, if the plain one ends wrongly."""
    spectrum, total = plain.spectrum, scatter.total_squares()[0]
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
    noise_rate = small_noise and plain.alpha_2 == DEFAULT_RATE
    prior_rate = plain.lambda_2 == DEFAULT_RATE
    scaled = replace(
        plain,
        start=(1 / typical, noise_start or 1 / variance),
        tol=plain.tol * np.sqrt(typical),
        alpha_2=plain.alpha_2 * (variance if noise_rate else 1),
        lambda_2=plain.lambda_2 * (typical if prior_rate else 1),
        least_weights=max(1e-100 * typical, 1e-307),
    )
    # The ends are compared by the evidence, and by only those hyperpriors that both runs share.
    judge = replace(
        plain, alpha_2=plain.alpha_2 * (not noise_rate), lambda_2=plain.lambda_2 * (not prior_rate)
    )
    best = scaled.run()[0][-1]
    if steepest > 1e3 * typical and spectrum.n > len(spectrum.singular) + 1:
        # Columns in very different units give the evidence several maxima.
        other = replace(scaled, start=(1 / steepest, scaled.start[1]))
        if judge.score(*(other_end := other.run()[0][-1])) > judge.score(*best) + 2:
            scaled, best = other, other_end
    gain = judge.score(*best) - judge.score(*end)
    fit, plain_fit = (spectrum.singular * spectrum.weights(*at) for at in (best, end))
    moved = np.linalg.norm(fit - plain_fit) > 0.02 * np.linalg.norm(fit)
    weights, squares = np.square(spectrum.weights(*best)).sum(), spectrum.residual_squares(*best)
    wrong = (
        not np.isfinite(gain)
        or (moved and gain > 0.05)
        or (noise_rate and squares < 20 * DEFAULT_RATE)
        or (prior_rate and small_slopes and weights < 2 * DEFAULT_RATE and gain > 2)
    )
    return scaled if wrong and not min(best) < 0 else None
