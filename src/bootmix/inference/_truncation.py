"""Laplace's integral where the Gaussian reaches past the edge of the density's support.

Where the density stops abruptly, the Gaussian's mass beyond the edge is taken off. Where it falls
smoothly to zero, as a gamma density does, it is skewed rather than cut, and nothing is taken off.
"""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri, ndtri_exp

from bootmix._core.arrays import Array
from bootmix.inference._gaussian_mass import log_mass, sobol_points
from bootmix.inference._maximum import Maximum
from bootmix.inference._objective import FEW_PARAMETERS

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

    def __init__(self, maximum: Maximum) -> None:
        self.objective, self.maximum = maximum.objective.catching_errors(), maximum
        self.centre, self.axes, self.slope = maximum.x, maximum.root, np.zeros(len(maximum.x))
        self.edges: list[Edge] = []
        self.undeclared: list[Edge] = []
        self.planes = np.empty((0, len(maximum.x)))  # each edge's normal over its distance
        # Against an edge, a steep slope can hide the curvature from short steps.
        for drop in (maximum.objective.drop, 0.3):
            self.objective.drop = drop
            self.centre = self._clear_of_edges(maximum.x)
            if (self.centre != maximum.x).any():
                self.axes, self.slope = self.objective.quadratic_at(self.centre)
            if np.isfinite(self.axes).all():
                break
        self.height = self.objective(self.centre)
        self.exists = self.axes.shape[1] == len(maximum.x) and np.isfinite(self.axes).all()
        if self.exists:
            self.sd = np.hypot.reduce(self.axes, axis=1, initial=0.0)
            self.paths = self.axes / self.sd[:, None]  # the likeliest way for each coordinate
            self._find_bounds()
            self._find_undeclared_edges()
        self.cuts = [edge for edge in self.edges if edge.weight > 0]

    def __call__(self, z: Array) -> float:
        return self.objective(self.centre + self.axes @ z) - self.height

    def values(self, points: Array) -> Array:
        return self.objective.values(self.centre + points @ self.axes.T) - self.height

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
        actual = logsumexp(self.values(np.outer(lengths, direction)), b=widths)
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
        is_tight = objective.around(x, np.diag(steps) / 4).min(axis=0) == -np.inf
        up, down = (self._room(x, sign * np.diag(steps)[is_tight], 2) for sign in (1, -1))
        inside[is_tight] += (up - down) / 2 * steps[is_tight]
        return inside if objective(inside) > -np.inf else x

    def _room(self, x: Array, steps: Array, most: Any) -> Array:
        """For each row of `steps`, how many of them from x the support ends, up to `most`."""
        found = np.full(len(steps), most, float)
        ends = self.objective.values(x + found[:, None] * steps) == -np.inf
        steps, inside, outside = steps[ends], np.zeros(ends.sum()), found[ends]
        for _ in range(50 * bool(ends.any())):
            middle = (inside + outside) / 2
            is_inside = self.objective.values(x + middle[:, None] * steps) > -np.inf
            inside, outside = np.where(is_inside, (middle, outside), (inside, middle))
        found[ends] = inside
        return found

    def _add(self, normal: Array, distance: float, point: Array) -> Edge:
        self.edges.append(Edge(normal, distance, point, self._weight(point)))
        self.planes = np.vstack([self.planes, normal / distance])
        return self.edges[-1]

    def _find_bounds(self) -> None:
        low, high = self.objective.low - self.centre, self.objective.high - self.centre
        inverse = np.linalg.inv(self.paths)
        for i, (path, sd) in enumerate(zip(self.paths, self.sd, strict=True)):
            for gap in (low[i], high[i]):
                if abs(gap) < FARTHEST_EDGE * sd:
                    # The likeliest point on the bound, kept clear of the other coordinates' edges.
                    step = np.clip(self.axes @ path * (gap / sd), 0.9 * low, 0.9 * high)
                    step[i] = gap
                    if self.objective(self.centre + (1 - 1e-3) * step) == -np.inf:
                        step = np.where(np.arange(len(step)) == i, gap, 0)
                    normal = path * (1 if gap > 0 else -1)
                    self._add(normal, abs(gap) / sd, inverse @ (step / self.sd))

    def _find_undeclared_edges(self) -> None:
        """Look along each coordinate's likeliest path, and along the axes of z."""
        paths = self.paths
        rays = np.r_[paths, np.eye(len(paths))] if len(paths) > 1 else paths
        rays = np.r_[rays, -rays]
        ends = rays * self._distance(rays.T, FARTHEST_EDGE)[:, None] * (1 - 1e-4)
        for ray in rays[self.values(ends) == -np.inf]:
            self._look_along(ray)
        if len(paths) > 1 and any(edge.weight > 0 for edge in self.undeclared):
            # Those rays may all meet the same few faces of a box, and miss the others.
            most = len(self.edges) + 2 * len(paths)
            for z in ndtri(sobol_points(len(paths), 11)):
                if (self.planes @ z < 1).all() and len(self.edges) < most and self(z) == -np.inf:
                    self._look_along(z / np.linalg.norm(z))

    def _look_along(self, ray: Array) -> None:
        most = self._distance(ray, FARTHEST_EDGE) * (1 - 1e-4)
        (length,) = self._room(self.centre, (self.axes @ ray)[None], most)
        if 0 < length < most:
            normal, point = self._normal(ray, length), length * ray
            self.undeclared.append(self._add(normal, float(normal @ point), point))

    def _normal(self, ray: Array, length: float) -> Array:
        """The reciprocal of a plane's distance along a ray is linear in the ray."""
        if len(ray) == 1:
            return ray
        if len(ray) > FEW_PARAMETERS and (face := self._face(length * ray)) is not None:
            return face
        tilted = ray + 1e-4 * np.eye(len(ray))
        gradient = length / self._room(self.centre, tilted @ self.axes.T, 2 * length) - 1
        return gradient / np.linalg.norm(gradient) if gradient @ ray > 0 else ray

    def _face(self, point: Array) -> Array | None:
        """The normal at this point of an edge, if that is a bound on one coordinate alone."""
        inside, outside = (self.centre + self.axes @ point * (1 + tiny) for tiny in (-1e-6, 1e-6))
        order = np.arange(len(point))
        # Move the coordinates outside one after another, until the point leaves the support.
        i = bisect_left(
            order,
            True,
            key=lambda k: self.objective(np.where(order <= k, outside, inside)) == -np.inf,
        )
        if i == len(order):
            return None
        normal = self.paths[i] * np.sign(self.paths[i] @ point)
        aside = 1e-2 * np.random.default_rng(0).normal(size=len(point))
        aside -= (aside @ normal) * normal
        tests = [point * (1 + tiny) + sign * aside for tiny in (-1e-6, 1e-6) for sign in (1, -1)]
        is_inside = self.values(np.array(tests)) > -np.inf
        return normal if is_inside.tolist() == [True, True, False, False] else None

    def _distance(self, rays: Array, most: float) -> Any:
        """How far along a ray, or each column of them, the first edge lies, up to `most`."""
        return 1 / (self.planes @ rays).max(axis=0, initial=1 / most)

    def _weight(self, point: Array) -> float:
        near, nearer = self((1 - 1e-3) * point), self((1 - 1e-5) * point)
        gaussian = self.slope @ point - point @ point / 2
        if not nearer > near - 0.02 - 2e-3 * abs(gaussian):  # it is still falling
            return 0.0
        ratio = np.exp(min(nearer - gaussian, 0))
        return float(ratio) if self.maximum.free.all() else 1.0

    def _share_in_support(self) -> tuple[float, float]:
        """A correction to the log mass for edges that are not planes, and its possible error."""
        points = ndtri(sobol_points(len(self.centre), 11))
        excess = np.array([points @ edge.normal > edge.distance for edge in self.edges])
        abrupt = np.array([edge.weight > 0 for edge in self.edges])
        expected = ~excess.any(axis=0)
        found = self.values(points[~excess[~abrupt].any(axis=0)]) > -np.inf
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
    return log_mass(normals, np.where(weights < 1, moved, distances))
