"""Generated statistics give the same replicates, jackknife and interval on both engines."""

import re
import warnings
from dataclasses import dataclass
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bootmix.stats import Block, Clustered, Stratified, bootstrap, jackknife
from bootmix.stats._engines.checks import Checker
from bootmix.stats._planning.plan import Plan

pytestmark = pytest.mark.filterwarnings("ignore")

# A is a column as long as the sample, M a mask for it, C any column and N a number. The forms
# after a bar are taken only above the deepest level, so that every expression ends.
GRAMMAR = {
    "A": """x; y; x; y; table[code]; np.arange(len(x)); (label == 'b')
        | (A + A); (A - N); (A * A); (A * 3); (A / 4); np.abs(A); (A - A.mean()); (A ** 2)
        np.where(M, A, A); np.where(M, A, 0); np.sort(A); A[::-1]; np.cumsum(A); M
        A[np.argsort(A, kind='stable')]; np.argsort(A, kind='stable'); np.maximum(A, N)
        np.maximum.accumulate(A); np.clip(A, -1, 2); A.astype(float); np.roll(A, 1)
        centred(A); zeroed(A, M); ordered(A); np.searchsorted(np.sort(C), A); np.floor(A)
        np.nan_to_num(A, posinf=9, neginf=-9); (A // 2); np.sign(A); x[np.argsort(x)]""",
    "M": """(x > 0); (y <= 1); (label == 'b'); (label != 'a'); np.isin(code, [0, 2]); (x < y)
        np.isfinite(x) | (A > N); (A <= N); (A == A); (A >= np.median(A)); (M & M); (~M)
        np.isnan(A); (A > A.mean()); (x == x.max())""",
    "C": """A; A; A[M]; z; np.sort(A) | C[1:]; C[:-1]; C[::2]; C[:3]; C[-2:]; C[::-1]
        np.sort(C); np.sort(C)[1:-1]; np.sort(A)[len(x) // 2:]; np.sort(C)[::-1][:3]; np.diff(C)
        np.cumsum(C); np.cumsum(np.sort(C)); np.concatenate([C, C]); np.append(C, N); (C - N)
        np.abs(C); np.bincount(code, minlength=4); np.bincount(code, A, 4); np.bincount(code)
        (C * N); above(C, N); ranked(C); np.unique(C); np.quantile(C, [0.25, 0.75])""",
    "N": """C.mean(); C.sum(); np.median(C); C.max(); np.min(C); C.var(); np.std(C, ddof=1)
        np.quantile(C, 0.25); np.percentile(C, 90); np.quantile(C, 0.5, method='lower'); len(C)
        np.nanmean(C); np.nanmedian(C); np.nanmax(C); np.nansum(C); np.ptp(C); C[0]; C[-1]
        np.sort(C)[1]; np.argmax(C); M.mean(); np.count_nonzero(M); M.any(); np.dot(A, A)
        np.sum(A, where=M); np.average(A, weights=code + 1); np.mean(C ** 3); np.nanvar(C)
        | (N + N); (N - N); (N * N); max(N, N); (N if N > N else N); (N if M.all() else N)
        abs(N); (N / len(x))""",
    "table": """X.mean(axis=0); X.sum(axis=1).max(); np.median(X, axis=0); X[M].sum(axis=0)
        (X - X.mean(axis=0)).max(axis=0); X.T @ A; np.sort(X, axis=0)[1]; X[:, 1].var() + N
        np.quantile(X, 0.75); np.cumsum(X, axis=0).min(axis=0); X[1:].std(); X.ravel()[::3].sum()
        (X * A[:, None]).mean(); np.median(X, axis=1).mean(); np.nanmax(X, axis=0) |""",
}
DTYPES = [bool, np.int8, np.uint8, np.int32, np.int64, np.float32, *[np.float64] * 4]
SCHEMES = ["rows", "rows", "rows", "strata", "clusters", "circular", "moving", "stationary"]


def centred(a):
    b = a * 1.0
    b -= b.mean()
    return b


def zeroed(a, mask):
    b = a.copy()
    b[mask] = 0
    return b


def ordered(a):
    b = a.copy()
    b.sort()
    return b


def above(a, cut):
    return a[a > cut]


def ranked(a):
    return np.sort(a) * np.arange(1, len(a) + 1)


def expression(random, kind, depth):
    simple, nested = (re.split(r"\s*[;\n]\s*", x.strip()) for x in GRAMMAR[kind].split("|"))
    form = random.choice(list(filter(None, simple + nested * (depth > 0))))
    return re.sub(
        r"(?<![\w'])[AMCN](?!\w)",
        lambda found: expression(random, found[0], depth - random.choice([1, 1, 2])),
        form,
    )


def column(random, rng, n):
    dtype = np.dtype(random.choice(DTYPES))
    if dtype.kind == "b":
        return rng.random(n) < 0.5
    if dtype.kind in "iu":
        most = random.choice([3, 3, 100])
        return rng.integers(0 if dtype.kind == "u" else -most, most, n).astype(dtype)
    values = rng.normal(1, 2, n).round(random.choice([0, 1, 9])).astype(dtype)
    special = random.choice([[]] * 6 + [[np.nan], [np.inf], [-np.inf, np.inf], [np.nan] * 3])
    values[rng.integers(n, size=len(special))] = special
    return values


@dataclass
class Case:
    """`design` says how the statistic gets its columns: as samples, or by their row numbers."""

    formula: str
    design: str
    scheme: str
    columns: dict

    @classmethod
    def drawn(cls, random, sizes=(2, 3, 5, 8, 17, 40, 70), schemes=SCHEMES):
        rng, n = np.random.default_rng(random.randrange(2**32)), random.choice(sizes)
        design = random.choice(["paired", "paired", "numbers", "apart", "matrix", "slices"])
        columns = {name: column(random, rng, n) for name in "xy"}
        columns |= {"label": rng.choice(list("abc"), n), "code": rng.integers(4, size=n)}
        formula = expression(random, "table" if design == "matrix" else "N", random.randrange(1, 4))
        if design == "apart":
            columns["z"] = column(random, rng, random.choice(sizes))
            formula += f" - np.{random.choice(['mean', 'median', 'max'])}(z)"
        elif design == "matrix":
            columns["X"] = np.stack([column(random, rng, n) for _ in range(2)], axis=1)
        elif design == "slices":
            columns["x"] = np.stack([columns["x"], rng.permutation(columns["x"])])
        return cls(formula, design, random.choice(schemes) if n > 7 else "rows", columns)

    def arguments(self):
        """The data, the statistic, and the options that say how to read the data."""
        given, n = dict(self.columns), len(self.columns["y"])
        names = globals() | {"table": np.array([0.5, -2, 7, 0.5])}
        start, options = "" if "z" in given else "z = y", {"paired": True}
        if self.design == "numbers":
            names |= {f"all_{name}": values for name, values in given.items()}
            start = "; ".join([*(f"{name} = all_{name}[i]" for name in given), start])
            given = {"i": np.arange(n)}
        elif self.design in ("apart", "slices"):
            start = "y = x * x; code = (x > 0) + 2 * (x > 2); " + start
            given = {name: given[name] for name in "xz" if name in given}
            options = {"axis": -1} if self.design == "slices" else {}
        formula = self.formula
        if "label" not in given and "i" not in given:
            formula = re.sub(r"label (..) '.'", r"code \1 1", formula)
        exec(f"def statistic({', '.join(given)}):\n    {start}\n    return {formula}", names)
        return tuple(given.values()), names["statistic"], options

    def run(self, engine, method="percentile", n_resamples=40):
        data, statistic, options = self.arguments()
        n, scheme = len(self.columns["y"]), None
        if self.scheme == "strata":
            scheme = Stratified(np.arange(n) % 3)
        elif self.scheme == "clusters":
            scheme = Clustered(np.arange(n) ** 2 % 101 % (n // 2 + 1))
        elif self.scheme != "rows":
            scheme = Block(2, self.scheme)
        options |= {"scheme": [scheme, None] if self.design == "apart" else scheme}
        return bootstrap(
            data, statistic, n_resamples=n_resamples, method=method, engine=engine, rng=1, **options
        )

    def assert_close(self, ours, theirs):
        is_single = any(one.dtype == np.float32 for one in self.columns.values())
        tolerance = 1e-3 if is_single else 1e-8
        scale = np.abs(theirs).max(where=np.isfinite(theirs), initial=1)
        assert_allclose(ours, theirs, tolerance, tolerance * scale, err_msg=self.formula)


def or_none(work):
    """A generated statistic may fail in NumPy itself, as the maximum of no rows does."""
    try:
        return work()
    except (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError):
        return None


def check_replicates(case):
    """Returns the engine that ran it."""
    if (theirs := or_none(partial(case.run, "python"))) is None:
        assert or_none(partial(case.run, "auto")) is None, "only Python raises"
        return None
    with warnings.catch_warnings(record=True, action="always") as caught:
        ours = case.run("auto")
    said = " ".join([ours.engine_reason or "", *(str(one.message) for one in caught)])
    assert "another answer" not in said, case.formula
    case.assert_close(ours.bootstrap_distribution, theirs.bootstrap_distribution)
    return ours.engine


def left_out_by_hand(data, statistic, paired):
    parts = [range(len(data))] if paired else [[k] for k in range(len(data))]
    values = [
        statistic(*[np.delete(x, row, 0) if k in part else x.copy() for k, x in enumerate(data)])
        for part in parts
        for row in range(len(data[part[0]]))
    ]
    return np.moveaxis(np.array(values, float), 0, -1)


def closed_forms():
    """Make every program seem slow, so that the jackknife takes a closed form if it has one."""
    real = Plan._closed_form

    def forced(plan, *arguments):
        with patch.object(plan.program, "seconds", 1e3):
            return real(plan, *arguments)

    return patch.object(Plan, "_closed_form", forced)


def trusted():
    """A fault that the library's own check catches would otherwise hide behind Python's values."""
    real = Checker.agree

    def agree(checker, ours, theirs):
        assert real(checker, ours, theirs), f"{ours} is not {theirs}"
        return True

    return patch.object(Checker, "agree", agree)


@trusted()
def check_jackknife(case):
    data, statistic, options = case.arguments()
    if "axis" in options or or_none(lambda: statistic(*data)) is None:
        return
    if (expected := or_none(partial(left_out_by_hand, data, statistic, bool(options)))) is not None:
        case.assert_close(jackknife(data, statistic, **options).values, expected)
        with closed_forms():
            case.assert_close(jackknife(data, statistic, **options).values, expected)


@trusted()
def check_interval(case):
    if (theirs := or_none(partial(case.run, "python", "BCa", 200))) is None:
        return
    ours = case.run("auto", "BCa", 200)
    # Rounding alone decides the interval of a statistic that is constant.
    if np.all(theirs.standard_error > 1e-3):
        case.assert_close(ours.confidence_interval, theirs.confidence_interval)


cases = st.randoms(use_true_random=True).map(Case.drawn)


def test_replicates():
    engines = []

    @settings(max_examples=600)
    @given(case=cases)
    def check(case):
        engines.append(check_replicates(case))

    check()
    assert engines.count("compiled") > 0.85 * len(engines)


@settings(max_examples=250)
@given(case=cases)
def test_the_jackknife(case):
    check_jackknife(case)


@settings(max_examples=100)
@given(case=cases)
def test_bca_intervals(case):
    check_interval(case)


@pytest.mark.parametrize("special", [[np.nan, 1], [np.inf, 1], [np.inf, -np.inf]])
@pytest.mark.parametrize(
    "formula",
    ["np.bincount(code, x, 4)[2]", "ranked(x).sum()", "np.sort(np.abs(x))[::-1][:3].var()"],
)
def test_closed_forms_on_values_that_are_not_finite(formula, special):
    x = np.array([*special, 3, 0.5, -2, 7, 4, 6])
    check_jackknife(Case(formula, "paired", "rows", {"x": x, "y": x, "code": np.arange(8) % 4}))


def test_the_greater_of_two_numbers_keeps_its_own_type():
    columns = {"x": np.array([2, 0, 0], np.uint8), "y": np.array([-2.0, 2, 1])}
    case = Case("max(y.mean(), x.min()) - 1", "paired", "rows", columns)
    assert check_replicates(case) == "compiled"
