"""One small call of each thing that an executor or a checkpoint can take, giving its numbers."""

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from bootmix import mcmc
from bootmix.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    Bumping,
    LinearBMA,
    RandomForestClassifier,
    RandomForestRegressor,
)
from bootmix.linear_model import bootstrap_regression
from bootmix.mixture import BayesianGaussianMixture, GaussianMixture
from bootmix.stats import Block, Clustered, Parametric, bootstrap

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 18)) + 4 * (np.arange(300) % 2)[:, None]
Y = X[:, 0] - X[:, 1] + RNG.normal(size=300)
LONG = RNG.lognormal(size=5000)


def resampling(data, statistic, **options):
    def run(size=300, **more):
        result = bootstrap(data, statistic, n_resamples=size, **options, **more)
        return [result.bootstrap_distribution, result.confidence_interval]

    return run


def sampling(function, *args, **options):
    def run(size=40, **more):
        trace = function(*args, size, **{"n_chains": 3, "n_warmup": 100, **options, **more})
        others = [] if trace.sample_stats is None else [trace.log_density, trace.divergences]
        return [trace.draws, trace.acceptance_rate, *others]

    return run


def with_numba(sampler):
    def run(size=40, **more):
        from numba_models import first, log_density

        if sampler == "gibbs":
            call = sampling(mcmc.gibbs, [first, None], [0, 0], log_density=log_density, args=(0.5,))
        else:
            call = sampling(mcmc.metropolis_hastings, log_density, [0, 0], args=(0.5,))
        return call(size, **more)

    return run


def fitting(estimator, data, target, *attributes):
    def run(rng):
        model = make_pipeline(StandardScaler(), clone(estimator).set_params(random_state=rng))
        model.fit(data, target)
        return [model.predict(data), *(getattr(model[-1], name) for name in attributes)]

    return run


def metropolis(density=lambda x: -x @ x / 2, **options):
    return sampling(mcmc.metropolis_hastings, density, [0, 1], **options)


def bounded(sampler, **options):
    def density(scale, shares):
        return np.log(shares).sum() - scale * (1 + shares[0, 0]) + 2 * np.log(scale)

    start = {"scale": 1, "shares": np.full((2, 3), 1 / 3)}
    return sampling(
        sampler, density, start, bounds={"scale": (0, None), "shares": "simplex"}, **options
    )


def tempering(**options):
    def log_likelihood(scale, shares):
        return 9 * np.log(shares[..., 0] * scale) - 5 * scale

    def run(size=40, **more):
        prior = {"scale": stats.expon(), "shares": stats.dirichlet([1, 2, 3])}
        trace = mcmc.sequential_monte_carlo(
            log_likelihood, prior, 150, n_runs=2 + size // 45, **options, **more
        )
        return [trace.draws, trace.log_density, trace.log_evidence, trace.log_evidence_error]

    return run


RESUMABLE = {
    "mean": resampling((LONG,), np.mean),
    "medians": resampling((X[:50, :3].astype(np.float32),), np.median),
    "traced": resampling((LONG, Y), lambda a, b: a.mean() - np.median(b)),
    "python": resampling(
        (Y[:40], Y[40:70]), lambda a, b: np.array([a.max() - b.mean(), a[0]]), method="basic"
    ),
    "jackknife": resampling((Y[:60],), lambda x: np.abs(x - x.mean()).mean()),
    "clusters": resampling((Y,), lambda x: x[x > 0].mean(), scheme=Clustered(np.arange(300) % 31)),
    "blocks": resampling((LONG,), np.std, scheme=Block(9, "stationary")),
    "parametric": resampling((Y,), np.mean, scheme=Parametric(stats.t(5)), method="basic"),
    "adaptive": metropolis(thin=3),
    "in python": metropolis(engine="python"),
    "branching": metropolis(
        lambda x: -np.inf if x[1] < 0 else x[0] - x[1] if x[0] < 0 else -x.sum()
    ),
    "vectorized": metropolis(lambda x: -np.square(x).sum(axis=1), vectorized=True),
    "independence": metropolis(proposal=stats.t(4), n_warmup=500),
    "asymmetric": metropolis(
        proposal=(
            lambda x, rng: x / 2 + rng.normal(size=2) + 0 * rng.integers(9),
            lambda to, x: -np.square(to - x / 2) / 2,
        )
    ),
    "bounded": bounded(mcmc.metropolis_hastings),
    "nuts": bounded(mcmc.nuts, thin=2),
    "dense nuts": bounded(mcmc.nuts, mass_matrix="dense"),
    "nuts in python": sampling(
        mcmc.nuts, lambda x: -x @ x / 2, [0, 1], gradient=np.negative, engine="python"
    ),
    "tempering": tempering(),
    "tempering in python": tempering(engine="python", vectorized=True),
    "numba metropolis": with_numba("metropolis"),
    "gibbs": sampling(
        mcmc.gibbs,
        [lambda x, rng: rng.normal(x[1] / 2), None],
        [0, 0],
        log_density=lambda x: (x[0] * x[1] - x @ x) / 2,
        scan="random",
    ),
    "numba gibbs": with_numba("gibbs"),
    "mixture gibbs": sampling(mcmc.sample_mixture, X[:, :2], 2, thin=2),
    "linear gibbs": sampling(mcmc.sample_linear_regression, X[:, :3], Y),
    "logistic": sampling(mcmc.sample_logistic_regression, X[:, :3], Y > 0),
    "polya-gamma": sampling(mcmc.sample_logistic_regression, X[:, :3], Y > 0, method="gibbs"),
}
MIXTURES = {
    f"restarts from {start}": fitting(
        GaussianMixture(3, n_init=5, init_params=start, tol=0.01), X[:, :2], None, "means_"
    )
    for start in ("kmeans", "k-means++", "random", "random_from_data")
}
WORKLOADS = {
    **RESUMABLE,
    **MIXTURES,
    "variational restarts": fitting(
        BayesianGaussianMixture(n_components=3, n_init=5, tol=1), X[:, :2], None, "means_"
    ),
    "regression": lambda rng: [
        bootstrap_regression(X, Y, n_resamples=99, rng=rng).coef_distribution
    ],
    "bagging": fitting(BaggingRegressor(n_estimators=7, max_features=0.7), X, Y),
    "bagged classes": fitting(BaggingClassifier(), X, Y > 0, "estimators_samples_"),
    "forest": fitting(RandomForestRegressor(7, max_features=5), X, Y, "feature_importances_"),
    "balanced forest": fitting(
        RandomForestClassifier(7, class_weight="balanced_subsample"),
        X,
        Y > 1,
        "estimators_samples_",
    ),
    "pruned forest": fitting(RandomForestRegressor(5, ccp_alpha=0.01), X, Y),
    "bagged neighbours": fitting(BaggingRegressor(KNeighborsRegressor()), X, Y),
    "bumped trees": fitting(Bumping(DecisionTreeRegressor(max_depth=2), 30), X, Y, "scores_"),
    "bumped neighbours": fitting(Bumping(KNeighborsRegressor(40), 9), X[:, :2], Y, "scores_"),
    "bumped mixtures": fitting(Bumping(GaussianMixture(3, tol=0.01), 9), X[:, :2], None, "scores_"),
    "enumeration": fitting(LinearBMA(), np.c_[X, X[::-1, :2]], Y, "top_probabilities_"),
    "subset chains": fitting(LinearBMA(method="gibbs", n_draws=500), X, Y, "coef_sd_"),
}


def assert_same(ours, expected):
    for one, other in zip(ours, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)
