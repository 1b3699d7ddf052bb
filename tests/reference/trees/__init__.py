"""CART, draws, the jackknife, and averaging over subsets, from their definitions."""

from itertools import product

import numpy as np
from scipy.special import betaln, entr, softmax


def impurity(targets, weights, criterion):
    """Times the weight. Classes come as columns of indicators, whose variance is Gini's index."""
    mean = np.average(targets, axis=0, weights=weights)
    if criterion == "entropy":
        return weights.sum() * entr(mean).sum()
    return np.sum(weights @ (targets - mean) ** 2)


def splits(X, targets, weights, criterion, min_leaf):
    """The impurity that each allowed (feature, greatest value on the left) leaves."""
    return {
        (j, value): sum(impurity(targets[side], weights[side], criterion) for side in (left, ~left))
        for j, column in enumerate(X.T)
        for value in np.unique(column)
        if min_leaf <= (left := column <= value).sum() <= len(X) - min_leaf
    }


def choose(bits, n, count, replace):
    """`count` integers below n, from a bit generator's words, each split into two halves."""

    def halves():
        while True:
            yield from reversed(divmod(int(bits.random_raw()), 2**32))

    stream = halves()

    def below(bound):
        products = (half * bound for half in stream)
        return 0 if bound == 1 else next(p >> 32 for p in products if p % 2**32 >= 2**32 % bound)

    if replace:
        return [below(n) for _ in range(count)]
    if n > 10_000 and count > n // 50:
        items = list(range(n))
    else:  # Floyd's method
        items = []
        for last in range(n - count, n):
            item = below(last + 1)
            items.append(last if item in items else item)
    for i in reversed(range(len(items) - count, len(items))):
        j = below(i + 1)
        items[i], items[j] = items[j], items[i]
    return items[len(items) - count :]


def jackknife_variance(counts, predictions):
    """From (member, training row) and (member, test row), for very many bootstrap samples.

    It is the mean of the infinitesimal jackknife and the jackknife-after-bootstrap, each less its
    Monte Carlo bias, plus the Monte Carlo variance of the ensemble.
    """
    (size, n), gaps = counts.shape, predictions - predictions.mean(axis=0)
    monte_carlo = predictions.var(axis=0) / size
    infinitesimal = np.square(counts.T @ gaps / size).sum(axis=0) - (n - 1) * monte_carlo
    without_row = np.array([gaps[column == 0].mean(axis=0) for column in counts.T])
    odds = (1 - 1 / n) ** -n - 1
    after_bootstrap = (n - 1) * (np.square(without_row).mean(axis=0) - odds * monte_carlo)
    return (infinitesimal + after_bootstrap) / 2 + monte_carlo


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
