"""The pieces of the splines that pass through computed values.

Values run along their first axis. All that depends on the knots alone folds if those are known.
"""

from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.recorder.calls import is_computed, unwrap
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import lift
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.curves.pieces import Pieces, hermite, of_b_spline
from bootmix._graph.rules.curves.tables import (
    Table,
    floats,
    moved_first,
    require_finite,
    trailing,
)

MOST_DENSE = 256  # the most knots for which a full matrix is used
NAMED_ENDS = {"natural": (2, 0.0), "clamped": (1, 0.0)}


def knots_and_values(x: Any, y: Any, axis: int = 0, least: int = 2) -> tuple[Any, Any]:
    """Checked as SciPy checks them."""
    x, y = floats(x), moved_first(floats(y), axis)
    if x.ndim != 1 or not len(x) == len(y) >= least:
        refuse("a spline has too few knots, or not one value for each")
    require_finite(x, y)
    require_all(x[:-1] < x[1:], "the knots of a spline do not rise")
    return x, y


def _row(a: Any, index: int) -> Any:
    """As an array of one row."""
    return Table(a)[np.array([index % len(a)])]


def _secants(x: Any, y: Any) -> tuple[Any, Any]:
    """The widths of the pieces, and the slopes of the chords."""
    widths = trailing(np.diff(x), y.ndim - 1)
    return widths, np.diff(y, axis=0) / widths


def _tridiagonal(lower: Any, upper: Any, right: Any) -> Any:
    """Solve a system with a unit diagonal by cyclic reduction, which needs no loop over its rows.

    Each round eliminates a row's two neighbours, which leaves it with two twice as far away.
    """
    rows = np.arange(len(right))
    for doublings in range((len(rows) - 1).bit_length()):
        back, on = (np.clip(rows + way * 2**doublings, 0, rows[-1]) for way in (-1, 1))
        lowers, uppers, rights = Table(lower), Table(upper), Table(right)
        scale = 1 / (1 - lower * uppers[back] - upper * lowers[on])
        right = (right - lower * rights[back] - upper * rights[on]) * scale
        lower, upper = -lower * lowers[back] * scale, -upper * uppers[on] * scale
    return right


def _end_equation(widths: Any, secants: Any, end: int, condition: Any) -> tuple[Any, Any]:
    """The slope at an end, plus the first of these times the next slope, equals the second."""
    inward = 1 if end == 0 else -1
    width, secant = _row(widths, end), _row(secants, end)
    ones = np.ones(width.shape)
    if not isinstance(condition, str) or condition != "not-a-knot":
        order, value = NAMED_ENDS[condition] if isinstance(condition, str) else condition
        if order not in (1, 2) or np.ndim(value) not in (0, secants.ndim - 1):
            refuse("the condition at an end of a spline is not valid")
        if order == 1:
            return 0 * ones, floats(value) + np.zeros(secant.shape)
        return ones / 2, 1.5 * secant - inward * width * floats(value) / 4
    if len(widths) == 1:
        return 0 * ones, secant
    further, span = _row(widths, end + inward), width + _row(widths, end + inward)
    right = (width + 2 * span) * secant + width * width / further * _row(secants, end + inward)
    return span / further, right / span


def _through_matrix(matrix_for: Any, x: Any, y: Any) -> Any:
    """A fit that is linear in `y`. `matrix_for` has SciPy fit each column of the identity."""
    if is_computed(x) or len(x) > MOST_DENSE or y.ndim > 2:
        refuse(f"the knots of this kind of spline are computed, or are over {MOST_DENSE}")
    return lift(matrix_for(unwrap(x), np.eye(len(y)))) @ y


def _periodic_slopes(x: Array, y: Array) -> Array:
    from scipy.interpolate import CubicSpline

    return CubicSpline(x, np.vstack([y, y[:1]]), bc_type="periodic")(x, 1)


def cubic(x: Any, y: Any, ends: Any = "not-a-knot") -> Pieces:
    """With a continuous second derivative. The `ends` are the `bc_type` of `CubicSpline`."""
    if isinstance(ends, str) and ends == "periodic":
        require_all(y[0] == y[-1], "the ends of a periodic spline differ")
        return hermite(x, y, _through_matrix(_periodic_slopes, x, y[:-1]))
    (widths, secants), (first, final) = _secants(x, y), [ends] * 2 if type(ends) is str else ends
    if len(x) == 3 and all(type(one) is str and one == "not-a-knot" for one in (first, final)):
        first = final = 2, 2 * (secants[1] - secants[0]) / (x[2] - x[0])  # which is a parabola
    start, stop = (
        _end_equation(widths, secants, 0, first),
        _end_equation(widths, secants, -1, final),
    )
    zero = np.zeros(start[0].shape)
    lower, upper, right = [zero, stop[0]], [start[0], zero], [start[1], stop[1]]
    if len(x) > 2:
        back, on = (one / (2 * (widths[:-1] + widths[1:])) for one in (widths[1:], widths[:-1]))
        lower.insert(1, back)
        upper.insert(1, on)
        right.insert(1, 3 * (back * secants[:-1] + on * secants[1:]))
    return hermite(x, y, _tridiagonal(*map(np.concatenate, (lower, upper, right))))


def of_degree(x: Any, y: Any, k: int, fit: Any) -> Pieces:
    """With no knot next to an end. `fit(x, y)` is the library's own, and gives `t` and `c`."""
    if not is_computed((x, y)):
        t, c = fit(unwrap(x), unwrap(y))
        return of_b_spline(t, c, k)
    if k == 1:
        return Pieces(x, [_secants(x, y)[1], y[:-1]])
    if k == 3:
        return cubic(x, y)
    return of_b_spline(*coefficients(x, y, fit), k)


def coefficients(x: Any, y: Any, fit: Any) -> tuple[Array, Any]:
    """The knots of the B-splines that `fit` uses, and their coefficients for computed values."""
    c = _through_matrix(lambda *given: fit(*given)[1], x, y)
    return fit(unwrap(x), np.zeros((len(x), 1)))[0], c


def by_fitpack(k: int, x: Array, columns: Array) -> tuple[Array, Array]:
    from scipy.interpolate import splrep

    fits = [splrep(x, column, k=k, s=0) for column in columns.T]
    return fits[0][0], np.transpose([c[: len(x)] for _, c, _ in fits])


def _monotone_end(widths: Any, secants: Any, end: int, inner: int) -> Any:
    width, secant, further = _row(widths, end), _row(secants, end), _row(secants, inner)
    slope = secant + (secant - further) * (width / (width + _row(widths, inner)))
    overshoots = (np.sign(secant) != np.sign(further)) & (abs(slope) > 3 * abs(secant))
    return np.where(np.sign(slope) != np.sign(secant), 0.0, np.where(overshoots, 3 * secant, slope))


def monotone(x: Any, y: Any) -> Pieces:
    """Fritsch and Butland's slopes: a harmonic mean of the secants, or zero at an extreme."""
    widths, secants = _secants(x, y)
    if len(x) == 2:
        return hermite(x, y, np.concatenate([secants, secants]))
    back, on = secants[:-1], secants[1:]
    share = (2 * widths[1:] + widths[:-1]) / (3 * (widths[1:] + widths[:-1]))
    is_monotone = ((back > 0) & (on > 0)) | ((back < 0) & (on < 0))
    # The secants that go unused are replaced, so that nothing is divided by zero.
    back, on = np.where(is_monotone, back, 1.0), np.where(is_monotone, on, 1.0)
    inner = np.where(is_monotone, 1 / (share / back + (1 - share) / on), 0.0)
    first, final = _monotone_end(widths, secants, 0, 1), _monotone_end(widths, secants, -1, -2)
    return hermite(x, y, np.concatenate([first, inner, final]))


def akima(x: Any, y: Any, is_modified: bool) -> Pieces:
    """Each slope is a mean of two secants, weighted by the change in secant on the other side."""
    secants = _secants(x, y)[1]
    for _ in range(2):
        first, final = (2 * _row(secants, a) - _row(secants, b) for a, b in [(0, 1), (-1, -2)])
        secants = np.concatenate([first, secants, final])
    changes = abs(np.diff(secants, axis=0))
    if is_modified:
        changes = changes + abs(secants[1:] + secants[:-1]) / 2
    total, back, on = changes[2:] + changes[:-2], secants[1:-2], secants[2:-1]
    is_curved = total > 1e-9 * total.max()
    weighted = back + changes[:-2] / np.where(is_curved, total, 1.0) * (on - back)
    return hermite(x, y, np.where(is_curved, weighted, (secants[3:] + secants[:-3]) / 2))
