"""Write a release's fixtures: `cd tests; python -m stored.make stored/<version>`.

Those of earlier releases are never written again. So a run's arguments must not change, and the
functions that pickles name must stay in this module.
"""

import pickle
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy.stats import norm

import bootmix
from bootmix import ensemble, inference, linear_model, mcmc, mixture, stats
from bootmix.mcmc import moves

X = np.sin(np.arange(1, 121.0).reshape(40, 3) ** 2)
Y = X[:, 0] + np.cos(np.arange(40.0) ** 3) / 2
GROUPS, COUNTS, FEW = np.arange(40) % 8, np.arange(40) % 3, {"n_resamples": 50, "rng": 0}
WITH_GAPS = np.where(np.arange(120).reshape(40, 3) % 11, X, np.nan)


def normal(x):
    return -x @ x / 2


def squares(centre, data):
    return -((data - centre) ** 2) / 2


def named(centre, scale):
    return norm.logpdf(Y, centre, scale).sum()


def resampled(statistic, **settings):
    return lambda n, **o: (
        stats.bootstrap((Y,), statistic, n_resamples=n, **settings, **o).bootstrap_distribution
    )


def walked(n, **options):
    sampler = mcmc.EnsembleSampler(6, 3, normal, **options)
    sampler.run_mcmc(X[:6], n)
    return sampler.get_chain()


START, BOUNDS = {"centre": 0.0, "scale": 1.0}, {"scale": (0, None)}
PRIOR = {"centre": norm(), "scale": norm(3, 0.3)}

# What a checkpoint holds, as a function of the run's length and options.
RUNS = {
    "bootstrap": lambda n, **o: (
        stats.bootstrap(
            (Y,), lambda y: np.ptp(y[:9]) + y.mean(), n_resamples=n, **o
        ).bootstrap_distribution
    ),
    "metropolis_hastings": lambda n, **o: (
        mcmc.metropolis_hastings(normal, [0, 0], n, n_warmup=20, **o).draws
    ),
    "gibbs": lambda n, **o: (
        mcmc.gibbs([lambda x, rng: x[0] / 2 + rng.random()], 0, n, n_warmup=5, **o).draws
    ),
    "sample_mixture": lambda n, **o: (
        mcmc.sample_mixture(Y + 9 * (X[:, 1] > 0), 2, n, n_warmup=5, **o).draws
    ),
    "sample_linear_regression": lambda n, **o: (
        mcmc.sample_linear_regression(X[:, :1], Y, n, n_warmup=5, **o).draws
    ),
    "sample_logistic_regression": lambda n, **o: (
        mcmc.sample_logistic_regression(X, Y > 0, n, n_warmup=5, **o).draws
    ),
    "polya_gamma": lambda n, **o: (
        mcmc.sample_logistic_regression(X, Y > 0, n, n_warmup=5, method="gibbs", **o).draws
    ),
    "bootstrap_mean": resampled(np.mean),
    "bootstrap_counts": resampled(lambda y: y[y > np.median(y)].mean()),
    "bootstrap_python": resampled(np.std, engine="python"),
    "bootstrap_survey": resampled(np.mean, scheme=stats.Clustered(GROUPS, strata=GROUPS // 4)),
    "bootstrap_counted": resampled(np.mean, scheme=stats.Counted(COUNTS)),
    "named_parameters": lambda n, **o: (
        mcmc.metropolis_hastings(named, START, n, n_warmup=20, bounds=BOUNDS, **o).draws
    ),
    "nuts": lambda n, **o: mcmc.nuts(normal, [0, 0], n, n_warmup=10, **o).draws,
    "sequential_monte_carlo": lambda n, **o: (
        mcmc.sequential_monte_carlo(named, PRIOR, 50, n_runs=n // 10, **o).draws
    ),
    "EnsembleSampler": walked,
}


def everything(folder):
    ridges = [("a", linear_model.Ridge(1)), ("b", linear_model.Ridge(9))]
    regressors = [
        *(
            getattr(linear_model, name)()
            for name in ("BayesianLinearRegression", "BayesianRidge", "LinearRegression", "Ridge")
        ),
        ensemble.BaggingRegressor(n_estimators=3),
        ensemble.BaggingRegressor(linear_model.Ridge(), 3),
        ensemble.Bumping(linear_model.Ridge(), 3),
        ensemble.AveragingRegressor(ridges),
        ensemble.LinearBMA(),
        ensemble.RandomForestRegressor(30, max_depth=3, oob_score=True, random_state=0),
        mixture.GaussianMixture(2, random_state=0),
        mixture.BayesianGaussianMixture(n_components=2, random_state=0),
    ]
    classifiers = [
        linear_model.LogisticRegression(),
        linear_model.BayesianLogisticRegression(),
        ensemble.BaggingClassifier(n_estimators=3),
        ensemble.RandomForestClassifier(3, max_leaf_nodes=5, random_state=0),
        ensemble.AveragingClassifier([("a", linear_model.LogisticRegression())]),
    ]
    walkers = mcmc.EnsembleSampler(6, 3, np.mean, rng=0)
    return [
        *(model.fit(X, Y) for model in regressors),
        *(model.fit(X, Y > 0) for model in classifiers),
        stats.bootstrap((Y,), np.mean, n_resamples=50, rng=0),
        stats.bootstrap((Y,), np.mean, method="studentized", **FEW),
        stats.bootstrap((Y,), lambda y: {"mean": y.mean(), "sd": y.std()}, by=COUNTS, **FEW),
        stats.permutation_test((Y[:20], Y[20:]), lambda a, b: a.mean() - b.mean(), **FEW),
        stats.jackknife((Y,), np.mean),
        *(stats.Block(3), stats.Bayesian(), stats.Stratified(GROUPS), stats.Counted(COUNTS)),
        stats.Clustered(GROUPS, strata=GROUPS // 4),
        stats.Parametric(np.random.Generator.random),
        ensemble.RandomForestRegressor(3, random_state=0).fit(WITH_GAPS, Y),
        mixture.GaussianMixture(2, covariance_type="diag", random_state=0).fit(np.float32(X)),
        linear_model.Ridge().fit(X[:2], Y[:2]),
        linear_model.PoissonRegressor(alpha=0).fit(X, COUNTS),
        linear_model.LogisticRegression().fit(X, COUNTS),
        linear_model.LinearRegression().fit(X, Y).robust_summary(X, Y, groups=GROUPS),
        linear_model.bootstrap_regression(X, Y, method="wild", groups=GROUPS, **FEW),
        linear_model.bootstrap_regression(X, COUNTS, family="poisson", **FEW),
        linear_model.bootstrap_regression(X, Y, n_resamples=20),
        linear_model.Ridge().fit(X, Y).summary(),
        inference.maximum_likelihood(squares, 0, Y),
        inference.laplace_approximation(normal, 1),
        inference.laplace_approximation(named, START, bounds=BOUNDS),
        inference.expectation_maximization(abs, np.sqrt, 0.5, log_likelihood=np.log),
        inference.beta_binomial(3, 9),
        ensemble.bias_variance(ridges[0][1], X, Y, X, Y, n_resamples=3),
        mcmc.metropolis_hastings(normal, 0, 20),
        mcmc.nuts(named, START, 20, n_warmup=20, bounds=BOUNDS, rng=0),
        mcmc.sequential_monte_carlo(named, PRIOR, 50, rng=0),
        mcmc.MarkovChain([[0.5, 0.5], [1, 0]]),
        walkers.run_mcmc(X[:6], 4),
        walkers,
        *(moves.DEMove(), moves.DESnookerMove(), moves.GaussianMove(1.0), moves.KDEMove()),
        moves.WalkMove(),
        bootmix.read_checkpoint(folder / "gibbs.checkpoint"),
    ]


def answers(thing):
    """Its public numbers, and what its methods give."""
    found = {name: getattr(thing, name) for name in vars(thing) if name[0] != "_"}
    for name in ("predict", "predict_proba", "score_samples", "band"):
        if hasattr(thing, name):
            found[name] = getattr(thing, name)(X)
    if isinstance(
        thing, linear_model.Ridge | linear_model.BayesianLinearRegression | ensemble.LinearBMA
    ):
        found["std"] = thing.predict(X, return_std=True)[1]
    if isinstance(thing, ensemble.BaggingRegressor):
        found["member"] = thing.estimators_[0].predict(X)
    if isinstance(thing, inference.LikelihoodResult):
        found["profile"] = thing.confidence_interval(method="profile")
    if getattr(thing, "oob_score", False):
        found["interval"] = np.array(thing.predict_interval(X))
    if isinstance(thing, linear_model.RegressionBootstrapResult):
        found["interval"] = np.array(thing.confidence_interval())
    if callable(getattr(thing, "pvalue", None)):
        with suppress(ValueError):  # a result of 0.1.0 does not say how its interval was made
            found["pvalue"] = thing.pvalue()
    if hasattr(thing, "get_chain"):
        found["next"] = thing.run_mcmc(None, 1).coords
    numbers = (np.ndarray, np.number, float, int)
    return {
        name: np.array(value, float)
        for name, value in found.items()
        if isinstance(value, numbers) or name in ("confidence_interval", "band", "profile")
    }


def main(folder):
    folder.mkdir()
    expected = {name: run(40, rng=0) for name, run in RUNS.items()}
    for name, run in RUNS.items():
        run(20, rng=0, checkpoint=folder / f"{name}.checkpoint")
    things = everything(folder)
    (folder / "objects.pickle").write_bytes(pickle.dumps(things, protocol=5))
    for number, thing in enumerate(things):
        expected |= {f"{number}.{name}": value for name, value in answers(thing).items()}
    np.savez_compressed(folder / "expected.npz", **expected)


if __name__ == "__main__":
    import_module("stored.make").main(Path(sys.argv[1]))  # so that pickles name this module
