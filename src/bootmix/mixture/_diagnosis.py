"""Notice a fit that is degenerate."""

import numpy as np

from bootmix._core.arrays import Array
from bootmix._execution import triangles
from bootmix.mixture._observations import Observations
from bootmix.mixture._parameters import Parameters

EMPTY_ROWS = 1e-3  # an empty component explains less than this much of one row
FLAT = 1e-3  # a flat direction's own variance is less than this share of `reg_covar`
DEFAULT_REG_COVAR = 1e-6  # a larger one was chosen, and is meant to matter
EMPTIED = "emptied: no rows belong there. Lower n_components, or try another start."
ON_A_POINT = (
    "collapsed onto a point, so reg_covar alone sets the variance and the likelihood means little. "
    "Lower n_components, remove outliers or repeated rows, or scale up data whose variance is "
    "below reg_covar."
)
FLATTENED = (
    "collapsed in some direction, where reg_covar or rounding alone sets the variance. Drop "
    "constant or duplicate columns, scale the data, or lower n_components."
)


def diagnose(fit: Parameters, data: Observations, reg_covar: float) -> list[str]:
    """The warnings that a fit by maximum likelihood deserves."""
    return degenerate_components(fit, data, reg_covar) or swamped_columns(fit, data, reg_covar)


def degenerate_components(fit: Parameters, data: Observations, reg_covar: float) -> list[str]:
    """A message for each kind of trouble."""
    empty = fit.weights * data.size_in_lightest_rows() < EMPTY_ROWS
    variances = fit.variances()
    # Missing cells feed `reg_covar` and rounding error back into the variance.
    floor, digits = (10 * reg_covar, 10) if data.any_missing else ((1 + FLAT) * reg_covar, 13)
    if fit.matrices:
        flat = _flat_matrices(fit, variances, floor, digits)
    else:  # without `reg_covar`, a singleton's variance is the rounding of its mean
        sizes = np.abs(fit.means)
        sizes = sizes.max(axis=1, keepdims=True) if fit.kind == "spherical" else sizes
        variances = np.where(np.sqrt(variances) <= 2 * np.finfo(float).eps * sizes, 0, variances)
        flat = variances.min(axis=1) <= floor
    if not (empty.any() or flat.any()):
        return []
    point = (variances.max(axis=1) <= floor) & ~empty
    messages = [(empty, EMPTIED), (point, ON_A_POINT), (flat & ~empty & ~point, FLATTENED)]
    return [
        f"Component{'s' * int(which.sum() > 1)} {', '.join(map(str, np.flatnonzero(which)))} {text}"
        for which, text in messages
        if which.any()
    ]


def swamped_columns(fit: Parameters, data: Observations, reg_covar: float) -> list[str]:
    """A message if some column's units are so large that `reg_covar` blurs its clusters."""
    widest = fit.variances().max(axis=0)
    if reg_covar > DEFAULT_REG_COVAR or widest.min() > 3 * reg_covar:
        return []
    # A constant column has no clusters to blur.
    if not (
        columns := np.flatnonzero((widest <= 3 * reg_covar) & (data.half_ranges() > 0)).tolist()
    ):
        return []
    return [
        f"Columns {columns} of X vary so little that reg_covar={reg_covar:g} makes up over a third "
        "of every component's variance. Scale the input data, or lower reg_covar."
    ]


def _flat_matrices(fit: Parameters, variances: Array, floor: float, digits: int) -> Array:
    d, precisions = fit.d, fit.precision_diagonals()
    # A column that the others explain to that many digits is singular to rounding.
    flat = (precisions * variances).max(axis=1) > 10.0**digits
    # The trace of the precision bounds its largest eigenvalue, which spares most a closer look.
    for c in np.flatnonzero((precisions.sum(axis=1) * floor >= 1) & ~flat):
        factor = fit.factors.reshape(-1, d, d)[c]
        # The power method bounds it from below, and finds a flat direction almost at once.
        direction = np.einsum("ij,j->i", factor, factor[precisions[c].argmax()])
        direction /= np.abs(direction).max()
        whitened = np.einsum("i,ij->j", direction, factor)
        flat[c] = np.square(whitened).sum() * floor >= np.square(direction).sum()
        if not flat[c]:
            lowered = fit.covariances.reshape(-1, d, d)[c] - floor * np.eye(d)
            flat[c] = not triangles.cholesky(lowered)
    return flat
