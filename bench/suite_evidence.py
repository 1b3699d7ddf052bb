"""The evidence of users' own models, against dynesty at an error of 0.1.

Both get the same likelihood, in bare NumPy, which is quicker in Python than `scipy.stats`. Our
times are at the default settings, and include the recording. dynesty has the number of live points
that its own error asks for, and a fixed enlargement of its bounds, which is its quickest setting.
"""

import math
from functools import partial

import numpy as np
from harness import Case, Peer, size, with_peers
from scipy import special, stats

from bootmix import mcmc

ERROR = 0.1
PRIOR_SD = 5.0


def linear(X, y, coef, log_sd):
    residuals = y - X @ coef
    return -0.5 * (residuals @ residuals) * np.exp(-2 * log_sd) - len(y) * (log_sd + 0.9189385332)


def logistic(X, y, coef, intercept):
    odds = intercept + X @ coef
    return y @ odds - np.logaddexp(0, odds).sum()


def nested(log_likelihood, data, scales, n_live, seed=0):
    import dynesty

    sampler = dynesty.NestedSampler(
        lambda x: log_likelihood(*data, x[:4], x[4]),
        lambda u: scales * special.ndtri(u),
        5,
        nlive=n_live,
        bootstrap=0,
        enlarge=1.25,
        rstate=np.random.default_rng(seed),
    )
    sampler.run_nested(print_progress=False)
    return sampler.results


def five_parameters(name, log_likelihood, last):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(size(200), 4))
    mean = X @ [1, -0.5, 0.25, 0]
    y = rng.normal(mean) if log_likelihood is linear else 1.0 * (rng.logistic(mean) > 0)
    scales = np.array([PRIOR_SD] * 4 + [1])
    prior = {"coef": stats.norm(0, scales[:4]), last: stats.norm(0, scales[4])}
    ours = partial(mcmc.sequential_monte_carlo, log_likelihood, prior, args=(X, y), rng=0)
    if (error := ours().log_evidence_error) > ERROR:
        raise AssertionError(f"The error of the log evidence is {error:.2g}.")
    if not with_peers():
        return Case(name, ours)
    theirs = partial(nested, log_likelihood, (X, y), scales)
    n_live = math.ceil(theirs(200).information[-1] / ERROR**2)
    return Case(name, ours, [Peer(f"dynesty, {n_live} live points", partial(theirs, n_live), 50)])


def cases():
    for model, last in (linear, "log_sd"), (logistic, "intercept"):
        name = f"evidence to ±0.1: {model.__name__} regression, 5 parameters, 200 rows"
        yield name, partial(five_parameters, log_likelihood=model, last=last)
