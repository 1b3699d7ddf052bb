"""A mixture's parameters as the kernels hold them, and checks of those that users supply."""

from contextlib import suppress
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import CovarianceType
from bootmix._validation.arrays import numeric_array
from bootmix._validation.covariances import is_positive_definite

KINDS = tuple(kind.name.lower() for kind in CovarianceType)


def covariance_shape(kind: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


class Parameters:
    """Float64 copies, which the kernels update in place. mixture/model.pxd describes them."""

    def __init__(self, kind: str, weights: Any, means: Any, factors: Any) -> None:
        self.kind, self.code = kind, CovarianceType[kind.upper()]
        self.matrices = kind in ("full", "tied")
        copies = (np.array(v, np.float64, order="C") for v in (weights, means, factors, means))
        self.weights, self.means, self.factors, self.centres = copies
        self.k, self.d = k, d = self.means.shape
        if (self.weights.shape, self.factors.shape) != ((k,), covariance_shape(kind, k, d)):
            raise ValueError(
                f"The fitted attributes do not describe {k} components in {d} dimensions with "
                f"covariance_type={kind!r}. Fit again, without warm_start."
            )
        self.covariances = np.full_like(self.factors, np.nan)  # until the first M-step
        self.derived = np.zeros(k * (2 + 2 * d))  # the offsets, then the coefficients
        self.anchored = False
        kernels.em.prepare_e_step(view := self.view())
        self.anchored = view.anchored

    def view(self) -> "kernels.em.Mixture":
        """The typed form that the kernels take, which shares these arrays."""
        flat = self.covariances.ravel(), self.factors.ravel()
        arrays = self.weights, self.means, *flat, self.centres, self.derived
        return kernels.em.Mixture(self.code, self.anchored, *arrays)

    @property
    def seconds_per_row(self) -> float:
        """A rough guess at one iteration, for choosing threads and batches."""
        matrices = {"full": self.k, "tied": 1}.get(self.kind, 0)
        return 1e-9 * (self.k * (2 + 0.3 * self.d) + 0.06 * matrices * self.d**2)

    def factor(self, component: int) -> Array:
        return self.factors if self.kind == "tied" else self.factors[component]

    def whiten(self, gaps: Array, component: int) -> Array:
        """Differences between rows, in units where this component's covariance is the identity."""
        return gaps @ self.factor(component) if self.matrices else gaps * self.factor(component)

    def variances(self) -> Array:
        """The covariances' diagonals. Tied ones have one row, and spherical ones one column."""
        flat = self.covariances.reshape(1 if self.kind == "tied" else self.k, -1)
        return flat[:, :: self.d + 1] if self.matrices else flat


def factors_of(precisions: Array, kind: str) -> Array:
    """U with U U' = precision. Reversing both axes makes Cholesky's lower triangle an upper one."""
    if kind in ("diag", "spherical"):
        return np.sqrt(precisions)
    return np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1]


def _given(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    subject = f"The parameter {name!r}"
    array = numeric_array(values, subject)
    if array.shape != shape:
        raise ValueError(f"{subject} should have the shape of {shape}, but got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{subject} contains NaN or infinity.")
    return array


def check_start(model: Any, d: int) -> dict[str, Array]:
    """Those of the starting `weights`, `means` and `factors` that the user has given."""
    kind, k, start = model.covariance_type, model.n_components, {}
    weights, means, precisions = model.weights_init, model.means_init, model.precisions_init
    if weights is not None:
        start["weights"] = weights = _given(weights, "weights", (k,))
        if weights.min() < 0 or weights.max() > 1:
            got = f"got max value {weights.max():.5f}, min value {weights.min():.5f}"
            raise ValueError(f"The parameter 'weights' should be in the range [0, 1], but {got}")
        if abs(1 - weights.sum()) > (1e-6 if weights.dtype == np.float32 else 1e-8):
            got = f"got sum(weights) = {weights.sum():.5f}"
            raise ValueError(f"The parameter 'weights' should be normalized, but {got}")
    if means is not None:
        start["means"] = _given(means, "means", (k, d))
    if precisions is None:
        return start
    name, matrices = f"{kind} precision", kind in ("full", "tied")
    precisions = _given(precisions, name, covariance_shape(kind, k, d)).astype(np.float64)
    with suppress(np.linalg.LinAlgError):
        if is_positive_definite(precisions) if matrices else precisions.min() > 0:
            return start | {"factors": factors_of(precisions, kind)}
    needed = "symmetric, positive-definite" if matrices else "positive"
    raise ValueError(f"{name!r} should be {needed}")
