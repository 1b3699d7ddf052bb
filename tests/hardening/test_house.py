"""Imports run one way, every kernel has a twin, and the public names are those that we mean."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest

from entry_points import ENTRY_POINTS

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src/bootmix"
LAYERS = [
    ["_core"],
    ["_validation"],
    ["_graph", "_execution"],
    ["stats", "inference"],
    ["linear_model", "mixture"],
    ["mcmc", "ensemble"],
    ["plot"],
]
WITHOUT_TWINS = {"core/machine"}  # it reports on the CPU and the build, and computes nothing
PUBLIC = {
    "": """ConfidenceInterval SavedDraws Summary __version__ read_checkpoint restore_part
        show_config to_sklearn use_executor""",
    ".stats": """Bayesian Block BootstrapResult Clustered Counted JackknifeResult Parametric
        Stratified PermutationTestResult auc bootstrap correlation jackknife permutation_test""",
    ".inference": """BetaBinomialResult EMResult LaplaceResult LikelihoodResult beta_binomial
        expectation_maximization laplace_approximation maximum_likelihood
        model_probabilities""",
    ".mixture": "BayesianGaussianMixture GaussianMixture",
    ".linear_model": """BayesianLinearRegression BayesianLogisticRegression BayesianRidge
        LinearRegression LogisticRegression PoissonRegressor RegressionBootstrapResult Ridge
        bootstrap_regression""",
    ".mcmc": """EnsembleSampler Expectation MarkovChain State Trace autocorr backends ess gibbs mcse
        metropolis_hastings moves nuts rhat sample_linear_regression sample_logistic_regression
        sample_mixture sequential_monte_carlo utils walkers_independent""",
    ".mcmc.moves": """DEMove DESnookerMove GaussianMove KDEMove MHMove Move RedBlueMove StretchMove
        WalkMove""",
    ".mcmc.backends": "Backend HDFBackend TempHDFBackend get_test_backends",
    ".mcmc.utils": "deprecated deprecation_warning sample_ball sample_ellipsoid",
    ".mcmc.autocorr": "AutocorrError auto_window function_1d integrated_time next_pow_two",
    ".ensemble": """AveragingClassifier AveragingRegressor BaggingClassifier BaggingRegressor
        BiasVarianceResult Bumping LinearBMA RandomForestClassifier RandomForestRegressor
        bias_variance""",
    ".plot": """autocorrelation bias_variance bootstrap_distribution corner em_log_likelihood
        inclusion_probabilities intervals mixture_density mixture_ellipses model_comparison
        posterior_curves predictive_band regression_band trace""",
}
RESULTS = """BetaBinomialResult BiasVarianceResult BootstrapResult EMResult Expectation
    JackknifeResult LaplaceResult LikelihoodResult RegressionBootstrapResult State Trace
    PermutationTestResult"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def imports(path, root):
    """Each (name bound, full name) that a file imports, inside functions and conditions too."""
    package = ".".join(path.relative_to(root).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((one.asname or one.name, f"{module}.{one.name}") for one in node.names)


def import_graph(source):
    """For each module, the modules of this package that it imports. A kernel's stub is a leaf."""
    modules = {
        ".".join(path.relative_to(source.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in source.rglob("*.py*")
        if path.suffix in (".py", ".pyi")
    }

    def module_of(name):
        return name if name in modules or not name else module_of(name.rpartition(".")[0])

    return {
        module: {module_of(name) for _, name in imports(path, source.parent)} - {"", module}
        for module, path in modules.items()
        if path.suffix == ".py"
    }


def import_circle(source):
    try:
        TopologicalSorter(import_graph(source)).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def upward_imports(source):
    depth = {package: level for level, layer in enumerate(LAYERS) for package in layer}
    found = []
    for module, others in import_graph(source).items():
        for other in others:
            own, theirs = (f"{name}.".split(".")[1] for name in (module, other))
            if own in depth and own != theirs and depth.get(theirs, -1) >= depth[own]:
                found.append((module, other))
    return found


def test_imports_run_one_way():
    packages = {path.parent.name for path in SOURCE.glob("*/__init__.py")}
    assert packages == {package for layer in LAYERS for package in layer}
    assert upward_imports(SOURCE) == []


def test_an_import_from_a_higher_layer_is_caught(tmp_path):
    files = {"_core/a.py": "from ..stats import b", "stats/b.py": "import bootmix._core.a"}
    found = upward_imports(write(tmp_path / "bootmix", files))
    assert found == [("bootmix._core.a", "bootmix.stats.b")]


def test_there_is_no_import_circle():
    assert import_circle(SOURCE) == []


@pytest.mark.parametrize(
    "closing",
    [
        "import pack.a",
        "from pack import a",
        "def later():\n    from pack.a import f",
        "if TYPE_CHECKING:\n    from ..a import f",
    ],
)
def test_an_import_circle_is_caught(closing, tmp_path):
    files = {"a.py": "from pack.b import g", "b/__init__.py": "from .c import g", "b/c.py": ""}
    source = write(tmp_path / "pack", files)
    assert import_circle(source) == []
    assert set(import_circle(write(source, {"b/c.py": closing}))) == {
        "pack.a",
        "pack.b",
        "pack.b.c",
    }


def public_functions(path):
    return re.findall(
        r"^(?:cp)?def ([a-zA-Z]\w*)\(", path.read_text() if path.exists() else "", re.M
    )


def names_used(path, root):
    """The full names of what a file imports and then uses, such as "reference.core.merge.f"."""
    bound = dict(imports(path, root))
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Name | ast.Attribute):
            owner, _, attribute = ast.unparse(node).rpartition(".")
            if not owner and attribute in bound:
                yield bound[attribute]
            for name in bound:
                if f"{owner}.".startswith(f"{name}."):
                    yield f"{bound[name]}{owner.removeprefix(name)}.{attribute}"


def faults_of_twins(root):
    tests, faults = root / "tests", []
    used = {name for path in tests.rglob("test_*.py") for name in names_used(path, tests)}
    for path in sorted(root.glob("pyx/*/*.pyx")):
        if (kernel := f"{path.parent.name}/{path.stem}") in WITHOUT_TWINS:
            continue
        twins = public_functions(tests / f"reference/{kernel}.py")
        for name in public_functions(path):
            if name not in twins:
                faults.append(f"{kernel}: {name} has no twin")
            elif f"reference.{kernel.replace('/', '.')}.{name}" not in used:
                faults.append(f"{kernel}: no test uses the twin of {name}")
    for path in (tests / "reference").rglob("*.py"):
        if any(name.split(".")[0] == "bootmix" for _, name in imports(path, tests)):
            faults.append(f"{path.name} imports bootmix")
    return faults


def test_every_kernel_has_a_twin_that_a_test_uses():
    assert public_functions(ROOT / "pyx/core/merge.pyx") == ["add_in_order"]
    assert faults_of_twins(ROOT) == []


@pytest.mark.parametrize(
    ("path", "text", "fault"),
    [
        ("pyx/a/b.pyx", "def f(): ...\ndef g(int n): ...", "a/b: g has no twin"),
        ("pyx/a/c.pyx", "def f(): ...", "a/c: f has no twin"),
        (
            "tests/test_b.py",
            "from reference.a import b\nkernels.b.f()",
            "a/b: no test uses the twin of f",
        ),
        ("tests/reference/a/b.py", "def f():\n    import bootmix", "b.py imports bootmix"),
    ],
)
def test_a_missing_or_unused_twin_is_caught(path, text, fault, tmp_path):
    sound = {
        "pyx/a/b.pyx": "def f(): ...\ndef _size(): ...\ncdef helper(): ...",
        "tests/reference/a/b.py": "def f(): ...",
        "tests/test_b.py": "from reference.a import b as twins\ntwins.f()",
    }
    assert faults_of_twins(write(tmp_path, sound)) == []
    assert faults_of_twins(write(tmp_path, {path: text})) == [fault]


def undocumented(names, manual):
    """A name counts only as a whole word of code: between backticks, or in an example."""
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))
    return [name for name in names if name[0] != "_" and name not in re.findall(r"\w+", code)]


@pytest.mark.parametrize("module", PUBLIC)
def test_the_public_names(module):
    found = import_module(f"bootmix{module}")
    assert sorted(found.__all__) == sorted(PUBLIC[module].split())
    shown = {name for name in vars(found) if name[0] != "_" and f"{module}.{name}" not in PUBLIC}
    assert shown <= set(found.__all__)
    manual = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    if module not in (".mcmc.utils", ".mcmc.autocorr"):  # like results, they are only in the API
        taught = [name for name in found.__all__ if not name.endswith("Result")]
        assert undocumented(taught, manual) == []


def test_a_name_inside_another_word_or_in_prose_is_not_documented():
    manual = "Unless `BayesianRidge` leaves a trace, call `mcmc.rhat(x)`."
    names = ["ess", "Ridge", "trace", "rhat", "BayesianRidge"]
    assert undocumented(names, manual) == ["ess", "Ridge", "trace"]


def test_the_shared_tests_feed_every_family():
    families = [".stats", ".inference", ".mixture", ".linear_model", ".mcmc", ".ensemble"]
    names = {name for family in families for name in PUBLIC[family].split()}
    # These take no data or, as a test of walkers does, answer for any numbers.
    others = {"backends", "moves", "utils", "walkers_independent"}
    assert names - set(ENTRY_POINTS) == {*RESULTS.split(), *others}
