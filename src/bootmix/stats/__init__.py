"""The bootstrap, the jackknife and permutation tests, with drop-ins for SciPy's."""

from bootmix._core.storage import publish as _publish
from bootmix.stats._auc import auc
from bootmix.stats._bootstrap import bootstrap
from bootmix.stats._correlation import correlation
from bootmix.stats._jackknife import jackknife
from bootmix.stats._permutation import PermutationTestResult, permutation_test
from bootmix.stats._resampling.bayesian import Bayesian
from bootmix.stats._resampling.block import Block
from bootmix.stats._resampling.clustered import Clustered
from bootmix.stats._resampling.counted import Counted
from bootmix.stats._resampling.parametric import Parametric
from bootmix.stats._resampling.stratified import Stratified
from bootmix.stats._results import BootstrapResult, JackknifeResult

__all__ = [
    "Bayesian",
    "Block",
    "BootstrapResult",
    "Clustered",
    "Counted",
    "JackknifeResult",
    "Parametric",
    "PermutationTestResult",
    "Stratified",
    "auc",
    "bootstrap",
    "correlation",
    "jackknife",
    "permutation_test",
]
_publish(globals())
