"""Least squares, logistic regression and the regression bootstrap, by their definitions."""

import numpy as np
from scipy.special import log_softmax

from reference.resample import resamples


def with_ones(X):
    return np.c_[X, np.ones(len(X))]


def least_squares(X, Y, weights, intercept=True, ridge=0):
    """The coefficients of least norm, and the intercept."""
    x_mean, y_mean = (np.average(a, axis=0, weights=weights) * intercept for a in (X, Y))
    root, d = np.sqrt(weights), X.shape[1]
    design = np.vstack([((X - x_mean).T * root).T, np.sqrt(ridge) * np.eye(d)])
    targets = np.concatenate([((Y - y_mean).T * root).T, np.zeros((d, *Y.shape[1:]))])
    coef = np.linalg.lstsq(design, targets, rcond=1e-11)[0]
    return coef.T, y_mean - x_mean @ coef


def logistic_derivatives(X, labels, weights, table):
    """The loss, gradient and Hessian. Row c of `table` gives the logit of class c + 1."""
    X = with_ones(X)
    log_chances = log_softmax(np.c_[np.zeros(len(X)), X @ table.T], axis=1)
    chances, is_class = np.exp(log_chances)[:, 1:], labels[:, None] == np.arange(len(table) + 1)
    curvature = chances[:, :, None] * (np.eye(len(table)) - chances[:, None, :])
    hessian = np.einsum("n,nab,ni,nj->aibj", weights, curvature, X, X)
    gradient = (chances - is_class[:, 1:]).T * weights @ X
    return -weights @ log_chances[is_class], gradient.ravel(), hessian.reshape(table.size, -1)


def pairs_refits(X, y, groups, seed, n_units, intercept, ridge):
    n_groups = groups.max() + 1
    drawn = resamples(np.arange(n_groups), seed, range(n_units))
    counts = (np.bincount(row, minlength=n_groups)[groups] for row in drawn)
    return np.transpose([np.append(*least_squares(X, y, w, intercept, ridge)) for w in counts])


def residual_refits(X, y, seed, n_units, intercept):
    ones = np.ones(len(y))
    coef, constant = least_squares(X, y, ones, intercept)
    fitted = X @ coef + constant
    errors = (y - fitted - np.mean(y - fitted)) * np.sqrt(
        len(y) / (len(y) - X.shape[1] - intercept)
    )
    drawn = resamples(errors, seed, range(n_units))
    return np.transpose([np.append(*least_squares(X, fitted + e, ones, intercept)) for e in drawn])


def effective_clusters(X, groups, ridge):
    """For each coefficient, one over the sum of the clusters' squared shares of its variance."""
    design = with_ones(X)
    penalty = ridge * np.diag([1] * X.shape[1] + [0])
    estimator = np.linalg.solve(design.T @ design + penalty, design.T)
    variances = np.square(estimator) @ (groups[:, None] == np.unique(groups))
    return variances.sum(axis=1) ** 2 / np.square(variances).sum(axis=1)
