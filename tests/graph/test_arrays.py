"""Arithmetic, indexing, reductions and Python's own functions, recorded and compared."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from graph_harness import assert_compiles, refusal

RNG = np.random.default_rng(0)
N = 300  # more than a tile
X, Y = RNG.normal(size=N), RNG.lognormal(size=N)
COUNTS = RNG.integers(5, size=N)
ARM = RNG.choice(["A", "B", "control"], N)
TABLE = RNG.normal(size=(N, 3))
HOLED = np.where(RNG.random(N) < 0.1, np.nan, X)


def in_place(x, y):
    z = x - x.mean()
    z /= z.std()
    z[z > 1] = 1
    z[z < -1] *= 0.5
    z[:3] = y[3:6]
    z[7] = 4
    x.sort()
    return (z * y).sum() + x[5]


def filled(x, y):
    out = np.zeros((2, 3))
    for power in range(3):
        out[0, power] = np.mean(x**power)
        out[1][power] += (y - y.min()).max() ** power
    row = out[0]
    out[0] *= 2
    return out + row


def design(x, y):
    matrix = np.ones((len(x), 3))
    matrix[:, 1], matrix[:, 2] = x, y
    matrix[:, 1] -= matrix[:, 1].mean()
    return (matrix * matrix).mean(axis=0)


def branching(x, y):
    if x.mean() > 0 and not y.min() < 0:
        return x.std()
    return max(x.mean(), -0.05) if len(x) else 0.0


def smoothed(x, y):
    level = 0.0
    for value in x[:20]:
        level = 0.9 * level + 0.1 * value
    return level


@pytest.mark.parametrize(
    "function",
    [
        in_place,
        filled,
        design,
        branching,
        smoothed,
        lambda x, y: x[y > 1].mean() - y[(x > x.mean()) & ~(y < 0.5)].sum(),
        lambda x, y: [x.min(), y.max(), np.ptp(x), x.var(ddof=1), np.std(y, where=x > 0)],
        lambda x, y: np.median(np.abs(x - np.median(x))),
        lambda x, y: (x[1:] * x[:-1]).sum() + x[::-1][::3].mean() + x[-1] + y[-5:].sum(),
        lambda x, y: np.sort(x)[int(0.1 * len(x)) : -int(0.1 * len(x))].mean(),
        lambda x, y: np.sum(np.arange(1, len(x) + 1) * np.sort(y)) / len(x),
        lambda x, y: y[np.argsort(x)][: len(x) // 2].mean() + np.argsort(x)[:9].sum(),
        lambda x, y: np.concatenate([x, [x.mean(), 3], y])[N - 3 : N + 9],
        lambda x, y: np.stack([x, y]).mean(axis=0).max() + np.stack([x, y], 1).ravel()[7],
        lambda x, y: np.abs(x[:, None] - y[None, :40]).mean(),
        lambda x, y: (x[:, None] > y).mean(axis=0).std() + (x[:, None] > y).sum(axis=1).max(),
        lambda x, y: x[:30].reshape(-1, 5).mean(axis=1).std(),
        lambda x, y: (
            np.tanh(x - x.mean()).sum() + np.hypot(x, y.std()).sum() + np.sign(x - y[0]).sum()
        ),
        lambda x, y: (
            ((x * 9 - x[0]) // 2 % 3).sum() + np.ceil(x - x[1]).sum() + np.trunc(y - x[2])[3]
        ),
        lambda x, y: math.sqrt(float(y.mean())) / math.log(len(x), 2) + sum(x) + min(y),
        lambda x, y: np.where(x > x.mean(), y, 0).sum() + np.flatnonzero(x > 1).size,
        lambda x, y: np.divide(x, y - y[0], out=np.zeros_like(x), where=y != y[0]).mean(),
        lambda x, y: np.any(x > 2.5) * 1.0 + np.all(y > 0.1) + np.count_nonzero(x > 0),
    ],
)
def test_two_paired_samples(function, variant):
    assert_compiles(function, X, Y, least_share=0.6)


@dataclass
class Scorer:
    truth: np.ndarray
    options: dict

    @property
    def threshold(self):
        return self.options["threshold"]

    def __call__(self, i):
        return self.hits(i).mean()

    def hits(self, i):
        return (self.truth[i] > self.threshold) == (self.options["guess"][i] > 1)


@pytest.mark.parametrize(
    "function",
    [
        Scorer(X, {"threshold": 0, "guess": Y}),
        Scorer(X, {"threshold": 0, "guess": Y}).__call__,
        lambda i: X[i][ARM[i] == "B"].mean() - X[i][ARM[i] != "B"].mean(),
        lambda i: TABLE[i].mean(axis=0) + TABLE[i, 1].std() + TABLE[i][:, [2, 0, 1]].max(axis=0),
        lambda i: TABLE[i].sum(axis=1).var() + (TABLE[i] - TABLE[i].mean(0)).max(1).mean(),
        lambda i: TABLE[i][np.arange(len(i)), COUNTS[i] % 3].mean() + TABLE[i, COUNTS[i] % 3].sum(),
        lambda i: TABLE.T[:, i].std(axis=-1, keepdims=True),
        lambda i: (COUNTS * 2)[i].sum() // 7 + np.array([3.0, 1, 4, 1, 5])[COUNTS[i]].mean(),
        lambda i: [np.nanmean(HOLED[i]), np.nanstd(HOLED[i], ddof=1), np.nanmax(HOLED[i])],
        lambda i: [np.mean(HOLED[i]), np.max(HOLED[i]), np.median(HOLED[i]), np.sort(HOLED[i])[-9]],
    ],
)
def test_captured_arrays_indexed_by_row_numbers(function):
    assert_compiles(function, np.arange(N))


def through_an_alias(x, log=[]):  # noqa: B006
    same = log
    same += [1]
    return x.mean()


def through_a_view(x):
    table = np.zeros(4)
    square = table.reshape(2, 2)
    table[0] = x.mean()
    return square.sum()


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: np.fft.rfft(x).real[1], "`numpy.fft.rfft`, which does not compile"),
        (
            lambda x: np.mean(x, out=np.zeros(())),
            "`numpy.mean` does not compile with the argument `out`",
        ),
        (through_an_alias, "not its own"),
        (through_a_view, "a view of an array"),
        (lambda x: np.add(X, x, out=X).sum(), "not its own"),
    ],
)
def test_the_reason_for_a_refusal(function, reason):
    assert reason in refusal(function, X)


def test_a_refusal_names_the_line():
    def helper(x):
        return np.fft.rfft(x)

    line = helper.__code__.co_firstlineno + 1
    found = refusal(lambda x: helper(x)[0], X)
    assert found.endswith(f"(test_arrays.py, line {line}: `return np.fft.rfft(x)`)")
