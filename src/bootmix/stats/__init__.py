"""The bootstrap and the jackknife. `bootstrap` is a drop-in for SciPy's."""

from bootmix.stats._auc import auc
from bootmix.stats._bootstrap import bootstrap
from bootmix.stats._correlation import correlation
from bootmix.stats._jackknife import jackknife
from bootmix.stats._resampling.schemes import Bayesian, Block, Clustered, Parametric, Stratified

__all__ = [
    "Bayesian",
    "Block",
    "Clustered",
    "Parametric",
    "Stratified",
    "auc",
    "bootstrap",
    "correlation",
    "jackknife",
]
