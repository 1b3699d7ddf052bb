"""The bootstrap and the jackknife. `bootstrap` is a drop-in for SciPy's."""

from bootmix.stats._bootstrap import bootstrap
from bootmix.stats._correlation import correlation
from bootmix.stats._jackknife import jackknife

__all__ = ["bootstrap", "correlation", "jackknife"]
