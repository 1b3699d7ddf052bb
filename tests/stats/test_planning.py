"""Shortcuts on many rows, branches, ties and weights, and results that no schedule changes."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bootmix import use_executor
from bootmix._core.seeds import Seed
from bootmix._execution import batches
from bootmix.stats import Bayesian, Block, Clustered, Stratified, bootstrap
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._engines.recorded import RecordedFormula
from bootmix.stats._resampling.base import make_resamplers
from bootmix.stats._resampling.samples import check_samples

N, SEED = 4500, Seed(low=3, high=4)
ROWS = np.arange(N)
X = np.sort(np.random.default_rng(0).lognormal(size=N))  # so that a bias to any block shows
GRADE = (ROWS * 7 % 11 // 3 + (ROWS > 3000)).astype(float)
SMALL = np.random.default_rng(1).normal(size=60)


def variation(x):
    return x.std() / x.mean()


def spread(x):
    return np.quantile(x, 0.9) - np.median(x)


def upper_mean(x):
    return x[x > np.quantile(x, 0.3)].mean()


def by_sign(x):
    return np.median(x) if x.mean() > SMALL.mean() else x.max() * 10


SHORTCUTS = {
    "sums by blocks": (X, variation, None),
    "spacings": (X, spread, None),
    "cells": (GRADE, upper_mean, None),
    "cells in strata": (GRADE, upper_mean, Stratified(ROWS // 1000)),
    "counts by blocks": (np.linspace(0, 1, 33_000) ** 2, lambda x: abs(x - x.mean()).mean(), None),
    "clusters": (X, variation, Clustered(ROWS * 3 // 5)),
}
OTHERS = {
    "counts": (X, upper_mean, None),
    "rows": (X, lambda x: np.diff(x).max(), Block(9)),
    "branches": (SMALL, by_sign, None),
    "ties": (GRADE[:20] / 10, lambda x: (x > x.mean()).mean(), None),
    "weights": (X, variation, Bayesian()),
}


def run(x, statistic, scheme=None, n_resamples=300, **options):
    options = {"method": "percentile", "rng": 1} | options
    return bootstrap((x,), statistic, scheme=scheme, n_resamples=n_resamples, **options)


def replicates(*arguments, engine="compiled", **options):
    result = run(*arguments, engine=engine, **options)
    assert result.engine == engine
    return result.bootstrap_distribution


def formula_for(x, statistic, scheme=None):
    samples = check_samples((x,), 0, False)
    formula = RecordedFormula(
        PythonEngine(samples, make_resamplers(scheme, samples), statistic, None)
    )
    assert not formula.refusal
    return formula


def assert_as_in_python(*arguments, **options):
    expected = replicates(*arguments, engine="python", **options)
    assert_allclose(replicates(*arguments, **options), expected, 1e-11)
    return expected


def assert_one_distribution(ours, theirs):
    assert stats.ks_2samp(ours.round(9), theirs.round(9)).pvalue > 1e-3
    error = np.sqrt(1 / len(ours) + 1 / len(theirs))
    assert abs(ours.mean() - theirs.mean()) < 4 * error * theirs.std()
    assert abs(ours.std() / theirs.std() - 1) < 4 * error


@pytest.mark.parametrize("name", SHORTCUTS)
def test_a_shortcut_has_the_bootstraps_distribution(name):
    ours = replicates(*SHORTCUTS[name], 6000)
    theirs = replicates(*SHORTCUTS[name], 2000, engine="python")
    assert not np.allclose(ours[:2000], theirs)
    assert_one_distribution(ours, theirs)


@pytest.mark.parametrize("name", SHORTCUTS)
def test_the_rows_that_a_shortcut_spells_out_give_its_values(name):
    formula = formula_for(*SHORTCUTS[name])
    values, deferred = formula.resampled(SEED, 5, 25)
    assert deferred is None and not formula.plans[0].shared
    assert_allclose(values, formula.in_python(SEED, np.arange(5, 25)), 1e-11)


@pytest.mark.parametrize("name", ["sums by blocks", "cells", "cells in strata", "clusters"])
def test_a_rare_branch_after_a_shortcut_gets_a_fair_resample(name):
    """The branch reads what the shortcut ignores: the order of the rows, and their numbers."""
    x, statistic, scheme = SHORTCUTS[name]
    cut = np.quantile(replicates(x, statistic, scheme, 3000), 0.997)

    def branching(i):
        return np.array([1, i[0], i[-1], i.mean()]) if statistic(x[i]) > cut else np.zeros(4)

    formula = formula_for(ROWS, branching, scheme)
    assert not formula.plans[0].shared
    found = replicates(ROWS, branching, scheme, 30_000)
    taken, first, last, mean = found[:, found[0] == 1]
    assert 30 < len(taken) < 200
    assert_allclose(mean, N / 2, 0.05)
    for rows, (low, high) in [(first, (0, 1000)), (last, (4000, N))]:
        low, high = (low, high) if isinstance(scheme, Stratified) else (0, N)
        assert stats.kstest(rows, stats.uniform(low, high - low).cdf).pvalue > 1e-3


def test_branches_add_paths():
    def statistic(x):
        return by_sign(x) + (100 if x[0] > 0 else 0)

    formula = formula_for(SMALL, statistic)
    assert formula.resampled(SEED, 0, 500)[1] is None and len(formula.plans) == 4
    assert_as_in_python(SMALL, statistic, method="BCa")


def test_too_many_paths_go_to_python():
    result = run(SMALL, lambda x: sum(x[k] if x[k] > 0 else 1 for k in range(12)))
    assert result.engine == "python" and "branches in over" in result.engine_reason


def test_paths_beyond_those_that_are_kept():
    def statistic(x):
        return sum(x[k] if x[k] > 0 else 1 for k in range(8)) if x.mean() > cut else x.mean()

    cut = SMALL.mean() + 1.7 * stats.sem(SMALL)
    formula = formula_for(SMALL, statistic)
    values, deferred = formula.resampled(SEED, 0, 2000)
    assert deferred is None and len(formula.plans) == 32
    assert_allclose(values, formula.in_python(SEED, np.arange(2000)), 1e-11, 1e-14)


RARELY = SMALL.mean() + 2.3 * stats.sem(SMALL)


def test_a_rare_branch_that_cannot_compile_gets_pythons_value():
    def statistic(x):
        return np.fft.fft(x)[1].real + 100 if x.mean() > RARELY else x.mean()

    assert 5 < (assert_as_in_python(SMALL, statistic, None, 2000) > 50).sum() < 60


@pytest.mark.parametrize("engine", ["compiled", "python"])
def test_a_rare_branch_that_raises_does_so(engine):
    def statistic(x):
        if x.mean() > RARELY:
            raise ArithmeticError("too large")
        return x.mean()

    with pytest.raises(ArithmeticError, match="too large"):
        run(SMALL, statistic, None, 2000, engine=engine)


@pytest.mark.parametrize("name", SHORTCUTS | OTHERS)
def test_no_schedule_changes_a_bit(name, use_threads, monkeypatch, tmp_path):
    case = (SHORTCUTS | OTHERS)[name]
    draw, expected = partial(replicates, *case), replicates(*case, 150)
    monkeypatch.setattr("bootmix.stats._planning.plan.thread_count", lambda seconds: 3)
    monkeypatch.setattr("bootmix.stats._planning.sources.thread_count", lambda seconds: 3)
    with use_threads(3):
        assert_array_equal(draw(150), expected)
    monkeypatch.undo()
    assert_array_equal(draw(83, bootstrap_result=run(*case, 67)), expected)
    draw(41, checkpoint=tmp_path / "run")
    assert_array_equal(draw(150, checkpoint=tmp_path / "run"), expected)
    with ThreadPoolExecutor(3) as pool, use_executor(pool):
        assert_array_equal(draw(150), expected)
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-7)
    assert_array_equal(draw(150, batch=7), expected)


def test_other_processes_give_the_same_bits(sent_by_value):
    cases = [*SHORTCUTS.values(), OTHERS["branches"]]
    expected = [replicates(*case) for case in cases]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool, use_executor(pool):
        assert_array_equal([replicates(*case) for case in cases], expected)


@pytest.mark.parametrize("name", ["counts", *SHORTCUTS])
def test_a_function_that_starts_to_differ_gets_pythons_values(name, monkeypatch):
    x, inner, scheme = (SHORTCUTS | OTHERS)[name]
    share, real = np.zeros(1), RecordedFormula.resampled

    def statistic(x):
        return inner(x) + share[0] * x[::2].mean() if share[0] else inner(x)

    def resampled(formula, seed, start, stop):
        share[0] = share[0] or start > 0
        return real(formula, seed, start, stop)

    monkeypatch.setattr(RecordedFormula, "resampled", resampled)
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-7)
    with pytest.warns(RuntimeWarning, match="another answer"):
        result = run(x, statistic, scheme, 200)
    assert result.engine == "python" and share[0]
    expected = replicates(x, statistic, scheme, 200, engine="python")
    assert_allclose(result.bootstrap_distribution, expected, 1e-11)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda x: (x > x.mean()).mean(),
        lambda x: np.floor(x.sum()),
        lambda x: np.sign(x - x.mean()).sum(),
        lambda x: x.max() if x.mean() >= 0.2 else x.min() - 1,
    ],
)
def test_near_ties_go_to_python(statistic):
    x = np.array([0.1, 0.2, 0.3, 0.1, 0.3, 0.2, 0.2, 0.3, 0.1, 0.3] * 2)
    assert 0 < formula_for(x, statistic).resampled(SEED, 0, 500)[1].mean() < 0.5
    assert_as_in_python(x, statistic, None, 500)


def weighted_median(x, w):
    return np.quantile(x, 0.5, weights=w, method="inverted_cdf")


@pytest.mark.parametrize("x", [SMALL, X, GRADE], ids=["few", "many", "tied"])
@pytest.mark.parametrize(
    ("statistic", "weighted"),
    [
        (variation, lambda x, w: np.sqrt(w @ (x - w @ x) ** 2) / (w @ x)),
        (lambda x: x[x > 1].mean(), lambda x, w: w @ (x * (x > 1)) / (w @ (x > 1))),
        (lambda x: np.abs(x - x.mean()).mean(), lambda x, w: w @ np.abs(x - w @ x)),
        (lambda x: (x > x.mean()).sum(), lambda x, w: len(x) * w @ (x > w @ x)),
        (lambda x: np.quantile(x, 0.5, method="inverted_cdf"), weighted_median),
        (lambda x: x.max() - x.mean(), lambda x, w: x.max() - w @ x),
        (lambda x: max((x**2).mean(), 1.0), lambda x, w: max(w @ x**2, 1.0)),
    ],
)
def test_the_bayesian_bootstrap_weights_the_rows(x, statistic, weighted):
    expected = replicates(x, lambda x, weights: weighted(x, weights), Bayesian(), engine="python")
    assert_allclose(replicates(x, statistic, Bayesian()), expected, 1e-9)


def test_weighted_sums_that_cancel_keep_their_digits():
    x = np.array([0.0, 1])
    w = replicates(x, lambda x: x.mean(), Bayesian(), 2000)
    found = replicates(x, lambda x: ((x - x.mean()) ** 4).mean(), Bayesian(), 2000)
    assert_allclose(found, w * (1 - w) ** 4 + (1 - w) * w**4, 1e-9)


def test_a_branch_on_the_order_of_rows_cannot_be_weighted():
    with pytest.raises(TypeError, match="needs the rows one by one"):
        run(SMALL, lambda x: x.mean() if x[0] > 0 else x.max(), Bayesian())


STORED = Path(__file__).parents[1] / "stored" / "draws-1"
WAVE = (ROWS**2 % 1009) / 8
FIRST_DRAWS = {
    "sums": (WAVE, variation),
    "spacings": (WAVE, spread),
    "share": (WAVE // 64, lambda x: 100 * x.mean()),
    "share-less-median": (WAVE // 64, lambda x: x.mean() - np.median(x)),
}


@pytest.mark.parametrize("name", FIRST_DRAWS)
def test_a_run_begun_with_the_first_draws_goes_on_with_them(name, tmp_path):
    """Each was stopped after 6 resamples. The code that began it gave the 12 that are expected."""
    begun, expected = pickle.loads((STORED / "results.pickle").read_bytes())[name]
    (path := tmp_path / "run").write_bytes((STORED / f"{name}.checkpoint").read_bytes())
    draw = partial(replicates, *FIRST_DRAWS[name], None)
    assert_allclose(draw(12, checkpoint=path), expected, 1e-11)
    assert_allclose(draw(6, bootstrap_result=begun), expected, 1e-11)
    extended = run(*FIRST_DRAWS[name], None, 3, bootstrap_result=begun)
    assert_allclose(draw(3, bootstrap_result=extended), expected, 1e-11)
    assert np.allclose(draw(12), expected) == ("share" not in name)  # which have cells
