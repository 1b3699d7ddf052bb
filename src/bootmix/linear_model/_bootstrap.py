"""`bootstrap_regression`."""

from typing import Any

import numpy as np
from sklearn.utils import check_X_y, gen_batches

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.kernels.enums import RegressionScheme
from bootmix._core.results import indexed
from bootmix._core.seeds import draw_seed, scipy_seeding
from bootmix._execution.jobs import Job, fill
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights, numeric_array, refuse_masked_or_nat
from bootmix._validation.labels import number_labels
from bootmix._validation.limits import require_memory
from bootmix._validation.settings import whole_number
from bootmix.linear_model._fitting.data import FLOATS, check_offsets, weighted_rows
from bootmix.linear_model._fitting.likelihood.refits import LikelihoodDesign, LikelihoodJob
from bootmix.linear_model._fitting.refits import RefitJob, WhitenedDesign, Whitening
from bootmix.linear_model._fitting.restricted import restricted_test
from bootmix.linear_model._fitting.scaling import exponent
from bootmix.linear_model._output.bootstrap_result import RegressionBootstrapResult
from bootmix.linear_model._output.bootstrap_warnings import table_notes, unidentified, warn_of_fit

__all__ = ["RegressionBootstrapResult", "bootstrap_regression"]

METHODS = tuple(scheme.name.lower() for scheme in RegressionScheme)
FAMILIES = ("gaussian", "logistic", "poisson")
COUNTED = "\nThe weights are whole numbers, and count as rows."
CARRIED = "\nThe weights are fractional, so each row is one observation with its weight."


@scipy_seeding
def bootstrap_regression(
    X: Any,
    y: Any,
    *,
    method: str = "pairs",
    family: str = "gaussian",
    fit_intercept: bool = True,
    alpha: float = 0,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    n_resamples: int = 9999,
    rng: Any = None,
    progress: bool = False,
) -> RegressionBootstrapResult:
    """Bootstrap a linear, logistic or Poisson regression.

    Parameters
    ----------
    X : array_like of shape (n_samples, n_features)
        The rows. The columns of a DataFrame give the coefficients their names.
    y : array_like of shape (n_samples,)
        The targets, the two classes or the counts, according to `family`.
    method : {"pairs", "bayesian", "residual", "wild", "parametric"}, default "pairs"
        How to resample. "pairs" resamples rows, and "bayesian" gives them Dirichlet weights. The
        others keep X and add new errors to the fit: "residual" resamples the centred residuals,
        scaled to the unbiased noise variance; "wild" flips their signs at random; "parametric"
        draws Gaussian noise of that variance.
    family : {"gaussian", "logistic", "poisson"}, default "gaussian"
        The model. "gaussian" is least squares. "logistic" takes two classes and models the log-odds
        of the greater, and "poisson" models the log of the mean. Those two need the method "pairs"
        or "bayesian".
    fit_intercept : bool, default True
        Whether to fit an intercept.
    alpha : float, default 0
        The ridge penalty, which adds ``alpha * sum(coef ** 2)`` to the squared error or deviance.
    groups : array_like of shape (n_samples,), optional
        Cluster labels. "pairs", "bayesian" and "wild" then draw for whole clusters. With "wild"
        and no penalty, the p-values and intervals are those of the restricted wild cluster
        bootstrap-t, which holds with as few as six clusters.
    sample_weight : array_like of shape (n_samples,), optional
        Whole numbers count as rows: weight 2 is the row twice. If any weight is fractional, each
        row is one observation that keeps its weight in every resample. With `groups`, the two
        readings give the same draws.
    offset : float or array_like of shape (n_samples,), optional
        For family="poisson", the log of each row's exposure. It stays with its row in every
        resample, and `band` gives the means for one unit of exposure.
    n_resamples : int, default 9999
        The number of resamples, which must be at least 2.
    rng : int, Generator, BitGenerator or SeedSequence, optional
        The seed of the resamples. If it is not passed, ``np.random.seed`` governs them.
    progress : bool, default False
        Show a progress bar.

    Returns
    -------
    RegressionBootstrapResult
        With `coef`, `intercept`, `standard_error`, `coef_distribution`, `intercept_distribution`,
        `n_rank_deficient`, `n_separated`, `confidence_interval()`, `pvalue()`, `summary()`,
        `to_frame()` and `band()`.

    Warns
    -----
    RuntimeWarning
        If the clusters or rows are too few for the method, a few of them decide a coefficient, or
        some resamples are separated or have a lower rank than X.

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
    if family not in FAMILIES:
        raise ValueError(f"`family` must be one of {FAMILIES}, not {family!r}.")
    if family != "gaussian" and method not in ("pairs", "bayesian"):
        raise ValueError(
            f"method={method!r} adds errors to a least-squares fit. With family={family!r}, use "
            "'pairs' or 'bayesian'."
        )
    if offset is not None and family != "poisson":
        raise ValueError(f"`offset` is for family='poisson', not family={family!r}.")
    if not check.NON_NEGATIVE[1](alpha):
        raise ValueError(f"`alpha` must be a non-negative number, not {alpha!r}.")
    if not check.BOOLEAN[1](fit_intercept):
        raise ValueError(f"`fit_intercept` must be True or False, not {fit_intercept!r}.")
    n_resamples = whole_number(n_resamples, 2, "`n_resamples` must be an integer of 2 or more.")
    names = list(getattr(X, "columns", [])) or None
    refuse_masked_or_nat(X, "X")
    refuse_masked_or_nat(y, "y")
    X, y = check_X_y(X, y, dtype=FLOATS, y_numeric=family != "logistic", ensure_min_samples=2)
    d = X.shape[1]
    require_memory(8 * (d + 1) * n_resamples, f"`n_resamples={n_resamples:.6g}`")
    if offset is not None:
        y = np.column_stack([numeric_array(y, "y"), check_offsets(offset, len(X))])
    X, y, numbers, weights = _observations(X, y, groups, sample_weight, method)
    reading = ""
    if sample_weight is not None and numbers is None:
        reading = COUNTED if weights is None else CARRIED
    if offset is not None:
        y, weights = _rates(y[:, 0], y[:, 1], weights)
    if family == "logistic":
        reading += f"\nThe coefficients are for the log-odds of y = {np.unique(y)[-1]}."
    seed = draw_seed(rng)

    scheme, intercept = RegressionScheme[method.upper()], bool(fit_intercept)
    design: Whitening
    job: Job
    with serial_blas():
        if family == "gaussian":
            design = WhitenedDesign(X, y, intercept, alpha, method, numbers, weights)
            job, origin = RefitJob(design, scheme, seed), design.estimate
        else:
            y = _response(y, family)
            design = LikelihoodDesign(X, y, intercept, alpha, family, numbers, weights)
            job, origin = LikelihoodJob(design, numbers, scheme, seed), np.zeros(d + 1)
        draws = np.empty((d + 1, n_resamples))
        whitened = draws[: design.p]
        fill(job, whitened, range(n_resamples), "bootstrap" if progress else None)
        separated = np.isinf(whitened[0])
        whitened[:, separated] = np.nan
        for batch in gen_batches(n_resamples, 4096):  # fixed, since BLAS's rounding depends on them
            draws[:, batch] = design.unwhiten @ whitened[:, batch] + origin[:, None]

    failed = np.isnan(draws).any(axis=0)
    draws[:, failed] = np.nan
    n_deficient, n_separated = int(np.sum(failed & ~separated)), int(separated.sum())
    terms = names or indexed("coef", (d,))
    warn_of_fit(design, method, family, terms, n_deficient, n_separated, n_resamples)
    unit = exponent(np.abs(draws).max(axis=1, where=~failed, initial=0))
    sd = [np.ldexp(draws[j], -unit[j]).std(ddof=1, where=~failed) for j in range(d + 1)]
    units = design.units
    powers = units.y - np.append(np.broadcast_to(units.x, d), 0)
    estimate, error = np.ldexp(design.estimate, powers), np.ldexp(sd, unit + powers)
    np.ldexp(draws, powers[:, None], out=draws)
    summaries = estimate[:d], float(estimate[d]), error[:d]
    notes = table_notes(design, terms) + reading
    test = None
    if design.totals is not None:
        with serial_blas():
            test = restricted_test(design.totals, powers, n_resamples, seed, progress)
    return RegressionBootstrapResult(
        *summaries,
        draws[:d],
        draws[d],
        n_deficient,
        names,
        design.influence,
        units,
        notes,
        test,
        unidentified(design),
        family=family,
        n_separated=n_separated,
    )


def _response(y: Array, family: str) -> Array:
    """The classes as 0 and 1, or the counts."""
    if family == "logistic":
        classes, numbers = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise ValueError(
                f"With family='logistic', y must have 2 classes, not {len(classes)}. "
                "Compare one class with the rest, as in `y == label`."
            )
        return numbers.astype(np.float64)
    counts = numeric_array(y, "y").astype(np.float64)
    if counts.min() < 0 or not counts.any():
        raise ValueError("With family='poisson', y must be non-negative, and not all zero.")
    return counts


def _rates(counts: Array, offset: Array, weights: Array | None) -> tuple[Array, Array]:
    """Rates, and weights that hold the exposures. They have the likelihood of the counts."""
    if np.abs(offset).max() > 300:
        raise ValueError("`offset` must lie within ±300. Pass the log of the exposure.")
    exposure = np.exp(offset)
    return counts / exposure, exposure if weights is None else weights * exposure


def _observations(
    X: Array, y: Array, groups: Any, sample_weight: Any, method: str
) -> tuple[Array, Array, Array | None, Array | None]:
    """X, y, the clusters' numbers and the weights, with a row for each observation that counts."""
    numbers = None if groups is None else _number_groups(groups, len(X), method)
    weights = check_weights(sample_weight, len(X))
    if weights is None:
        return X, y, numbers, None
    if numbers is not None:
        numbers = _number_groups(numbers[weights > 0], int(np.count_nonzero(weights)), method)
    weights, X, y = weighted_rows(weights, X, y)
    if numbers is not None or (weights % 1).any():
        return X, y, numbers, weights
    require_memory(
        32 * (X.shape[1] + 2) * float(weights.sum()),
        f"`sample_weight`, whose whole numbers count as {weights.sum():.6g} rows,",
    )
    rows = np.arange(len(X)).repeat(weights.astype(np.intp))
    return X[rows], y[rows], None, None


def _number_groups(groups: Any, n: int, method: str) -> Array:
    if method in ("residual", "parametric"):
        raise ValueError(
            f"method={method!r} takes the errors as independent. With `groups`, use 'pairs', "
            "'bayesian' or 'wild'."
        )
    numbered = number_labels(groups, "`groups`", n)
    if not numbered.any():
        raise ValueError(
            "`groups` must have two or more clusters. "
            "All the rows that have any weight share one label, so check the labels or "
            "leave `groups` out."
        )
    return numbered
