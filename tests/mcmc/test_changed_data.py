"""A compiled density gives what Python would, whatever is changed between runs or steps."""

import sys
from collections import ChainMap, UserDict
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, stats

from bootmix.mcmc import EnsembleSampler, gibbs, metropolis_hastings, moves

START = np.random.default_rng(0).normal(size=(8, 2))
CENTRE = 0.0


def about(x, centre):
    """It is higher about a higher centre, so that walkers leave their stale log densities."""
    return -np.sum((x - centre) ** 2) / 2 + 50 * np.sum(centre)


def by_global(x):
    return about(x, CENTRE)


class Model:
    shift = 0.0

    def __init__(self):
        self.data = {"centre": np.zeros(2)}

    def density(self, x):
        return about(x, self.data["centre"] + self.shift)

    __call__ = density


@dataclass(slots=True)
class Slotted:
    centre: float = 0.0


def cases(monkeypatch):
    """For each, the density, the sampler's options, and a function that changes something."""
    array, model, listed, slotted = np.zeros(2), Model(), [0.0, 0.0], Slotted()
    frame, space = pd.DataFrame({"c": [0.0, 0], "name": ["a", "b"]}), SimpleNamespace(c=0.0)
    curve, law = interpolate.CubicSpline([-99, 0, 99], np.zeros(3)), stats.norm(np.zeros(2))
    module, options, cell, wide = sys.modules[__name__], {"centre": 0.0}, 0.0, np.zeros((2, 3))
    monkeypatch.setattr(module, "CENTRE", 0.0)
    monkeypatch.setattr(Model, "shift", 0.0)

    models, cells = np.array([model]), pd.DataFrame({"c": [array]})
    keyed, by_label = {model: 1}, frame.loc

    def rebind(sampler):
        nonlocal cell
        cell = 1.0

    def set_shift(sampler):
        model.shift = 1.0

    def by_default(x, centre=0.0):
        return about(x, centre)

    def in_a_branch(x):
        return about(x, array if x[0] > 0.5 else 0)

    return {
        "argument": (about, {"args": [array]}, lambda s: array.fill(1)),
        "view": (about, {"args": [wide[:, 1]]}, lambda s: wide.fill(1)),
        "list of args": (about, {"args": [0.0]}, lambda s: s.log_prob_fn.args.__setitem__(0, 1.0)),
        "new args": (about, {"args": [0.0]}, lambda s: setattr(s.log_prob_fn, "args", [1.0])),
        "kwargs": (about, {"kwargs": options}, lambda s: options.update(centre=1.0)),
        "list": (about, {"args": [listed]}, lambda s: listed.__setitem__(1, 1.0)),
        "partial": (partial(about, centre=array), {}, lambda s: array.fill(1)),
        "global": (by_global, {}, lambda s: setattr(module, "CENTRE", 1.0)),
        "closure": (lambda x: about(x, cell), {}, rebind),
        "default": (by_default, {}, lambda s: setattr(by_default, "__defaults__", (1.0,))),
        "code": (by_default, {}, lambda s: setattr(by_default, "__code__", shifted.__code__)),
        "attribute": (model.density, {}, set_shift),
        "class attribute": (model, {}, lambda s: setattr(Model, "shift", 1.0)),
        "dict in an attribute": (model, {}, lambda s: model.data.update(centre=np.ones(2))),
        "array in that dict": (model.density, {}, lambda s: model.data["centre"].fill(1)),
        "slot": (lambda x: about(x, slotted.centre), {}, lambda s: setattr(slotted, "centre", 1.0)),
        "namespace": (lambda x: about(x, space.c), {}, lambda s: setattr(space, "c", 1.0)),
        "column": (lambda x: about(x, frame["c"]), {}, lambda s: frame.isetitem(0, np.ones(2))),
        "cell": (
            lambda x: about(x, frame.c.values),
            {},
            lambda s: frame.iloc.__setitem__((0, 0), 1),
        ),
        "object array": (lambda x: about(x, models[0].shift), {}, set_shift),
        "key": (lambda x: about(x, max(keyed).shift), {}, set_shift),
        "array in a cell": (lambda x: about(x, cells.c[0]), {}, lambda s: array.fill(1)),
        "loc": (lambda x: about(x, by_label[0, "c"]), {}, lambda s: frame.isetitem(0, np.ones(2))),
        "spline": (lambda x: about(x, curve(x[0])), {}, lambda s: curve.c[-1].fill(1)),
        "frozen": (lambda x: about(x, law.mean()), {}, lambda s: law.args[0].fill(1)),
        "another branch": (in_a_branch, {}, lambda s: array.fill(1)),
        "function": (by_global, {}, lambda s: setattr(s, "log_prob_fn", shifted)),
    }


def shifted(x, centre=0.0):
    return about(x, 1.0)


with pytest.MonkeyPatch.context() as patch:
    NAMES = list(cases(patch))


@pytest.mark.parametrize("is_in_a_loop", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_a_change_is_noticed(name, is_in_a_loop, monkeypatch):
    found = {}
    for engine in ("python", "compiled"):
        density, options, change = cases(monkeypatch)[name]
        sampler = EnsembleSampler(8, 2, density, rng=0, engine=engine, **options)
        if is_in_a_loop:
            for _ in sampler.sample(START, iterations=8):
                if sampler.iteration == 4:
                    change(sampler)
        else:
            sampler.run_mcmc(START, 4)
            change(sampler)
            sampler.run_mcmc(None, 4)
        assert sampler.engine == engine
        found[engine] = sampler.get_log_prob()
    assert found["python"][3].max() < 1 < 10 < found["python"][4].max()
    assert_allclose(found["compiled"], found["python"], 1e-12)


def test_a_recording_is_kept_while_nothing_changes():
    sampler = EnsembleSampler(8, 2, Model().density, rng=0)
    sampler.run_mcmc(START, 2)
    first = sampler._engine.compiled
    list(sampler.sample(sampler.run_mcmc(None, 2), iterations=2))
    assert sampler._engine.compiled is first is not None


def test_data_that_change_at_every_step_are_sent_to_python():
    found = []
    for engine in ("python", "auto"):
        sampler = EnsembleSampler(8, 2, model := Model(), rng=0, engine=engine)
        for _ in sampler.sample(START, iterations=99):
            model.shift += 0.01
        found.append(sampler.get_log_prob())
    assert "change so often" in sampler.engine_reason
    assert_allclose(*found, 1e-12)


def test_a_table_that_is_too_large_to_compare_at_every_step_is_sent_to_python():
    table = np.zeros(5_000_000)
    sampler = EnsembleSampler(8, 2, lambda x: about(x, table[int(abs(x[0]))]), rng=0)
    sampler.run_mcmc(START, 9)
    assert sampler.engine == "compiled"
    list(sampler.sample(START, iterations=9))
    assert "so large" in sampler.engine_reason


@pytest.mark.parametrize("kind", [UserDict, ChainMap, MappingProxyType])
def test_a_container_that_cannot_be_watched_means_python(kind):
    sampler = EnsembleSampler(8, 2, lambda x, c: about(x, c["c"]), args=[kind({"c": 0})], rng=0)
    sampler.run_mcmc(START, 1)
    assert "contents are not followed" in sampler.engine_reason


@pytest.mark.filterwarnings("ignore:The chains may not")
@pytest.mark.parametrize("sampler", ["gibbs", "metropolis", "ensemble"])
def test_another_function_may_change_what_the_density_reads(sampler):
    def density(x):
        return -x @ x / 18 if abs(x[0]) < state["bound"] else -np.inf

    def widening(x, rng):
        state["bound"] = 99
        return rng.normal(x)

    def run(engine):
        state["bound"], options = 3, {"rng": 0, "engine": engine}
        if sampler == "gibbs":
            blocks = [None, lambda x, rng: widening(0, rng)]
            return gibbs(blocks, [0, 0], 99, log_density=density, n_warmup=0, **options).draws
        if sampler == "metropolis":
            proposal = widening, lambda to, start: 0
            return metropolis_hastings(density, [0, 0], 99, proposal=proposal, **options).draws
        move = moves.MHMove(lambda x, random: (widening(x, random), np.zeros(len(x))))
        walkers = EnsembleSampler(8, 2, density, moves=move, **options)
        walkers.run_mcmc(START, 99)
        return walkers.get_chain()

    state = {}
    expected = run("python")
    assert np.abs(expected[..., 0]).max() > 4
    assert_allclose(run("auto"), expected)
