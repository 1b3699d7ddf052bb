"""Time bootmix beside its peers on the same work, and measure its memory."""

import os
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field

ROUNDS = 5
ROUND_SECONDS = 0.2  # a quick call repeats for this long in each round
PATIENCE_SECONDS = 3  # a slow one stops after this much


def size(n):
    """A case's rows, times `--scale`."""
    return n * int(os.environ["BENCH_SCALE"])


def with_peers():
    """Without them, a case can skip their tuning."""
    return not os.environ["BENCH_ALONE"]


@dataclass
class Peer:
    name: str
    call: Callable[[], object]
    target: float | None = None  # the least ratio of its time to ours


@dataclass
class Case:
    name: str
    call: Callable[[], object]
    peers: list[Peer] = field(default_factory=list)
    input_bytes: int | None = None
    memory_target: float | None = None  # the most extra memory, as a multiple of the input


class Seconds(float):
    """What a call returns if it times itself, as one in another process must."""


def seconds(call):
    began = time.perf_counter()
    result = call()
    return float(result) if isinstance(result, Seconds) else time.perf_counter() - began


def on_one_thread(call):
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().wrap(limits=1)(call)


def best_times(calls):
    """Each call's fastest time. They take turns, so that a noisy spell hits all alike."""
    times = [[] for _ in calls]
    for _ in range(ROUNDS if with_peers() else 2):
        for call, seen in zip(calls, times, strict=True):
            if sum(seen) > PATIENCE_SECONDS:
                continue
            time.sleep(0.15 * with_peers())  # let the last library's threads stop spinning
            stop = time.perf_counter() + ROUND_SECONDS
            while time.perf_counter() < stop:
                seen.append(seconds(call))
    return [min(seen) for seen in times]


def traced(call):
    """Its time, and the peak of what Python and NumPy allocate, with the kernels' scratch."""
    tracemalloc.start()
    try:
        return seconds(call), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure(case):
    case.peers = case.peers * with_peers()
    (ours, peak), theirs = traced(case.call) if size(1) > 1 else (0, 0), []
    if ours < 10:  # or else one call is enough to show the growth
        ours, *theirs = best_times([case.call, *(peer.call for peer in case.peers)])
        peak = traced(case.call)[1]
    return {
        "case": case.name,
        "seconds": ours,
        "peak_bytes": peak,
        "input_bytes": case.input_bytes,
        "memory_target": case.memory_target,
        "peers": [
            {"name": peer.name, "seconds": taken, "ratio": taken / ours, "target": peer.target}
            for peer, taken in zip(case.peers, theirs, strict=True)
        ],
    }
