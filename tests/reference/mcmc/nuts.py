"""The multinomial No-U-Turn sampler, and the warm-up that tunes its step size and scales.

`density(x)` gives the log density and its gradient. The momentum is standard normal, and `root`
turns it into a velocity, so the inverse of the mass matrix is root root'.
"""

from typing import NamedTuple

import numpy as np

from reference.streams import Stream


class Point(NamedTuple):
    x: np.ndarray
    momentum: np.ndarray
    log_density: float
    gradient: np.ndarray

    @property
    def energy(self):
        return self.momentum @ self.momentum / 2 - self.log_density


def leapfrog(density, root, point, step):
    momentum = point.momentum + step / 2 * root.T @ point.gradient
    x = point.x + step * root @ momentum
    log_density, gradient = density(x)
    return Point(x, momentum + step / 2 * root.T @ gradient, log_density, gradient)


def with_momentum(density, x, stream):
    return Point(x, np.array([stream.normal() for _ in x]), *density(x))


def has_turned(left, right):
    """Of two runs of points, end to end. Each is also tested with one point of the other."""
    runs = left + right, left + right[:1], left[-1:] + right
    sums = [sum(point.momentum for point in run) for run in runs]
    return any(
        s @ run[end].momentum <= 0 for s, run in zip(sums, runs, strict=True) for end in (0, -1)
    )


def transition(density, root, x, step, max_depth, stream):
    """The next point, and the statistics of its trajectory."""
    chosen = start = with_momentum(density, x, stream)
    path, tried, depth, log_weight = [start], [], 0, 0.0

    def subtree(end, step, depth):
        """Its points, or None if it turns or diverges. `candidate` is drawn from them by weight."""
        nonlocal candidate, new_log_weight
        if depth:
            left = subtree(end, step, depth - 1)
            right = left and subtree(left[-1], step, depth - 1)
            return left + right if right and not has_turned(left, right) else None
        point = leapfrog(density, root, end, step)
        tried.append(start.energy - point.energy)
        if not tried[-1] > -1000:
            return None
        new_log_weight = np.logaddexp(new_log_weight, tried[-1])
        if np.log(stream.uniform()) < tried[-1] - new_log_weight:
            candidate = point
        return [point]

    while depth < max_depth:
        forward, candidate, new_log_weight = stream.uniform() < 0.5, None, -np.inf
        old = path if forward else path[::-1]
        if not (new := subtree(old[-1], step if forward else -step, depth)):
            break
        depth += 1
        if np.log(stream.uniform()) < new_log_weight - log_weight:
            chosen = candidate
        log_weight = np.logaddexp(log_weight, new_log_weight)
        path = old + new if forward else (old + new)[::-1]
        if has_turned(old, new):
            break
    acceptance = np.mean([np.exp(min(x, 0)) if x > -1000 else 0 for x in tried])
    statistics = {"energy": chosen.energy, "tree_depth": depth, "n_steps": len(tried)}
    statistics |= {"acceptance_rate": acceptance, "diverging": not tried[-1] > -1000}
    return chosen, statistics | {"step_size": step}


def find_step_size(density, root, x, step, stream):
    """The longest, among doublings and halvings, whose leapfrog step is accepted at over 1/2."""
    start = with_momentum(density, x, stream)

    def is_short(step):
        return start.energy - leapfrog(density, root, start, step).energy > np.log(0.5)

    if is_short(step):
        while is_short(2 * step):
            step *= 2
        return step
    while not is_short(step):
        step /= 2
    return step


def nuts_steps(
    density, x, scales, step, steps, seed, chain, *, shape=None, n_tuned=0, window_ends=(),
    is_found=False, target=0.8, max_depth=10,
):  # fmt: skip
    """Yields each point and its statistics. `shape` is the root of the metric, before `scales`."""
    window, age, shape = [], int(is_found), np.eye(len(x)) if shape is None else shape
    for number in steps:
        stream, root = Stream(seed, chain, number), scales[:, None] * shape
        if not age:
            step = find_step_size(density, root, x, step, stream)
            anchor, shortfall, mean_log = np.log(10 * step), 0, np.log(step)
        point, statistics = transition(density, root, x, step, max_depth, stream)
        x, age = point.x, age + 1
        window.append([x, point.gradient])
        yield point, statistics
        if number < n_tuned:
            shortfall += (target - statistics["acceptance_rate"] - shortfall) / (age + 10)
            step = np.exp(anchor - np.sqrt(age) / 0.05 * shortfall)
            mean_log += (np.log(step) - mean_log) * age**-0.75
        if number + 1 in (n_tuned, *window_ends):
            step = np.exp(mean_log)
        if number + 1 in window_ends:
            scales, window, age = tuned_scales(scales, *np.swapaxes(window, 0, 1)), [], 0


def tuned_scales(scales, draws, gradients):
    """For a density that is nowhere flat or straight."""
    reach = 1 / np.sqrt(np.mean(gradients**2, axis=0))
    if (draws == draws[0]).all():
        return np.where(reach > 100 * scales, reach, scales)
    ratio = np.sqrt(draws.std(axis=0) / gradients.std(axis=0))
    return np.minimum(ratio, np.maximum(reach, 100 * scales))
