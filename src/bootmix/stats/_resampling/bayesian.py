"""The Bayesian bootstrap."""

from dataclasses import dataclass

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix.stats._resampling.base import Resampler, Scheme, WeightingResampler


@dataclass(frozen=True)
class Bayesian(Scheme):
    """The Bayesian bootstrap, which gives the rows random weights instead of redrawing them.

    Pass it as the `scheme` of `bootstrap`. The weights have a flat Dirichlet distribution (Rubin
    1981), so the bootstrap distribution is a posterior. Use ``method="percentile"`` for its
    credible interval; "BCa" and "studentized" do not apply.

    A statistic that does not run compiled must take an argument `weights`, which sum to 1.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import Bayesian, bootstrap
    >>> result = bootstrap(([0, 1],), np.mean, scheme=Bayesian(), method="percentile", rng=0)
    >>> print(np.round(result.confidence_interval, 1))
    [0. 1.]
    """

    _suits_any_sample = True

    def _resampler(self, part: int, arrays: list[Array]) -> Resampler:
        return DirichletWeights(part, arrays[0].shape[-1])


class DirichletWeights(WeightingResampler):
    name, kind, title = "Dirichlet", "DIRICHLET", "`Bayesian`"
    why_no_bca = "The Bayesian bootstrap gives a posterior, which has no BCa."

    def copies(self, seed: Seed, unit: int) -> Array:
        return super().copies(seed, unit) * self.n

    def data_weights(self) -> Array:
        return np.full(self.n, 1 / self.n)
