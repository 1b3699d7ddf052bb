"""The five schemes of the regression bootstrap."""

import numpy as np

from reference.linear import with_ones
from reference.linear.scatter import least_squares
from reference.resample import resamples
from reference.streams import Stream


def refits(X, y, groups, scheme, seed, units, intercept, ridge):
    """The coefficients and then the intercept, as (coefficient, resample).

    `groups` numbers each row's cluster from 0. Without clusters, each row is one.
    """
    (n, d), n_groups = X.shape, groups.max() + 1
    coef, constant = least_squares(X, y, np.ones(n), intercept, ridge)
    fitted = X @ coef + constant
    residuals = y - fitted
    squares = np.linalg.svdvals(X - X.mean(axis=0) * intercept) ** 2
    dof = n - intercept - np.sum(squares / (squares + ridge))  # n less the hat matrix's trace

    result = np.empty((d + 1, len(units)))
    for column, unit in enumerate(units):
        stream, weights, response = Stream(seed, unit, 0), np.ones(n), y
        if scheme == "pairs":  # a cluster counts as often as it is drawn
            drawn = resamples(np.arange(n_groups), seed, [unit])[0]
            weights = np.bincount(drawn, minlength=n_groups)[groups]
        elif scheme == "bayesian":  # Dirichlet weights for the clusters, with a mean of 1
            exponentials = -np.log([stream.uniform() for _ in range(n_groups)])
            weights = (exponentials / exponentials.mean())[groups]
        elif scheme == "residual":
            errors = (residuals - residuals.mean()) * np.sqrt(n / dof)
            response = fitted + resamples(errors, seed, [unit])[0]
        elif scheme == "wild":  # one sign for each cluster
            signs = np.array([1 if stream.uniform() < 0.5 else -1 for _ in range(n_groups)])
            response = fitted + signs[groups] * residuals
        elif scheme == "parametric":
            noise = np.array([stream.normal() for _ in range(n)])
            response = fitted + noise * np.sqrt(residuals @ residuals / dof)
        result[:, column] = np.append(*least_squares(X, response, weights, intercept, ridge))
    return result


def effective_clusters(X, groups, ridge):
    """For each coefficient, one over the sum of the clusters' squared shares of its variance."""
    design = with_ones(X)
    penalty = ridge * np.diag([1] * X.shape[1] + [0])
    estimator = np.linalg.solve(design.T @ design + penalty, design.T)
    variances = np.square(estimator) @ (groups[:, None] == np.unique(groups))
    return variances.sum(axis=1) ** 2 / np.square(variances).sum(axis=1)
