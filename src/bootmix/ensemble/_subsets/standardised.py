"""Standardise a regression for the search over subsets, and judge how collinear its columns are."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from bootmix._core.arrays import Array
from bootmix.linear_model._fitting.scatter import reduce_rows

EPS = np.finfo(float).eps
# For columns of length 1, a singular value below NULL is the algebra's own rounding error. One
# below WEAK leaves cross-products with fewer than nine digits.
NULL, WEAK = 1e-13, 3e-4


@dataclass(frozen=True)
class TriangularFactor:
    """What the kernels use in place of the cross-products, if columns are nearly collinear.

    A subset is collinear if the sum of tolerances^2 diag(inverse(X'X)) reaches 1, which means that
    rounding error could have made its columns independent. No order of the columns enters that.

    The kernels then sum the moments of z = from_coefficients v, for v = (-1, coefficients). In z
    the columns are close to orthonormal, so a prediction's variance suffers no cancellation.
    """

    root: Array  # root' root is the cross-products, and row i ends in i zeros
    tolerances: Array  # each column's rounding error, relative to its length
    from_coefficients: Array  # lower triangular, as is its inverse
    to_coefficients: Array


class StandardisedData:
    """y and then the columns of X, centred and of length 1, or 0 if they are constant.

    Attributes
    ----------
    gram : their cross-products
    factor : a `TriangularFactor` if the cross-products would lose too many digits, or else None
    scales : the reciprocals of the lengths of X's columns
    rank, unexplained : X's rank, and the share of y's variance that all its columns leave
    rounding_decides : whether it is in doubt which columns are collinear
    """

    def __init__(self, X: Array, y: Array) -> None:
        (n, p), self.n_rows = X.shape, len(X)
        (X, x_exponents), (y, exponent) = _in_range(X, X[:: 1 + n // 256]), _in_range(y, y)
        scatter = reduce_rows(X, y, None, True)
        residual = np.r_[np.sqrt(scatter.leftover), np.zeros(p)]
        columns = np.vstack([np.c_[scatter.rotated, scatter.root], residual])
        lengths = np.hypot.reduce(columns, axis=0)
        offsets = np.sqrt(n) * np.abs(np.r_[scatter.y_mean, scatter.x_mean])
        scales = np.divide(1, lengths, out=np.zeros(p + 1), where=lengths > 10 * EPS * offsets)
        columns *= scales
        columns[-1, 0] = columns[-1, 0] if scales[0] else 1
        self.gram = columns.T @ columns
        self.gram[0, 0] = 1
        self.scales = np.ldexp(scales[1:], -x_exponents)
        self.x_mean = np.ldexp(scatter.x_mean, x_exponents)
        self.y_length = float(np.ldexp(lengths[0], exponent))
        self.y_mean = float(np.ldexp(scatter.y_mean[0], exponent))
        self.rank, self.unexplained = p, columns[-1, 0] ** 2
        self.factor: TriangularFactor | None = None
        self.rounding_decides = False
        rounding = max(10 * EPS, 0.6 * scatter.resolution) * np.hypot(1, offsets * scales)
        if not scatter.regular and scales[1:].any():
            self._examine(columns, np.clip(rounding, NULL, 1e-3))
        elif not scatter.regular:
            self.rank, self.unexplained = 0, 1.0

    def _examine(self, columns: Array, tolerances: Array) -> None:
        varying = 1 + np.flatnonzero(self.scales)
        X, y = columns[:, varying], columns[:, 0]
        left, margins, _ = np.linalg.svd(X / tolerances[varying], full_matrices=False)
        self.rank = rank = int(np.sum(margins > 1))
        self.unexplained = np.square(y - left[:, :rank] @ (y @ left[:, :rank])).sum()
        _, singular, right = np.linalg.svd(X, full_matrices=False)
        weakest, residue = singular[rank - 1], singular[rank:].max(initial=0)
        borderline = ((margins > 0.7) & (margins < 30)).any() or weakest < 1e-9
        # Ever weaker directions, as powers give, may have faded into the rounding error.
        faded = rank < len(singular) and weakest < (1e-2 if residue > 10 * NULL else 1e-7)
        self.rounding_decides = bool(borderline or faded)
        if rank < len(varying):
            weakest = min(weakest, self._weakest_subset(X, right[:rank], varying))
        if weakest < WEAK or residue > NULL or self.rounding_decides:
            self.factor = _factorise(columns, tolerances, weakest)

    def _weakest_subset(self, X: Array, row_space: Array, varying: Array) -> float:
        """Without full rank, a subset can be nearly collinear though X as a whole hides it."""
        # A column that takes a tiny part in a dependence leaves a near one when it is left out.
        shares = 1 - np.square(row_space).sum(axis=0)
        weakest = np.sqrt(shares.min(where=shares > NULL, initial=1))
        # The powers of a variable far from zero are near copies of each other.
        twins = (np.abs(self.gram[np.ix_(varying, varying)]) > 0.9).sum(axis=0) > 1
        singular = np.linalg.svd(X[:, twins], compute_uv=False)
        return min(weakest, singular.min(where=singular > NULL, initial=1))


def _in_range(values: Array, sample: Array) -> tuple[Array, Array]:
    """Columns with extreme squares divided by powers of two, which is exact, and those powers."""
    exponents = np.frexp(np.abs(sample).max(axis=0))[1]
    exponents = np.where(np.abs(exponents) > 300, exponents, 0)
    return np.ldexp(values, -exponents) if exponents.any() else values, exponents


def _factorise(columns: Array, tolerances: Array, weakest: float) -> TriangularFactor:
    root = np.asarray(np.linalg.qr(columns[:, ::-1], mode="r"))
    root *= np.where(root.diagonal() < 0, -1, 1)[:, None]
    identity = np.eye(columns.shape[1])
    # A ridge the size of the weakest direction fills those in which X does not vary at all.
    padded = np.vstack([root[:, :-1], weakest * identity[1:, 1:]])
    from_coefficients = identity.copy()
    from_coefficients[1:, 1:] = np.asarray(np.linalg.qr(padded, mode="r"))[::-1, ::-1]
    to_coefficients = solve_triangular(from_coefficients, identity, lower=True)
    return TriangularFactor(root[:, ::-1].copy(), tolerances, from_coefficients, to_coefficients)
