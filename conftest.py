"""What the tests and the doctests share. This is read before any library with threads loads."""

import os
import signal
import sys

import pytest

# Tests run side by side and start more processes, so idle threads must not spin.
os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "agg"}
# A shell's background job ignores Ctrl-C, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True, scope="session")
def examples_are_users_code(doctest_namespace):
    """A function in a docstring's example would otherwise pass for one of bootmix's own."""
    doctest_namespace["__name__"] = "__main__"
