"""What is stored today names nothing private, and opens whole."""

import pickle
import pickletools
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bootmix
from bootmix import ensemble, linear_model, mcmc, plot, stats
from bootmix._core.seeds import Seed
from stored.make import X, Y, answers, everything

RELEASED = Path(__file__).parent / "0.1.0"
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def things():
    return [
        *everything(RELEASED),
        stats.bootstrap((Y,), np.mean, scheme=stats.Stratified(np.arange(40) // 2), rng=0),
        *(stats.auc, mcmc.sample_mixture, bootmix.read_checkpoint),
    ]


def private_names(thing):
    """Of modules, classes and attributes, except scikit-learn's and NumPy's own."""
    texts = {text for _, text, _ in pickletools.genops(pickle.dumps(thing)) if type(text) is str}
    ours = {text for text in texts if not text.startswith(("sklearn", "numpy"))}
    theirs = {"_reconstruct", "_frombuffer", "_sklearn_version"}
    return {text for text in ours - theirs if text.startswith("_") or "._" in text}


def test_nothing_private_is_named(things):
    for thing in things:
        assert not private_names(thing), type(thing)
    assert private_names(Seed)  # the check can fail


def test_the_released_pickles_are_stored_again_in_the_current_form():
    for thing in pickle.loads((RELEASED / "objects.pickle").read_bytes()):
        assert not private_names(thing), type(thing)


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_everything_gives_the_same_answers_again(things, protocol):
    for thing in things[:-3]:
        again = answers(pickle.loads(pickle.dumps(thing, protocol)))
        for name, value in answers(thing).items():
            assert_array_equal(again[name], value, err_msg=f"{type(thing)} {name}")


def test_a_later_format_is_refused():
    state = stats.Block(3).__getstate__() | {"bootmix_format": 99}
    with pytest.raises(ValueError, match=r"stored in format 99.*Upgrade bootmix"):
        stats.Block().__setstate__(state)


def test_opening_bagged_trees_fits_nothing(monkeypatch):
    model = ensemble.BaggingRegressor(n_estimators=2).fit(X, Y)
    stored = pickle.dumps(model)
    monkeypatch.setattr("sklearn.tree.DecisionTreeRegressor.fit", None)
    assert_array_equal(pickle.loads(stored).predict(X), model.predict(X))


@pytest.mark.parametrize(
    "name",
    [
        "_runtime.results Summary",
        "_runtime.executors use_executor",
        "stats._schemes Clustered",
        "stats._auc auc",
        "mcmc._mixture sample_mixture",
    ],
)
def test_a_released_name_is_found_before_bootmix_is_imported(name):
    module, attribute = name.split()
    stream = f"cbootmix.{module}\n{attribute}\n.".encode()
    code = f"import pickle; assert pickle.loads({stream}).__name__ == {attribute!r}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_searching_the_loaded_modules_imports_nothing():
    code = """
import bootmix, pickle, sys, scipy.special
pickle.dumps(scipy.special.expit)
[getattr(module, "absent", None) for name, module in sys.modules.items() if "bootmix" in name]
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


class OwnSetState(linear_model.Ridge):
    def __setstate__(self, state):
        vars(self).update(state)


class OwnCacheAndSlot(linear_model.Ridge):
    __slots__ = ("note",)

    @cached_property
    def _offset(self):
        return 0


def test_a_subclass_keeps_its_own_state():
    model = OwnSetState().fit(X, Y)
    again = pickle.loads(pickle.dumps(model))
    assert_array_equal(again.predict(X, return_std=True), model.predict(X, return_std=True))
    model = OwnCacheAndSlot().fit(X, Y)
    model._offset, model.note = 5, "kept"
    again = pickle.loads(pickle.dumps(model))
    assert (again._offset, again.note) == (5, "kept")


def test_parts_stay_shared_and_name_nothing_private_on_their_own():
    sampler = mcmc.EnsembleSampler(6, 3, np.mean, rng=0)
    sampler.backend.label = "kept"
    again, backend = pickle.loads(pickle.dumps((sampler, sampler.backend)))
    assert again.backend is backend
    assert backend.label == "kept"
    assert not private_names([backend, sampler.log_prob_fn, plot.trace])
