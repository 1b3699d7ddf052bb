"""A penalty trades variance for bias. Bagging steadies a tree, and leaves a line as it was."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from bootmix.ensemble import BaggingRegressor, bias_variance
from bootmix.linear_model import LinearRegression, Ridge

rng = np.random.default_rng(0)
coefficients = rng.normal(size=20) / 4
X, X_test = rng.normal(size=(150, 20)), rng.normal(size=(500, 20))
y, y_test = (rows @ coefficients + rng.normal(size=len(rows)) for rows in (X, X_test))


def split(name, model):
    options = {"true_function": lambda rows: rows @ coefficients, "resample": "noise"}
    result = bias_variance(model, X, y, X_test, y_test, n_resamples=40, rng=0, **options)
    print(f"{name:14}{result.squared_bias:14.2f}{result.variance:10.2f}{result.noise:7.2f}")
    return result


print(f"{'':14}{'squared bias':>14}{'variance':>10}{'noise':>7}")
path = [split(f"ridge {alpha}", Ridge(alpha)) for alpha in (0.1, 3, 30, 300, 3000)]
tree = split("tree", DecisionTreeRegressor())
bagged_tree = split("bagged tree", BaggingRegressor(n_estimators=40))
line = split("line", LinearRegression())
bagged_line = split("bagged line", BaggingRegressor(LinearRegression(), n_estimators=20))
