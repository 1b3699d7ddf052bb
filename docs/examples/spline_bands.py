"""Three routes to one band round a cubic B-spline (Hastie, Tibshirani and Friedman, 8.2-8.4)."""

import numpy as np
from scipy.stats import norm
from sklearn.preprocessing import SplineTransformer

from bootmix.linear_model import BayesianLinearRegression, LinearRegression, bootstrap_regression

rng = np.random.default_rng(0)
x = rng.uniform(0, 3, size=(50, 1))
y = np.sin(3 * x[:, 0]) + x[:, 0] + rng.normal(0, 0.5, size=50)
grid = np.linspace(x.min(), x.max(), 7)[:, None]

# Five knots, of which the inner three are at the quartiles, give seven basis functions.
spline = SplineTransformer(n_knots=5, degree=3, knots="quantile").fit(x)
basis, grid_basis = spline.transform(x), spline.transform(grid)
assert basis.shape[1] == 7


def gaussian_band(model):
    return np.array(
        norm.interval(0.95, *model.predict(grid_basis, return_std=True, include_noise=False))
    )


least_squares = LinearRegression(fit_intercept=False).fit(basis, y)
noise_variance = np.sum((y - least_squares.predict(basis)) ** 2) / (50 - 7)
flat_prior = BayesianLinearRegression(1e-10, 1 / noise_variance, fit_intercept=False).fit(basis, y)
resampled = bootstrap_regression(basis, y, method="parametric", fit_intercept=False, rng=0)
bands = {
    "least squares": gaussian_band(least_squares),
    "parametric bootstrap": np.array(resampled.band(grid_basis)),
    "Bayesian, flat prior": gaussian_band(flat_prior),
}

low, high = bands["least squares"]
for name, band in bands.items():
    print(f"{name:<22}", *(f"({a:5.2f},{b:5.2f})" for a, b in band.T))
    assert (np.abs(band - [low, high]) < 0.03 * (high - low)).all()  # four Monte Carlo errors
