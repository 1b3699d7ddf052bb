"""What is known about the top of a log-likelihood or log density, and the reasons to doubt it."""

from dataclasses import dataclass

import numpy as np

from bootmix._core.arrays import Array


@dataclass
class Peak:
    x: Array
    height: float
    free: Array  # whether each parameter is off its boundary
    basis: Array  # columns: short steps that span the free parameters
    information: Array  # minus the Hessian; NaN for parameters at a boundary
    covariance: Array  # its inverse; NaN also for those that it does not determine
    root: Array  # root root' is that inverse, and keeps its range where squares would not
    known: Array  # whether each parameter is free and determined
    singular: bool
    falls: Array  # in height, a standard error to either side along each axis; each is near 1/2
    walled: Array  # whether each parameter is stopped by an edge that no bound declares
    coarse: Array  # whether each parameter's rounding error is too large for finite differences
    converged: bool

    def spread(self, root: Array) -> tuple[Array, Array]:
        """The standard deviations and correlations that belong to the covariance root root'."""
        lengths = np.hypot.reduce(root, axis=1, initial=0.0)
        sd = np.where(self.known, lengths, np.nan)
        return sd, (root / sd[:, None]) @ (root / sd[:, None]).T


def troubles(peak: Peak, matrix: str) -> list[str]:
    """A warning for each reason not to trust the peak."""
    messages = []
    if peak.coarse.any():
        messages.append(
            f"Parameters {np.flatnonzero(peak.coarse).tolist()} are so far from zero, for their "
            "precision, that rounding error affects the result. Subtract an offset from the data."
        )
    if not peak.converged:
        messages.append(
            "The search did not converge to a maximum. Try another start, set `bounds`, or choose "
            "parameters that need no other constraint."
        )
    if not ((peak.falls.sum(axis=1) > 0.6) & (peak.falls.min(axis=1) < 1.2)).all():
        messages.append(
            "The function is far from quadratic at its maximum, as at a kink or on a plateau, so "
            f"the variances from the {matrix} cannot be trusted."
        )
    if not peak.free.all():
        messages.append(
            f"The maximum is at a boundary of parameters {np.flatnonzero(~peak.free).tolist()}, "
            "where the normal approximation fails, so their variances are NaN."
        )
    if peak.singular:
        unknown = np.flatnonzero(~peak.known & peak.free).tolist()
        messages.append(
            f"The {matrix} is singular: parameters {unknown} are not identified, so their "
            "variances are NaN."
        )
    sd = np.hypot.reduce(peak.root, axis=1, initial=0.0)
    if extreme := np.flatnonzero(peak.known & ((sd < 1e-150) | (sd > 1e150))).tolist():
        messages.append(
            f"The variances of parameters {extreme} underflow or overflow, and so do their entries "
            "in every matrix of the result. Its other values hold. Rescale those parameters."
        )
    return messages
