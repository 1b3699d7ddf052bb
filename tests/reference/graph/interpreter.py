"""What each operation of a program means, on one point. Ufuncs mean what they do in NumPy."""

import numpy as np


def _is_before(a, b):
    """NaN sorts last."""
    return (a < b) | (~np.isnan(a) & np.isnan(b))


def _weight_below(keys, weights, queries, side):
    queries = np.asarray(queries)[..., None]
    return (_is_before(keys, queries) if side == "left" else ~_is_before(queries, keys)) @ weights


def _order_statistic(keys, weights, rank, lower=None):
    enough = keys[_weight_below(keys, weights, keys, "right") > rank]
    return np.fmin.reduce(enough, initial=np.nan)


def _put(base, rows, values):
    stored = dict(zip(rows, values, strict=True))
    return np.array([stored.get(row, old) for row, old in enumerate(base)])


def _matrix(x, m, n, is_transposed=False):
    return x.reshape(m, n, order="F" if is_transposed else "C")


def _matmul(a, b, length, parameter):
    m, k, n, a_is_transposed, b_is_transposed = parameter
    a, b = _matrix(a, m, k, a_is_transposed), _matrix(b, k, n, b_is_transposed)
    return (a[:, :, None] * b).sum(axis=1).ravel()


def _triangular_solve(t, b, length, parameter):
    n, n_sides, is_transposed, is_lower, is_unit = parameter
    t, x = _matrix(t, n, n, is_transposed), _matrix(b, n, n_sides).copy()
    for i in range(n) if is_lower else reversed(range(n)):
        done = slice(i) if is_lower else slice(i + 1, n)
        x[i] = (x[i] - t[i, done] @ x[done]) / (1 if is_unit else t[i, i])
    return x.ravel()


def _cholesky(a, length, parameter):
    n, is_clean = parameter
    u = _matrix(a, n, n).copy()
    for i in range(n):
        row = u[i, i:] - u[:i, i] @ u[:i, i:]
        if not row[0] > 0:
            return np.full(n * n, np.nan)
        u[i, i:] = row / np.sqrt(row[0])
    return (np.triu(u) if is_clean else u).ravel()


def _cholesky_adjoint(u, adjoint, length, parameter):
    """The steps of `_cholesky`, from the last to the first."""
    n, is_clean = parameter
    u, a = _matrix(u, n, n), _matrix(adjoint, n, n).copy()
    for i in reversed(range(n)):
        a[i, i + 1 :] /= u[i, i]
        a[i, i] = (a[i, i] - a[i, i + 1 :] @ u[i, i + 1 :]) / (2 * u[i, i])
        a[:i, i:] -= np.outer(u[:i, i], a[i, i:])
        a[:i, i] -= u[:i, i:] @ a[i, i:]
    return (np.triu(a) if is_clean else a).ravel()


def _lu(a, length, parameter):
    (n,) = parameter
    a, order, sign = _matrix(a, n, n).copy(), np.arange(n), 1
    for k in range(n):
        if (best := k + np.abs(a[k:, k]).argmax()) != k:
            a[[k, best]], order[[k, best]], sign = a[[best, k]], order[[best, k]], -sign
        a[k + 1 :, k] /= a[k, k] or 1
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return np.hstack([a.ravel(), order, sign])


MEANINGS = {
    "matmul": _matmul,
    "transpose": lambda a, length, shape: a.reshape(shape).T.ravel(),
    "triangular_solve": _triangular_solve,
    "cholesky": _cholesky,
    "cholesky_adjoint": _cholesky_adjoint,
    "lu": _lu,
    "where": np.where,
    "cast": lambda x, dtype: x.astype(dtype),
    "single": np.float32,
    "whole": lambda x, low, high: x,
    "full": lambda x, n: np.full(int(n), x),
    "arange": np.arange,
    "take": lambda x, rows: x[np.clip(rows, 0, len(x) - 1).astype(int)],
    "slice": lambda x, start, n, step: x[int(start) + step * np.arange(int(n))],
    "compress": lambda x, mask, n: x[mask],
    "each": lambda x, width, n: np.repeat(x, int(width)),
    "tiled": lambda x, width, n: np.tile(x, int(n // max(width, 1))),
    "approximate": lambda x: x,
    "shift": lambda x: x,
    "sum_by": lambda x, rows, n: [x[np.clip(rows, 0, n - 1) == k].sum() for k in range(int(n))],
    "sum_each": lambda x, width, n: [
        x[np.arange(len(x)) // width == k].sum() for k in range(int(n))
    ],
    "sum_tiled": lambda x, width, n: [x[k :: int(width)].sum() for k in range(int(n))],
    "repeat": lambda x, counts, n: np.repeat(x, counts.astype(int)),
    "concatenate": lambda *parts: np.hstack(parts[:-1]),
    "put": _put,
    "sum": lambda x, precision: x.sum(),
    "dot": lambda weights, x: (weights * x)[weights != 0].sum(),
    "multiply_add": lambda a, b, c: a * b + c,
    "multiply_subtract": lambda a, b, c: a * b - c,
    "subtract_product": lambda a, b, c: c - a * b,
    "quotient": np.divide,
    "log_of_exp": lambda y, x: np.log(y),
    "sum_products": lambda a, b: (a * b).sum(),
    "sum_logs": lambda x: np.log(x).sum(),
    "sum_log1ps": lambda x: np.log1p(x).sum(),
    "min": lambda x: x.min(initial=np.inf),
    "max": lambda x: x.max(initial=-np.inf),
    "bincount": lambda codes, weights, n: [weights[codes == k].sum() for k in range(int(n))],
    "accumulate": lambda x, ufunc: ufunc.accumulate(x),
    "sums_before": lambda x, n: np.append(0, x.cumsum()),
    "sort": np.sort,
    "argsort": lambda x, how: x.argsort(kind=how[1]),
    "searchsorted": lambda x, queries, side: _weight_below(x, np.ones(len(x)), queries, side),
    "weight_below": _weight_below,
    "order_statistic": _order_statistic,
    "successor": _order_statistic,
    "discordant": lambda x, y, w: w @ (_is_before(x[:, None], x) & _is_before(y, y[:, None])) @ w,
    "inversions": lambda codes, w: w @ np.triu(codes[:, None] > codes) @ w,
}


def evaluate(operation, *inputs):
    """The operation's parameter, if it has one, comes after its inputs."""
    return np.asarray((MEANINGS.get(operation) or getattr(np, operation))(*inputs), float)
