"""The thread policy."""

import math

import pytest

from bootmix._core.kernels.machine import OPENMP
from bootmix._core.threads import cgroup_cpus, thread_count


def test_small_work_gets_few_threads(use_threads):
    with use_threads(8):
        assert [thread_count(seconds) for seconds in (0, 1e-6, 1e-4, 1)] == [1, 1, 5, 8]


@pytest.mark.parametrize(("value", "expected"), [("3", 3), ("64", 8), ("", 8), ("all", 8)])
def test_slurm_caps_the_count(use_threads, monkeypatch, value, expected):
    with use_threads(8):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", value)
        assert thread_count() == expected


def test_quota_caps_the_count(use_threads, monkeypatch):
    with use_threads(8):
        monkeypatch.setattr("bootmix._core.threads.cgroup_cpus", lambda: 3)
        assert thread_count() == 3


@pytest.mark.skipif(not OPENMP, reason="built without OpenMP")
def test_omp_num_threads_holds_under_binding(run_python):
    code = "from bootmix._core.threads import thread_count; print(thread_count())"
    done = run_python(code, OMP_NUM_THREADS="3", OMP_PROC_BIND="true", SLURM_CPUS_PER_TASK="")
    assert int(done.stdout) == min(3, cgroup_cpus())


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "300000 100000\n", "a/b/cpu.max": "max 100000\n"}, 3),
        (
            "4:cpu,cpuacct:/docker/x\n3:cpuset:/",
            {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"},
            1,
        ),
        (
            "4:cpu:/",
            {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"},
            math.inf,
        ),
    ],
)
def test_reads_the_cgroup_quota(tmp_path, membership, files, expected):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **tree}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_cpus(tmp_path) == expected


def test_no_cgroups_means_no_quota(tmp_path):
    assert cgroup_cpus(tmp_path) == math.inf
