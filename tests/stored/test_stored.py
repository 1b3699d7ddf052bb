"""What each release stored still opens whole."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bootmix import read_checkpoint
from stored.make import RUNS, answers

each_release = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name
)


@each_release
@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_resumes(folder, name, tmp_path):
    path = shutil.copy(folder / f"{name}.checkpoint", tmp_path)
    saved = read_checkpoint(path).draws
    with np.load(folder / "expected.npz") as expected:
        assert_allclose(RUNS[name](40, checkpoint=path), expected[name], 1e-8, 1e-10)
    assert_array_equal(read_checkpoint(path).draws[tuple(map(slice, saved.shape))], saved)


@each_release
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
