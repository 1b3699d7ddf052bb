"""Every method in bootmix, on real or classic data. It saves its figures in the folder given."""

import sys
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from matplotlib import pyplot
from scipy import stats as scipy_stats
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import bootmix
from bootmix import ensemble, inference, linear_model, mcmc, mixture, plot, stats

folder = Path(sys.argv[1] if sys.argv[1:] else "figures")
folder.mkdir(parents=True, exist_ok=True)
cancer, diabetes, iris = load_breast_cancer(), load_diabetes(scaled=False), load_iris()
radius, texture, _, area = cancer.data[:, :4].T
malignant = cancer.target == 0
patients, progress, bmi = diabetes.data, diabetes.target, diabetes.data[:, 2:3]


def heading(text):
    print(f"\n== {text} ==\n")


def save(name, ax, **labels):
    ax.set(**labels)
    ax.figure.savefig(folder / f"{name}.png", dpi=110)
    pyplot.close(ax.figure)


def f1_of_rule(malignant, area):
    """How well does it work to call the largest 40% of the tumours malignant?"""
    return f1_score(malignant, area > np.quantile(area, 0.6))


heading("Your own function, with one import changed: a 95% interval for an F1 score")
times = {}
for library, module in {"SciPy": scipy_stats, "bootmix": stats}.items():
    run = partial(module.bootstrap, statistic=f1_of_rule, paired=True, n_resamples=999, rng=0)
    run((malignant[:60], area[:60]), n_resamples=20, method="percentile")  # loads its modules
    began = perf_counter()
    low, high = run((malignant, area)).confidence_interval
    times[library] = perf_counter() - began
    print(f"{library:8} ({low:.3f}, {high:.3f}) in {1e3 * times[library]:,.0f} ms")
print(f"bootmix is {times['SciPy'] / times['bootmix']:.0f} times as fast.\n")
bootmix.show_config()

heading(f"The bootstrap and the jackknife, on {len(area)} tumours")
print("How well does texture alone detect malignancy? Its AUC, resampling within each class:")
scheme = stats.Stratified(malignant)
result = stats.bootstrap((malignant, texture), stats.auc, paired=True, scheme=scheme, rng=0)
print(result)
save("bootstrap", plot.bootstrap_distribution(result), xlabel="AUC of texture")
print("\nThe correlation of radius and texture:")
print(stats.jackknife((radius, texture), stats.correlation, paired=True))

heading("Likelihood: a gamma model of the areas, and the share that are malignant")
gamma = scipy_stats.gamma.logpdf
print(inference.maximum_likelihood(lambda t, x: gamma(x, t[0], scale=t[1]), [4, 150], area))
k, n = malignant.sum(), len(malignant)
print(inference.beta_binomial(k, n))
print(inference.laplace_approximation(lambda p: k * np.log(p) + (n - k) * np.log1p(-p), 0.5))

heading("EM: the genetic linkage of Dempster, Laird and Rubin, and Fisher's irises")
linkage = inference.expectation_maximization(
    lambda p: 125 * p / (2 + p),
    lambda hidden: (hidden + 34) / (hidden + 72),
    0.5,
    log_likelihood=lambda p: 125 * np.log(2 + p) + 38 * np.log(1 - p) + 34 * np.log(p),
)
print(f"linkage {linkage.estimate:.4f} after {linkage.n_iter} iterations")
fits = {k: mixture.GaussianMixture(k, n_init=5, random_state=0).fit(iris.data) for k in range(1, 6)}
print("BIC by components:", *(f"{k}: {fit.bic(iris.data):.0f} " for k, fit in fits.items()))
sepal, _, petal, _ = iris.feature_names
save("bic", plot.model_comparison(fits, iris.data, xlabel="components"))
save("density", plot.mixture_density(fits[3], iris.data, feature=2), xlabel=petal)
ax = plot.mixture_ellipses(fits[3], iris.data, features=(0, 2))
save("ellipses", ax, xlabel=sepal, ylabel=petal)
save("em", plot.em_log_likelihood(fits[3]))

heading("Regression: the progress of diabetes against body mass index")
print(linear_model.LinearRegression().fit(bmi, progress).summary())
labels, spline = {"xlabel": "body mass index", "ylabel": "progress"}, SplineTransformer(4)
curve = make_pipeline(spline, linear_model.BayesianLinearRegression()).fit(bmi, progress)
save("band", plot.regression_band(curve, bmi, progress), **labels)
save("curves", plot.posterior_curves(curve, bmi, progress, rng=0), **labels)
print(resampled := linear_model.bootstrap_regression(bmi, progress, rng=0))
save("bootstrap_band", plot.regression_band(resampled, bmi, progress), **labels)
polynomials = {
    degree: make_pipeline(
        StandardScaler(), PolynomialFeatures(degree), linear_model.BayesianLinearRegression()
    ).fit(bmi, progress)
    for degree in range(6)
}
save("evidence", plot.model_comparison(polynomials, xlabel="degree"))
print("BayesianRidge's slope:", linear_model.BayesianRidge().fit(bmi, progress).coef_.round(2))

heading("Logistic regression: malignancy from radius and texture")
features = np.c_[radius, texture]
print(linear_model.LogisticRegression(C=np.inf).fit(features, malignant).summary())
laplace = linear_model.BayesianLogisticRegression().fit(features, malignant)
print("Laplace's posterior mode:", laplace.coef_[0].round(2))
print(mcmc.sample_logistic_regression(features, malignant, 2000, rng=0).summary())

heading("MCMC: the eight schools of Rubin (1981), by three samplers")
effects = np.array([28, 8, -3, 7, -1, 1, 18, 12])
errors = np.array([15, 10, 16, 11, 9, 11, 10, 18])


def log_posterior(x):
    """Of the mean effect and its spread, under flat priors."""
    variances = errors**2 + x[1] ** 2
    return (
        -np.sum(np.log(variances) + (effects - x[0]) ** 2 / variances) / 2 if x[1] > 0 else -np.inf
    )


def draw_mean(x, rng):
    weights = 1 / (errors**2 + x[1] ** 2)
    return rng.normal(weights @ effects / weights.sum(), weights.sum() ** -0.5)


chains = mcmc.metropolis_hastings(log_posterior, [0, 5], 3000, rng=0)
print(chains.summary())
save("trace", plot.trace(chains, 0), ylabel="mean effect")
save(
    "autocorrelation", plot.autocorrelation(chains, 0), ylabel="autocorrelation of the mean effect"
)
swept = mcmc.gibbs([draw_mean, None], [0, 5], 2000, log_density=log_posterior, rng=0)
walkers = mcmc.EnsembleSampler(8, 2, log_posterior, rng=0)
walkers.run_mcmc(np.random.default_rng(0).uniform(1, 9, (8, 2)), 2000)
print("Gibbs:", swept.draws.mean(axis=(0, 1)).round(1))
print("ensemble:", walkers.get_chain(discard=200, flat=True).mean(axis=0).round(1))
print(mcmc.sample_linear_regression(bmi, progress, 2000, rng=0).summary())
petals = mcmc.sample_mixture(iris.data[:, 2], 2, 1000, rng=0)
print("two kinds of petal length:", petals["means"].mean(axis=(0, 1)).ravel().round(2))
land_of_oz = mcmc.MarkovChain([[0.5, 0.25, 0.25], [0.5, 0, 0.5], [0.25, 0.25, 0.5]])
print("Kemeny and Snell's rain, sun and snow:", land_of_oz.stationary_distributions[0])

heading("Ensembles")
bagged = ensemble.BaggingRegressor(n_estimators=100, oob_score=True, random_state=0)
print(f"bagged trees for diabetes: out-of-bag R² {bagged.fit(patients, progress).oob_score_:.2f}")
voted = ensemble.BaggingClassifier(n_estimators=100, oob_score=True, random_state=0)
print(f"for cancer: out-of-bag accuracy {voted.fit(cancer.data, malignant).oob_score_:.2f}")
forest = ensemble.RandomForestRegressor(random_state=0).fit(patients[1:], progress[1:])
(low,), (high,) = forest.predict_interval(patients[:1])
print(f"a forest's 90% interval for the progress of a new patient: {low:.0f} to {high:.0f}")
tree = DecisionTreeClassifier(max_depth=2)
bumped = ensemble.Bumping(tree, random_state=0).fit(cancer.data, malignant)
print(f"bumping a tree of depth 2: from {bumped.scores_[0]:.3f} to {bumped.best_score_:.3f}")
members = [("line", linear_model.Ridge()), ("trees", bagged)]
stack = ensemble.AveragingRegressor(members).fit(patients, progress)
print("stacking a line and bagged trees:", stack.weights_.round(2))
members = [("logistic", linear_model.LogisticRegression()), ("trees", voted)]
stack = ensemble.AveragingClassifier(members).fit(features, malignant)
print("stacking a logistic fit and bagged trees:", stack.weights_.round(2))
subsets = ensemble.LinearBMA().fit(patients, progress)
subsets.feature_names_in_ = np.array(diabetes.feature_names)  # as a DataFrame would give them
print(subsets.summary())
save("inclusion", plot.inclusion_probabilities(subsets))
scaled = StandardScaler().fit_transform(patients)
split = scaled[:40], progress[:40], scaled[40:], progress[40:]
path = {
    a: ensemble.bias_variance(linear_model.Ridge(a), *split, rng=0) for a in (0.1, 1, 10, 100, 1000)
}
save("bias_variance", plot.bias_variance(path, xlabel="ridge penalty"))

print(f"\nThe figures are in {folder}/.")
