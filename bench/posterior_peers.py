"""The models of suite_posteriors.py for nutpie and NumPyro, and for bootmix as users write them.

Each sampler takes 4 chains of 1,000 + 1,000 draws. Run as a script, this times one sampler from a
function to its draws in a new process, leaving out only the imports.
"""

import os
import sys
import time

import numpy as np
from scipy.special import expit
from scipy.stats import bernoulli, halfcauchy, halfnorm, norm

from bootmix import mcmc

THREADS = int(os.environ.get("OMP_NUM_THREADS", "2"))
# Rubin (1981): the effects of coaching in eight schools, and their standard errors.
SCHOOLS = {
    "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "sigma": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
}


def eight_schools(mu, tau, z, y, sigma):
    prior = norm.logpdf(z).sum() + norm.logpdf(mu, 0, 5) + halfcauchy.logpdf(tau, scale=5)
    return prior + norm.logpdf(y, mu + tau * z, sigma).sum()


def varying_intercepts(mu, tau, intercept, coef, X, group, y):
    prior = norm.logpdf(mu, 0, 2) + halfnorm.logpdf(tau) + norm.logpdf(coef, 0, 2).sum()
    prior += norm.logpdf(intercept, mu, tau).sum()
    return prior + bernoulli.logpmf(y, expit(intercept[group] + X @ coef)).sum()


def grouped_data(n_rows, n_groups, n_columns=2):
    rng = np.random.default_rng(0)
    X, group = rng.normal(size=(n_rows, n_columns)), rng.integers(n_groups, size=n_rows)
    logits = rng.normal(0.3, 0.8, n_groups)[group] + X @ rng.normal(0, 0.7, n_columns)
    return {"X": X, "group": group, "y": (rng.random(n_rows) < expit(logits)).astype(int)}


def by_bootmix(data):
    """Like those below, it returns a function from a seed to (chain, draw, parameter)."""
    density, start = eight_schools, {"mu": 0.0, "tau": 1.0, "z": np.zeros(8)}
    if "group" in data:
        density, start = varying_intercepts, {"mu": 0.0, "tau": 1.0}
        start |= {
            "intercept": np.zeros(int(data["group"].max()) + 1),
            "coef": np.zeros(data["X"].shape[1]),
        }
    options = {"bounds": {"tau": (0, None)}, "kwargs": data}
    return lambda seed: mcmc.nuts(density, start, 1000, **options, rng=seed).draws


def joined(blocks):
    return np.concatenate([np.reshape(block, (4, 1000, -1)) for block in blocks], axis=2)


def by_nutpie(data):
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        if "group" in data:
            mu, tau = pm.Normal("mu", 0, 2), pm.HalfNormal("tau", 1)
            intercept = pm.Normal("intercept", mu, tau, shape=int(data["group"].max()) + 1)
            coef = pm.Normal("coef", 0, 2, shape=data["X"].shape[1])
            logits = intercept[data["group"]] + data["X"] @ coef
            pm.Bernoulli("y", logit_p=logits, observed=data["y"])
        else:
            mu, tau, z = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), pm.Normal("z", shape=8)
            pm.Normal("y", mu + tau * z, data["sigma"], observed=data["y"])
    compiled = nutpie.compile_pymc_model(model)
    options = {"draws": 1000, "tune": 1000, "chains": 4, "cores": THREADS, "save_warmup": False}

    def sample(seed):
        found = nutpie.sample(compiled, **options, seed=seed + 1, progress_bar=False).posterior
        return joined(found[one.name].values for one in model.free_RVs)

    return sample


def import_numpyro():
    import numpyro

    numpyro.set_host_device_count(4)
    numpyro.enable_x64()
    return numpyro


def by_numpyro(data):
    import jax

    numpyro = import_numpyro()
    sample, laws = numpyro.sample, numpyro.distributions

    def model():
        if "group" in data:
            mu, tau = sample("mu", laws.Normal(0, 2)), sample("tau", laws.HalfNormal(1))
            intercept = sample(
                "intercept", laws.Normal(mu, tau).expand([int(data["group"].max()) + 1])
            )
            coef = sample("coef", laws.Normal(0, 2).expand([data["X"].shape[1]]))
            logits = intercept[data["group"]] + data["X"] @ coef
            sample("y", laws.Bernoulli(logits=logits), obs=data["y"])
        else:
            mu, tau = sample("mu", laws.Normal(0, 5)), sample("tau", laws.HalfCauchy(5))
            z = sample("z", laws.Normal().expand([8]))
            sample("y", laws.Normal(mu + tau * z, data["sigma"]), obs=data["y"])

    sizes = {"num_warmup": 1000, "num_samples": 1000, "num_chains": 4}
    sampler = numpyro.infer.MCMC(numpyro.infer.NUTS(model), **sizes, progress_bar=False)

    def run(seed):
        sampler.run(jax.random.PRNGKey(seed))
        return joined(map(np.asarray, sampler.get_samples(group_by_chain=True).values()))

    return run


SAMPLERS = {"bootmix": by_bootmix, "nutpie": by_nutpie, "NumPyro": by_numpyro}

if __name__ == "__main__":
    if sys.argv[1] == "NumPyro":
        import_numpyro()
    elif sys.argv[1] == "nutpie":
        import nutpie  # noqa: F401
        import pymc  # noqa: F401
    began = time.perf_counter()
    SAMPLERS[sys.argv[1]](SCHOOLS)(0)
    print(time.perf_counter() - began)
