"""`checkpoint=`: resuming, extending, and what is refused."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bootmix import read_checkpoint, use_executor
from bootmix._execution import batches
from bootmix._execution.checkpoint_format import MAGIC, TAG
from bootmix._execution.fingerprints import fingerprint
from bootmix.mcmc import gibbs, metropolis_hastings
from bootmix.stats import Block, bootstrap
from workloads import RESUMABLE, Y, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:The chains may not have converged")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


@pytest.fixture
def small_records(monkeypatch):
    monkeypatch.setenv("BOOTMIX_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr(batches.KernelPace, "_resize", lambda pace, _: setattr(pace, "size", 23))
    monkeypatch.setattr(
        batches.CachePace,
        "record",
        lambda pace, _: setattr(pace, "size", 1 + 22 * (pace.largest > 1)),
    )


@pytest.mark.parametrize("name", RESUMABLE)
def test_extending_shortening_and_cutting_anywhere(name, path, small_records):
    run = RESUMABLE[name]
    short, long = run(45, rng=1), run(150, rng=1)
    assert_same(run(45, rng=1, checkpoint=path), short)
    before = path.read_bytes()
    assert_same(run(150, checkpoint=path), long)
    whole = path.read_bytes()
    assert whole.startswith(before)
    assert_same(run(45, checkpoint=path), short)
    assert_same(run(150, rng=None, checkpoint=path), long)
    assert path.read_bytes() == whole
    for size in np.random.default_rng(0).integers(len(whole), size=3):
        path.write_bytes(whole[:size])
        assert_same(run(150, rng=1, checkpoint=path), long)


@pytest.mark.parametrize("name", ["jackknife", "adaptive", "numba gibbs"])
def test_an_executor_resumes_a_local_run_and_the_reverse(name, path):
    run = RESUMABLE[name]
    run(45, rng=1, checkpoint=path)
    with ThreadPoolExecutor(2) as pool, use_executor(pool):
        run(99, checkpoint=path)
    assert_same(run(150, checkpoint=path), run(150, rng=1))


def test_saved_work_is_not_done_again(path):
    calls = []

    def count(x):
        calls.append(1)
        return -x[:2] @ x[:2]

    for run in (
        lambda: bootstrap((np.tile(Y, 5),), count, n_resamples=2000, checkpoint=path, rng=0),
        lambda: metropolis_hastings(count, 0, 2000, checkpoint=path.with_name("chains"), rng=0),
    ):
        run()
        calls.clear()
        run()
        assert 0 < len(calls) < 300


def test_every_cut_of_a_file_resumes(path, small_records):
    def run():
        return bootstrap((Y,), np.mean, n_resamples=50, checkpoint=path, rng=0).standard_error

    expected, whole = run(), path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size] + b"\0" * 40 * (size > 100 and size % 2))
        assert run() == expected
        assert read_checkpoint(path).draws.shape == (50,)


def test_an_exception_saves_first_and_draws_can_be_read_meanwhile(path, monkeypatch):
    monkeypatch.setenv("BOOTMIX_CHECKPOINT_SECONDS", "1000")
    monkeypatch.setattr(batches.KernelPace, "_resize", lambda pace, _: setattr(pace, "size", 50))
    calls, seen = [], []

    def draw(x, rng):
        calls.append(1)
        if len(calls) == 500:
            seen.append(read_checkpoint(path).draws.shape[1])
            raise KeyboardInterrupt
        return rng.normal()

    options = {"n_chains": 1, "n_warmup": 0, "checkpoint": path}
    with pytest.raises(KeyboardInterrupt):
        gibbs([draw], 0, 1000, **options)
    saved = read_checkpoint(path)
    assert (saved.function, seen, saved.draws.shape) == ("gibbs", [16], (1, 466, 1))
    assert_same([gibbs([draw], 0, 1000, **options).draws[:, :466]], [saved.draws])


def test_reading_leaves_out_the_warm_up_and_the_jackknife(path):
    for name in ("adaptive", "jackknife"):
        draws = RESUMABLE[name](rng=0, checkpoint=path.with_name(name))[0]
        assert_same([read_checkpoint(path.with_name(name)).draws], [draws])


def resample(path, data=Y, statistic=lambda x: x[x > 0].mean(), **options):
    return bootstrap((data,), statistic, **{"n_resamples": 99, "checkpoint": path, **options})


def in_python(path, engine="python", **options):
    return resample(path, engine=engine, **options)


def sample(path, density=lambda x, c: -c * x @ x, **options):
    return metropolis_hastings(
        density, **{"x0": 3, "n_draws": 40, "args": 1, **options}, checkpoint=path
    )


@pytest.mark.parametrize(
    ("first", "changes", "reason"),
    [
        (resample, {"data": Y[::-1]}, "`data` differs"),
        (resample, {"scheme": Block(3)}, "`scheme` differs"),
        (resample, {"statistic": np.mean}, "another function"),
        (in_python, {"engine": "compiled"}, "engine='python', not 'compiled'"),
        (sample, {"n_chains": 8}, "n_chains=4, not 8"),
        (resample, {"statistic": lambda x: x[x > 0.1].mean()}, "another function"),
        (resample, {"statistic": lambda x: x[:2]}, "another shape"),
        (resample, {"rng": 5}, "another seed"),
        (sample, {"x0": 1}, "`x0` differs"),
        (sample, {"args": 2}, "`args` differs"),
        (sample, {"proposal": 1.0}, "`proposal` differs"),
        (sample, {"thin": 2}, "thin=1, not 2"),
        (sample, {"density": lambda x, c: 1 - c * x @ x}, "another function"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_untouched(path, first, changes, reason):
    first(path, rng=0)
    path.write_bytes(before := path.read_bytes() + b"a torn write")
    with pytest.raises(ValueError, match=reason):
        first(path, **changes)
    assert path.read_bytes() == before


def test_changed_conditionals_and_another_entry_point_are_refused(path):
    gibbs([lambda x, rng: rng.normal()], 0, 10, checkpoint=path)
    with pytest.raises(ValueError, match="another function"):
        gibbs([lambda x, rng: rng.normal(0, 1.001)], 0, 10, checkpoint=path)
    with pytest.raises(ValueError, match="`gibbs`, not `bootstrap`"):
        resample(path)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda data: b"x,y\n1,2\n", "not a bootmix checkpoint"),
        (lambda data: MAGIC + b"\2" + data[len(MAGIC) + 1 :], "format 2"),
        (lambda data: data.replace(b"paired", b"Paired"), "damaged after byte 24"),
        (lambda data: data.replace(TAG, b"junk", 2), "damaged"),
    ],
)
def test_other_files_are_never_overwritten(path, small_records, spoil, reason):
    resample(path)
    path.write_bytes(before := spoil(path.read_bytes()))
    for use in (resample, read_checkpoint):
        with pytest.raises(ValueError, match=reason):
            use(path)
    assert path.read_bytes() == before


def test_two_jobs_cannot_write_one_checkpoint(path):
    with pytest.raises(RuntimeError, match="Another job"):
        sample(path, lambda x, c: resample(path))


def test_bad_arguments(path, monkeypatch):
    with pytest.raises(TypeError, match="must be a path"):
        resample(True)
    with pytest.raises(ValueError, match="regular file"):
        resample(os.devnull)
    monkeypatch.setenv("BOOTMIX_CHECKPOINT_SECONDS", "soon")
    with pytest.raises(ValueError, match="BOOTMIX_CHECKPOINT_SECONDS"):
        resample(path)


@given(st.lists(st.integers(-99, 99), min_size=1, max_size=30), st.data())
def test_a_fingerprint_follows_the_values_alone(values, data):
    forms = [values, np.array(values, ">f4"), np.array(values * 2, float)[: len(values)]]
    forms += [np.repeat(values, 2)[::2], tuple(values)]
    assert len(set(map(fingerprint, forms))) == 1
    changed = np.array(values)
    changed[data.draw(st.integers(0, len(values) - 1))] += 1
    assert fingerprint(changed) != fingerprint(values)


def test_a_signal_that_cuts_into_a_save_does_no_harm(path, small_records, monkeypatch):
    write, calls, before = os.pwrite, [], signal.signal(signal.SIGTERM, lambda *_: None)

    def interrupted(descriptor, data, place):
        calls.append(1)
        if len(calls) % 50 == 3:
            signal.raise_signal(signal.SIGTERM)
        return write(descriptor, data[:100], place)

    monkeypatch.setattr(os, "pwrite", interrupted)
    try:
        trace = sample(path, n_draws=300)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert_same([read_checkpoint(path).draws], [trace.draws])


def test_a_function_with_randomness_of_its_own_is_refused_at_once(path):
    with pytest.raises(ValueError, match="could not be resumed"):
        gibbs([lambda x, rng: np.random.normal()], 0, 10, checkpoint=path)
    with pytest.raises(ValueError, match="could not be resumed"):
        resample(path, statistic=lambda x: np.random.choice(x))


def test_a_bound_that_the_stored_draws_cross_is_noticed(path):
    far = np.abs(sample(path, x0=0, n_draws=3000, proposal=0.3, rng=0).draws).max()
    with pytest.raises(ValueError, match="outside the support"):
        sample(
            path,
            lambda x, c: -c * x @ x if abs(x[0]) < far else -np.inf,
            x0=0,
            n_draws=3000,
            proposal=0.3,
        )


def test_fingerprints_tell_odd_arguments_apart():
    records = [np.array([(1, text)], [("n", int), ("s", object)]) for text in "ab"]
    values = [
        np.float64,
        np.float32,
        {1, 2},
        {3},
        range(2),
        range(3),
        1j,
        2j,
        10**30,
        10**31,
        *records,
    ]
    values += [np.array([text], "T") for text in "cd"] + [
        np.ma.array([1, 2], mask=[m, 0]) for m in (0, 1)
    ]
    assert len(set(map(fingerprint, values))) == len(values)
