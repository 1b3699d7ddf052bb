"""Linear, logistic and Poisson regression, by likelihood, by Bayes and by the bootstrap."""

from bootmix._core.storage import publish as _publish
from bootmix.linear_model._bayesian_linear import BayesianLinearRegression
from bootmix.linear_model._bayesian_logistic import BayesianLogisticRegression
from bootmix.linear_model._bayesian_ridge import BayesianRidge
from bootmix.linear_model._bootstrap import RegressionBootstrapResult, bootstrap_regression
from bootmix.linear_model._least_squares import LinearRegression, Ridge
from bootmix.linear_model._logistic_regression import LogisticRegression
from bootmix.linear_model._poisson_regressor import PoissonRegressor

__all__ = [
    "BayesianLinearRegression",
    "BayesianLogisticRegression",
    "BayesianRidge",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "RegressionBootstrapResult",
    "Ridge",
    "bootstrap_regression",
]
_publish(globals())
