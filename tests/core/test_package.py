"""Importing bootmix, and choosing a CPU variant."""

from importlib.resources import files

import bootmix
from bootmix._core import kernels
from bootmix._core.kernels.machine import VARIANTS


def test_stats_does_not_import_scikit_learn(run_python):
    code = """
        import sys, numpy, bootmix.stats
        bootmix.stats.bootstrap(([1, 2, 4],), numpy.mean)
        print([name for name in ("sklearn", "pandas", "tqdm") if name in sys.modules])
    """
    assert run_python(code).stdout.strip() == "[]"


def test_mcmc_imports_scikit_learn_only_for_its_models(run_python):
    code = """
        import sys, bootmix.mcmc as mcmc
        mcmc.EnsembleSampler(4, 1, lambda x: -x @ x).run_mcmc([[0], [1], [2], [3]], 9)
        print("sklearn" in sys.modules, set(mcmc.__all__) <= set(dir(mcmc)))
        print(mcmc.sample_mixture.__name__, "sklearn" in sys.modules)
    """
    assert run_python(code).stdout.split() == ["False", "True", "sample_mixture", "True"]


def test_environment_forces_a_variant(run_python, variant):
    code = "from bootmix._core import kernels; print(kernels.sums.__name__)"
    assert run_python(code, BOOTMIX_SIMD=variant).stdout.strip().endswith(f"sums_{variant}")


def test_the_widest_variant_is_the_default(run_python):
    code = "from bootmix._core import kernels; print(kernels.variant)"
    assert run_python(code, BOOTMIX_SIMD="").stdout.strip() == VARIANTS[-1]


def test_an_unsupported_variant_is_refused(run_python):
    done = run_python("import bootmix", check=False, BOOTMIX_SIMD="sse9")
    assert "BOOTMIX_SIMD is 'sse9', but this CPU runs only baseline" in done.stderr


def test_show_config_names_the_variant(capsys):
    bootmix.show_config()
    assert f"CPU variant         {kernels.variant}\n" in capsys.readouterr().out


def test_the_package_is_marked_as_typed():
    assert files("bootmix").joinpath("py.typed").is_file()
