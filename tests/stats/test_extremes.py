"""Data far from zero, or of a size whose squares leave the range of a float."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bootmix.mcmc import gibbs, metropolis_hastings
from bootmix.stats import Stratified, bootstrap, jackknife

X = np.random.default_rng(0).lognormal(size=200)
TIMES = 1.7e9 + X / 100
UNEQUAL = Stratified(np.arange(200) // np.where(np.arange(200) < 100, 2, 5))


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e300])
@pytest.mark.parametrize("scheme", [None, UNEQUAL])
def test_errors_follow_the_scale(variant, scale, scheme):
    def summary(x):
        result, left_out = bootstrap((x,), np.mean, scheme=scheme, rng=0), jackknife((x,), np.mean)
        errors = result.standard_error, left_out.standard_error
        return np.array([*result.confidence_interval, *errors, result.bias])

    assert_allclose(summary(X * scale) / scale, summary(X), 1e-9)


@pytest.mark.filterwarnings("ignore:.*(encountered in|cannot be calculated)")
@pytest.mark.parametrize(("scale", "event"), [(1e-170, "underflow"), (1e170, "overflow")])
@pytest.mark.parametrize("statistic", [np.std, lambda x: np.sqrt(np.mean(x * x))])
@pytest.mark.parametrize("method", [bootstrap, jackknife])
def test_a_statistic_whose_squares_leave_the_range_warns(scale, event, statistic, method):
    with pytest.warns(RuntimeWarning, match=f"meets {event}.*Scale the data"):
        method((X * scale,), statistic)


def test_a_statistic_that_is_truly_zero_does_not():
    assert bootstrap((np.ones(9),), np.std, method="percentile").standard_error == 0


@pytest.mark.parametrize("data", [TIMES, (X + 20_000).astype("f4")], ids=["float64", "float32"])
def test_another_statistic_is_told_apart(data, tmp_path):
    options = {"method": "percentile", "n_resamples": 200}
    mean = bootstrap((data,), np.mean, rng=0, checkpoint=tmp_path / "saved", **options)
    bootstrap((data,), np.mean, checkpoint=tmp_path / "saved", **options)
    with pytest.raises(ValueError, match="another function"):
        bootstrap((data,), np.median, checkpoint=tmp_path / "saved", **options)
    with pytest.raises(ValueError, match="another statistic"):
        bootstrap((data,), np.median, bootstrap_result=[mean], **options)


@pytest.mark.parametrize("n_chains", [1, 4])
@pytest.mark.parametrize(
    "run",
    [
        lambda width, **o: gibbs([lambda x, rng: rng.normal(1.7e9, width / 100)], 1.7e9, 20, **o),
        lambda width, **o: metropolis_hastings(lambda x: -1e10 - x @ x / width, 0, 20, **o),
        lambda width, **o: metropolis_hastings(
            lambda x: -((x[0] - 1.7e9) ** 2) / width, 1.7e9, 20, proposal=0.1, **o
        ),
    ],
    ids=["conditional", "height", "position"],
)
def test_another_sampler_is_told_apart(run, n_chains, tmp_path):
    options = {"checkpoint": tmp_path / "saved", "n_chains": n_chains, "n_warmup": 20, "rng": 0}
    assert_allclose(run(1, **options).draws, run(1, **options).draws, 0)
    with pytest.raises(ValueError, match="another function"):
        run(1.1, **options)
