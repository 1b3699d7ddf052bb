"""The batch runner and its paces."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bootmix._execution.batches import BATCH_SECONDS, CachePace, KernelPace, run_batches


@given(start=st.integers(0, 50), count=st.integers(0, 500), largest=st.integers(1, 70))
def test_every_unit_runs_once_and_in_order(start, count, largest):
    batches = []
    units = range(start, start + count)
    run_batches(lambda *ends: batches.append(range(*ends)), units, KernelPace(0.01, largest))
    assert [unit for batch in batches for unit in batch] == list(units)
    assert all(0 < len(batch) <= largest for batch in batches)


@pytest.mark.parametrize("guess", [1e-6, 1e-4, 1e-2])
def test_kernel_pace_recovers_from_a_bad_guess(guess):
    pace = KernelPace(guess)
    for _ in range(5):
        pace.record(pace.size * 1e-4)
    assert pace.size * 1e-4 == pytest.approx(BATCH_SECONDS, rel=0.1)


@pytest.mark.parametrize(("per_call", "expected"), [(0, 10), (100, 640), (1e9, 5000)])
def test_cache_pace_grows_only_while_that_pays(per_call, expected):
    pace = CachePace(10, largest=5000)
    for _ in range(10):
        pace.record(per_call + pace.size * 1.5)
    assert pace.size == expected


def test_progress_bar(capsys):
    run_batches(lambda start, stop: None, range(5, 42), KernelPace(0.01), "chains")
    assert "chains: 100%" in (shown := capsys.readouterr().err)
    assert "37/37" in shown
