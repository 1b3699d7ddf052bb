"""Examine a point that should be a maximum: its curvature, and the reasons to doubt it."""

import numpy as np

from bootmix._core.arrays import Array
from bootmix.inference._objective import Objective, matrix_root


class Maximum:
    """What finite differences show about x. `covariance` holds only where x is identified."""

    def __init__(self, f: Objective, x: Array) -> None:
        self.objective, self.x, self.height = f, x, f(x)
        self.steps = steps = f.coordinate_steps(x, f.drop)
        along_coordinates = f.around(x, np.diag(steps))
        has_room = along_coordinates.min(axis=0) > -np.inf
        has_room[~has_room] = f.around(x, 1e-3 * np.diag(steps)[~has_room]).min(axis=0) > -np.inf
        self.free = free = has_room & (f.low < f.high)  # the others are at a boundary
        self.rounded = (steps < 16 * np.spacing(np.abs(x))) & free  # too few digits
        # The columns of the basis are short steps that span the free parameters.
        self.axes, eigenvectors, self.basis = f.principal_axes(x, np.diag(steps)[:, free])
        curvature = f.curvature(x, self.basis)
        if _is_aslant(curvature):
            self.basis = f.principal_axes(x, self.basis)[2]
            curvature, turns = (
                f.curvature(x, self.basis),
                np.linalg.solve(self.axes[free], self.basis[free]),
            )
            eigenvectors = turns / np.linalg.norm(turns, axis=0)
        along_basis, inverse = f.around(x, self.basis.T), np.linalg.inv(self.basis[free])
        self.information = np.zeros((len(x), len(x)))
        self.information[np.ix_(free, free)] = inverse.T @ curvature @ inverse

        # Along a curved ridge a step loses height, but not as its square.
        drops = 2 * self.height - along_basis[0] - along_basis[1]
        stretch = np.linalg.norm(np.linalg.solve(self.axes[free], self.basis[free]), axis=0)
        flat = (curvature.diagonal() <= 0.05 * np.abs(drops)) | (stretch > 1e5)
        self.singular, self.ridges = bool(flat.any()), self.axes @ eigenvectors[:, flat]
        self.stretch = stretch.max(initial=1)  # large if the parameters are strongly correlated
        self.matches_values = np.allclose(curvature.diagonal(), drops, rtol=0.1, atol=0)
        curved = self.basis[:, ~flat]
        covariance = np.linalg.pinv(curvature[np.ix_(~flat, ~flat)], hermitian=True)
        self.covariance = curved @ covariance @ curved.T
        self.root = curved @ matrix_root(covariance)  # stays in range where its square would not

        slopes = f.rises(x, curved.T)
        distance = float(slopes @ covariance @ slopes)  # to the top, in squared standard errors
        self.distance = distance
        self.newton_step = curved @ covariance @ slopes * (distance > 1e-15)
        highest = along_basis.max(initial=along_coordinates.max())
        off_bounds = np.minimum(x - f.low, f.high - x) > 1e-3 * steps
        self.at_undeclared_edge = ~free & off_bounds
        # An edge that stops several parameters may be slanted, with higher values along it.
        self.converged = bool(
            0 <= distance < 1e-3 * f.drop
            and highest < self.height + f.drop / 10
            and self.at_undeclared_edge.sum() < 2
        )
        # A quadratic falls by 1/2 over a standard error, to either side along each axis.
        errors = curved.T / np.sqrt(curvature.diagonal()[~flat, None])
        errors = self.root.T if self.basis is self.axes else errors
        # An axis shows nothing if its two ends cross the bounds of different parameters.
        up, down = (((x + way < f.low) | (x + way > f.high)) for way in (errors, -errors))
        is_cornered = up.any(axis=1) & down.any(axis=1) & ~(up & down).any(axis=1)
        self.falls = self.height - f.around(x, errors[~is_cornered]).T

    @property
    def is_quadratic(self) -> bool:
        return bool(((self.falls.sum(axis=1) > 0.6) & (self.falls.min(axis=1) < 1.2)).all())

    @property
    def is_regular(self) -> bool:
        """Whether it is a smooth peak, inside the support or on bounds that are declared."""
        is_odd = self.singular or self.at_undeclared_edge.any() or self.rounded.any()
        is_top = self.converged and self.distance < 1e-12
        return is_top and self.is_quadratic and self.matches_values and not is_odd


def _is_aslant(curvature: Array) -> bool:
    """Whether steps that should be principal axes are correlated, as rounding missed a ridge."""
    if not (curvature.size and np.isfinite(curvature).all() and (curvature.diagonal() > 0).all()):
        return False
    sizes = np.sqrt(curvature.diagonal())
    return bool(np.abs(curvature / np.outer(sizes, sizes) - np.eye(len(sizes))).max() > 0.98)
