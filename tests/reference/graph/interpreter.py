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


MEANINGS = {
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
    "repeat": lambda x, counts, n: np.repeat(x, counts.astype(int)),
    "concatenate": lambda *parts: np.hstack(parts[:-1]),
    "put": _put,
    "sum": lambda x, precision: x.sum(),
    "dot": lambda weights, x: (weights * x)[weights != 0].sum(),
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
