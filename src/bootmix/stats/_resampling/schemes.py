"""The ways to resample other than row by row, which `bootstrap` takes as `scheme=`."""

import sys
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import Stored
from bootmix._validation.arrays import numeric_array


@dataclass(frozen=True, eq=False)
class Stratified(Stored):
    """Resample within each stratum, so that each keeps its size and its places among the rows.

    Resampling n rows gives (n - 1) / n of their variance, so for strata of under 100 rows the
    standard error and the interval are widened to match. The distribution is left as drawn.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import Stratified, bootstrap
    >>> x, site = [1, 2, 3] * 2 + [101, 102, 103] * 2, ["north"] * 6 + ["south"] * 6
    >>> print(bootstrap((x,), np.mean, scheme=Stratified(site), rng=0).standard_error.round(1))
    0.3
    """

    labels: Any


@dataclass(frozen=True, eq=False)
class Clustered(Stored):
    """Draw whole clusters. One that is drawn twice counts twice, and resamples vary in length.

    With under 30 clusters the interval tends to be too short, and `bootstrap` warns.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import Clustered, bootstrap
    >>> x, person = np.arange(48).repeat(50), np.arange(48).repeat(50)
    >>> print(bootstrap((x,), np.mean, scheme=Clustered(person), rng=0).standard_error.round(1))
    2.0
    """

    labels: Any


@dataclass(frozen=True)
class Block(Stored):
    """Draw runs of neighbouring rows, for a stationary time series.

    Parameters
    ----------
    length : float, optional
        The runs' length, or for "stationary" their mean length. By default it is `length_for` the
        data, or the greatest among paired samples.
    kind : {"circular", "moving", "stationary"}, default "circular"
        Runs wrap round the end; stay inside the series; or wrap and have geometric lengths.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import Block, bootstrap
    >>> x = np.tile([0, 1], 50)
    >>> print(bootstrap((x,), np.mean, scheme=Block(4), method="percentile").standard_error)
    0.0
    """

    length: float | None = None
    kind: str = "circular"

    def __post_init__(self) -> None:
        if self.kind not in ("circular", "moving", "stationary"):
            raise ValueError(
                f"`kind` must be 'circular', 'moving' or 'stationary', not {self.kind!r}."
            )
        length = 1 if self.length is None else self.length
        whole = self.kind != "stationary"
        if not (isinstance(length, Real) and 1 <= length < np.inf) or (whole and length % 1):
            noun = "whole number" if whole else "number"
            raise ValueError(f"`length` must be None or a {noun} of 1 or more, not {length!r}.")

    def length_for(self, series: Any) -> float:
        """The given length, or that of Politis and White (2004), with the correction of 2009."""
        if self.length is not None:
            return self.length
        x = numeric_array(series, "The series").astype(np.float64)
        if x.ndim != 1 or len(x) < 10 or not np.isfinite(x).all():
            raise ValueError(
                "To choose a block `length`, give a series of 10 or more finite values."
            )
        best = _politis_white(x, 2 if self.kind == "stationary" else 4 / 3) if np.ptp(x) else 1
        return max(1, best if self.kind == "stationary" else round(best))


@dataclass(frozen=True)
class Bayesian(Stored):
    """Keep the rows, and give them Dirichlet weights (Rubin 1981).

    A statistic that does not run compiled must take `weights`, which sum to 1.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import Bayesian, bootstrap
    >>> result = bootstrap(([0, 1],), np.mean, scheme=Bayesian(), method="percentile", rng=0)
    >>> print(np.round(result.confidence_interval, 1))
    [0. 1.]
    """


@dataclass(frozen=True, eq=False)
class Parametric(Stored):
    """Draw new rows from a fitted model: a frozen SciPy distribution, or a function ``(rng, n)``.

    For paired samples, a draw is a tuple with an array for each, or a matrix with a column each.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.stats import expon
    >>> from bootmix.stats import Parametric, bootstrap
    >>> x = np.arange(1.0, 101)
    >>> scheme = Parametric(expon(scale=x.mean()))
    >>> print(bootstrap((x,), np.mean, scheme=scheme, method="basic", rng=0).standard_error.round())
    5.0
    """

    model: Any

    def __post_init__(self) -> None:
        if not (callable(self.model) or hasattr(self.model, "rvs") or hasattr(self.model, "icdf")):
            raise TypeError(
                "`model` must be a SciPy distribution or a function (rng, n), not "
                f"{self.model!r:.60}."
            )
        families = vars(sys.modules["scipy.stats"]) if "scipy.stats" in sys.modules else {}
        for name in (name for name, family in families.items() if family is self.model):
            raise TypeError(f"`model` needs its fitted parameters, as in `{name}(*{name}.fit(x))`.")


def _politis_white(x: Array, constant: float) -> float:
    n, x = len(x), (x - x.mean()) / np.ptp(x)
    run = max(5, int(np.log10(n)))
    most = int(np.ceil(np.sqrt(n))) + run
    covariances = np.fft.irfft(np.abs(np.fft.rfft(x, 2 * n)) ** 2)[: most + 1] / n
    # The window is twice the lag at which a run of negligible autocorrelations begins.
    negligible = np.abs(covariances) < 2 * np.sqrt(np.log10(n) / n) * covariances[0]
    quiet = np.flatnonzero(np.convolve(negligible[:most], np.ones(run), "valid") == run)
    window = min(2 * quiet[0], most) if len(quiet) else most
    lags = np.arange(1, window + 1)
    tapered = 2 * np.minimum(1, 2 * (1 - lags / window)) * covariances[lags]
    bias, variance = tapered @ lags, constant * (covariances[0] + tapered.sum()) ** 2
    with np.errstate(divide="ignore"):
        best = (2 * bias**2 / variance * n) ** (1 / 3)
    return float(min(best, np.ceil(min(3 * np.sqrt(n), n / 3))))
