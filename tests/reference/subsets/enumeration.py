"""Fit every subset of the predictors, and weigh the fits by their posterior probabilities."""

from itertools import product

import numpy as np
from scipy.special import betaln, softmax


def fit_subset(gram, members, by_size, scales, power, offset):
    """A subset's log posterior, its second moments of (-1, coefficients), and its noise variance.

    `gram` holds the cross-products of y, which is column 0, and of the predictors.
    """
    k, block, moments = len(members), np.ix_(members, members), np.zeros_like(gram)
    if by_size[k] == -np.inf or (k and np.linalg.matrix_rank(gram[block], tol=1e-10) < k):
        return -np.inf, moments, 0
    inverse, v = np.linalg.inv(gram[block]), -np.eye(len(gram))[0]
    v[members] = inverse @ gram[members, 0]
    spread = offset + v @ gram @ v
    moments[block] = scales[k] * spread * inverse
    return by_size[k] - power * np.log(spread), moments + np.outer(v, v), scales[k] * spread


def visit_subsets(gram, peak, **score_terms):
    """Every subset's score, and the sums of the moments, the inclusions and the variance.

    Subset s has predictor j + 1 if bit j of s is set. Its weight in the sums is exp(score - peak).
    """
    p = len(gram) - 1
    subsets = np.arange(2**p)[:, None] >> np.arange(p) & 1
    fits = [fit_subset(gram, 1 + np.flatnonzero(subset), **score_terms) for subset in subsets]
    scores, moments, variances = map(np.array, zip(*fits, strict=True))
    weights = np.exp(scores - peak)
    return scores, moments.T @ weights, weights @ subsets, weights @ variances


def model_average(X, y, g=None, beta_binomial=False):
    """The subsets, their probabilities, and the coefficients' mean and covariance. No g is BIC."""
    (n, p), X, y = X.shape, X - X.mean(axis=0), y - y.mean()
    subsets = np.array(list(product([False, True], repeat=p)))
    logs, means = np.full(2**p, -np.inf), np.zeros((2**p, p))
    covariances = np.zeros((2**p, p, p))
    for m, subset in enumerate(subsets):
        Z, k = X[:, subset], subset.sum()
        if k > n - 2 or (k and np.linalg.matrix_rank(Z, tol=1e-8) < k):
            continue
        inverse = np.linalg.inv(Z.T @ Z)
        coef = inverse @ Z.T @ y
        unexplained = np.square(y - Z @ coef).sum() / (y @ y)
        if g is None:
            logs[m], shrink = -n / 2 * np.log(unexplained) - k / 2 * np.log(n), 1
            noise = unexplained * (y @ y) / (n - k - 1)
        else:
            logs[m] = (n - 1 - k) / 2 * np.log(1 + g) - (n - 1) / 2 * np.log(1 + g * unexplained)
            shrink = g / (1 + g)
            noise = (1 - shrink * (1 - unexplained)) * (y @ y) / (n - 3)
        logs[m] += beta_binomial * betaln(1 + k, 1 + p - k)
        means[m, subset] = shrink * coef
        covariances[m][np.ix_(subset, subset)] = shrink * noise * inverse
    chances = softmax(logs)
    gaps = means - chances @ means
    return subsets, chances, chances @ means, covariances.T @ chances + gaps.T * chances @ gaps
