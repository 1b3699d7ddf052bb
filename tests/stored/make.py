"""Write a release's fixtures: `cd tests; python -m stored.make stored/<version>`.

Those of earlier releases are never written again.
"""

import pickle
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

import bootmix
from bootmix import ensemble, inference, linear_model, mcmc, mixture, stats

X = np.sin(np.arange(1, 121.0).reshape(40, 3) ** 2)
Y = X[:, 0] + np.cos(np.arange(40.0) ** 3) / 2


def normal(x):
    return -x @ x / 2


def squares(centre, data):
    return -((data - centre) ** 2) / 2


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
        mixture.GaussianMixture(2, random_state=0),
    ]
    classifiers = [
        linear_model.LogisticRegression(),
        linear_model.BayesianLogisticRegression(),
        ensemble.BaggingClassifier(n_estimators=3),
        ensemble.AveragingClassifier([("a", linear_model.LogisticRegression())]),
    ]
    walkers = mcmc.EnsembleSampler(6, 3, np.mean, rng=0)
    return [
        *(model.fit(X, Y) for model in regressors),
        *(model.fit(X, Y > 0) for model in classifiers),
        stats.bootstrap((Y,), np.mean, n_resamples=50, rng=0),
        stats.jackknife((Y,), np.mean),
        linear_model.bootstrap_regression(X, Y, n_resamples=20),
        linear_model.Ridge().fit(X, Y).summary(),
        inference.maximum_likelihood(squares, 0, Y),
        inference.laplace_approximation(normal, 1),
        inference.expectation_maximization(abs, np.sqrt, 0.5, log_likelihood=np.log),
        inference.beta_binomial(3, 9),
        ensemble.bias_variance(ridges[0][1], X, Y, X, Y, n_resamples=3),
        mcmc.metropolis_hastings(normal, 0, 20),
        mcmc.MarkovChain([[0.5, 0.5], [1, 0]]),
        walkers.run_mcmc(X[:6], 4),
        walkers,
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
