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
        if scheme in ("pairs", "bayesian"):
            weights = group_weights(n_groups, scheme, seed, unit)[groups]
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


def likelihood_fit(X, y, weights, family, intercept, ridge):
    """The coefficients and then the intercept of a logistic or Poisson fit, by Newton's method."""
    design = with_ones(X) if intercept else X
    penalty = ridge * np.diag([1] * X.shape[1] + [0] * intercept)
    coef = np.zeros(design.shape[1])
    for _ in range(100):
        mean = np.exp(design @ coef) if family == "poisson" else 1 / (1 + np.exp(-design @ coef))
        variance = mean if family == "poisson" else mean * (1 - mean)
        hessian = design.T * (weights * variance) @ design + penalty
        step = np.linalg.solve(hessian, design.T @ (weights * (y - mean)) - penalty @ coef)
        coef += step / max(1, np.abs(design @ step).max())
    return coef if intercept else np.append(coef, 0)


def group_weights(n_groups, scheme, seed, unit):
    """How much each cluster counts in one resample of "pairs" or "bayesian"."""
    if scheme == "pairs":  # a cluster counts as often as it is drawn
        return np.bincount(resamples(np.arange(n_groups), seed, [unit])[0], minlength=n_groups)
    stream = Stream(seed, unit, 0)  # Dirichlet weights, with a mean of 1
    exponentials = -np.log([stream.uniform() for _ in range(n_groups)])
    return exponentials / exponentials.mean()


def likelihood_refits(X, y, weights, groups, scheme, seed, units, *model):
    """As (coefficient, resample). `model` is the family, intercept and ridge."""
    drawn = [group_weights(groups.max() + 1, scheme, seed, unit)[groups] for unit in units]
    return np.transpose([likelihood_fit(X, y, weights * w, *model) for w in drawn])
