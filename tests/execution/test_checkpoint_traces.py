"""A checkpoint reads as the trace that its sampler returns."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bootmix import mcmc, read_checkpoint
from bootmix._execution.checkpoint_format import decode, encode, encode_header, stored_settings

pytestmark = pytest.mark.filterwarnings("ignore:The chains may not have converged")
RELEASED = Path(__file__).parents[1] / "stored/0.1.0"
X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["age", "dose"])
Y = X["age"] + np.cos(np.arange(40.0))
NAMED = {"x0": {"sd": 1, "z": np.zeros((2, 2))}, "bounds": {"sd": (0, None)}}


def funnel(sd, z):
    return -sd - 4 * np.log(sd) - np.sum((z / sd) ** 2) / 2


def normal(x):
    return -x @ x / 2


RUNS = {
    "nuts": lambda **o: mcmc.nuts(funnel, **NAMED, target_acceptance=0.5, **o),
    "named": lambda **o: mcmc.metropolis_hastings(funnel, **NAMED, **o),
    "vector": lambda **o: mcmc.metropolis_hastings(normal, [0, 0], **o),
    "gibbs": lambda **o: mcmc.gibbs([None, None], [0, 0], log_density=normal, **o),
    "linear": lambda **o: mcmc.sample_linear_regression(X, Y, **o),
    "no intercept": lambda **o: mcmc.sample_linear_regression(X, Y, fit_intercept=False, **o),
    "logistic": lambda **o: mcmc.sample_logistic_regression(X, Y > 0, **o),
    "polya-gamma": lambda **o: mcmc.sample_logistic_regression(X, Y > 0, method="gibbs", **o),
    "mixture": lambda **o: mcmc.sample_mixture(X, 3, **o),
    "fixed weights": lambda **o: mcmc.sample_mixture(Y, 3, weights=[0.3, 0.4, 0.3], **o),
}


def rewrite(path, change):
    header, records, _ = decode(path.read_bytes(), path)
    header, records = change(header, records)
    path.write_bytes(b"".join([*encode_header(header), *(x for r in records for x in encode(r))]))


@pytest.mark.parametrize("name", RUNS)
def test_it_is_the_samplers_own_trace(name, tmp_path):
    path = tmp_path / "run"
    trace = RUNS[name](n_draws=40, n_warmup=60, thin=2, rng=0, checkpoint=path)
    saved = pickle.loads(pickle.dumps(read_checkpoint(path)))
    before, found = saved.draws.copy(), saved.to_trace()
    for field in vars(trace).keys() - {"engine", "engine_reason", "_ending"}:
        np.testing.assert_equal(getattr(found, field), getattr(trace, field), field)
    assert_array_equal(saved.draws, before)
    assert np.array_equal(before, found.draws) == (name not in ("mixture", "fixed weights"))
    if trace.log_density is None:  # then a header without a layout tells as much
        rewrite(path, lambda header, records: (header | {"layout": {}}, records))
        assert read_checkpoint(path).to_trace().blocks == trace.blocks


def test_a_running_job_is_read_and_its_trace_starts_another(tmp_path, monkeypatch):
    monkeypatch.setenv("BOOTMIX_CHECKPOINT_SECONDS", "0")
    path, seen = tmp_path / "run", []

    def density(scale, x):
        if path.exists() and path.stat().st_size and not seen:
            seen.append(read_checkpoint(path).to_trace())
        return normal(x / scale)

    options = {"args": (2,), "n_warmup": 0, "proposal": 1, "rng": 0}
    trace = mcmc.metropolis_hastings(density, {"x": [0, 0]}, 200, checkpoint=path, **options)
    (early,) = seen
    n = early.draws.shape[1]
    assert 0 < n < 200
    assert_array_equal(early.draws, trace.draws[:, :n])
    assert_allclose(early.map(density, args=(2,)), trace.log_density[:, :n])
    assert mcmc.metropolis_hastings(density, early, 5, **options).blocks == {"x": (2,)}


@pytest.mark.parametrize(
    ("name", "blocks"),
    [
        ("gibbs", {"x": (1,)}),
        ("metropolis_hastings", {"x": (2,)}),
        ("sample_linear_regression", {"coef": (1,), "intercept": (), "noise_variance": ()}),
        ("sample_logistic_regression", {"coef": (3,), "intercept": ()}),
        ("sample_mixture", {"weights": (2,), "means": (2, 1), "covariances": (2, 1, 1)}),
    ],
)
def test_released_checkpoints(name, blocks):
    trace = read_checkpoint(RELEASED / f"{name}.checkpoint").to_trace()
    assert (trace.blocks, trace.log_density) == (blocks, None)
    moves = np.diff(trace.draws, axis=1).any(axis=2).sum(axis=1)
    assert set(np.round(20 * trace.acceptance_rate) - moves) <= {0, 1}  # the first is not seen


@pytest.mark.parametrize(
    ("blobs", "dtype"),
    [
        (lambda x: (), None),
        (lambda x: (x[0], 1.0), None),
        (lambda x: (x[0], 1), [("a (b)", "f4"), ("c", "i1")]),
        (lambda x: ({"a": 1},), object),
    ],
)
def test_walkers_are_chains(blobs, dtype, tmp_path):
    def density(x):
        return (normal(x), *blobs(x)) if blobs(x) else normal(x)

    sampler = mcmc.EnsembleSampler(5, 2, density, blobs_dtype=dtype, rng=0)
    for _ in sampler.sample(X.to_numpy()[:5], iterations=9, checkpoint=tmp_path / "run"):
        pass
    trace = read_checkpoint(tmp_path / "run").to_trace()
    assert_array_equal(trace["x"], sampler.get_chain().swapaxes(0, 1))
    assert_array_equal(trace.log_density, sampler.get_log_prob().T)
    assert_allclose(trace.acceptance_rate, sampler.acceptance_fraction)


def test_what_has_no_draws_of_chains_is_refused(tmp_path):
    with pytest.raises(ValueError, match="is of `bootstrap`, which has no chains"):
        read_checkpoint(RELEASED / "bootstrap.checkpoint").to_trace()
    RUNS["nuts"](n_draws=5, n_warmup=60, rng=0, checkpoint=(path := tmp_path / "run"))
    rewrite(path, lambda header, records: (header, records[:1]))
    with pytest.raises(
        ValueError, match=r"no draws yet: .* at step 1, and the first 60 are warm-up"
    ):
        read_checkpoint(path).to_trace()


def test_the_settings_are_found_in_a_header_of_any_length(tmp_path):
    wide = X.rename(columns=lambda name: name * 30_000)
    mcmc.sample_linear_regression(wide, Y, 5, checkpoint=tmp_path / "run")
    assert stored_settings(tmp_path / "run")["n_chains"] == 4
