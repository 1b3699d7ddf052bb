"""Every entry point gives the same answer on shifted or rescaled data, or else says why not.

A case takes a change of units, runs on the changed data, and gives its answer in the first units.
The data and the changes are exact in binary, so any difference is the library's own.
"""

import re
import warnings
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.tree import DecisionTreeRegressor

from bootmix import ensemble, inference, linear_model, mcmc, mixture, plot, stats
from entry_points import ENTRY_POINTS


@dataclass(frozen=True)
class Units:
    scale: float = 1
    shift: float = 0

    def __call__(self, values):
        return np.multiply(values, self.scale) + self.shift

    def place(self, values):
        """A location in the first units."""
        return np.subtract(values, self.shift) / self.scale

    def size(self, values):
        """A distance in the first units."""
        return np.divide(values, self.scale)


SAME = Units()
CHANGES = {
    "far": Units(shift=2.0**30),  # like a time in seconds
    "small": Units(2.0**-20),
    "large": Units(2.0**20),
    "tiny": Units(2.0**-565),  # 1e-170, whose square underflows
    "huge": Units(2.0**565),
}

RNG = np.random.default_rng(0)
X = np.round(RNG.normal(size=(120, 2)) * 64) / 64
Y = np.round((X @ [1, -0.5] + RNG.normal(size=120)) * 64) / 64
BLOBS = X + 6 * (np.arange(120) % 2)[:, None]
CHAINS = np.round(RNG.normal(size=(4, 400)).cumsum(axis=1) * 8) / 64
SHORT = {"n_draws": 30, "n_warmup": 100, "rng": 0}


def resampled(statistic, result="place", **options):
    def case(units):
        found = stats.bootstrap((units(Y),), statistic, n_resamples=300, rng=0, **options)
        return getattr(units, result)(found.confidence_interval), units.size(found.standard_error)

    return case


def parametric(units):
    scheme = stats.Parametric(lambda rng, n: units(rng.normal(size=n)))
    return resampled(np.mean, scheme=scheme, method="basic")(units)


def likelihood(units):
    def terms(theta, data):
        return -np.log(theta[1]) - ((data - theta[0]) / theta[1]) ** 2 / 2

    fit = inference.maximum_likelihood(terms, [units(0), units.scale], units(Y))
    ends = np.array(fit.confidence_interval(method="profile"))
    return units.place(ends[:, 0]), units.size(ends[:, 1]), units.size(fit.standard_error)


def bell(units):
    return np.errstate(over="ignore")(lambda x: -np.square(units.place(x)).sum() / 2)


def laplace(units):
    fit = inference.laplace_approximation(bell(units), units(1), bounds=[(units(-0.5), None)])
    return units.place(fit.mode), fit.log_normalizer - np.log(units.scale)


def em(units):
    fit = inference.expectation_maximization(
        lambda centre: np.where(Y > 0.5, centre, units(Y)),
        np.mean,
        units(1),
        log_likelihood=lambda centre: -np.square(Y[Y <= 0.5] - units.place(centre)) / 2,
        accelerate=True,
    )
    return (units.place(fit.estimate),)


def mixed(kind, units):
    model = kind(n_components=2, random_state=0).fit(units(BLOBS))
    densities = model.score_samples(units(BLOBS)) + 2 * np.log(units.scale)
    return units.place(model.means_), model.predict_proba(units(BLOBS)), densities / 10


def regressor(estimator, of="y", std=True):
    """`of` says whose units change. A penalty or a prior is set in the units of X."""

    def case(units):
        x_units, y_units = (units if name == of else SAME for name in "Xy")
        model = clone(estimator).fit(x_units(X), y_units(Y))
        if not std:
            return (y_units.place(model.predict(x_units(X))),)
        mean, error = model.predict(x_units(X), return_std=True)
        return y_units.place(mean), y_units.size(error)

    return case


def classifier(estimator):
    return lambda units: (clone(estimator).fit(units(X), Y > 0).predict_proba(units(X)),)


def regression_bootstrap(of, units):
    x_units, y_units = (units if name == of else SAME for name in "Xy")
    result = linear_model.bootstrap_regression(x_units(X), y_units(Y), n_resamples=99, rng=0)
    band = result.band(x_units(X[:9]), simultaneous=True)
    return y_units.place(band), y_units.size(result.standard_error) * x_units.scale


def linear_posterior(of, units):
    x_units, y_units = (units if name == of else SAME for name in "Xy")
    trace = mcmc.sample_linear_regression(x_units(X), y_units(Y), 2000, rng=0)
    slopes = y_units.size(trace["coef"]) * x_units.scale
    return slopes.mean(axis=(0, 1)) / 100, slopes.std(axis=(0, 1)) / 100  # to Monte Carlo error


def walkers(units):
    sampler = mcmc.EnsembleSampler(8, 2, bell(units), rng=0)
    return (units.place(sampler.run_mcmc(units(X[:8]), 10).coords),)


def adapted(sample):
    """A sampler tunes itself to the units, so its draws agree only in distribution."""

    def case(units):
        draws = units.place(sample(bell(units), units(0)).draws)
        return draws.mean() / 100, draws.std() / 100

    return case


def tempered(units):
    """The likelihood has no units, so neither has the evidence."""
    prior = {"x": norm(units([0]), 4 * units.scale)}
    trace = mcmc.sequential_monte_carlo(bell(units), prior, rng=0)
    draws = units.place(trace.draws)
    return np.array([trace.log_evidence, draws.mean(), draws.std()]) / 100


def error_split(units):
    line = linear_model.LinearRegression()
    result = ensemble.bias_variance(line, X, units(Y), X, units(Y), n_resamples=5, rng=0)
    return units.place(result.mean_prediction), units.size(np.sqrt(result.variance))


def drawn(picture, estimator, data, **options):
    def case(units):
        moved = [units(values) for values in data]
        ax = picture(clone(estimator).fit(*moved), *moved, ax=Figure().subplots(), **options)
        return (units.place(ax.dataLim.intervalx),)

    return case


LINE, LOGIT = linear_model.LinearRegression(), linear_model.LogisticRegression(C=np.inf)
REGRESSORS = {
    "LinearRegression": LINE,
    "BayesianRidge": linear_model.BayesianRidge(),
    "BayesianLinearRegression": linear_model.BayesianLinearRegression(),
    "BaggingRegressor": ensemble.BaggingRegressor(
        DecisionTreeRegressor(max_depth=2), 200, random_state=0
    ),
    "RandomForestRegressor": ensemble.RandomForestRegressor(200, max_depth=2, random_state=0),
    "AveragingRegressor": ensemble.AveragingRegressor([("line", LINE), ("mean", DummyRegressor())]),
    "LinearBMA": ensemble.LinearBMA(),
}
STUMP = ensemble.Bumping(DecisionTreeRegressor(max_depth=2), 9, random_state=0)
TWO = mixture.GaussianMixture(2, random_state=0)
CASES = {
    "bootstrap": resampled(np.mean),
    "bootstrap, spread": resampled(np.std, "size"),
    "bootstrap, quantiles": resampled(partial(np.quantile, q=0.3), method="percentile"),
    "bootstrap, traced": resampled(lambda x: x.mean() + x.std()),
    "bootstrap, Python": resampled(lambda x: np.sort(x)[9:].mean()),
    "Block": resampled(np.mean, scheme=stats.Block()),
    "Bayesian": resampled(np.mean, scheme=stats.Bayesian(), method="basic"),
    "Parametric": parametric,
    "Stratified": resampled(np.mean, scheme=stats.Stratified(np.sqrt(np.arange(120)).round())),
    "Clustered": resampled(np.mean, scheme=stats.Clustered(np.arange(120) % 40)),
    "Counted": resampled(np.mean, scheme=stats.Counted(np.arange(120) % 4)),
    "jackknife": lambda u: (u.size(stats.jackknife((u(Y),), np.mean).standard_error),),
    "permutation_test": lambda u: (
        stats.permutation_test(
            (u(Y[:9]), u(Y[9:20])), lambda a, b: a.mean() - b.mean(), rng=0
        ).pvalue,
    ),
    "correlation": lambda u: (stats.correlation(u(X[:, 0]), u(Y)),),
    "auc": lambda u: (stats.auc(Y > 0, u(X[:, 0])),),
    "maximum_likelihood": likelihood,
    "laplace_approximation": laplace,
    "expectation_maximization": em,
    "GaussianMixture": partial(mixed, mixture.GaussianMixture),
    "BayesianGaussianMixture": partial(mixed, mixture.BayesianGaussianMixture),
    **{f"{name}, {of}": regressor(model, of) for name, model in REGRESSORS.items() for of in "Xy"},
    "Ridge, y": regressor(linear_model.Ridge()),
    "Ridge, X": regressor(linear_model.Ridge(0), "X"),
    **{f"Bumping, {of}": regressor(STUMP, of, std=False) for of in "Xy"},
    "PoissonRegressor": lambda u: (
        linear_model.PoissonRegressor(alpha=0).fit(u(X), Y > 0).predict(u(X)),
    ),
    "LogisticRegression": classifier(LOGIT),
    "BayesianLogisticRegression": classifier(linear_model.BayesianLogisticRegression()),
    "BaggingClassifier": classifier(ensemble.BaggingClassifier(random_state=0)),
    "RandomForestClassifier": classifier(ensemble.RandomForestClassifier(10, random_state=0)),
    "AveragingClassifier": classifier(ensemble.AveragingClassifier([("only", LOGIT)])),
    **{f"bootstrap_regression, {of}": partial(regression_bootstrap, of) for of in "Xy"},
    "bias_variance": error_split,
    "metropolis_hastings": adapted(partial(mcmc.metropolis_hastings, n_draws=4000, rng=0)),
    "nuts": adapted(partial(mcmc.nuts, n_draws=4000, rng=0)),
    "sequential_monte_carlo": lambda u: (tempered(u),),
    "gibbs": adapted(lambda f, x0: mcmc.gibbs([None], x0, 4000, log_density=f, rng=0)),
    "EnsembleSampler": walkers,
    **{f"sample_linear_regression, {of}": partial(linear_posterior, of) for of in "Xy"},
    "sample_logistic_regression": lambda u: (
        mcmc.sample_logistic_regression(u(X), Y > 0, **SHORT)["coef"] * u.scale,
    ),
    "sample_mixture": lambda u: (u.place(mcmc.sample_mixture(u(BLOBS), 2, **SHORT)["means"]),),
    "ess": lambda u: [mcmc.ess(u(CHAINS), method) for method in ("bulk", "tail", "mean")],
    "rhat": lambda u: (mcmc.rhat(u(CHAINS)),),
    "mcse": lambda u: [
        u.size(mcmc.mcse(u(CHAINS), m)) for m in ("ess", "batch_means", "ar1", "iid")
    ],
    "autocorr": lambda u: (mcmc.autocorr.integrated_time(u(CHAINS.T), tol=0),),
    "regression_band": drawn(plot.regression_band, LINE, (X[:, :1], Y)),
    "posterior_curves": drawn(
        plot.posterior_curves, linear_model.BayesianLinearRegression(), (X[:, :1], Y), rng=0
    ),
    "mixture_density": drawn(plot.mixture_density, TWO, (BLOBS,)),
    "mixture_ellipses": drawn(plot.mixture_ellipses, TWO, (BLOBS,)),
}

# (cases, changes): these cannot give the same answer, and must say so in a warning or an error.
SQUARES = "tiny|huge"
EXCUSED = [
    ("bootstrap, (spread|traced)", SQUARES),  # in NumPy's own `std`
    # These have variances or precisions among their results.
    ("maximum_likelihood|laplace_approximation|LinearBMA.*|bias_variance", SQUARES),
    ("Bayesian(Ridge|LinearRegression|LogisticRegression).*|posterior_curves", SQUARES),
    ("(AveragingRegressor|Bumping|sample_linear_regression), y|sample_mixture", SQUARES),
    (".*GaussianMixture|mixture_.*", f"small|{SQUARES}"),  # `reg_covar` is in the units of X
    ("(BaggingRegressor|Bumping), X|BaggingClassifier", f"far|{SQUARES}"),  # trees read float32
    ("RandomForest(Regressor, X|Classifier)", f"far|{SQUARES}"),
    ("gibbs", SQUARES),  # its warm-up is too short to find such a scale
]
REASONS = "scale|too large for|not have converged"


def answer(name, units):
    return np.concatenate(CASES[name](units), axis=None)


@cache
def first_answer(name):
    return answer(name, SAME)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", CASES)
def test_the_same_answer_or_the_reason(name, change):
    if not any(re.fullmatch(a, name) and re.fullmatch(b, change) for a, b in EXCUSED):
        assert_allclose(
            answer(name, CHANGES[change]), first_answer(name), 1e-3, 1e-3, equal_nan=False
        )
        return
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            answer(name, CHANGES[change])
            messages = [str(one.message) for one in caught]
        except ValueError as error:
            messages = [str(error)]
    assert any(re.search(REASONS, message, re.IGNORECASE) for message in messages), messages


def test_every_entry_point_with_units_has_a_case():
    have, need = ({name.split(",")[0] for name in names} for names in (CASES, ENTRY_POINTS))
    # These take counts and probabilities.
    assert need - have == {"beta_binomial", "MarkovChain", "model_probabilities"}
