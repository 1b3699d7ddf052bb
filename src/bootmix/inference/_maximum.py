"""Find the maximum of a log-likelihood or log density, its curvature, and reasons to doubt it."""

from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from bootmix._core.arrays import Array
from bootmix.inference._objective import DROP, Objective, matrix_root


class Maximum:
    """What finite differences show about a point x that should be a maximum."""

    def __init__(self, f: Objective, x: Array) -> None:
        self.x, self.height = x, f(x)
        steps = np.diag(f.coordinate_steps(x, f.drop))
        has_room = [min(f(x + 1e-3 * step), f(x - 1e-3 * step)) > -np.inf for step in steps]
        self.free = free = np.array(has_room) & (f.low < f.high)  # the others are at a boundary
        self.rounded = (steps.diagonal() < 16 * np.spacing(np.abs(x))) & free  # too few digits
        # The columns of the basis are short steps that span the free parameters.
        axes, eigenvectors, self.basis = f.principal_axes(x, steps[:, free])
        curvature, inverse = f.curvature(x, self.basis), np.linalg.inv(self.basis[free])
        self.information, self.covariance = np.full((2, len(x), len(x)), np.nan)
        self.information[np.ix_(free, free)] = inverse.T @ curvature @ inverse

        # Along a curved ridge a step loses height, but not as its square.
        drops = np.array([2 * self.height - f(x + step) - f(x - step) for step in self.basis.T])
        stretch = np.linalg.norm(np.linalg.solve(axes[free], self.basis[free]), axis=0)
        flat = (curvature.diagonal() <= 0.05 * np.abs(drops)) | (stretch > 1e5)
        self.singular, self.identified = bool(flat.any()), free.copy()
        self.identified[free] = np.abs(eigenvectors[:, flat]).max(axis=1, initial=0) < 1e-3
        curved, known = self.basis[:, ~flat], np.ix_(self.identified, self.identified)
        covariance = np.linalg.pinv(curvature[np.ix_(~flat, ~flat)], hermitian=True)
        self.covariance[known] = (curved @ covariance @ curved.T)[known]
        self.root = curved @ matrix_root(covariance)  # stays in range where its square would not

        slopes = f.precise_slopes(f, x, self.basis.T[~flat])
        distance = float(slopes @ covariance @ slopes)  # to the top, in squared standard errors
        self.newton_step = curved @ covariance @ slopes * (distance > 1e-15)
        neighbours = [f(x + sign * step) for step in (*steps, *self.basis.T) for sign in (1, -1)]
        off_bounds = np.minimum(x - f.low, f.high - x) > 1e-3 * steps.diagonal()
        self.at_undeclared_edge = ~free & off_bounds
        # An edge that stops several parameters may be slanted, with higher values along it.
        self.converged = bool(
            0 <= distance < 1e-3 * f.drop
            and max(neighbours) < self.height + f.drop / 10
            and self.at_undeclared_edge.sum() < 2
        )
        # A quadratic falls by 1/2 over a standard error, to either side along each axis.
        errors = self.basis.T[~flat] / np.sqrt(curvature.diagonal()[~flat, None])
        falls = [self.height - f(x + sign * step) for step in errors for sign in (1, -1)]
        self.falls = np.reshape(falls, (-1, 2))

    def standard_errors(self, root: Array) -> Array:
        """Those that belong to the covariance root root', with NaN where not identified."""
        return np.where(self.identified, np.hypot.reduce(root, axis=1, initial=0.0), np.nan)

    def reasons_to_doubt(self, matrix: str) -> list[str]:
        """The warnings to give, in which the curvature is called `matrix`."""
        messages = []
        if rounded := np.flatnonzero(self.rounded).tolist():
            messages.append(
                f"Parameters {rounded} are so far from zero, for their precision, that rounding "
                "error affects the result. Subtract an offset from the data."
            )
        if not self.converged:
            messages.append(
                "The search did not converge to a maximum. Try another start, set `bounds`, or "
                "choose parameters that need no other constraint."
            )
        if not ((self.falls.sum(axis=1) > 0.6) & (self.falls.min(axis=1) < 1.2)).all():
            messages.append(
                "The function is far from quadratic at its maximum, as at a kink or on a plateau, "
                f"so the variances from the {matrix} cannot be trusted."
            )
        if fixed := np.flatnonzero(~self.free).tolist():
            messages.append(
                f"The maximum is at a boundary of parameters {fixed}, where the normal "
                "approximation fails, so their variances are NaN."
            )
        if self.singular:
            unknown = np.flatnonzero(~self.identified & self.free).tolist()
            messages.append(
                f"The {matrix} is singular: parameters {unknown} are not identified, so their "
                "variances are NaN."
            )
        sd = self.standard_errors(self.root)
        if extreme := np.flatnonzero((sd < 1e-150) | (sd > 1e150)).tolist():
            messages.append(
                f"The variances of parameters {extreme} underflow or overflow, and so do their "
                "entries in every matrix of the result. Its other values hold. Rescale those "
                "parameters."
            )
        return messages


def find_maximum(f: Objective, start: Array) -> Maximum:
    best = _newton_search(f, gradient_search(f, start))
    # A search without slopes copes with edges that no bound declares. Its simplex can go flat
    # against one, so the second try keeps clear of the point where the first stuck.
    for x in (best.x, start):
        if best.converged and not best.at_undeclared_edge.any():
            break
        other = _newton_search(f, simplex_search(f, x))
        best = other if other.height >= best.height - 1e-6 else best
    return best


def gradient_search(f: Objective, x: Array) -> Array:
    """L-BFGS-B, restarted with its parameters rescaled until it gains nothing."""
    for _ in range(15):
        height = f(x)
        x = _run_scipy(f, x, "L-BFGS-B")
        if f(x) - height < 1e-9 + 1e-14 * abs(height):
            break
    return x


def simplex_search(f: Objective, x: Array) -> Array:
    """Nelder-Mead, which needs no slopes, and then `gradient_search`."""
    return gradient_search(f, _run_scipy(f, x, "Nelder-Mead"))


def _newton_search(f: Objective, x: Array) -> Maximum:
    """Newton steps, which also show whether x is a maximum."""
    # Terms that cancel, as in a Poisson law with a huge mean, leave noise that steps must exceed.
    step = 1e-4 * f.coordinate_steps(x, DROP)
    noise = np.median(np.abs(np.diff([f(x + i * step) for i in range(12)], 3)))
    f.drop = float(np.clip(1e5 * noise, DROP, 0.3)) if noise < np.inf else DROP
    for _ in range(8):
        found = Maximum(f, x)
        x = x + found.newton_step
        if not found.newton_step.any() or f(x) < found.height - 1e-13 * abs(found.height):
            break
    return found


def _run_scipy(f: Objective, x: Array, method: str) -> Array:
    scale, height = f.coordinate_steps(x, 0.5), f(x)
    worst = 1e3 + abs(height)  # finite outside the support, so that a line search can back away

    def point(u: Array) -> Array:
        return np.clip(x + scale * u, f.low, f.high)

    def loss(u: Array) -> float:
        value = f(point(u))
        return height - value if value > -np.inf else worst

    def gradient(u: Array) -> Array:
        if f(point(u)) == -np.inf:
            return np.zeros_like(u)
        if f.gradient:
            return -f.gradient(point(u)) * scale
        steps = np.maximum(1e-3 * scale, np.spacing(np.abs(x)))
        return -np.array([f.slope(f, point(u), step) for step in np.diag(steps)]) * (scale / steps)

    bounds, origin = Bounds((f.low - x) / scale, (f.high - x) / scale), np.zeros(len(x))
    options: dict[str, Any] = {"ftol": 1e-14, "gtol": 1e-7, "maxiter": 500, "maxcor": 30}
    if method == "Nelder-Mead":
        options = {"xatol": 1e-7, "fatol": 1e-10, "adaptive": len(x) > 2}
        options["initial_simplex"] = np.vstack([origin, np.eye(len(x))])
    jac = gradient if method == "L-BFGS-B" else None
    found = point(minimize(loss, origin, method=method, jac=jac, bounds=bounds, options=options).x)
    return found if f(found) >= height else x
