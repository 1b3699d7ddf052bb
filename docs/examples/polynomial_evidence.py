"""The evidence picks the degree of a polynomial, with no held-out data (Bishop, 3.4-3.5)."""

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from bootmix.linear_model import BayesianLinearRegression, BayesianRidge

x = np.linspace(-5, 5, 20)
y = x * (x - 5) * (x + 5) + np.random.default_rng(0).normal(0, 5, size=20)


def fit(regression, degree):
    return make_pipeline(PolynomialFeatures(degree), regression).fit(x[:, None], y)[-1]


# BayesianLinearRegression searches all precisions, so it needs no start. BayesianRidge takes one.
evidence = [fit(BayesianLinearRegression(fit_intercept=False), d).log_evidence_ for d in range(8)]
from_100 = BayesianRidge(alpha_init=100, lambda_init=100, fit_intercept=False, compute_score=True)
scores = [fit(from_100, degree).scores_[-1] for degree in range(8)]

print("degree  log evidence  from precisions of 100")
for degree in range(8):
    print(f"{degree:6}{evidence[degree]:14.2f}{scores[degree]:24.2f}")
assert np.argmax(evidence) == np.argmax(scores) == 3
