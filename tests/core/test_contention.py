"""Short work keeps to one thread while other work competes for the cores."""

import sys

import pytest

from bootmix._core import contention, threads


class Machine:
    """A clock, and the share of their time that threads other than the first spend waiting."""

    def __init__(self):
        self.now, self.share, self.looks = 100.0, 0.0, 0

    def shares(self, n_threads, least):
        self.looks += n_threads > 1
        return [0.0] + [self.share] * (n_threads - 1)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(contention, "perf_counter", lambda: machine.now)
    monkeypatch.setattr(contention, "shares_of_waiting", machine.shares)
    monkeypatch.setattr(threads, "_contention", contention.Contention())
    monkeypatch.setattr(threads, "max_threads", lambda: 8)
    monkeypatch.setattr(threads, "cgroup_cpus", lambda: 8)
    return machine


def test_short_work_gives_up_its_threads_and_gets_them_back(machine):
    assert threads.thread_count(1e-3) == 8
    machine.now, machine.share = machine.now + 0.01, 0.5
    assert [threads.thread_count(seconds) for seconds in (1e-3, 0.05, 1)] == [1, 2, 8]
    machine.now, machine.share = machine.now + 0.1, 0.0
    assert threads.thread_count(1e-3) == 8


def test_a_machine_that_stays_busy_is_seldom_tried_again(machine):
    machine.share = 0.5
    for _ in range(5000):
        machine.now += 1e-3
        assert threads.thread_count(1e-3) == 1
    assert 10 <= machine.looks <= 15


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts a thread's waiting")
def test_a_rival_on_the_same_core_is_seen(run_python):
    done = run_python("""
        import os, subprocess, sys, time
        from bootmix._core.kernels.machine import shares_of_waiting
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        rival = subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"])
        shares_of_waiting(1, 1e-3)
        stop = time.perf_counter() + 0.2
        while time.perf_counter() < stop:
            pass
        print(*shares_of_waiting(1, 1e-3), os.path.exists("/proc/thread-self/schedstat"))
        rival.kill()
    """)
    share, is_counted = done.stdout.split()
    assert (0.2 < float(share) < 1.1) == (is_counted == "True")
