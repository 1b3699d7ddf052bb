"""Bagging, bumping, stacking and Bayesian model averaging."""

from bootmix._core.storage import publish as _publish
from bootmix.ensemble._averaging import AveragingClassifier, AveragingRegressor
from bootmix.ensemble._bagging import BaggingClassifier, BaggingRegressor
from bootmix.ensemble._bias_variance import BiasVarianceResult, bias_variance
from bootmix.ensemble._bumping import Bumping
from bootmix.ensemble._forests import RandomForestClassifier, RandomForestRegressor
from bootmix.ensemble._linear_bma import LinearBMA

__all__ = [
    "AveragingClassifier",
    "AveragingRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "BiasVarianceResult",
    "Bumping",
    "LinearBMA",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "bias_variance",
]
_publish(globals())
