"""A maximum on the user's scale, with its covariance and its warnings."""

import numpy as np

from bootmix._core.arrays import Array
from bootmix.inference._coordinates import Coordinates
from bootmix.inference._layout import Layout
from bootmix.inference._objective import Objective
from bootmix.inference._search import find_maximum, gradient_search

CHECK_SIGN = "Check the sign: the function is maximised, so do not negate it as for a minimiser."


class Fit:
    """`maximum` is in linear `coordinates`, and all else is for the user's own items."""

    def __init__(self, f: Objective, layout: Layout, start: Array) -> None:
        if layout.rows("simplex"):
            start = _near_the_top(f, layout, start)
        self.layout, self.coordinates = layout, Coordinates(layout, start)
        coordinates, pushed = self.coordinates, self.coordinates.pushed
        self.maximum = maximum = find_maximum(coordinates.objective(f), coordinates.of(start))
        self.x, self.root = coordinates.point(maximum.x), pushed(maximum.root)
        reach = np.abs(pushed(maximum.axes)).max(axis=1, initial=0)
        self.free = ~coordinates.items(~maximum.free) & (reach > 0)  # the others are at a boundary
        along_ridges = np.abs(pushed(maximum.ridges)).max(axis=1, initial=0)
        self.identified = self.free & (along_ridges < 1e-3 * reach)
        self.covariance = self.where_identified(pushed(pushed(maximum.covariance).T).T)

    @property
    def information(self) -> Array:
        found = self.lifted(self.maximum.information)
        return np.where(np.outer(self.free, self.free), found, np.nan)

    def lifted(self, products: Array) -> Array:
        """A matrix of products of slopes along the coordinates, as one for the items."""
        return self.coordinates.lifted(self.x, self.coordinates.lifted(self.x, products).T).T

    def where_identified(self, covariance: Array) -> Array:
        return np.where(np.outer(self.identified, self.identified), covariance, np.nan)

    def standard_errors(self, root: Array) -> Array:
        """Those that belong to the covariance root root', with NaN where not identified."""
        return np.where(self.identified, np.hypot.reduce(root, axis=1, initial=0.0), np.nan)

    def reasons_to_doubt(self, matrix: str) -> list[str]:
        """The warnings to give, in which the curvature is called `matrix`."""

        def listed(marked: Array) -> list[object]:
            return self.layout.labels(np.flatnonzero(marked)) if marked.any() else []

        maximum, messages = self.maximum, []
        if rounded := listed(self.coordinates.items(maximum.rounded)):
            messages.append(
                f"Parameters {rounded} are so far from zero, for their precision, that rounding "
                "error affects the result. Subtract an offset from the data."
            )
        if not maximum.converged:
            messages.append(
                f"The search did not converge to a maximum. {CHECK_SIGN} Try another start, set "
                "`bounds`, or choose parameters that need no other constraint."
            )
        if not maximum.is_quadratic:
            messages.append(
                "The function is far from quadratic at its maximum, as at a kink or on a plateau, "
                f"so the variances from the {matrix} cannot be trusted. Use the bootstrap, or "
                "sample the posterior."
            )
        if fixed := listed(~self.free):
            messages.append(
                f"The maximum is at a boundary of parameters {fixed}, where the normal "
                "approximation fails, so their variances are NaN. Widen `bounds` if they are too "
                "tight. After `maximum_likelihood`, `confidence_interval(method='profile')` needs "
                f"no variance. {CHECK_SIGN}"
            )
        if maximum.singular:
            unknown = listed(~self.identified & self.free)
            messages.append(
                f"The {matrix} is singular: parameters {unknown} are not identified, so their "
                "variances are NaN. If a predictor has a large offset, centre it. Otherwise, "
                "remove or fix a parameter that the others make redundant."
            )
        sd = self.standard_errors(self.root)
        if extreme := listed((sd < 1e-150) | (sd > 1e150)):
            messages.append(
                f"The variances of parameters {extreme} underflow or overflow, and so do their "
                "entries in every matrix of the result. Its other values hold. Rescale those "
                "parameters."
            )
        return messages


def _near_the_top(f: Objective, layout: Layout, x: Array) -> Array:
    """Search in ratios, and go on with other pivots whenever one has shrunk."""
    for _ in range(8):
        coordinates = Coordinates(layout, x, ratios=True)
        ratios = coordinates.objective(f.catching_errors())
        ratios.gradient = coordinates.objective(f).gradient
        x = coordinates.point(gradient_search(ratios, coordinates.of(x)))
        pairs = zip(coordinates.simplexes, coordinates.pivots, strict=True)
        if all((x[pivots] > x[rows].max(axis=1) / 2).all() for rows, pivots in pairs):
            break
    return x
