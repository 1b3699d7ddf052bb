"""The first pass of a descent on a logistic or Poisson loss, and the point at which it must end."""

import numpy as np

from reference.linear import with_ones
from reference.linear.logistic import derivatives, log_probabilities


def moments(X, labels, counts, weights, table):
    """The loss, the responses' total variances, the gradient, and the columns' sums and squares."""
    loss, gradient, _ = derivatives(X, labels, counts, weights, table)
    if labels is None:
        variances = np.exp(with_ones(X) @ table.T + counts[:, 1:].sum(axis=1, keepdims=True))
    else:
        chances = np.exp(log_probabilities(X, table))
        variances = (chances * (1 - chances))[:, int(len(table) == 1) :]
    return loss, weights @ variances, gradient.reshape(table.shape), weights @ X, weights @ X**2


def minimise(X, labels, counts, weights, table, strengths, intercept):
    """The minimum of the loss plus the ridge penalty, by damped steps of Newton's method."""
    m, p = table.shape
    # With three or more classes, the penalty is on the coefficients less their mean over classes.
    penalty = np.kron(np.eye(m) - (m > 1) / (m + 1), np.diag(np.append(strengths, 0)))
    free, theta = np.tile(np.arange(p) < p - 1 + intercept, m), table.flatten()
    for _ in range(200):
        _, gradient, hessian = derivatives(X, labels, counts, weights, theta.reshape(m, p))
        gradient = (gradient + penalty @ theta)[free]
        step = np.linalg.solve((hessian + penalty)[np.ix_(free, free)], gradient)
        theta[free] -= step / max(1, np.abs(step).max())
        if gradient @ step < 1e-22:
            break
    return theta.reshape(m, p)
