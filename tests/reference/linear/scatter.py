"""Least squares, and the two summaries of a block of rows from which it can be solved."""

import numpy as np


def least_squares(X, Y, weights, intercept=True, ridge=0):
    """The coefficients of least norm, and the intercept."""
    x_mean, y_mean = (np.average(a, axis=0, weights=weights) * intercept for a in (X, Y))
    root, d = np.sqrt(weights), X.shape[1]
    design = np.vstack([((X - x_mean).T * root).T, np.sqrt(ridge) * np.eye(d)])
    targets = np.concatenate([((Y - y_mean).T * root).T, np.zeros((d, *Y.shape[1:]))])
    coef = np.linalg.lstsq(design, targets, rcond=1e-11)[0]
    return coef.T, y_mean - x_mean @ coef


def block_products(X, Y, weights):
    """The total weight, the weighted sums of [X Y], X'WX, Y'WX, and the diagonal of Y'WY."""
    return (
        weights.sum(),
        weights @ np.c_[X, Y],
        X.T * weights @ X,
        Y.T * weights @ X,
        weights @ Y**2,
    )


def typical(X):
    rows = (np.arange(27) + np.sqrt((np.arange(27) + 2) * 1e6 * np.pi) % 1) * len(X) / 27
    values = X[rows.astype(int)].reshape(3, 3, 3, -1)
    return np.median(np.median(np.median(values, axis=0), axis=0), axis=0)


def add_outer(square, vector, factor, ridge):
    square += np.triu(factor * np.outer(vector, vector)) + ridge * np.eye(len(vector))


def centre_rows(X, weights, share):
    offset = share * weights @ X
    return np.sqrt(weights)[:, None] * (X - offset), offset, weights @ X**2


def block_residuals(X, Y, weights, coefficients):
    residuals = Y - X @ coefficients[:, :-1].T - coefficients[:, -1]
    return weights @ residuals, weights @ residuals**2, residuals.T * weights @ X


def block_factors(X, Y, weights, intercept):
    """R and Q'Y from the QR of the weighted X, and the sums of squares that Q'Y leaves out.

    An intercept is a first column of ones. The signs of the rows make R's diagonal positive.
    """
    root = np.sqrt(weights)[:, None]
    Q, R = np.linalg.qr(root * (np.c_[np.ones(len(X)), X] if intercept else X))
    rotated, signs = Q.T @ (root * Y), np.sign(R.diagonal())[:, None]
    return signs * R, signs * rotated, np.square(root * Y - Q @ rotated).sum(axis=0)
