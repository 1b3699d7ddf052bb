"""Ordinary Python is followed wherever it leads, and what has effects is left to Python."""

import copy
import functools
import gc
import sys
import warnings
import weakref
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats
from sklearn.utils import Bunch, shuffle

from bootmix._graph.recorder.trust import hidden_behaviour
from graph_harness import assert_compiles, refusal

X = np.random.default_rng(0).normal(size=40)
ROWS = np.arange(40)
BUNCH, LOG, QUEUE, OBJECT = Bunch(target=X), [], deque(), SimpleNamespace(sample=X)
NOTE, MODE = LOG.append, "raise"
RECORDS = [(row, float(x)) for row, x in enumerate(X)]


class Kind(Enum):
    MEAN = 1
    SPREAD = 2

    def noisy(self, x):
        return x.mean() + np.random.normal()


class Metrics:
    values = X

    @staticmethod
    def skew(x):
        return float(stats.skew(x)) / len(x[x > 0])

    @classmethod
    def of_rows(cls, i):
        return cls.skew(cls.values[i])


@dataclass(frozen=True)
class Summary:
    centre: float
    notes: list = field(default_factory=list)


class Pair(NamedTuple):
    low: float
    high: float

    def width(self):
        return self.high - self.low

    def typed(self, x):
        return x.mean() * (type(x) in [np.ndarray])


class Scaler:
    def fit(self, x):
        self.centre = x.mean()
        self.parts = []
        self.parts.append(x - self.centre)
        return self

    @functools.cached_property
    def skews(self):
        return [float(stats.skew(part[part > -1])) / len(part) for part in self.parts]


class Base:
    __slots__ = ("factor",)

    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return self.factor * x.mean()

    def typed(self, x):
        return x.mean() * (type(x) in [np.ndarray])


class Child(Base):
    __slots__ = ()

    def __call__(self, x):
        return super().__call__(x) + 1


class TypedChild(Base):
    def typed(self, x):
        return super().typed(x)


class Typed:
    def __mul__(self, x):
        return x.mean() * isinstance(x, np.ndarray)


class Doubler:
    def __mul__(self, x):
        return 2 * x

    def __array__(self, dtype=None, copy=None):
        return np.ones(40)


class Counted:
    made = 0

    def __init__(self, x):
        Counted.made += 1
        self.x = x


class Settings(dict):
    __getattr__ = dict.__getitem__


@functools.wraps(np.mean)
def wrapped(x):
    return np.mean(x) + 1


def scaled(x):
    return x.mean() * getattr(scaled, "factor", 1)


def halving(x, depth=2, *, floor=0.0):
    return halving(x[::2], depth - 1) if depth else x.mean() + floor


scaled.factor = 3
doubler, TABLE = Doubler(), [{"a": 0}, {"a": 1}]
NAMES = dict(globals(), pair=Pair(1, 2), child=Child(2), scaler=Scaler(), kind=Kind.MEAN)
NAMES |= {"typed": TypedChild(2), "settings": Settings(q=3), "WEIGHTS": {halving: 2}}
NAMES |= {one.__name__: one for one in (copy, warnings, defaultdict, shuffle)}


def function_of(body):
    """Its lines are parted by semicolons. It takes row numbers, as `i`, and has their values."""
    lines = "".join(f"\n    {line}" for line in body.split("; "))
    exec(f"def statistic(i):\n    x = X[i]{lines}", names := dict(NAMES))
    return names["statistic"]


@pytest.mark.parametrize(
    "body",
    [
        "return Metrics.skew(x) + Metrics.of_rows(i) + Metrics().skew(x)",
        "return Summary(x.mean()).centre + Pair(x.min(), x.max()).width() + pair.width()",
        "return Scaler().fit(x).centre",
        "item = x[..., 3]; item *= 2; return x.sum()",
        "return [np.sum(x, (), where=x > 0)[0], np.stack([i, i]).sum(0, dtype='u1').dtype.num]",
        "a = np.stack([i, i])[:0]; return x[0] + a.shape[1] + a.dtype.num",
        "own = Scaler().fit(x); own.skews.append(isinstance(own, Scaler)); return own.skews",
        "a = x.reshape(-1, 1); a -= a.mean(0); b = np.stack([x, i]); b.T[0] = 7; return b.max(1)",
        "a = np.zeros(2); a.fill(x.sum(initial=2)); return np.array(a, ndmin=2)",
        "found = SimpleNamespace(); found.centre = x.mean(); return found.centre",
        "return child(x) + Child(3)(x)",
        "return wrapped(x) + scaled(x) + halving(x, floor=1) * WEIGHTS.get(halving, 1)",
        "return x.mean() if kind is Kind.MEAN else x.std()",
        "return BUNCH.target[i].mean() + OBJECT.sample[i].std() + settings.q",
        "return {'error': x.std(), 'raise': 0}['error']",
        "return np.array(RECORDS)[i, 1].mean()",
        "if x.ndim > 1:;     raise TypeError(f'{x!r} is a {type(x).__name__}'); return x.mean()",
        "assert len(x) > 1, f'{x!r} is short'; return x.mean()",
        "def f(LOG):;     LOG.append(x.mean());     return LOG; return f([len(LOG)])",
        "def f(): return [x.min(), x.max()]; return f().pop()",
        "def f(y: np.ndarray | None, s: set[int] = ()) -> float: return y.mean(); return f(x)",
        "with warnings.catch_warnings(), np.errstate(all='ignore'):;     return np.log(x**2).sum()",
        "from scipy.stats import skew; import heapq; return skew(x)",
        "sums = defaultdict(float); sums[0] += x.sum(); return sums[0]",
        "a = np.ones(3); b = copy.copy(a); b += 1; y = copy.deepcopy(x); y += a[0]; return y - x",
        "a = np.ones(3, 'u1'); a += 1; np.add(a, 1, out=None); return a * x[0]",
        "a = np.ones((2, 2)); row = a[int(x[0] > 0)]; a += 1; return row",
        "return np.less(x, 0.5, dtype=bool).sum() + divmod(x.sum(), 3)[1]",
    ],
)
def test_what_compiles(body):
    assert_compiles(function_of(body), ROWS)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return pair.typed(x)", "`type`"),
        ("return typed.typed(x)", "`type`"),
        ("return getattr(child, 'ty' + 'ped')(x)", "`type`"),
        ("return Typed() * x", "`isinstance`"),
        ("return kind.noisy(x)", "random"),
        ("return (x * shuffle(X)[i]).mean()", "random"),
        ("return Counted(x).x.mean()", "stores a value in `.made`"),
        ("return scaler.fit(x).centre", "`fit` stores"),
        ("return {0: 1, 1: 2}[i[0] % 2]", "a key of a dict"),
        ("return (doubler * x).mean()", "`Doubler`"),
        ("row = TABLE[0]; row['a'] += 1; return x.mean()", "not its own"),
        ("NOTE(1); return x.mean()", "not its own"),
        ("queue = QUEUE; queue.append(1); return x.mean()", "not its own"),
        ("rows = RECORDS; rows[0] = x.mean(); return x.mean()", "not its own"),
        ("with np.errstate(all=MODE):;     return 1 / x.mean()", "errors"),
        ("i /= 2; return i.mean()", "stores values of type float64"),
        ("a = x[::2].ravel(); a += 1; return x.mean()", "view"),
    ],
)
def test_what_is_refused(body, reason):
    found = refusal(function_of(body), ROWS)
    assert reason in found and "line" in found
    assert not (LOG or QUEUE or RECORDS[0][0] or TABLE[0]["a"])


def test_a_module_is_read_before_its_first_import(tmp_path, monkeypatch):
    (tmp_path / "unloaded.py").write_text("def f(x):\n    return type(x) in [float] or x.mean()")
    monkeypatch.syspath_prepend(tmp_path)
    function = function_of("from unloaded import f; return f(x) if len(x) < 2 else 0")
    assert "`type`" in hidden_behaviour(function)
    del sys.modules["unloaded"]


def test_a_recording_leaves_no_cycle_that_holds_an_array():
    names = {"held": {"data": X.copy(), "mean": np.mean}}
    exec("def f(i, n=1): return f(i, 0) if n else held['mean'](held['data'][i])", names)
    gc.disable()
    try:
        assert not refusal(names["f"], ROWS)
        alive = weakref.ref(names["held"].pop("data"))
        assert alive() is None
    finally:
        gc.enable()


def test_threads_record_at_once():
    functions = [
        function_of(f"return sum((x**k).mean() for k in range({n}))") for n in range(2, 18)
    ]
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(lambda function: refusal(function, ROWS), functions))
