"""A mixture's parameters as the kernels hold them, and checks of those that users supply."""

from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.kernels.enums import CovarianceType
from bootmix._core.threads import thread_count
from bootmix._execution import products
from bootmix._execution.batches import KernelPace, run_batches
from bootmix._validation.arrays import numeric_array
from bootmix._validation.covariances import is_positive_definite

KINDS = tuple(kind.name.lower() for kind in CovarianceType)


def covariance_shape(kind: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def is_wide(d: int) -> bool:
    """Whether the kernels take so many columns row by row, as mixture/typed/wide.pxi describes."""
    return d >= kernels.em.FEWEST_WIDE


class Posterior(NamedTuple):
    """What a variational fit has beside its means and covariances. See mixture/variational.pxd."""

    process: bool
    table: Array  # the concentrations, remainders, mean precisions and degrees of freedom


class Parameters:
    """Float64 copies, which the kernels update in place. mixture/model.pxd describes them.

    With `fixed`, they are never updated, and so the factors are read where they lie.
    """

    def __init__(
        self,
        kind: str,
        weights: Any,
        means: Any,
        factors: Any,
        posterior: Posterior | None = None,
        may_be_single: bool = False,
        fixed: bool = False,
    ) -> None:
        self.kind, self.code = kind, CovarianceType[kind.upper()]
        self.matrices, self.posterior = kind in ("full", "tied"), posterior
        self.weights = np.array(weights, np.float64)
        self.means = np.array(means, np.float64, order="C")
        self.k, self.d = k, d = self.means.shape
        factors = np.asarray(factors)
        as_it_is = fixed and kind == "full" and is_wide(d) and factors.dtype == np.float32
        dtype, copy = np.float32 if as_it_is else np.float64, not (fixed and factors.flags.aligned)
        self.factors: Array = np.array(factors, dtype, order="C", copy=copy or None)
        shapes = self.weights.shape, factors.shape, posterior.table.shape[1] if posterior else k
        if shapes != ((k,), covariance_shape(kind, k, d), k):
            raise ValueError(
                f"The fitted attributes do not describe {k} components in {d} dimensions with "
                f"covariance_type={kind!r}. Fit again, without warm_start."
            )
        self.covariances = np.empty(1 if fixed else factors.shape)
        self.covariances.flat[0] = np.nan  # until the first M-step
        self.centres = np.empty((k, d))
        self.derived = np.zeros(k * (2 + 2 * d))  # the offsets, then the coefficients
        self.may_be_single = may_be_single
        self.anchored = self.single = self.thorough = False
        kernels.em.prepare_e_step(view := self.view())
        self.follow(view)

    def view(self) -> "kernels.em.Mixture":
        """The typed form that the kernels take, which shares these arrays."""
        view = kernels.em.Mixture(
            self.code,
            self.anchored,
            self.may_be_single,
            self.single,
            self.thorough,
            self.weights,
            self.means.ravel(),
            self.covariances.ravel(),
            self.factors.ravel(),
            self.centres.ravel(),
            self.derived,
        )
        if self.posterior:
            view.set_posterior(*self.posterior)
        return view

    def follow(self, view: "kernels.em.Mixture") -> None:
        """Keep the method that a kernel has chosen for the next pass."""
        self.anchored, self.single, self.thorough = view.anchored, view.single, view.thorough

    @property
    def n_matrices(self) -> int:
        """The scatter matrices among the moments, and the triangular products for each row."""
        return (1 if self.anchored else self.k) if self.matrices else 0

    @property
    def seconds_per_row(self) -> float:
        """A rough guess at one iteration, for choosing threads and batches."""
        return 1e-9 * (self.k * (1.5 + 0.2 * self.d) + 0.05 * self.n_matrices * self.d**2)

    @property
    def m_step_seconds(self) -> float:
        matrices = {"full": self.k, "tied": 1}.get(self.kind, 0)
        return 1e-9 * matrices * self.d**2 * (3 + 0.02 * self.d)

    def factor(self, component: int) -> Array:
        factor = self.factors if self.kind == "tied" else self.factors[component]
        return np.asarray(factor, np.float64)

    def whiten(self, gaps: Array, component: int) -> Array:
        """Differences between rows, in units where this component's covariance is the identity."""
        if not self.matrices:
            return gaps * self.factor(component)
        return (products.matmul if is_wide(self.d) else np.matmul)(gaps, self.factor(component))

    def precision_diagonals(self) -> Array:
        """In the shape of `variances`."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.matrices:
                return np.einsum("...j,...j->...", self.factors, self.factors).reshape(-1, self.d)
            return np.square(self.factors).reshape(self.k, -1)

    def precisions(self, dtype: Any) -> Array:
        if not self.matrices:
            return np.square(self.factors).astype(dtype, copy=False)
        factors = self.factors.reshape(-1, self.d, self.d)
        out, seconds = np.empty(factors.shape, dtype), self.m_step_seconds / len(factors) / 2

        def work(start: int, stop: int) -> None:
            threads = thread_count(seconds * (stop - start))
            kernels.factors.precisions(factors, out, start, stop, threads)

        run_batches(work, range(len(factors)), KernelPace(seconds))
        return out.reshape(self.factors.shape)

    def variances(self) -> Array:
        """The covariances' diagonals. Tied ones have one row, and spherical ones one column."""
        flat = self.covariances.reshape(1 if self.kind == "tied" else self.k, -1)
        return flat[:, :: self.d + 1] if self.matrices else flat


def factors_of(precisions: Array, kind: str) -> Array:
    """U with U U' = precision. Reversing both axes makes Cholesky's lower triangle an upper one."""
    if kind in ("diag", "spherical"):
        return np.sqrt(precisions)
    return np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1]


def upper_factors(factors: Any, kind: str) -> Array:
    """Fitted factors, which users may have set by hand to any triangular ones."""
    factors = np.asarray(factors)
    if kind not in ("full", "tied") or factors.ndim < 2 or factors.shape[-1] != factors.shape[-2]:
        return factors
    factors = np.require(factors, np.float32 if factors.dtype == np.float32 else float, ["C", "A"])
    stack = factors.reshape(-1, *factors.shape[-2:])
    if kernels.factors.are_upper(stack, thread_count(3e-10 * factors.size)):
        return factors
    return factors_of(np.matmul(factors, factors.mT, dtype=np.float64), kind)


def _given(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    subject = f"The parameter {name!r}"
    setting = "precisions_init" if name.endswith("precision") else f"{name}_init"
    array = numeric_array(values, subject)
    if array.shape != shape:
        raise ValueError(
            f"{subject} should have the shape of {shape}, but got {array.shape}. "
            f"Match `{setting}` to `n_components` and the columns of X."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{subject} contains NaN or infinity. Make `{setting}` finite.")
    return array


def given_start(model: Any) -> list[Any]:
    """The starting weights, means and precisions. Each is None unless the user has given it."""
    return [getattr(model, f"{name}_init", None) for name in ("weights", "means", "precisions")]


def check_start(model: Any, d: int) -> dict[str, Array]:
    """Those of the starting `weights`, `means` and `factors` that the user has given."""
    kind, k, start = model.covariance_type, model.n_components, {}
    weights, means, precisions = given_start(model)
    if weights is not None:
        start["weights"] = weights = _given(weights, "weights", (k,))
        if weights.min() < 0 or weights.max() > 1:
            got = f"got max value {weights.max():.5f}, min value {weights.min():.5f}"
            raise ValueError(
                f"The parameter 'weights' should be in the range [0, 1], but {got}. "
                "Make `weights_init` non-negative, with a sum of 1."
            )
        if abs(1 - weights.sum()) > (1e-6 if weights.dtype == np.float32 else 1e-8):
            got = f"got sum(weights) = {weights.sum():.5f}"
            raise ValueError(
                f"The parameter 'weights' should be normalized, but {got}. "
                "Divide `weights_init` by its sum."
            )
    if means is not None:
        start["means"] = _given(means, "means", (k, d))
    if precisions is None:
        return start
    name, matrices = f"{kind} precision", kind in ("full", "tied")
    precisions = _given(precisions, name, covariance_shape(kind, k, d))
    precisions = precisions.astype(np.float64, copy=False)
    # Large matrices are checked one at a time, to save memory.
    stacks = precisions.reshape(-1, d, d) if matrices and is_wide(d) else [precisions]
    with suppress(np.linalg.LinAlgError), serial_blas() if is_wide(d) else nullcontext():
        if all(map(is_positive_definite, stacks)) if matrices else precisions.min() > 0:
            return start | {"factors": factors_of(precisions, kind)}
    needed = "symmetric, positive-definite" if matrices else "positive"
    raise ValueError(f"{name!r} should be {needed}. Check `precisions_init`.")
