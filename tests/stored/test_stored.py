"""What each release stored still opens whole."""

import pickle
import pickletools
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone, is_classifier

import bootmix
from bootmix import ensemble, inference, linear_model, mcmc, mixture, read_checkpoint, stats
from bootmix._core.storage import PART_CLASSES, Stored
from stored.make import COUNTS, RUNS, X, Y, answers

pytestmark = pytest.mark.filterwarnings("ignore:.*(few|only \\d+) clusters")
RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))


@pytest.mark.parametrize(
    "stored",
    [path for folder in RELEASES for path in sorted(folder.glob("*.checkpoint"))],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_checkpoint_resumes(stored, tmp_path):
    folder, name, path = stored.parent, stored.stem, shutil.copy(stored, tmp_path)
    saved = read_checkpoint(path).draws
    with np.load(folder / "expected.npz") as expected:
        assert_allclose(RUNS[name](40, checkpoint=path), expected[name], 1e-8, 1e-10)
    assert_array_equal(read_checkpoint(path).draws[tuple(map(slice, saved.shape))], saved)


@pytest.mark.parametrize("folder", RELEASES, ids=lambda path: path.name)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickles_give_the_same_answers(folder):
    things = pickle.loads((folder / "objects.pickle").read_bytes())
    assert all(map(str, things))
    found = {
        f"{i}.{name}": v for i, thing in enumerate(things) for name, v in answers(thing).items()
    }
    with np.load(folder / "expected.npz") as expected:
        for name in expected.keys() - RUNS.keys():
            assert_allclose(found[name], expected[name], 1e-6, 1e-9, err_msg=name)


@pytest.mark.parametrize("folder", RELEASES, ids=lambda path: path.name)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickled_estimators_can_be_cloned_and_refitted_beside_any_scikit_learn(folder):
    things = pickle.loads((folder / "objects.pickle").read_bytes())
    for model in (thing for thing in things if isinstance(thing, BaseEstimator)):
        held = [part for part in vars(model).values() if isinstance(part, BaseEstimator)]
        assert all(repr(clone(part)) for part in held)
        y = Y > 0 if is_classifier(model) else COUNTS
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        fresh = clone(model).fit(X, y)
        assert_array_equal(model.fit(X, y).predict(X), fresh.predict(X))
        if not isinstance(model, ensemble.Bumping):  # which fits its members one by one
            assert getattr(fresh, "engine_reason_", None) is None, model


@pytest.mark.skipif("penalty" in vars(linear_model.LogisticRegression()), reason="until 1.10")
def test_a_stored_penalty_outlives_its_setting():
    model = linear_model.LogisticRegression(C=1.0, dual=False, intercept_scaling=1)
    for penalty, expected in [(None, (np.inf, 0)), ("l1", (1, 1))]:
        model.penalty = penalty
        opened = clone(pickle.loads(pickle.dumps(model)))
        assert (opened.C, opened.l1_ratio) == expected


def test_this_release_has_stored_every_kind_of_thing():
    folder = Path(__file__).parent / bootmix.__version__
    assert {path.stem for path in folder.glob("*.checkpoint")} == RUNS.keys()
    stored = pickletools.genops((folder / "objects.pickle").read_bytes())
    packages = ensemble, inference, linear_model, mcmc, mixture, stats
    public = [(name, getattr(package, name)) for package in packages for name in package.__all__]
    kinds = {name for name, one in public if isinstance(one, type) and issubclass(one, Stored)}
    kinds |= PART_CLASSES.keys() - {"backend"}  # which is only the migrated one of 0.1.0
    missing = kinds - {text for _, text, _ in stored if isinstance(text, str)}
    assert not missing
