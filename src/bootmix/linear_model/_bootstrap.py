"""`bootstrap_regression`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_X_y, gen_batches

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.kernels.enums import RegressionScheme
from bootmix._core.results import ConfidenceInterval, describe, indexed, tabulate
from bootmix._core.seeds import draw_seed, scipy_seeding
from bootmix._core.storage import Stored
from bootmix._execution.jobs import fill
from bootmix._validation import settings as check
from bootmix._validation.arrays import refuse_masked_or_nat
from bootmix._validation.labels import number_labels
from bootmix._validation.limits import require_memory
from bootmix._validation.settings import check_confidence_level, whole_number
from bootmix.linear_model._fitting.data import FLOATS
from bootmix.linear_model._fitting.influence import Influence
from bootmix.linear_model._fitting.refits import RefitJob, WhitenedDesign
from bootmix.linear_model._fitting.scaling import Units, divided, exponent
from bootmix.linear_model._output.bootstrap_warnings import table_notes, warn_of_band, warn_of_fit

METHODS = tuple(scheme.name.lower() for scheme in RegressionScheme)


@dataclass(frozen=True, eq=False, repr=False)
class RegressionBootstrapResult(Stored):
    """The result of `bootstrap_regression`. Summaries leave out rank-deficient resamples.

    Attributes
    ----------
    coef, intercept : ndarray of shape (n_features,), float
        The fit to the data.
    standard_error : ndarray of shape (n_features,)
    coef_distribution : ndarray of shape (n_features, n_resamples)
        NaN for a rank-deficient resample.
    intercept_distribution : ndarray of shape (n_resamples,)
    n_rank_deficient : int
    """

    _stored = "influence units notes"

    coef: Array
    intercept: float
    standard_error: Array
    coef_distribution: Array
    intercept_distribution: Array
    n_rank_deficient: int
    feature_names: list[Any] | None = field(repr=False)
    _influence: Influence | None = field(default=None, repr=False)
    _units: Units = field(default=Units(), repr=False)
    _notes: str = field(default="", repr=False)

    __repr__ = describe

    def __str__(self) -> str:
        low, high = self.confidence_interval()
        columns = {"estimate": self.coef, "std. error": self.standard_error}
        terms = [str(name) for name in self.feature_names or indexed("coef", self.coef.shape)]
        title = f"Bootstrap of {len(self.intercept_distribution):,} resamples"
        footer = f"intercept {self.intercept:.4g}, {self.n_rank_deficient} rank-deficient"
        footer += self._notes
        return tabulate(title, terms, columns | {"95% low": low, "95% high": high}, footer)

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Percentile intervals for the coefficients."""
        tail = (1 - check_confidence_level(confidence_level)) / 2
        return ConfidenceInterval(*np.nanquantile(self.coef_distribution, [tail, 1 - tail], axis=1))

    def band(
        self, X_new: Any, confidence_level: float = 0.95, simultaneous: bool = False
    ) -> ConfidenceInterval:
        """(low, high) for the fitted curve, without noise, at each row of `X_new`.

        The band is made of percentile intervals or, if `simultaneous`, is the fit plus or minus
        the multiple of its standard error that holds whole curves at that rate. It warns of
        rows at which too few rows or clusters of the data decide the fit.
        """
        level = check_confidence_level(confidence_level)
        names = list(getattr(X_new, "columns", [])) or None
        if names and self.feature_names and names != self.feature_names:
            raise ValueError(f"`X_new` has the columns {names}, not {self.feature_names}.")
        refuse_masked_or_nat(X_new, "`X_new`")
        X = check_array(X_new, dtype=FLOATS, input_name="X_new")
        if X.shape[1] != len(self.coef):
            raise ValueError(f"`X_new` has {X.shape[1]} features, but X had {len(self.coef)}.")
        # The warning of rank-deficient resamples has said already that a few rows decide the fit.
        if self._influence is not None and not self.n_rank_deficient:
            warn_of_band(self._influence, divided(X, self._units.x))
        kept = ~np.isnan(self.intercept_distribution)
        coef_changes = self.coef_distribution[:, kept] - self.coef[:, None]
        intercept_changes = self.intercept_distribution[kept] - self.intercept

        margin, largest = np.empty((2, len(X))), np.zeros(kept.sum())
        for rows in gen_batches(len(X), max(1, 2**20 // len(largest))):
            changes = X[rows] @ coef_changes + intercept_changes
            if simultaneous:
                unit = exponent(np.abs(changes).max(axis=1))  # so that no square overflows
                error = np.ldexp(np.ldexp(changes, -unit[:, None]).std(axis=1), unit)
                margin[:, rows] = -error, error
                ratios = np.abs(changes) / np.where(error > 0, error, np.inf)[:, None]
                largest = np.maximum(largest, ratios.max(axis=0))
            else:
                margin[:, rows] = np.quantile(changes, [(1 - level) / 2, (1 + level) / 2], axis=1)
        if simultaneous:
            margin *= np.quantile(largest, level)
        return ConfidenceInterval(*(X @ self.coef + self.intercept + margin))


@scipy_seeding
def bootstrap_regression(
    X: Any,
    y: Any,
    *,
    method: str = "pairs",
    fit_intercept: bool = True,
    alpha: float = 0,
    groups: Any = None,
    n_resamples: int = 9999,
    rng: Any = None,
    progress: bool = False,
) -> RegressionBootstrapResult:
    """Bootstrap a least-squares or ridge regression.

    Parameters
    ----------
    X : array_like of shape (n_samples, n_features)
    y : array_like of shape (n_samples,)
    method : {"pairs", "bayesian", "residual", "wild", "parametric"}, default "pairs"
        "pairs" resamples rows, and "bayesian" gives them Dirichlet weights. The others keep X and
        add new errors to the fit: "residual" resamples the centred residuals, scaled to the
        unbiased noise variance; "wild" flips their signs at random; "parametric" draws Gaussian
        noise of that variance.
    fit_intercept : bool, default True
    alpha : float, default 0
        The ridge penalty.
    groups : array_like of shape (n_samples,), optional
        Cluster labels. "pairs", "bayesian" and "wild" then draw for whole clusters.
    n_resamples : int, default 9999
    rng : int, Generator, BitGenerator or SeedSequence, optional
        If it is not passed, ``np.random.seed`` governs.
    progress : bool, default False
        Show a progress bar.

    Returns
    -------
    RegressionBootstrapResult
        With `coef`, `intercept`, `standard_error`, `coef_distribution`, `intercept_distribution`,
        `n_rank_deficient`, `confidence_interval()` and `band()`.

    Warns
    -----
    RuntimeWarning
        If there are fewer than 30 clusters, a few rows or clusters decide a coefficient, the rows
        are too few for the method, or some resamples have a lower rank than X.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.linear_model import bootstrap_regression
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
    >>> result = bootstrap_regression(x[:, None], 2 * x + noise, rng=0)
    >>> print(result.coef.round(1), result.standard_error.round(2))
    [2.1] [0.05]
    """
    if method not in METHODS:
        raise ValueError(f"`method` must be one of {METHODS}, not {method!r}.")
    if not check.NON_NEGATIVE[1](alpha):
        raise ValueError(f"`alpha` must be a non-negative number, not {alpha!r}.")
    if not check.BOOLEAN[1](fit_intercept):
        raise ValueError(f"`fit_intercept` must be True or False, not {fit_intercept!r}.")
    n_resamples = whole_number(n_resamples, 2, "`n_resamples` must be an integer of 2 or more.")
    names = list(getattr(X, "columns", [])) or None
    refuse_masked_or_nat(X, "X")
    refuse_masked_or_nat(y, "y")
    X, y = check_X_y(X, y, dtype=FLOATS, y_numeric=True, ensure_min_samples=2)
    n, d = X.shape
    require_memory(8 * (d + 1) * n_resamples, f"`n_resamples={n_resamples:.6g}`")
    numbers = None if groups is None else _number_groups(groups, n, method)
    seed = draw_seed(rng)

    with serial_blas():
        design = WhitenedDesign(X, y, bool(fit_intercept), alpha, method, numbers)
        draws = np.empty((d + 1, n_resamples))
        whitened = draws[: design.unwhiten.shape[1]]
        job = RefitJob(design, numbers, RegressionScheme[method.upper()], seed)
        fill(job, whitened, range(n_resamples), "bootstrap" if progress else None)
        for batch in gen_batches(n_resamples, 4096):  # fixed, since BLAS's rounding depends on them
            draws[:, batch] = design.unwhiten @ whitened[:, batch] + design.estimate[:, None]

    deficient = np.isnan(draws).any(axis=0)
    draws[:, deficient] = np.nan
    n_deficient = int(deficient.sum())
    terms = names or indexed("coef", (d,))
    warn_of_fit(design, method, terms, n_deficient, n_resamples)
    unit = exponent(np.abs(draws).max(axis=1, where=~deficient, initial=0))
    sd = [np.ldexp(draws[j], -unit[j]).std(ddof=1, where=~deficient) for j in range(d + 1)]
    units = design.units
    powers = units.y - np.append(np.broadcast_to(units.x, d), 0)
    estimate, error = np.ldexp(design.estimate, powers), np.ldexp(sd, unit + powers)
    np.ldexp(draws, powers[:, None], out=draws)
    summaries = estimate[:d], float(estimate[d]), error[:d]
    notes = table_notes(design.solution, terms)
    return RegressionBootstrapResult(
        *summaries, draws[:d], draws[d], n_deficient, names, design.influence, units, notes
    )


def _number_groups(groups: Any, n: int, method: str) -> Array:
    if method in ("residual", "parametric"):
        raise ValueError(
            f"method={method!r} takes the errors as independent. With `groups`, use 'pairs', "
            "'bayesian' or 'wild'."
        )
    numbered = number_labels(groups, "`groups`", n)
    if not numbered.any():
        raise ValueError("`groups` must have two or more clusters.")
    return numbered
