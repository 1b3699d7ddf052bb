"""A penalty trades variance for bias. Bagging steadies a tree, and leaves a line as it was."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from bootmix.ensemble import BaggingRegressor, bias_variance
from bootmix.linear_model import LinearRegression, Ridge

rng = np.random.default_rng(0)
coefficients = rng.normal(size=20) / 4
X, X_test = rng.normal(size=(60, 20)), rng.normal(size=(500, 20))
y, y_test = (rows @ coefficients + rng.normal(size=len(rows)) for rows in (X, X_test))


def split(name, model, columns=20):
    data = X[:, :columns], y, X_test[:, :columns], y_test
    result = bias_variance(model, *data, true_function=X_test @ coefficients, n_resamples=40, rng=0)
    print(f"{name:14}{result.squared_bias:14.2f}{result.variance:10.2f}{result.noise:7.2f}")
    return result


print(f"{'':14}{'squared bias':>14}{'variance':>10}{'noise':>7}")
path = [split(f"ridge {alpha}", Ridge(alpha)) for alpha in (0.1, 3, 30, 300, 3000)]
tree = split("tree", DecisionTreeRegressor(), 3)
bagged_tree = split("bagged tree", BaggingRegressor(n_estimators=40), 3)
line = split("line", LinearRegression(), 3)
bagged_line = split("bagged line", BaggingRegressor(LinearRegression(), n_estimators=40), 3)
