"""Each move keeps its target, and users' own moves run from Python."""

import pickle

import emcee
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bootmix import mcmc
from bootmix._execution import batches
from bootmix.mcmc import moves
from sampling_harness import assert_follows

START = np.random.default_rng(0).normal(size=(12, 2))
COV = [[2.0, 1.5, 0], [1.5, 3, 0], [0, 0, 1]]


def skewed(x):
    """x[0] is Gamma(3), and x[1] - x[0] and x[2] are standard normal."""
    inside = 2 * np.log(np.abs(x[..., 0])) - x[..., 0] - (x[..., 1] - x[..., 0]) ** 2 / 2
    return np.where(x[..., 0] > 0, inside - x[..., 2] ** 2 / 2, -np.inf)


def normal(x):
    return -np.sum(x * x) / 2


def with_blobs(x):
    return normal(x), x.sum()


def run(move, density=normal, n_steps=40, **options):
    sampler = mcmc.EnsembleSampler(12, 2, density, moves=move, rng=0)
    sampler.run_mcmc(START, n_steps, **options)
    return sampler


def assert_keeps_the_target(move, n_steps):
    rng = np.random.default_rng(1)
    start = rng.normal(size=(40, 3)) * [0, 1, 1] + rng.gamma(3, size=(40, 1)) * [1, 1, 0]
    sampler = mcmc.EnsembleSampler(40, 3, skewed, moves=move, vectorize=True, rng=0)
    sampler.run_mcmc(start, n_steps)
    chain = sampler.get_chain()[None]
    assert_follows(chain[..., 0], stats.gamma(3))
    assert_follows(chain[..., 1] - chain[..., 0], stats.norm())
    assert_follows(chain[..., 2], stats.norm())
    return sampler.acceptance_fraction.mean()


def scaling(coords, random):
    """Multiply all parameters by one lognormal number."""
    log_scale = random.normal(0, 0.5, len(coords))
    return coords * np.exp(log_scale)[:, None], coords.shape[1] * log_scale


def subclass(kind, **methods):
    return type("Own", (kind,), methods)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (moves.StretchMove, ()),
        (moves.DEMove, (0.1,)),
        (moves.DESnookerMove, ()),
        (moves.WalkMove, ()),
        (moves.WalkMove, (3,)),
        (moves.KDEMove, ()),
        (moves.GaussianMove, (COV, "vector", 2)),
        (moves.GaussianMove, ([4, 4, 4], "random")),
        (moves.GaussianMove, (4, "sequential", 2)),
    ],
)
def test_a_move_keeps_its_target_in_the_kernel_and_from_python(kind, arguments):
    compiled = assert_keeps_the_target(kind(*arguments), 6000)
    n_steps = 600 if kind is moves.KDEMove else 2000
    from_python = assert_keeps_the_target(subclass(kind)(*arguments), n_steps)
    assert abs(compiled - from_python) < 0.015


def test_a_mixture_with_a_proposal_of_ones_own_keeps_its_target():
    assert_keeps_the_target([(moves.MHMove(scaling), 2), (moves.DEMove(), 1)], 3000)


@pytest.mark.parametrize("kind", [moves.DESnookerMove, moves.StretchMove])
def test_a_move_without_its_hastings_factor_is_caught(kind):
    def get_proposal(self, s, c, random):
        return kind.get_proposal(self, s, c, random)[0], np.zeros(len(s))

    with pytest.raises(AssertionError, match="standard errors"):
        assert_keeps_the_target(subclass(kind, get_proposal=get_proposal)(), 3000)


@pytest.mark.parametrize("name", ["WalkMove", "KDEMove"])
def test_it_accepts_as_often_as_emcee(name):
    theirs = run(subclass(getattr(emcee.moves, name))(), n_steps=400)
    ours = run(getattr(moves, name)(), n_steps=3000)
    assert abs(ours.acceptance_fraction.mean() - theirs.acceptance_fraction.mean()) < 0.04


@pytest.mark.parametrize("scale", [1e-170, 1e170])
@pytest.mark.parametrize("kind", [moves.DESnookerMove, moves.WalkMove, moves.KDEMove])
def test_units_do_not_matter(kind, scale):
    sampler = mcmc.EnsembleSampler(12, 2, lambda x: normal(x / scale), moves=kind(), rng=0)
    sampler.run_mcmc(START * scale, 5)
    assert_allclose(sampler.get_chain() / scale, run(kind(), n_steps=5).get_chain(), atol=1e-9)


@pytest.mark.parametrize(
    "make",
    [
        lambda m: m.DESnookerMove(1.2, nsplits=2),
        lambda m: m.WalkMove(3, nsplits=3),
        lambda m: m.KDEMove("silverman", randomize_split=False),
        lambda m: m.GaussianMove(0.3),
        lambda m: m.GaussianMove([0.3, 2], "sequential", 2),
        lambda m: m.GaussianMove([[1, 0.5], [0.5, 1]]),
    ],
)
def test_emcees_moves_are_converted(make):
    assert_allclose(run(make(emcee.moves)).get_chain(), run(make(moves)).get_chain())


@pytest.mark.parametrize("density", [numba.njit(normal), with_blobs], ids=["numba", "blobs"])
@pytest.mark.parametrize("library", [moves, emcee.moves])
def test_own_moves_give_one_chain_however_the_steps_are_taken(library, density, monkeypatch):
    class Shift(library.RedBlueMove):
        def setup(self, coords):
            self.size = 1 / coords.shape[1]

        def get_proposal(self, s, c, random):
            assert type(random) is np.random.RandomState and len(c) == 2
            return s + self.size * random.randn(*s.shape), np.zeros(len(s))

    class Flip(library.Move):
        def propose(self, model, state):
            flipped = mcmc.State(-state.coords, *model.compute_log_prob_fn(-state.coords))
            accepted = model.random.rand(12) < 0.5
            return self.update(state, flipped, accepted), accepted

    mixture = [Shift(nsplits=3), Flip(), library.MHMove(scaling), library.StretchMove()]
    whole = run(mixture, density)
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-5)
    parts = run(mixture, density, 10)
    list(parts.sample(parts.get_last_sample(), iterations=10))
    parts.run_mcmc(None, 10, thin_by=2)
    assert_array_equal(parts.get_chain(), whole.get_chain()[np.r_[:20, 21:40:2]])
    assert_allclose(whole.get_log_prob(), -np.square(whole.get_chain()).sum(axis=2) / 2)
    if density is with_blobs:
        assert_array_equal(parts.get_blobs(), parts.get_chain().sum(axis=2))


def test_tuning_happens_only_when_asked_for():
    seen = []
    move = subclass(moves.StretchMove, tune=lambda self, state, accepted: seen.append(accepted))()
    run(move)
    assert not seen
    assert_array_equal(run(move, tune=True).acceptance_fraction, np.mean(seen, axis=0))


@pytest.mark.parametrize("library", [moves, emcee.moves])
def test_a_move_that_is_changed_inside_a_loop_takes_effect(library):
    move = library.StretchMove()
    sampler = mcmc.EnsembleSampler(12, 2, normal, moves=move, rng=0)
    for _ in sampler.sample(START, iterations=3):
        move.a = 1 + 1e-9
    assert_allclose(sampler.get_chain()[2], sampler.get_chain()[0], atol=1e-7)


def test_a_callable_bandwidth_and_a_replaced_method_run_from_python():
    assert run(moves.KDEMove(lambda estimate: 30), n_steps=9).acceptance_fraction.mean() < 0.05
    move = moves.DEMove()
    move.get_proposal = lambda s, c, random: (-s, np.zeros(len(s)))
    assert_array_equal(run(move, n_steps=1).get_chain()[0], -START)


def test_gaussian_moves_need_no_ensemble_and_no_full_rank():
    sampler = mcmc.EnsembleSampler(1, 2, normal, moves=moves.GaussianMove(np.ones((2, 2))), rng=0)
    sampler.run_mcmc([[0, 0]], 50, skip_initial_state_check=True)
    assert_allclose(*sampler.get_chain(flat=True).T, atol=1e-6)
    assert sampler.get_chain().std() > 0.3


def test_moves_pickle_under_public_names():
    mixture = [moves.GaussianMove(1.0), moves.WalkMove(), moves.MHMove(np.add)]
    stored = pickle.dumps(mixture)
    assert b"_emcee" not in stored and pickle.loads(stored)[1] == moves.WalkMove()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: moves.GaussianMove(np.ones((2, 3))), ValueError, "dimensions"),
        (lambda: moves.GaussianMove(np.ones(3)), ValueError, "Dimension mismatch"),
        (lambda: moves.GaussianMove(np.eye(2), "random"), ValueError, "`mode`"),
        (lambda: moves.GaussianMove(1, factor=0.5), ValueError, "`factor`"),
        (lambda: moves.GaussianMove([[1, 2], [2, 1]]), ValueError, "semi-definite"),
        (lambda: moves.MHMove(scaling, 3), ValueError, "Dimension mismatch"),
        (lambda: moves.MHMove(lambda x, random: (x * np.nan, 0)), ValueError, "was NaN"),
        (lambda: moves.WalkMove(7), ValueError, "too few partners"),
        (lambda: moves.WalkMove(1), ValueError, "2 or more"),
        (lambda: moves.KDEMove("wide"), ValueError, "`bw_method`"),
        (lambda: moves.RedBlueMove(), NotImplementedError, "get_proposal"),
        (lambda: moves.StretchMove, TypeError, "objects such as"),
    ],
)
def test_a_bad_move_is_named(make, error, message):
    with pytest.raises(error, match=message):
        run(make())


def test_a_kernel_density_of_walkers_on_a_line_is_refused():
    sampler = mcmc.EnsembleSampler(12, 2, normal, moves=moves.KDEMove())
    with pytest.warns(RuntimeWarning), pytest.raises(np.linalg.LinAlgError, match="subspace"):
        sampler.run_mcmc(START * [1, 0], 1, skip_initial_state_check=True)
