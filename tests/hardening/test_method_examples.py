"""The examples in the docstrings of methods run.

`--doctest-modules` passes over them, because a public class names its package as its module.
"""

import doctest
import inspect
from importlib import import_module

import pytest

PACKAGES = ["", ".stats", ".inference", ".mixture", ".linear_model", ".ensemble", ".mcmc"]
PACKAGES += [".mcmc.moves", ".mcmc.backends"]


def examples():
    found = {}
    for package in map(import_module, [f"bootmix{name}" for name in PACKAGES]):
        for public in filter(inspect.isclass, map(vars(package).get, package.__all__)):
            for owner in public.__mro__:
                members = vars(owner) if owner.__module__.startswith("bootmix") else {}
                for name in (name for name in members if name[0] != "_"):
                    if ">>>" in (text := inspect.getdoc(getattr(owner, name, None)) or ""):
                        found.setdefault(text, f"{public.__name__}.{name}")
    return [pytest.param(text, id=name) for text, name in found.items()]


@pytest.mark.parametrize("text", examples())
def test_the_example_of_a_method(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, "method", None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert runner.run(example).failed == 0
