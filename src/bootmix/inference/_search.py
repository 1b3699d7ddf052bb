"""Search for the maximum of a log-likelihood or log density."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from bootmix._core.arrays import Array
from bootmix._graph.functions.constraints import Box
from bootmix.inference._maximum import Maximum
from bootmix.inference._objective import DROP, Objective


def find_maximum(f: Objective, start: Array) -> Maximum:
    """A long step can end on a bound, where the function may fail or have a lesser maximum."""
    if not np.isfinite([f.low, f.high]).any():
        return _climb_from(f, start)
    f = f.catching_errors(only_on_bounds=True)
    best = _climb_from(f, start)
    if not (best.converged and (best.free == (f.low < f.high)).all()):
        inside = _search_inside(f.catching_errors(), start)
        if f(inside) > best.height + 1e-6:
            return _climb_from(f, inside)
    return best


def _search_inside(f: Objective, start: Array) -> Array:
    """L-BFGS on the scale of the samplers, from which no bound can be reached."""
    box, height = Box(f.low, f.high), f(start)

    def loss(free: Array) -> Any:
        x = box.constrained(free)[0]
        if not f.is_exact:
            return min(height - f(x), 1e3 + abs(height))
        found = f.outputs(x[None])[0]
        slopes = box.free_gradient(free, x, 0 * x) - box.free_gradient(free, x, found[1:])
        is_sound = np.isfinite(slopes).all()
        return (height - found[0], slopes) if is_sound else (1e3 + abs(height), 0 * free)

    if not (box.n_free and np.isfinite(origin := box.freed(start)).all()):
        return start
    options = {"maxiter": 60}
    return box.constrained(minimize(loss, origin, (), "L-BFGS-B", f.is_exact, options=options).x)[0]


def _climb_from(f: Objective, start: Array) -> Maximum:
    """By the exact gradient if there is one, and again without it unless that ends well."""
    if f.is_large:
        return _newton_search(f, gradient_search(f, start))
    quick = None
    if f.is_exact:
        # If the function raises, the other search either keeps clear of that or meets it again.
        with suppress(ValueError, ArithmeticError):
            if (quick := _newton_search(f, gradient_search(f, start))).is_regular:
                return quick
        f = f.for_rough_ground()
    best = _newton_search(f, gradient_search(f, start))
    # A search without slopes copes with edges that no bound declares. Its simplex can go flat
    # against one, so the second try keeps clear of the point where the first stuck.
    for x in (best.x, start):
        if best.converged and not best.at_undeclared_edge.any():
            break
        other = _newton_search(f, simplex_search(f, x))
        best = other if other.height >= best.height - 1e-6 else best
    if quick and not best.converged and quick.height > best.height + 1e-6:
        return _newton_search(f, quick.x)
    return best


def gradient_search(f: Objective, x: Array) -> Array:
    """L-BFGS-B, restarted with its parameters rescaled until it gains nothing."""
    if f.is_exact and (top := _top_if_concave(f, x)) is not None:
        return top
    for attempt in range(15):
        height = f(x)
        is_rough = f.is_exact and not attempt  # `_polish` goes the rest of the way in fewer steps
        x = _run_scipy(f, x, "L-BFGS-B", 1e-3 if is_rough else 1e-7)
        if f.is_exact:
            x, is_top = _polish(f, x)
            if is_top:
                break
        if f(x) - height < 1e-9 + 1e-14 * abs(height) and not is_rough:
            break
    return x


def simplex_search(f: Objective, x: Array) -> Array:
    """Nelder-Mead, which needs no slopes, and then `gradient_search`."""
    return gradient_search(f, x if f.is_large else _run_scipy(f, x, "Nelder-Mead"))


def climb(f: Objective, x: Array, root: Array, units: Array, most: int = 40) -> tuple[Array, bool]:
    """BFGS on the exact gradient, from the covariance root root', and whether it reached the top.

    It goes on where rounding hides the gain in height, which stops SciPy's. `units` are roughly
    the parameters' standard errors. It takes at `most` so many steps.
    """
    moving, inverse = root.any(axis=1), np.eye(root.shape[1])
    here = f.outputs(x[None])[0]
    slopes = here[1:][moving] @ root[moving]
    gain = slopes @ slopes  # twice what a step should gain
    reach = 1.0  # a long first step could land on the side of a lower hill
    for _ in range(most):
        if not 4e-16 < gain < np.inf:
            break
        direction = inverse @ slopes
        direction *= min(1, reach / np.abs(direction).max())
        for step in 0.25 ** np.arange(6)[:, None] * direction:
            there = f.outputs((point := x + root @ step)[None])[0]
            next_slopes = there[1:][moving] @ root[moving]
            is_nearer = next_slopes @ next_slopes < slopes @ slopes / 2
            if there[0] > here[0] - 1e-7 * (is_nearer and gain < 1e-6):
                break
        else:
            break
        if (bend := step @ (change := slopes - next_slopes)) > 0:
            turned = inverse @ change / bend
            both = np.outer(step, (1 + change @ turned) / (2 * bend) * step - turned)
            inverse += both + both.T
        x, here, slopes = point, there, next_slopes
        gain = slopes @ inverse @ slopes
        is_as_foreseen = abs(bend / (step @ step) - 1) < 0.1
        reach = max(reach, (32 if is_as_foreseen else 4) * np.abs(step).max())
    return x, bool(gain < 1e-12) and is_level(f, x, units, 1e-5)


def climb_within_bounds(f: Objective, x: Array, units: Array) -> tuple[Array, bool]:
    """As `climb`, but by one run of L-BFGS-B, which can move onto a bound and off it."""
    x = _run_scipy(f, x, "L-BFGS-B", 1e-5, units)
    return x, is_level(f, x, units, 1e-4)


def is_level(f: Objective, x: Array, units: Array, tolerance: float) -> bool:
    """Whether each exact slope is below `tolerance` in its unit, or leads out of bounds."""
    rises = f.outputs(x[None])[0, 1:] * units
    is_held = ((x == f.low) & (rises <= 0)) | ((x == f.high) & (rises >= 0)) | (f.low == f.high)
    return bool((is_held | (np.abs(rises) < tolerance)).all())


def _top_if_concave(f: Objective, x: Array) -> Array | None:
    """Climb from a Hessian that is renewed now and then, unless the function bends upwards."""
    moves = f.low < f.high
    steps = 1e-5 * np.where(x == 0, 1, np.abs(x))
    for attempt in range(8):
        steps = np.where(x + steps <= f.high, steps, -steps)
        slopes = f.outputs(np.r_[x[None], x + np.diag(steps)[moves]])[:, 1:][:, moves]
        curvature = (slopes[0] - slopes[1:]) * steps[moves]
        lengths = curvature.diagonal() ** -0.5
        curvature *= np.outer(lengths, lengths)
        if not (moves.any() and (np.abs(curvature - curvature.T) < 0.01).all()):
            break
        sizes, turns = np.linalg.eigh((curvature + curvature.T) / 2)
        units, root = np.ones(len(x)), np.zeros((len(x), len(sizes)))
        units[moves] = np.abs(steps[moves]) * lengths
        root[moves] = (steps[moves] * lengths)[:, None] * turns / np.sqrt(sizes)
        target = x + root @ (slopes[0] @ root[moves])
        if not sizes[0] > 1e-6 or (attempt and ((target < f.low) | (target > f.high)).any()):
            break
        x, is_top = climb(f, x, root, units, most=14 + len(x) // 8)
        if is_top:
            f.last_steps = units, 0.5
            return x
        steps = 1e-4 * units
    return None


def _polish(f: Objective, x: Array) -> tuple[Array, bool]:
    """Climb from a rough Hessian, which copes with correlations that hold L-BFGS-B back."""
    steps = f.coordinate_steps(x, DROP)
    has_room = (f.around(x, np.diag(steps)).min(axis=0) > -np.inf) & (f.low < f.high)
    basis = np.diag(steps)[:, has_room]
    if not np.isfinite(curvature := f.rough_curvature(x, basis)).all():
        return x, False
    sizes, turns = np.linalg.eigh(curvature)
    root = basis @ (turns / np.sqrt(np.maximum(np.abs(sizes), 1e-10 * DROP)))
    return climb(f, x, root, steps / np.sqrt(2 * DROP))


def _newton_search(f: Objective, x: Array) -> Maximum:
    """Newton steps, which also show whether x is a maximum."""
    if f.is_exact and (found := Maximum(f, x)).is_regular and not found.newton_step.any():
        return found
    # Terms that cancel, as in a Poisson law with a huge mean, leave noise that steps must exceed.
    step = 1e-4 * f.coordinate_steps(x, DROP)
    if f.is_exact:
        step = np.where(x + 11 * step <= f.high, step, -step) * (f.low < f.high)
    noise = np.median(np.abs(np.diff(f.values(x + np.arange(12)[:, None] * step), 3)))
    f.drop = float(np.clip(1e5 * noise, DROP, 0.3)) if noise < np.inf else DROP
    for _ in range(8):
        found = Maximum(f, x)
        x = x + found.newton_step
        if not found.newton_step.any() or f(x) < found.height - 1e-13 * abs(found.height):
            break
    return found


def _scales(f: Objective, x: Array) -> Array:
    """Steps that change the function by a half, leaving out its slope if that is known."""
    steps = f.coordinate_steps(x, 0.5)
    if not f.is_exact:
        return steps
    ends = f.outputs(np.r_[x + np.diag(steps), x - np.diag(steps), x[None]])[:, 1:]
    up, down, here = ends[: len(x)].diagonal(), ends[len(x) : -1].diagonal(), ends[-1]
    bends = np.fmax(np.abs(up - here), np.abs(down - here)) * steps
    scales = steps * np.where(bends > 0, np.clip(bends**-0.5, 1, 1e3), 1)
    f.last_steps = scales, 0.5
    return scales


def _run_scipy(
    f: Objective, x: Array, method: str, gtol: float = 1e-7, scale: Array | None = None
) -> Array:
    scale, height = _scales(f, x) if scale is None else scale, f(x)
    worst = 1e3 + abs(height)  # finite outside the support, so that a line search can back away
    steps = np.maximum(1e-3 * scale, np.spacing(np.abs(x)))

    def point(u: Array) -> Array:
        return np.clip(x + scale * u, f.low, f.high)

    def loss(u: Array) -> float:
        value = f(point(u))
        return height - value if value > -np.inf else worst

    def loss_and_gradient(u: Array) -> tuple[float, Array]:
        at = point(u)
        found = f.outputs(at[None])[0] if f.is_exact else np.r_[f(at), np.full(len(x), np.nan)]
        if found[0] == -np.inf:
            return worst, np.zeros_like(u)
        if f.gradient and not f.is_exact:
            return height - found[0], -f.gradient(at) * scale
        slopes = found[1:] * scale
        if (unknown := ~np.isfinite(slopes)).any():
            rises = f.slopes(f.values, at, np.diag(steps)[unknown])
            slopes[unknown] = rises * (scale / steps)[unknown]
        return height - found[0], -slopes

    bounds, origin = Bounds((f.low - x) / scale, (f.high - x) / scale), np.zeros(len(x))
    if method == "Nelder-Mead":
        options: dict[str, Any] = {"xatol": 1e-7, "fatol": 1e-10, "adaptive": len(x) > 2}
        options["initial_simplex"] = np.vstack([origin, np.eye(len(x))])
        u = minimize(loss, origin, method=method, bounds=bounds, options=options).x
    else:
        options = {"ftol": 1e-14, "gtol": gtol, "maxiter": 500, "maxcor": 30}
        u = minimize(loss_and_gradient, origin, (), method, True, bounds=bounds, options=options).x
    found = np.where(u == bounds.lb, f.low, np.where(u == bounds.ub, f.high, point(u)))
    found = found if f.is_exact and f(found) > -np.inf else point(u)
    return found if f(found) >= height else x
