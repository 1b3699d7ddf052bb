"""NumPy's functions for order, counts, windows and shapes, recorded and compared."""

import math
import statistics
from collections import Counter

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from graph_harness import assert_compiles, refusal

RNG = np.random.default_rng(2)
N = 90
X, Y = RNG.normal(size=N), RNG.lognormal(size=N)
CODES, SPECIES = RNG.integers(3, size=N), RNG.geometric(0.2, N)
ARM = np.array(["a", "B ", "control"])[CODES]
TABLE = RNG.normal(size=(N, 3))
HOLED = np.where(RNG.random(N) < 0.1, np.nan, X)
AWKWARD = {
    "normal": X,
    "ties": SPECIES - 3,
    "nan": HOLED,
    "infinite": np.r_[X[2:], np.inf, -np.inf],
    "float32": X.astype(np.float32),
}


def flat(*results):
    """Their items, and with them their types and shapes."""
    facts = [[ord(x.dtype.kind), x.dtype.itemsize, *x.shape] for x in results]
    return np.concatenate([*map(np.ravel, results), *facts])


ON_ANY_COLUMN = [
    lambda x: flat(np.clip(x, -1, 1), x.clip(max=x[0]), np.clip(x, None, 0.5)),
    lambda x: flat(np.round(x - x[1], 1), np.around(x * 70, -1), x.round()),
    lambda x: flat(np.nan_to_num(x - x[0], nan=2, posinf=9), np.isposinf(x)),
    lambda x: flat(np.isclose(x, x[0], atol=0.3), np.isclose(1, x, equal_nan=True)),
    lambda x: np.allclose(x[:2], 0, atol=1),
    lambda x: flat(np.isin(x, [1, 2]), np.isin(x - x[0], [0, 1], invert=True), np.isin(x, x[:20])),
    lambda x: flat(np.digitize(x, [-1, 0, 1]), np.digitize(x - x[0], [1, 0], right=True)),
    lambda x: flat(
        np.digitize(x, np.sort(Y)[:3] * len(x) / 20), np.sort(x).searchsorted(x, "right")
    ),
    lambda x: flat(np.interp(x, [0, 1, 2], [3, 1, 2]), np.interp(x - x[0], [0, 1, 1, 2], Y[:4], 7)),
    lambda x: flat(np.select([x < 0, x < x[0]], [x, 2], -1)),
    lambda x: flat(x.cumsum(), np.nancumsum(x), np.cumprod(x[:5]), (x > 0).cumsum()),
    lambda x: flat(np.maximum.accumulate(x), np.logical_or.accumulate(x > 1), np.add.reduce(x)),
    lambda x: flat(np.diff(x, 2), np.diff(x > 0), np.diff(x, prepend=0), np.ediff1d(x, 1)),
    lambda x: flat(np.gradient(x), np.gradient(x, 0.5), np.trapezoid(x, dx=2)),
    lambda x: flat(np.roll(x, 2), np.roll(x, -200), np.flip(x), np.take(x, [1, -1]), x.take(3)),
    lambda x: flat(*[np.convolve(x, [1, 2, 4, 3], mode) for mode in ("full", "same", "valid")]),
    lambda x: flat(np.correlate(x, [1.0, 2], "same"), np.convolve(np.ones(3) / 3, x, "same")),
    lambda x: flat(sliding_window_view(x, 4).max(axis=1)),
    lambda x: flat(x.argmax(), np.argmin(x), np.nanargmax(x), np.nanargmin(x, keepdims=True)),
    lambda x: flat(*np.unique(x, True, True, True)),
    lambda x: flat(*np.histogram(x, [-1, 0, 0.5, 2]), *np.histogram(x, np.arange(-9, 9.5, 0.5))),
    lambda x: flat(np.partition(x, 5)[5], np.lexsort((x, x > 0))),
    lambda x: flat(np.delete(x, 3), np.delete(x, [0, -1]), np.delete(x, x > 0), np.append(x, 1)),
    lambda x: flat(np.insert(x, 0, 1), np.insert(x, 4, [1, 2]), np.compress(x > 0, x)),
    lambda x: flat(np.r_[0, x, x[0], 1:3], np.c_[x, x > 0], np.hstack([x, 1.0]), np.vstack([x, x])),
    lambda x: flat(np.repeat(x, 2), np.tile(x, 2), np.tile(x, (2, 1)), x[:3].repeat([1, 0, 2])),
    lambda x: flat(*np.array_split(x, 4), *np.split(x, [3, 10])),
    lambda x: flat(np.squeeze(x[:, None]), np.atleast_2d(x), np.atleast_1d(x[0]), np.argwhere(x)),
    lambda x: flat(np.broadcast_to(x[0], x.shape), np.broadcast_to(x, (2, len(x)))),
    lambda x: np.sign(np.subtract.outer(x, x[:30])).mean(),
]


@pytest.mark.parametrize("function", ON_ANY_COLUMN)
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_columns(function, name):
    tolerance = 1e-5 if name == "float32" else 1e-11
    assert_compiles(function, AWKWARD[name], rtol=tolerance, atol=tolerance, count=5)


def by_arm(i):
    return [X[i][ARM[i] == arm].mean() * len(arm) for arm in np.unique(ARM[i])]


def centred(i):
    return TABLE[i] - TABLE[i].mean(axis=0)


ON_ROWS = [
    by_arm,
    lambda i: flat(*np.average(X[i], weights=Y[i], returned=True), np.average(CODES[i])),
    lambda i: flat(*np.average(TABLE[i], 0, SPECIES[i], True), np.average(TABLE[i], 1, [1, 2, 3])),
    lambda i: flat(np.prod(1 + X[i] / 50), np.nanprod(HOLED[i]), TABLE[i].prod(axis=1)),
    lambda i: flat(np.prod(CODES[i][:9] + 1), np.prod(X[i][X[i] > 9]), np.multiply.reduce(Y[i])),
    lambda i: flat(np.logical_and.reduce([X[i] > 0, Y[i] > 1]), np.logaddexp.reduce(X[i])),
    lambda i: flat(np.bincount(CODES[i]), np.bincount(CODES[i], Y[i], 5), np.bincount(SPECIES[i])),
    lambda i: flat(np.bincount(SPECIES[i], minlength=60), np.bincount(X[i] > X[i].mean())),
    lambda i: flat(np.bincount(np.digitize(X[i], np.percentile(X[i], [30, 60])), minlength=3)),
    lambda i: flat(np.bincount((Y[i] / Y[i].mean()).astype(int))),
    lambda i: flat(*np.unique(ARM[i], True, True, True)[1:], *np.unique_counts(CODES[i])),
    lambda i: flat(*np.unique(SPECIES.astype(str)[i], return_inverse=True, return_counts=True)[1:]),
    lambda i: flat(*np.unique(np.round(X[i] - X[i].mean()), True, True, True)),
    lambda i: flat(np.unique(CODES[i][CODES[i] > 0]), np.union1d(CODES[i], SPECIES[i])),
    lambda i: flat(np.intersect1d(SPECIES[i], CODES[i]), np.setdiff1d(SPECIES[i], CODES[i])),
    lambda i: flat(*np.histogram(X[i]), *np.histogram(SPECIES[i], 20, density=True)),
    lambda i: flat(*np.histogram(HOLED[i], 4, (-1, 1), weights=Y[i])),
    lambda i: flat(*np.histogram(X[i], np.quantile(X[i], [0, 0.3, 1]))),
    lambda i: np.interp([-1, 0.1, 0.5, 2], np.cumsum(Y[i]) / Y[i].sum(), np.sort(X[i])),
    lambda i: flat(np.trapezoid(X[i], Y[i]), np.gradient(X[i], np.cumsum(Y[i]))),
    lambda i: flat(np.trapezoid(TABLE[i], Y[i], axis=0), np.gradient(TABLE[i], axis=1)),
    lambda i: flat(
        TABLE[i].argmax(1), centred(i).argmin(-1), TABLE[i].argmax(0), TABLE[i].argmax()
    ),
    lambda i: flat(np.sort(TABLE[i]), np.sort(centred(i)), TABLE[i].argsort()),
    lambda i: flat(centred(i).cumsum(1), TABLE[i].cumsum(0), np.diff(TABLE[i], append=0)),
    lambda i: flat(np.take_along_axis(TABLE[i], CODES[i][:, None], 1)),
    lambda i: flat(np.take_along_axis(TABLE[i], TABLE[i].argsort(0, "stable"), 0)),
    lambda i: flat(
        np.delete(TABLE[i], 1, 1), np.insert(TABLE[i], 0, 1, 1), np.roll(TABLE[i], 1, 1)
    ),
    lambda i: flat(np.insert(TABLE[i], 2, X[i], 1), np.column_stack([np.ones(len(i)), TABLE[i]])),
    lambda i: flat(np.moveaxis(TABLE[i], 0, -1), TABLE[i].swapaxes(0, 1), np.fliplr(TABLE[i])),
    lambda i: flat(np.repeat(X[i], CODES[i]), np.tile(X[i][:2], len(i))),
    lambda i: flat(np.linspace(X[i].min(), X[i].max(), 5), np.linspace(0, 1, len(i), False)),
    lambda i: flat(np.triu(TABLE[i][[0, 1, 2]].mean(0) * np.ones((3, 1)), 1)),
    lambda i: flat(np.char.lower(np.char.strip(ARM[i])) == "b", np.strings.str_len(ARM[i])),
    lambda i: flat(np.strings.startswith(ARM[i], "c"), np.isin(ARM[i], ["a", "z"])),
    lambda i: [abs(z := np.mean(np.exp(1j * X[i]))), np.angle(z, deg=True), z.real, z.conj().imag],
    lambda i: np.abs(np.sum(Y[i] * np.exp(2j * (X[i] - X[i].mean()))) / (1j + Y[i].sum())),
    lambda i: flat(np.exp(1j * X[i]).real, np.angle(X[i]), abs(np.exp(1j * TABLE[i]).mean(0))),
    lambda i: sum(sorted(Y[i])[len(i) // 2 :]) / sorted(X[i], reverse=True)[2] + len(sorted(X[i])),
    lambda i: [len(set(SPECIES[i])), len(set(SPECIES[i]) & set(CODES[i])), 1 in set(CODES[i])],
    lambda i: [len(set(SPECIES[i]) | set(CODES[i])), len(set(SPECIES[i]) - set(CODES[i]))],
    lambda i: [Y[i][ARM[i] == arm].sum() + len(set("aab")) for arm in sorted(set(ARM[i]))],
    lambda i: [statistics.mean(X[i]), statistics.stdev(X[i]), statistics.fmean(CODES[i])],
    lambda i: [statistics.median(X[i]), statistics.pvariance(X[i]), statistics.variance(Y[i])],
    lambda i: [f(Y[i].mean()) for f in (math.gamma, math.lgamma, math.erf, math.erfc)],
    lambda i: [math.fsum(X[i]), statistics.geometric_mean(Y[i]), np.fromiter(X[i], float).sum()],
    lambda i: [np.std(X[i], None, None, None, 1), np.median(X[i], out=None, overwrite_input=False)],
    lambda i: np.apply_along_axis(lambda x, k: [x.max() * k, x.std()], 0, TABLE[i], 2),
    lambda i: np.apply_along_axis(lambda x: [x.max(), x.std()], 1, TABLE[i].T),
    lambda i: [np.log(np.partition(Y[i], -9)[-9:] / 2).mean(), sum(np.partition(Y[i], 4)[:5])],
    lambda i: np.partition(X[i], [3, len(i) // 2])[[3, len(i) // 2]],
    lambda i: np.partition(TABLE[i], -2, axis=1)[:, -2].mean(),
    lambda i: [np.ma.masked_invalid(HOLED[i]).std(ddof=1), np.mean(np.ma.masked_less(X[i], 0))],
    lambda i: [np.ma.median(m := np.ma.array(X[i], mask=Y[i] > 1)), m.count(), m.compressed()[0]],
    lambda i: [(c := Counter(SPECIES[i]))[2], c.get(99, 0), len(c), max(c.values()), 1 in c],
    lambda i: sum(n * math.log(n) / key for key, n in Counter(SPECIES[i]).items()),
    lambda i: [sum(n == 1 for n in Counter(SPECIES[i]).values()), sum(Counter(ARM[i]).values())],
    lambda i: [*Counter(ARM[i]).values(), *Counter(SPECIES[i]).most_common(2)[1]],
]


@pytest.mark.parametrize("function", ON_ROWS)
def test_functions_of_several_columns(function):
    assert_compiles(function, np.arange(N), count=6)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: np.searchsorted([2, 0, 1], x), "not in order"),
        (lambda x: next(iter(set(x))), "whose order is not known"),
        (lambda x: np.partition(x, 5)[4], "undefined"),
        (lambda x: np.partition(x, 5)[:4].sum(), "undefined"),
        (lambda x: np.partition(x, 5)[:5][0], "undefined"),
        (lambda x: (np.partition(x, 5)[:5] * np.arange(5)).sum(), "undefined"),
        (lambda x: np.diff(np.partition(x, 5)[:5]).max(), "undefined"),
        (lambda x: np.partition(x, 5).cumsum(), "cumsum"),
        (lambda x: np.histogram(x, "auto")[0], "number of bins"),
        (lambda x: np.subtract.accumulate(x), "accumulates by `subtract`"),
        (lambda x: np.add.reduceat(x, [0, 5]), "`add.reduceat`"),
    ],
)
def test_the_reason_for_a_refusal(function, reason):
    assert reason in refusal(function, X)
