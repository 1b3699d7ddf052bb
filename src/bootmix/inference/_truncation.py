"""Laplace's integral where the Gaussian reaches past the edge of the density's support.

Where the density stops abruptly, the Gaussian's mass beyond the edge is taken off. Where it falls
smoothly to zero, as a gamma density does, it is skewed rather than cut, and nothing is taken off.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri, ndtri_exp

from bootmix._core.arrays import Array
from bootmix.inference._maximum import Maximum
from bootmix.inference._objective import Objective

FARTHEST_EDGE = 5.5  # standard deviations, beyond which an edge cuts off less than 2e-8


@dataclass
class Edge:
    """The plane normal . z = distance, found along the ray from z = 0 to `point`."""

    normal: Array
    distance: float
    point: Array
    weight: float  # the density there over the Gaussian's, at most 1; 0 if it falls to zero


class TruncatedGaussian:
    """The density in coordinates z where its log is about height + slope . z - z . z / 2."""

    def __init__(self, objective: Objective, maximum: Maximum) -> None:
        self.objective, self.maximum = objective.catching_errors(), maximum
        self.centre, self.axes, self.slope = maximum.x, maximum.root, np.zeros(len(maximum.x))
        self.edges: list[Edge] = []
        self.undeclared: list[Edge] = []
        # Against an edge, a steep slope can hide the curvature from short steps.
        for drop in (objective.drop, 0.3):
            self.objective.drop = drop
            self.centre = self._clear_of_edges(maximum.x)
            if (self.centre != maximum.x).any():
                self.axes, self.slope = self.objective.quadratic_at(self.centre)
            if np.isfinite(self.axes).all():
                break
        self.height = self.objective(self.centre)
        self.exists = self.axes.shape[1] == len(maximum.x) and np.isfinite(self.axes).all()
        if self.exists:
            self._find_bounds()
            self._find_undeclared_edges()
        self.cuts = [edge for edge in self.edges if edge.weight > 0]

    def __call__(self, z: Array) -> float:
        return self.objective(self.centre + self.axes @ z) - self.height

    def log_normalizer(self) -> tuple[float, bool]:
        """The log of the Gaussian's integral within the cuts, and whether the edges allow trust."""
        if not self.exists:
            return np.nan, True
        if not self.cuts:  # then the expansion at the mode itself stands
            mass, error, top, axes = 0.0, 0.0, self.maximum.height, self.maximum.root
        else:
            mass, error = _log_mass_within(self.cuts, self.slope)
            top, axes = self.height + float(self.slope @ self.slope) / 2, self.axes
        if axes.shape[1] < len(axes):
            return np.nan, True
        if any(edge.weight > 0 for edge in self.undeclared):
            share, doubt = self._share_in_support()
            mass, error = mass + share, error + doubt
        sizes = np.abs(axes).max(axis=1)
        volume = np.log(sizes).sum() + np.linalg.slogdet(axes / sizes[:, None])[1]
        # Laplace's method is itself off by 0.28 for a density as plain as Beta(2, 2).
        near = [edge.point for edge in self.edges if edge.distance < 2]
        trusted = error < 0.05 and all(abs(self._log_ratio(ray)) < 0.3 for ray in near)
        mass += self._skewness_at_cuts()
        return float(top + volume + len(sizes) / 2 * np.log(2 * np.pi) + mass), trusted

    def _skewness_at_cuts(self) -> float:
        """A correction for skewness, whose effects on the two sides cancel only if both are whole.

        It is applied in full across a cut that takes off a twentieth of the mass or more.
        """
        total, across = 0.0, np.eye(len(self.centre))
        depths = [edge.weight * ndtr(-edge.distance) for edge in self.cuts]
        for k in np.argsort(depths)[::-1]:
            ray = across @ self.cuts[k].normal
            if ray @ ray > 0.1 and depths[k] > 1e-4:
                total += min(1, 20 * depths[k]) * self._log_ratio(ray)
                across -= np.outer(ray, ray) / (ray @ ray)
        return total

    def _log_ratio(self, ray: Array) -> float:
        """The log of the density's integral over the cut Gaussian's, along one line."""
        direction = ray / np.linalg.norm(ray)
        slope = self.slope @ direction
        ends = [sign * self._distance(sign * direction, 16) for sign in (-1, 1)]
        # Gauss-Legendre on each side of the centre, with the nodes drawn towards it.
        nodes, weights = np.polynomial.legendre.leggauss(32)
        power = 2 + np.log1p(abs(slope)) / 2
        u = (nodes + 1) / 2
        lengths = np.outer(ends, u**power).ravel()
        widths = np.outer(np.abs(ends), weights / 2 * power * u ** (power - 1)).ravel()
        actual = logsumexp([self(length * direction) for length in lengths], b=widths)
        cuts = []
        for other in self.cuts:
            if abs(along := other.normal @ direction) > 1e-9:
                distance = other.distance / abs(along)
                cuts.append(Edge(np.sign([along]), distance, other.point, other.weight))
        mass = _log_mass_within(cuts, np.array([slope]))[0]
        return float(actual - mass - slope**2 / 2 - np.log(2 * np.pi) / 2)

    def _clear_of_edges(self, x: Array) -> Array:
        """A point next to x with room on all sides for finite differences."""
        objective, inside = self.objective, x.copy()
        steps = objective.coordinate_steps(x, objective.drop)
        for i, step in enumerate(np.diag(steps)):
            up, down = (objective(x + sign * step / 4) > -np.inf for sign in (1, -1))
            if not (up and down):
                room = [self._room(x, sign * step, 2) for sign in (1, -1)]
                inside[i] += (room[0] - room[1]) / 2 * steps[i]
        return inside if objective(inside) > -np.inf else x

    def _room(self, x: Array, step: Array, most: float) -> float:
        """How many steps from x the support ends, up to `most`."""
        inside, outside = 0.0, most
        if self.objective(x + most * step) > -np.inf:
            return most
        for _ in range(50):
            middle = (inside + outside) / 2
            if self.objective(x + middle * step) > -np.inf:
                inside = middle
            else:
                outside = middle
        return inside

    def _find_bounds(self) -> None:
        low, high = self.objective.low - self.centre, self.objective.high - self.centre
        for i, row in enumerate(self.axes):
            sd = np.hypot.reduce(np.r_[0, row])
            for gap in (low[i], high[i]):
                if abs(gap) < FARTHEST_EDGE * sd:
                    # The likeliest point on the bound, kept clear of the other coordinates' edges.
                    step = np.clip(self.axes @ (row / sd) * (gap / sd), 0.9 * low, 0.9 * high)
                    step[i] = gap
                    if self.objective(self.centre + (1 - 1e-3) * step) == -np.inf:
                        step = np.where(np.arange(len(step)) == i, gap, 0)
                    point = np.linalg.solve(self.axes / sd, step / sd)
                    normal = row / sd * (1 if gap > 0 else -1)
                    self.edges.append(Edge(normal, abs(gap) / sd, point, self._weight(point)))

    def _find_undeclared_edges(self) -> None:
        """Look along each coordinate's likeliest path, and along the axes of z."""
        paths = self.axes / np.hypot.reduce(np.abs(self.axes), axis=1)[:, None]
        rays = np.r_[paths, np.eye(len(paths))] if len(paths) > 1 else paths
        for ray in np.r_[rays, -rays]:
            self._look_along(ray)
        if len(paths) > 1 and any(edge.weight > 0 for edge in self.undeclared):
            # Those rays may all meet the same few faces of a box, and miss the others.
            most = len(self.edges) + 2 * len(paths)
            for z in ndtri(_sobol_points(len(paths), 11)):
                is_expected = all(edge.normal @ z < edge.distance for edge in self.edges)
                if is_expected and len(self.edges) < most and self(z) == -np.inf:
                    self._look_along(z / np.linalg.norm(z))

    def _look_along(self, ray: Array) -> None:
        most = self._distance(ray, FARTHEST_EDGE) * (1 - 1e-4)
        length = self._room(self.centre, self.axes @ ray, most)
        if 0 < length < most:
            normal, point = self._normal(ray, length), length * ray
            self.undeclared.append(Edge(normal, float(normal @ point), point, self._weight(point)))
            self.edges.append(self.undeclared[-1])

    def _normal(self, ray: Array, length: float) -> Array:
        """The reciprocal of a plane's distance along a ray is linear in the ray."""
        if len(ray) == 1:
            return ray
        tilted = ray + 1e-4 * np.eye(len(ray))
        lengths = np.array([self._room(self.centre, self.axes @ z, 2 * length) for z in tilted])
        gradient = length / lengths - 1
        return gradient / np.linalg.norm(gradient) if gradient @ ray > 0 else ray

    def _distance(self, ray: Array, most: float) -> float:
        """How far along the ray the first of the edges lies, up to `most`."""
        return 1 / max([1 / most] + [edge.normal @ ray / edge.distance for edge in self.edges])

    def _weight(self, point: Array) -> float:
        near, nearer = self((1 - 1e-3) * point), self((1 - 1e-5) * point)
        gaussian = self.slope @ point - point @ point / 2
        if not nearer > near - 0.02 - 2e-3 * abs(gaussian):  # it is still falling
            return 0.0
        ratio = np.exp(min(nearer - gaussian, 0))
        return float(ratio) if self.maximum.free.all() else 1.0

    def _share_in_support(self) -> tuple[float, float]:
        """A correction to the log mass for edges that are not planes, and its possible error."""
        points = ndtri(_sobol_points(len(self.centre), 11))
        excess = np.array([points @ edge.normal > edge.distance for edge in self.edges])
        abrupt = np.array([edge.weight > 0 for edge in self.edges])
        expected = ~excess.any(axis=0)
        found = np.array([self(z) > -np.inf for z in points[~excess[~abrupt].any(axis=0)]])
        if found.sum() == expected.sum():
            return 0.0, 0.0
        share = float(np.log(found.sum() / expected.sum()))
        # These points stand for the Gaussian only if it is centred among them.
        if self.slope @ self.slope > 0.1:
            return 0.0, 3 * abs(share)
        return share, float(np.sqrt(abs(share) / expected.sum()))


def _log_mass_within(cuts: list[Edge], mean: Array) -> tuple[float, float]:
    if not cuts:
        return 0.0, 0.0
    normals = np.array([edge.normal for edge in cuts])
    distances = np.array([edge.distance for edge in cuts]) - normals @ mean
    # A plane moves out until the tail beyond it has shrunk by its weight.
    weights = np.array([edge.weight for edge in cuts])
    moved = -ndtri_exp(log_ndtr(-distances) + np.log(weights))
    return _log_mass(normals, np.where(weights < 1, moved, distances))


def _sobol_points(n_dimensions: int, log2_count: int) -> Array:
    """Sobol's points, each moved to the middle of its cell. They are the same on every call."""
    from scipy.stats import qmc  # slow to import

    half_cell = 0.5 ** (log2_count + 1)
    return qmc.Sobol(n_dimensions, scramble=False).random_base2(log2_count) + half_cell


def _log_mass(normals: Array, distances: Array) -> tuple[float, float]:
    """log P(normals z <= distances), for normals of length 1, and a bound on its error.

    This is Genz's (1992) method. In coordinates where each plane involves only the first few, each
    coordinate in turn is drawn within the interval that the earlier ones leave it. The mass is the
    mean product of the intervals' probabilities.
    """
    loadings = _triangular(normals, distances)
    size = loadings.shape[1]
    last = size - 1 - np.argmax(np.abs(loadings[:, ::-1]) > 1e-6, axis=1)
    uniforms = _sobol_points(size, 14) if size > 1 else np.full((1, 1), 0.5)
    z, logs = np.zeros_like(uniforms), np.zeros(len(uniforms))
    for k in range(size):
        rows = loadings[last == k]
        ends = (distances[last == k] - z[:, :k] @ rows[:, :k].T) / rows[:, k]
        low = ends.max(axis=1, where=rows[:, k] < 0, initial=-np.inf)
        high = ends.min(axis=1, where=rows[:, k] > 0, initial=np.inf)
        log_chance, z[:, k] = _within(low, high, uniforms[:, k])
        logs += log_chance
    total = logsumexp(logs)
    error = np.sqrt(max(np.exp(2 * (logs - total)).sum() - 1 / len(logs), 0))
    return float(total - np.log(len(logs))), float(error)


def _triangular(normals: Array, distances: Array) -> Array:
    """The normals in new coordinates. The plane that is likeliest to bind gives the next axis."""
    rest, room, columns = normals.copy(), distances.copy(), []
    while ((lengths := np.linalg.norm(rest, axis=1)) > 1e-5).any():
        tightness = np.where(lengths > 1e-5, room / lengths, np.inf)
        first = np.argmin(tightness)
        axis = rest[first] / lengths[first]
        columns.append(rest @ axis)
        rest -= np.outer(columns[-1], axis)
        median = ndtri_exp(log_ndtr(tightness[first]) - np.log(2))
        room -= columns[-1] * median
    return np.transpose(columns)


def _within(low: Array, high: Array, uniforms: Array) -> tuple[Array, Array]:
    """The log of each interval's probability, and a quantile within it."""
    sign = np.where(low + high > 0, -1, 1)  # the lower tail keeps its digits
    bottom, top = np.where(sign > 0, [log_ndtr(low), log_ndtr(high)], log_ndtr([-high, -low]))
    share = np.maximum(-np.expm1(bottom - top), 0)
    uniforms = np.where(sign > 0, 1 - uniforms, uniforms)
    return top + np.log(share), sign * ndtri_exp(top + np.log1p(-share * uniforms))
