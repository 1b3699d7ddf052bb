"""Users' own log densities, against emcee and against a rewrite in JAX or Numba.

Our times include the recording. Those of JAX and Numba leave out their compilation.
"""

import math
from functools import partial

import emcee
import numba
import numpy as np
from harness import Case, Peer, size, with_peers
from scipy import integrate, linalg, stats

from bootmix import mcmc

TRUTH = np.array([-0.96, 4.3, -0.63])  # a slope, an intercept, and the log of a relative scatter


def log_prior(theta):
    slope, intercept, log_scatter = theta
    if -5 < slope < 0.5 and 0 < intercept < 10 and -10 < log_scatter < 1:
        return 0.0
    return -np.inf


def line(theta, x, y, error):
    prior = log_prior(theta)
    if not np.isfinite(prior):
        return -np.inf
    model = theta[0] * x + theta[1]
    variance = error**2 + model**2 * np.exp(2 * theta[2])
    return prior - 0.5 * np.sum((y - model) ** 2 / variance + np.log(variance))


def line_by_scipy(theta, x, y, error):
    prior = log_prior(theta)
    if not np.isfinite(prior):
        return -np.inf
    model = theta[0] * x + theta[1]
    sd = np.sqrt(error**2 + model**2 * np.exp(2 * theta[2]))
    return prior + stats.norm.logpdf(y, model, sd).sum()


def line_that_counts(theta, x, y, error, calls):
    calls[0] += 1
    return line(theta, x, y, error)


@numba.njit(fastmath={"contract", "reassoc"})
def line_in_numba(theta, x, y, error):
    slope, intercept, log_scatter = theta
    if not (-5 < slope < 0.5 and 0 < intercept < 10 and -10 < log_scatter < 1):
        return -np.inf
    total, scatter = 0.0, np.exp(2 * log_scatter)
    for i in range(len(x)):
        model = slope * x[i] + intercept
        variance = error[i] ** 2 + model * model * scatter
        total += (y[i] - model) ** 2 / variance + np.log(variance)
    return -0.5 * total


@numba.njit(parallel=True)
def lines_in_numba(thetas, x, y, error):
    values = np.empty(len(thetas))
    for walker in numba.prange(len(thetas)):
        values[walker] = line_in_numba(thetas[walker], x, y, error)
    return values


def lines_in_jax(*data):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def one(theta, x, y, error):
        inside = jnp.all((jnp.array([-5, 0, -10]) < theta) & (theta < jnp.array([0.5, 10, 1])))
        model = theta[0] * x + theta[1]
        variance = error**2 + model**2 * jnp.exp(2 * theta[2])
        total = jnp.sum((y - model) ** 2 / variance + jnp.log(variance))
        return jnp.where(inside, -0.5 * total, -jnp.inf)

    many, held = jax.jit(jax.vmap(one, (0, None, None, None))), list(map(jnp.asarray, data))
    return lambda thetas: np.asarray(many(thetas, *held))


def line_data(n):
    rng = np.random.default_rng(0)
    x, error = rng.uniform(0, 10, size(n)), rng.uniform(0.1, 0.6, size(n))
    model = TRUTH[0] * x + TRUTH[1]
    return x, rng.normal(model, np.hypot(error, model * np.exp(TRUTH[2]))), error


def walk(library, density, centre, steps, **options):
    start = centre + 1e-4 * np.random.default_rng(0).normal(size=(32, len(centre)))
    library.EnsembleSampler(32, len(centre), density, **options).run_mcmc(start, steps)


def line_fit(name, n, target, rewrite_target=None, density=line, steps=2000):
    data = line_data(n)
    args = (*data, [0]) if density is line_that_counts else data
    run = partial(walk, centre=TRUTH, steps=steps)
    peers = [Peer("emcee", partial(run, emcee, density, args=args), target)]
    if rewrite_target and with_peers():
        rewrites = {
            "emcee with JAX": partial(run, emcee, lines_in_jax(*data), vectorize=True),
            "emcee with Numba": partial(run, emcee, line_in_numba, args=data),
            "emcee with Numba on all threads": partial(
                run, emcee, lines_in_numba, args=data, vectorize=True
            ),
        }
        for label, call in rewrites.items():
            call(steps=1)
            peers.append(Peer(label, call, rewrite_target))
    return Case(name, partial(run, mcmc, density, args=args), peers)


def line_by_metropolis(name, n, draws):
    run = partial(mcmc.metropolis_hastings, x0=TRUTH, n_draws=draws, args=line_data(n), rng=0)
    return Case(name, partial(run, line), [Peer("bootmix, Numba", partial(run, line_in_numba), 1)])


def sinusoid(rng):
    t = np.sort(rng.uniform(0, 60, size(300)))
    flux = rng.normal(2 * np.sin(2 * np.pi * t / 7), 0.5)

    def density(theta):
        amplitude, period, log_noise = theta
        if not (0 < amplitude < 10 and 1 < period < 50 and -8 < log_noise < 2):
            return -np.inf
        model = amplitude * np.sin(2 * np.pi * t / period)
        return stats.norm.logpdf(flux, model, np.exp(log_noise)).sum() - np.log(period)

    return density, [2, 7, -0.7]


def epidemic(rng, days=100):
    def infections(contact, recovery):
        susceptible, infected, new = 9990.0, 10.0, np.zeros(days)
        for day in range(days):
            new[day] = susceptible * (1 - math.exp(-contact * infected / 10_000))
            susceptible, infected = susceptible - new[day], (1 - recovery) * infected + new[day]
        return new

    cases = rng.negative_binomial(8, 8 / (8 + infections(0.3, 0.15)))

    def density(theta):
        if np.any(theta <= 0) or np.any(theta > [2, 1, 100]):
            return -np.inf
        mean = infections(theta[0], theta[1])
        return stats.nbinom.logpmf(cases, theta[2], theta[2] / (theta[2] + mean)).sum()

    return density, [0.3, 0.15, 8]


def supernovae(rng):
    redshift, grid = rng.uniform(0.02, 1.4, size(580)), np.linspace(0, 1.5, 300)

    def modulus(matter, w):
        rate = np.sqrt(matter * (1 + grid) ** 3 + (1 - matter) * (1 + grid) ** (3 * (1 + w)))
        distance = integrate.cumulative_trapezoid(1 / rate, grid, initial=0)
        return 5 * np.log10((1 + redshift) * np.interp(redshift, grid, distance))

    observed = rng.normal(modulus(0.3, -1) + 43.2, 0.15)

    def density(theta):
        if not (0 < theta[0] < 1 and -3 < theta[1] < 0):
            return -np.inf
        return -0.5 * np.sum(((observed - modulus(theta[0], theta[1]) - theta[2]) / 0.15) ** 2)

    return density, [0.3, -1, 43.2]


def gaussian_process(rng, n=50):
    t = np.sort(rng.uniform(0, 20, n))
    y = rng.normal(np.sin(t), 0.2)

    def density(theta):
        height, length, noise = np.exp(theta)
        kernel = height * np.exp(-0.5 * ((t[:, None] - t) / length) ** 2) + noise * np.eye(n)
        factor = linalg.cho_factor(kernel)
        fit = y @ linalg.cho_solve(factor, y)
        return -0.5 * (fit + theta @ theta / 4) - np.log(np.diag(factor[0])).sum()

    return density, [0, 0.5, -3]


def model(name, make):
    density, centre = make(np.random.default_rng(0))
    run = partial(walk, density=density, centre=np.array(centre), steps=1000)
    return Case(name, partial(run, mcmc), [Peer("emcee", partial(run, emcee))])


def cases():
    yield "line fit, 50 rows", partial(line_fit, n=50, target=50, rewrite_target=2)
    yield (
        "line fit, 50 rows, by scipy.stats",
        partial(line_fit, n=50, target=150, density=line_by_scipy),
    )
    yield "line fit, 5,000 rows", partial(line_fit, n=5000, target=6, rewrite_target=1.2)
    yield (
        "line fit, 200,000 rows, 50 steps",
        partial(line_fit, n=200_000, target=4, rewrite_target=1.2, steps=50),
    )
    yield (
        "a line fit that counts its calls, and so runs in Python",
        partial(line_fit, n=50, target=1, density=line_that_counts),
    )
    for label, make in {
        "a sinusoid, 300 rows": sinusoid,
        "an epidemic, by a loop over 100 days": epidemic,
        "580 supernovae, by an integral and interpolation": supernovae,
        "a Gaussian process, 50 rows": gaussian_process,
    }.items():
        yield f"{label}, 1,000 steps", partial(model, make=make)
    for n, draws in [(50, 20_000), (5000, 5000)]:
        yield (
            f"Metropolis, line fit, {n:,} rows, 4 x {draws:,} draws",
            partial(line_by_metropolis, n=n, draws=draws),
        )
