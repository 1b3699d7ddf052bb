"""Numba functions: their draws, their recompilation, and their own threads."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bootmix
from bootmix.mcmc import EnsembleSampler, gibbs, metropolis_hastings
from bootmix.mcmc._numba.generator import RANDOM, Generator
from sampling_harness import LIMIT, assert_mean

CENTRE = 0.0
START = np.random.default_rng(0).normal(size=(8, 1))
PAIR = np.array([1.0, 3.0])


def extreme(rng):
    return (
        rng.beta(0.001, 0.001),
        rng.beta(0.0005, 0.002, 2)[1],
        rng.beta(1e17, 3e17),
        rng.dirichlet(PAIR / 2000)[0],
        rng.gamma(1e17, 2.0),
        rng.gamma(0.01),
        rng.chisquare(1e17),
        float(rng.poisson(1e17)),
        float(rng.binomial(10**17, 3e-17)),
        float(rng.binomial(10**17, 0.3)),
        float(rng.negative_binomial(10**17, 0.5)),
        float(rng.geometric(1e-16)),
        rng.wald(1e12, 1.0),
        rng.vonmises(0.0, 0.5),
        rng.vonmises(0.0, 3.0),
        rng.vonmises(0.0, 1e17),
        float(rng.multinomial(10, np.array([0.1, 0.2, 0.7, 0.0]))[2]),
    )


# At the largest sizes a law is normal, to far less than a test can see.
LAWS = [
    stats.beta(0.001, 0.001),
    stats.beta(0.0005, 0.002),
    stats.norm(0.25, np.sqrt(0.1875 / 4e17)),
    stats.beta(0.0005, 0.0015),
    stats.norm(2e17, 2 * np.sqrt(1e17)),
    stats.gamma(0.01),
    stats.norm(1e17, np.sqrt(2e17)),
    stats.norm(1e17, np.sqrt(1e17)),
    stats.poisson(3),
    stats.norm(3e16, np.sqrt(0.21e17)),
    stats.norm(1e17, np.sqrt(2e17)),
    stats.expon(scale=1e16),
    stats.levy(),
    stats.vonmises(0.5),
    stats.vonmises(3.0),
    stats.norm(0, 1 / np.sqrt(1e17)),
    stats.binom(10, 0.7),
]


@pytest.mark.slow
@pytest.mark.parametrize("path", ["compiled", "python"])
def test_draws_at_extreme_parameters_follow_their_laws(path):
    one = numba.njit(extreme)

    @numba.njit
    def many(rng):
        np.random.seed(0)
        return [one(rng) for _ in range(40_000)]

    compiled = numba.njit(lambda: many(RANDOM))
    draws = np.array(compiled() if path == "compiled" else many(Generator(np.random.PCG64(0))))
    for j, law in enumerate(LAWS):
        points = [1e-200, 0.5, 1 - 1e-9] if j in (0, 1, 3) else law.ppf([0.05, 0.3, 0.6, 0.95])
        shares = law.cdf(points)
        errors = (draws[:, j, None] <= points).mean(axis=0) - shares
        assert (np.abs(errors) < LIMIT * np.sqrt(shares * (1 - shares) / len(draws))).all(), j


def ordinary(rng):
    small = rng.beta(0.04, 0.05) + rng.beta(0.001, 2.0) + rng.beta(2, 3, (1, 2)).sum()
    counts = rng.poisson(3.0) + rng.binomial(10, 0.3) + rng.geometric(0.1)
    return small + counts + rng.gamma(2.0, 3.0) + rng.wald(1.0, 2.0) + rng.normal(0.0, 1.0)


def test_draws_that_numba_gets_right_are_numbas():
    draw = numba.njit(ordinary)

    @numba.njit
    def many(rng):
        np.random.seed(0)
        return [draw(rng) for _ in range(300)]

    assert many(Generator(np.random.PCG64(0))) == many(np.random.default_rng(0))
    assert numba.njit(lambda: many(RANDOM) == many(np.random))()


@numba.njit
def lacking(x, rng, unused):
    """What Numba's Generator has not, or has wrong."""
    if x[0] > 5:
        raise KeyError("too far")
    return np.array(
        [
            rng.dirichlet(PAIR, size=2)[1, 0],
            rng.multinomial(4, PAIR / 4)[0],
            rng.choice(PAIR),
            rng.vonmises(-0.5, 20.0),
            rng.gumbel(0.0, 1.0),
            rng.hypergeometric(3, 9, 4),
            rng.rand() + rng.randn(2)[0] + rng.random_sample(),
            rng.randint(3) + rng.randint(1, 4, 2)[0],
            rng.beta(0.0005, 0.0015),
        ]
    )


@pytest.mark.parametrize("path", ["compiled", "mixed", "argument"])
def test_a_conditional_has_every_draw_on_every_path(path):
    blocks = [(slice(9), lacking)] + [(9, lambda x, rng, unused: rng.random())] * (path == "mixed")
    options = {"args": ((0.0,) if path == "argument" else 0.0,), "n_warmup": 0, "rng": 0}
    draws = gibbs(blocks, np.zeros(8 + len(blocks)), 800, **options).draws[..., :9]
    assert_mean(draws, [0.25, 1, 2, -0.5, np.euler_gamma, 1, 1, 3, 0.25])
    assert_array_equal(
        gibbs(blocks, np.zeros(8 + len(blocks)), 9, **options).draws[..., :9], draws[:, :9]
    )
    with pytest.raises(KeyError, match="too far"):
        gibbs(blocks, [[0] * (8 + len(blocks)), [9] * (8 + len(blocks))], 9, n_chains=2, **options)


def test_the_methods_of_a_generator_mix_with_the_others_and_with_explicit_signatures():
    signature = numba.float64(numba.float64[::1], numba.typeof(np.random.default_rng(0)))
    typed = numba.njit(signature)(lambda x, rng: rng.random())
    both = numba.njit(lambda x, rng: rng.integers(1, 7) + rng.gumbel(0.0, 1.0) + typed(x, rng))
    draws = gibbs([typed, both], [0, 0], 500, n_warmup=0, rng=0).draws
    assert_mean(draws, [0.5, 4 + np.euler_gamma])


def test_recompiled_code_is_what_runs(monkeypatch):
    density = numba.njit(lambda x: -((x[0] - CENTRE) ** 2) / 2)
    conditional = numba.njit(lambda x, rng: rng.normal(CENTRE, 1.0))
    ensemble = EnsembleSampler(8, 1, density, rng=0)
    steps = EnsembleSampler(8, 1, density, rng=0).sample(START, iterations=2)
    for centre in (0.0, 9.0):
        monkeypatch.setitem(globals(), "CENTRE", centre)
        density.recompile()
        conditional.recompile()
        assert_mean(metropolis_hastings(density, 0, 2000, rng=0).draws, centre)
        assert_mean(gibbs([conditional], 0, 500, rng=0).draws, centre)
        for state in (next(steps), ensemble.run_mcmc(None if centre else START, 1)):
            assert_allclose(state.log_prob, -((state.coords[:, 0] - centre) ** 2) / 2)


def test_workers_get_recompiled_code(monkeypatch):
    density = numba.njit(lambda x: -((x[0] - CENTRE) ** 2) / 2)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as pool, bootmix.use_executor(pool):
        for centre in (0.0, 9.0):
            monkeypatch.setitem(globals(), "CENTRE", centre)
            density.recompile()
            assert_mean(metropolis_hastings(density, 0, 2000, rng=0).draws, centre)


def test_parallel_functions_give_the_draws_of_one_thread(run_python):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import numba, numpy as np, bootmix
        from threadpoolctl import threadpool_limits
        from bootmix.mcmc import EnsembleSampler, gibbs, metropolis_hastings

        @numba.njit(parallel=True, nogil=True)
        def squares(centre, y):
            total = 0.0
            for i in numba.prange(len(y)):
                total += (y[i] - centre) ** 2
            return total

        def density(x, y):
            return -squares(x[0], y) / len(y)

        compiled = numba.njit(density)
        conditional = numba.njit(lambda x, rng, y: rng.normal(squares(x[0], y) * 1e-6, 1.0))
        y = np.random.default_rng(0).normal(size=50_000)
        options = {"n_warmup": 10, "args": (y,), "rng": 0}

        def walkers(function, pool):
            sampler = EnsembleSampler(8, 1, function, args=(y,), pool=pool, rng=0)
            return sampler.run_mcmc(y[:8, None], 5).coords

        def everything(pool=None):
            return np.concatenate([
                walkers(density, pool),
                walkers(compiled, pool),
                metropolis_hastings(density, 0, 20, **options).draws,
                metropolis_hastings(compiled, 0, 20, **options).draws,
                gibbs([conditional, None], [0, 0], 20, log_density=compiled, **options).draws,
            ], axis=None)

        with ThreadPoolExecutor(3) as pool:
            with bootmix.use_executor(pool):
                results = [everything(pool)]
            results += [everything(), *pool.map(everything, [None] * 2)]
        with threadpool_limits(1):
            assert (np.array(results) == everything()).all()
    """
    run_python(code, NUMBA_THREADING_LAYER="workqueue", NUMBA_NUM_THREADS="2", OMP_NUM_THREADS="2")


def test_integers_and_weighted_choices_are_those_of_numpy():
    def discrete(x, rng):
        return np.array(
            [
                rng.integers(3),
                rng.integers(3, size=2, endpoint=True)[1],
                rng.integers(2, 9, dtype=np.int32),
                rng.choice(2, p=PAIR / 4),
                rng.choice(PAIR, p=[0.9, 0.1]),
                rng.choice(PAIR, 3, p=PAIR / 4)[2],
            ]
        )

    compiled, plain = (
        gibbs([(range(6), function)], np.zeros(6), 1000, n_warmup=0, rng=0).draws
        for function in (numba.njit(discrete), discrete)
    )
    assert_array_equal(compiled, plain)


@pytest.mark.parametrize("others", [[], [lambda x, rng: 0.0]])
def test_a_missing_draw_names_those_that_exist(others):
    missing = numba.njit(lambda x, rng: rng.multivariate_normal(PAIR, np.eye(2))[0])
    with pytest.raises(TypeError, match=r"draws of NumPy's Generator.*cholesky"):
        gibbs([missing, *others], np.zeros(1 + len(others)), 10)
