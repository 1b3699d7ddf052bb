"""The inline exp and log, against decimal arithmetic."""

import math
from decimal import Decimal

import numpy as np
import pytest

from bootmix._core import kernels

pytestmark = pytest.mark.usefixtures("variant")
rng = np.random.default_rng(0)


def ulps(found, exact):
    return abs(Decimal(found) - exact) / Decimal(math.ulp(float(exact)))


def test_exp_is_within_two_ulp():
    halfway = (np.arange(1019) + 0.5) * np.log(2)  # where the polynomial is at its ends
    points = [*rng.uniform(0, 707, 3000), *np.geomspace(1e-300, 707, 1000), *halfway, 0.0]
    assert max(ulps(kernels.probe.exp_and_log(x)[0], (-Decimal(x)).exp()) for x in points) < 2


@pytest.mark.parametrize("x", [707.1, 745.0, 1e5, 1e308, np.inf])
def test_exp_underflows_to_zero(x):
    assert kernels.probe.exp_and_log(x)[0] == 0


def test_log_is_within_two_ulp():
    near_one = 1 + np.outer([-1, 1], np.geomspace(1e-15, 0.5, 500)).ravel()
    points = [
        *np.geomspace(2.3e-308, 1.7e307, 2000),
        1.79e308,
        *rng.uniform(0.5, 3, 3000),
        *near_one,
    ]
    assert max(ulps(kernels.probe.exp_and_log(x)[1], Decimal(x).ln()) for x in points) < 2
    assert kernels.probe.exp_and_log(1.0)[1] == 0
