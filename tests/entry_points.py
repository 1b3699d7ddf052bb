"""A call of every public name that takes arrays, as (function, its arrays). Each gives numbers.

The arrays hold only 0 and 1, so that every type can hold them exactly.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

from bootmix import ensemble, inference, linear_model, mcmc, mixture, plot, stats
from bootmix._core.muting import muted

RNG = np.random.default_rng(0)
X = RNG.integers(2, size=(60, 3)) * 1.0
Y = (X[:, 0] + RNG.normal(size=60) > 0.5) * 1.0
Z, W = X[:, 0].copy(), (np.arange(60) % 7 > 0) * 1.0
FEW = {"n_resamples": 50, "rng": 0}
SHORT = {"n_draws": 10, "n_warmup": 10, "rng": 0}


def resampled(statistic, **options):
    return lambda *data: (
        stats.bootstrap(
            data, statistic, paired=True, method="percentile", **FEW, **options
        ).confidence_interval
    )


def labelled(scheme):
    def call(x, labels):
        with muted("There are too few clusters"):  # labels of 0 and 1 make only two
            return resampled(np.mean, scheme=scheme(labels))(x)

    return call


def permuted(*data):
    options = {"permutation_type": "samples", **FEW}
    return stats.permutation_test(data, lambda a, b: a.mean() / b.std(), **options).pvalue


def fitted(estimator, method="predict", weighted=True):
    def call(X, y, new, *weights):
        options = {"sample_weight": weights[0]} if weighted else {}
        return getattr(clone(estimator).fit(X, y, **options), method)(new)

    return call, (X, Y, X, W)[: 3 + weighted]


def mixed(kind):
    def call(X, new, weights):
        model = kind(n_components=2, reg_covar=0.1, random_state=0).fit(X, sample_weight=weights)
        return np.c_[model.score_samples(new), model.predict_proba(new), model.impute(new)]

    return call, (X, X, W)


def likelihood(data):
    def terms(p, data):
        return np.log(np.where(np.asarray(data) == 1, p, 1 - p))

    return inference.maximum_likelihood(terms, 0.5, data).estimate


def em(start):
    return inference.expectation_maximization(
        lambda theta: np.asarray(theta, float),
        lambda theta: theta / 4,
        start,
        log_likelihood=lambda theta: -np.square(np.asarray(theta, float)).sum(),
        accelerate=True,
    ).log_likelihood_trace


def walkers(start):
    return mcmc.EnsembleSampler(60, 3, lambda x: -x @ x, rng=0).run_mcmc(start, 3).coords


def tempered(means):
    """The parameter is set after freezing, so that bootmix is the first to see a bad one."""
    law = norm()
    law.args = (means,)
    with muted("The chains may not have converged"):
        return mcmc.sequential_monte_carlo(normal, {"x": law}, 30, n_runs=2, rng=0).draws


def drawn(picture, model):
    return lambda *data: picture(model, *data, ax=Figure().subplots()).dataLim.get_points()


def normal(x):
    return -x @ x


LINE = linear_model.BayesianLinearRegression().fit(X[:, :1], Y)
BLOBS = mixture.GaussianMixture(2, reg_covar=0.1, random_state=0).fit(X + RNG.normal(size=X.shape))
RIDGES = [("light", linear_model.Ridge(1)), ("heavy", linear_model.Ridge(30))]
LOGISTICS = [(f"C{C}", linear_model.LogisticRegression(C=C)) for C in (1, 10)]
EVIDENCES = {str(k): value for k, value in enumerate(Z)}
SCHEMES = {"Block": stats.Block(3), "Bayesian": stats.Bayesian()}

ENTRY_POINTS = {
    "bootstrap": (resampled(np.std), (Y,)),
    "bootstrap, quantiles": (resampled(np.median), (X,)),
    "bootstrap, traced": (resampled(lambda a, b: a.mean() / b.std()), (Y, Z)),
    "bootstrap, Python": (resampled(lambda a, b: a[:9].mean() - b.mean()), (Y, Z)),
    **{name: (resampled(np.mean, scheme=scheme), (Y,)) for name, scheme in SCHEMES.items()},
    "Parametric": (resampled(np.mean, scheme=stats.Parametric(lambda r, n: r.random(n))), (Y,)),
    "Stratified": (labelled(stats.Stratified), (Y, Z)),
    "Clustered": (labelled(stats.Clustered), (Y, Z)),
    "Counted": (resampled(np.mean, scheme=stats.Counted(np.arange(len(Y)) % 4 + 1)), (Y,)),
    "jackknife": (lambda x: stats.jackknife((x,), np.var).values, (Y,)),
    "permutation_test": (permuted, (Y, Z)),
    "correlation": (stats.correlation, (Y, Z)),
    "auc": (stats.auc, (Y, Z)),
    "maximum_likelihood": (likelihood, (Y,)),
    "laplace_approximation": (
        lambda x: inference.laplace_approximation(normal, x).log_normalizer,
        (Y[:2],),
    ),
    "model_probabilities": (
        lambda prior: inference.model_probabilities(EVIDENCES, prior=prior)["1"],
        (W,),
    ),
    "expectation_maximization": (em, (Y,)),
    "beta_binomial": (lambda k, n: inference.beta_binomial(k, n).b, (Y * Z, Z)),
    "GaussianMixture": mixed(mixture.GaussianMixture),
    "BayesianGaussianMixture": mixed(mixture.BayesianGaussianMixture),
    **{
        name: fitted(getattr(linear_model, name)())
        for name in ("LinearRegression", "Ridge", "BayesianRidge", "BayesianLinearRegression")
    },
    "PoissonRegressor": (
        lambda X, y, new, weights, offset: (
            linear_model.PoissonRegressor().fit(X, y, weights, offset=offset).predict(new)
        ),
        (X, Y, X, W, Z),
    ),
    "LogisticRegression": fitted(linear_model.LogisticRegression(), "predict_proba"),
    "BayesianLogisticRegression": fitted(
        linear_model.BayesianLogisticRegression(), "predict_proba"
    ),
    "bootstrap_regression": (
        lambda X, y, new: linear_model.bootstrap_regression(X, y, **FEW).band(new),
        (X, Y, X),
    ),
    "metropolis_hastings": (lambda x: mcmc.metropolis_hastings(normal, x, **SHORT).draws, (X[:4],)),
    "nuts": (lambda x: mcmc.nuts(normal, x, **SHORT).draws, (X[:4],)),
    "sequential_monte_carlo": (tempered, (Y[:3],)),
    "gibbs": (lambda x: mcmc.gibbs([None] * 3, x, log_density=normal, **SHORT).draws, (X[:4],)),
    "EnsembleSampler": (walkers, (X,)),
    "sample_mixture": (lambda X: mcmc.sample_mixture(X, 1, **SHORT).draws, (X,)),
    **{
        name: (lambda X, y, name=name: getattr(mcmc, name)(X, y, **SHORT).draws, (X, Y))
        for name in ("sample_linear_regression", "sample_logistic_regression")
    },
    **{name: (getattr(mcmc, name), (X.T.copy(),)) for name in ("ess", "rhat", "mcse")},
    "autocorr": (lambda x: mcmc.autocorr.integrated_time(x, tol=0), (X,)),
    "MarkovChain": (lambda P: mcmc.MarkovChain(P).simulate(9, rng=0), (np.eye(3)[[1, 2, 0]],)),
    "BaggingRegressor": fitted(ensemble.BaggingRegressor(random_state=0)),
    "BaggingClassifier": fitted(ensemble.BaggingClassifier(random_state=0), "predict_proba"),
    "RandomForestRegressor": fitted(ensemble.RandomForestRegressor(10, random_state=0)),
    "RandomForestClassifier": fitted(
        ensemble.RandomForestClassifier(10, random_state=0), "predict_proba"
    ),
    "Bumping": fitted(ensemble.Bumping(DecisionTreeRegressor(max_depth=2), 9, random_state=0)),
    "AveragingRegressor": fitted(ensemble.AveragingRegressor(RIDGES, cv="loo")),
    "AveragingClassifier": fitted(ensemble.AveragingClassifier(LOGISTICS, cv=2), "predict_proba"),
    "LinearBMA": fitted(ensemble.LinearBMA(), weighted=False),
    "bias_variance": (
        lambda *data: (
            ensemble.bias_variance(linear_model.Ridge(), *data, n_resamples=3, rng=0).error
        ),
        (X, Y, X, Y),
    ),
    "regression_band": (drawn(plot.regression_band, LINE), (Z, Y)),
    "posterior_curves": (
        drawn(lambda *a, ax: plot.posterior_curves(*a, rng=0, ax=ax), LINE),
        (Z, Y),
    ),
    "mixture_density": (drawn(plot.mixture_density, BLOBS), (X,)),
    "mixture_ellipses": (drawn(plot.mixture_ellipses, BLOBS), (X,)),
}
