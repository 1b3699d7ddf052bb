"""Imports run one way, and the public names are those that we mean to keep."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest

from entry_points import ENTRY_POINTS

SOURCE = Path(__file__).parents[2] / "src/bootmix"
LAYERS = [
    ["_core"],
    ["stats", "inference"],
    ["linear_model", "mixture"],
    ["mcmc", "ensemble"],
    ["plot"],
]
PUBLIC = {
    "": """ConfidenceInterval SavedDraws Summary __version__ read_checkpoint show_config
        to_sklearn use_executor""",
    ".stats": """Bayesian Block BootstrapResult Clustered JackknifeResult Parametric Stratified
        auc bootstrap correlation jackknife""",
    ".inference": """BetaBinomialResult EMResult LaplaceResult LikelihoodResult beta_binomial
        expectation_maximization laplace_approximation maximum_likelihood""",
    ".mixture": "GaussianMixture",
    ".linear_model": """BayesianLinearRegression BayesianLogisticRegression BayesianRidge
        LinearRegression LogisticRegression RegressionBootstrapResult Ridge
        bootstrap_regression""",
    ".mcmc": """EnsembleSampler Expectation MarkovChain State Trace autocorr ess gibbs mcse
        metropolis_hastings moves rhat sample_linear_regression sample_logistic_regression
        sample_mixture""",
    ".mcmc.moves": "DEMove StretchMove",
    ".mcmc.autocorr": "AutocorrError integrated_time",
    ".ensemble": """AveragingClassifier AveragingRegressor BaggingClassifier BaggingRegressor
        BiasVarianceResult Bumping LinearBMA bias_variance""",
    ".plot": """autocorrelation bias_variance bootstrap_distribution em_log_likelihood
        inclusion_probabilities mixture_density mixture_ellipses model_comparison posterior_curves
        regression_band trace""",
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def test_imports_run_one_way():
    depth = {package: level for level, layer in enumerate(LAYERS) for package in layer}
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} == set(depth)
    for package, level in depth.items():
        for path in (SOURCE / package).rglob("*.py"):
            for other in re.findall(r"^bootmix\.(\w+)", "\n".join(imported(path)), re.MULTILINE):
                assert other == package or depth.get(other, -1) < level, f"{path} imports {other}"


@pytest.mark.parametrize("module", PUBLIC)
def test_the_public_names(module):
    found = import_module(f"bootmix{module}")
    assert sorted(found.__all__) == sorted(PUBLIC[module].split())
    shown = {name for name in vars(found) if name[0] != "_" and f"{module}.{name}" not in PUBLIC}
    assert shown <= set(found.__all__)
    manual = "".join(path.read_text() for path in SOURCE.parents[1].glob("docs/*.md"))
    assert not [name for name in found.__all__ if name[0] != "_" and name not in manual]


def test_the_shared_tests_feed_every_family():
    families = [".stats", ".inference", ".mixture", ".linear_model", ".mcmc", ".ensemble"]
    names = {name for family in families for name in PUBLIC[family].split()}
    assert names - set(ENTRY_POINTS) == {
        "State",
        "Trace",
        "moves",
    }  # which are results and settings
