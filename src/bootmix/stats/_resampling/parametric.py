"""The parametric bootstrap."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed, keyed_generator
from bootmix._validation.arrays import is_numeric, numeric_array, sample_array
from bootmix.stats._resampling.base import Resampler, Scheme


@dataclass(frozen=True, eq=False)
class Parametric(Scheme):
    """The parametric bootstrap, which draws new rows from a fitted model.

    Pass it as the `scheme` of `bootstrap`, with a `method` other than "BCa". It cannot be combined
    with ``rows=True`` or with `by`.

    Parameters
    ----------
    model : SciPy distribution or callable
        A distribution with its fitted parameters, such as ``expon(scale=50)``, or a function
        ``model(rng, n)`` that draws n rows with the NumPy generator `rng`. For paired samples, a
        draw is a tuple with an array for each sample, or a matrix with a column for each.

    Attributes
    ----------
    model : SciPy distribution or callable
        The model, as given.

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

    def _resampler(self, part: int, arrays: list[Array]) -> Resampler:
        return ModelResampler(part, self.model, arrays)


class ModelResampler(Resampler):
    name, why_python = "model", "a `Parametric` model draws there"
    why_no_bca = "BCa's jackknife does not fit draws from a model."

    def __init__(self, part: int, model: Any, arrays: list[Array]) -> None:
        super().__init__(part, arrays[0].shape[-1])
        self.numeric = is_numeric(arrays[0])
        if len({(array.shape, is_numeric(array)) for array in arrays}) > 1:
            raise ValueError(
                "`Parametric` needs paired samples of one shape, which are all numbers or all "
                "labels. Pass each column as a sample, and code any labels as numbers."
            )
        self.model, self.shape = model, (len(arrays), *arrays[0].shape)
        # SciPy is slow unless it draws many units at once. A function gets one at a time.
        is_scipys = hasattr(model, "rvs") or hasattr(model, "icdf")
        self.chunk = max(1, 2**14 // arrays[0].size)
        self.calls, self.last = 1 if is_scipys else self.chunk, (-1, np.empty(0))

    def identity(self) -> list[Any]:
        """A model is known by a few draws, in single precision so that all machines agree."""
        with np.errstate(all="ignore"):
            drawn = self._draw(np.random.default_rng(0)).flat[:16]
            return [self.name, drawn.real.astype(np.float32) if is_numeric(drawn) else drawn]

    def resample(self, arrays: list[Array], seed: Seed, units: Array) -> list[Array]:
        drawn, last = [], self.last  # another thread may replace `self.last`
        for number, place in zip(*np.divmod(units, self.chunk), strict=True):
            if number != last[0]:
                rng = keyed_generator(seed, self.part, number)
                last = number, np.concatenate([self._draw(rng) for _ in range(self.calls)], -2)
            drawn.append(last[1][..., place, :])
        self.last = last
        return list(np.stack(drawn, axis=-2))

    def _draw(self, rng: np.random.Generator) -> Array:
        """(sample, slices..., unit, row)."""
        count = self.chunk // self.calls * self.n
        if hasattr(self.model, "rvs"):
            drawn = self.model.rvs(size=count, random_state=rng)
        else:
            drawn = (
                self.model(rng, count)
                if callable(self.model)
                else self.model.sample(count, rng=rng)
            )
        name = "The draw from `model`"
        values = numeric_array(drawn, name, True) if self.numeric else sample_array(drawn, name)
        values = values.copy()  # the model may reuse its array
        by_sample = isinstance(drawn, tuple) or (isinstance(drawn, list) and len(drawn) != count)
        if by_sample and self.shape[0] > 1 and values.ndim > 1:
            values = values.swapaxes(0, 1)
        wanted = tuple(size for size in (count, *self.shape[:-1]) if size > 1)
        if values.squeeze().shape != wanted:
            raise ValueError(
                f"`model` must draw rows like the data's, of shape {wanted[1:]}, but {count} rows "
                f"of it had shape {values.shape}."
            )
        return values.reshape(count, -1).T.reshape(*self.shape[:-1], -1, self.n)
