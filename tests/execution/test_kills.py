"""Real processes, killed at random moments or out of disk, resume to the same bits."""

import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest

from bootmix import read_checkpoint
from bootmix._execution.checkpoint_format import decode
from workloads import assert_same

# The pause makes the job last, and changes none of its numbers.
JOB = """
import sys, time
import numpy as np

def run(kind, size, pause, **options):
    def function(x):
        time.sleep(pause)
        return -x[:2] @ x[:2]

    if kind == "bootstrap":
        from bootmix.stats import bootstrap
        data = (np.arange(4000.0),)
        result = bootstrap(data, function, n_resamples=size, method="basic", **options)
        return result.bootstrap_distribution
    from bootmix.mcmc import metropolis_hastings
    return metropolis_hastings(function, [0, 0], size, n_chains=1, n_warmup=300, **options).draws

if __name__ == "__main__":
    run(sys.argv[1], 10**6, 0.0005, checkpoint=sys.argv[2])
"""
KINDS = ["bootstrap", "chains"]
pytestmark = pytest.mark.filterwarnings("ignore:The chains may not have converged")


def start(kind, path, code=JOB):
    """Returns once the job has saved something new."""
    before = path.stat().st_size if path.exists() else 0
    job = subprocess.Popen(
        [sys.executable, "-c", code, kind, path], stderr=subprocess.PIPE, text=True
    )
    while job.poll() is None and not (path.exists() and path.stat().st_size > before):
        time.sleep(0.01)
    return job


def n_saved(path):
    with suppress(ValueError):  # the first write may have been cut short
        return max(read_checkpoint(path).draws.shape)
    return 0


def assert_resumes_as_if_unbroken(kind, path, monkeypatch):
    exec(JOB, job := {"__name__": "job"})
    size = n_saved(path) + 500
    resumed = job["run"](kind, size, 0, checkpoint=path)
    seed = decode(path.read_bytes(), path).header["seed"]
    for module in ("stats._bootstrap", "mcmc._driver.chains"):
        monkeypatch.setattr(f"bootmix.{module}.draw_seed", lambda *_: seed)
    assert_same([resumed], [job["run"](kind, size, 0)])
    assert np.ptp(resumed) > 0


@pytest.mark.parametrize("kind", KINDS)
def test_sigkill(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("BOOTMIX_CHECKPOINT_SECONDS", "0")
    path, moments, counts = tmp_path / "saved", random.Random(0), []
    for _ in range(3):
        job = start(kind, path)
        time.sleep(moments.uniform(0, 0.6))
        job.kill()
        assert not job.communicate()[1]
        counts.append(n_saved(path))
    assert counts == sorted(counts)
    assert_resumes_as_if_unbroken(kind, path, monkeypatch)


@pytest.mark.parametrize(
    ("kind", "number"), list(zip(KINDS, [signal.SIGINT, signal.SIGTERM], strict=True))
)
def test_a_signal_saves_and_then_ends_the_job(kind, number, tmp_path, monkeypatch):
    monkeypatch.setenv("BOOTMIX_CHECKPOINT_SECONDS", "1000")
    heard = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    job = start(kind, path := tmp_path / "saved", heard + JOB)
    time.sleep(1.5)
    size = path.stat().st_size
    job.send_signal(number)
    job.communicate(timeout=30)
    assert job.returncode == -number
    assert path.stat().st_size > size
    assert_resumes_as_if_unbroken(kind, path, monkeypatch)


def test_a_programs_own_handler_still_runs(tmp_path):
    own = "import os, signal; signal.signal(signal.SIGTERM, lambda *_: os._exit(7))"
    job = start("bootstrap", path := tmp_path / "saved", own + JOB)
    time.sleep(1)
    before = n_saved(path)
    job.terminate()
    job.communicate(timeout=30)
    assert (job.returncode, n_saved(path) > before) == (7, True)


# Quick until it has unsaved work, when it gets the signal and then takes a minute.
STALLING_JOB = """
import os, signal, sys, time
import numpy as np
from bootmix import read_checkpoint
from bootmix.stats import bootstrap

calls, heard = [], []
def note(*_):
    heard.append(len(read_checkpoint(sys.argv[1]).draws))

def function(x):
    calls.append(1)
    time.sleep(0.001)
    if len(calls) == 1500:
        print(len(read_checkpoint(sys.argv[1]).draws), flush=True)
        for _ in range(600):
            try:
                if _ == 0:
                    os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(0 if heard else 0.1)
            except {caught}:
                pass
    return x[:2].sum()

signal.signal(signal.SIGTERM, {action})
options = dict(n_resamples=1600, method="basic", engine="python", rng=0, batch=50)
result = bootstrap((np.arange(4000.0),), function, checkpoint=sys.argv[1], **options)
print(*heard)
"""


@pytest.mark.parametrize(
    ("action", "caught", "status"),
    [
        ("signal.SIG_DFL", "Exception", -signal.SIGTERM),
        ("signal.SIG_DFL", "BaseException", -signal.SIGTERM),
        ("lambda *_: os._exit(7)", "BaseException", 7),
        ("note", "Exception", 0),
    ],
)
def test_a_signal_does_not_wait_for_a_slow_function(action, caught, status, tmp_path, monkeypatch):
    monkeypatch.setenv("BOOTMIX_CHECKPOINT_SECONDS", "1000")
    code, path = STALLING_JOB.format(action=action, caught=caught), tmp_path / "saved"
    job = subprocess.run([sys.executable, "-c", code, path], capture_output=True, timeout=45)
    assert (job.returncode, job.stderr) == (status, b"")
    before, *at_handler = map(int, job.stdout.split())
    if action == "note":  # it ran once, after a save, and the run went on to its end
        assert len(at_handler) == 1 and before < at_handler[0] < n_saved(path) == 1600
    else:
        assert before < n_saved(path) < 1600


def test_a_write_that_fails_for_want_of_room(tmp_path, monkeypatch):
    monkeypatch.setenv("BOOTMIX_CHECKPOINT_SECONDS", "0")
    limit = "import bootmix, resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3001, 3001))"
    job = start("bootstrap", path := tmp_path / "saved", limit + JOB)
    assert "keeps what was saved before" in job.communicate(timeout=60)[1]
    assert n_saved(path) > 50
    assert_resumes_as_if_unbroken("bootstrap", path, monkeypatch)
