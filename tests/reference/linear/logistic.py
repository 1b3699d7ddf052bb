"""The losses of logistic and Poisson regression, and their derivatives.

Class 0 has the logit 0. Row c of `table` gives that of class c + 1, and ends with its intercept.
"""

import numpy as np
from scipy.special import log_softmax, softmax, xlogy

from reference.linear import with_ones


def log_probabilities(X, table):
    return log_softmax(np.c_[np.zeros(len(X)), with_ones(X) @ table.T], axis=1)


def logistic_derivatives(X, labels, weights, table):
    """The loss, gradient and Hessian."""
    log_chances, X = log_probabilities(X, table), with_ones(X)
    chances, is_class = np.exp(log_chances)[:, 1:], labels[:, None] == np.arange(len(table) + 1)
    curvature = chances[:, :, None] * (np.eye(len(table)) - chances[:, None, :])
    hessian = np.einsum("n,nab,ni,nj->aibj", weights, curvature, X, X)
    gradient = (chances - is_class[:, 1:]).T * weights @ X
    return -weights @ log_chances[is_class], gradient.ravel(), hessian.reshape(table.size, -1)


def poisson_derivatives(X, y, offset, weights, coef):
    """Half the Poisson deviance plus the total count, with its gradient and Hessian."""
    X = with_ones(X)
    means = np.exp(X @ coef + offset)
    loss = weights @ (means + xlogy(y, y / means))
    return loss, weights * (means - y) @ X, X.T * (weights * means) @ X


def derivatives(X, labels, counts, weights, table):
    """Give `labels`, or else `counts`, whose second column, if any, is the offset."""
    if labels is not None:
        return logistic_derivatives(X, labels, weights, table)
    return poisson_derivatives(X, counts[:, 0], counts[:, 1:].sum(axis=1), weights, table[0])


def probabilities(logits):
    """One column is the logit of the second of two classes."""
    return softmax(np.c_[np.zeros(len(logits)), logits][:, -max(logits.shape[1], 2) :], axis=1)


def likeliest(logits):
    return probabilities(logits).argmax(axis=1)
