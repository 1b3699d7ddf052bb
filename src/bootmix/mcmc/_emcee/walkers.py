"""Check an ensemble's walkers: that they can reach everywhere, and that they did."""

import numpy as np

from bootmix._core.arrays import Array
from bootmix.mcmc._chain_statistics import standardised

SPREADING = (
    "The walkers are still spreading out in parameters {}. The density may be improper, or ignore "
    "those parameters; if not, run for longer."
)
DEPENDENT = (
    "Initial state has a large condition number. Make sure that your walkers are linearly "
    "independent for the best performance. The walkers of `initial_state` do not span every "
    "direction: use more walkers than parameters, and add a little independent noise to every "
    "value."
)


def walkers_independent(coords: Array) -> bool:
    """Test whether the walkers span every direction, so that their moves can reach everywhere.

    An `EnsembleSampler` applies this test to its start. It is the same as emcee's, and so lets
    through walkers that differ only by rounding.

    Parameters
    ----------
    coords : array_like of shape (nwalkers, ndim)
        The positions of the walkers.

    Returns
    -------
    bool
        Whether the positions are finite and, once centred and scaled, have a condition number of at
        most 1e8. That needs more walkers than parameters.

    Examples
    --------
    >>> from bootmix.mcmc import walkers_independent
    >>> walkers_independent([[0, 0], [1, 0], [0, 1], [1, 1]])
    True
    >>> walkers_independent([[0, 0], [1, 1], [2, 2], [3, 3]])
    False
    """
    coords = np.asarray(coords)
    if len(coords) <= coords.shape[1] or not np.isfinite(coords).all():
        return False
    scaled = np.ldexp(coords, -np.frexp(np.abs(coords).max(axis=0))[1])
    centred = scaled - scaled.mean(axis=0)
    sizes = np.abs(centred).max(axis=0)
    if not sizes.all():
        return False
    centred = (centred / sizes).astype(float, copy=False)
    return _is_well_conditioned(centred) or _is_well_conditioned(
        centred / np.linalg.norm(centred, axis=0)
    )


def _is_well_conditioned(matrix: Array) -> bool:
    singular_values = np.linalg.svd(matrix, compute_uv=False)
    return bool(singular_values[0] <= 1e8 * singular_values[-1])


def confinement(coords: Array) -> str:
    """Moves are combinations of walkers, so they stay in any subspace that holds them all."""
    n, d = coords.shape
    centred = standardised(coords, axis=0)[0]
    centred -= centred.mean(axis=0)
    # In units of each parameter's rounding error: that of its size, or that of this test.
    centred /= np.sqrt(n) * (np.finfo(coords.dtype).eps + 1e-13 * np.abs(centred).max(axis=0))
    centred = centred.astype(float, copy=False)
    advice = "Start them from a small ball that has some width in every direction."
    if frozen := np.flatnonzero(np.linalg.norm(centred, axis=0) < 1).tolist():
        return (
            f"All walkers start with the same value of parameters {frozen}, exactly or to "
            f"rounding, so those stay frozen. {advice}"
        )
    if (rank := np.sum(np.linalg.svd(centred, compute_uv=False) > 1)) < d:
        return (
            f"The walkers span only {rank} of {d} dimensions, exactly or to rounding, and their "
            f"moves stay in that subspace. {advice}"
        )
    return ""


@np.errstate(over="ignore")
def spreading(first: Array, middle: Array, last: Array) -> str:
    """A warning from three states of a short run. A tiny starting ball spreads less than this."""
    start, halfway, end = np.ptp([first, middle, last], axis=1)
    growing = np.flatnonzero((end > 1e14 * start) & (end > 1e4 * halfway)).tolist()
    return SPREADING.format(growing) if growing else ""


@np.errstate(over="ignore")
def disagreement(late: Array, n_steps: int) -> str:
    """A warning, or none. `late` holds some of the last `n_steps`, as (step, walker, parameter)."""
    if growing := np.flatnonzero(np.ptp(late[-1], axis=0) > 1e8 * np.ptp(late[0], axis=0)).tolist():
        return SPREADING.format(growing)
    lows, highs = late.min(axis=0), late.max(axis=0)
    apart = lows.max(axis=0) - highs.min(axis=0) > np.median(highs - lows, axis=0) / 2
    if apart.any():
        return (
            f"The walkers disagree about parameters {np.flatnonzero(apart).tolist()}: in the last "
            f"{n_steps} steps, some stayed far from others. Start them near one mode, or run for "
            "longer."
        )
    return ""
