"""Every public function, class and method has a docstring that passes numpydoc's validation."""

import doctest
import inspect
import runpy
from pathlib import Path

import pytest
from numpydoc.validate import validate

ROOT = Path(__file__).parents[2]
API = runpy.run_path(str(ROOT / "docs/_scripts/api_pages.py"))
# A docstring needs no extended summary and no See Also, it starts on the line of its quotes, and
# it may name a single result.
WAIVED = {"ES01", "SA01", "GL01", "GL02", "RT02"}
OBJECTS = {
    name: thing
    for module in API["public_modules"]()
    for name, thing in API["public_objects"](module).items()
}
CLASSES = {name: thing for name, thing in OBJECTS.items() if inspect.isclass(thing)}


def faults(name):
    waived = WAIVED | ({"PR01"} if API["is_result"](name) else set())  # it has Attributes instead
    return [
        f"{name}: {code} {text}" for code, text in validate(name)["errors"] if code not in waived
    ]


@pytest.mark.parametrize("name", OBJECTS)
def test_docstring(name):
    methods = API["methods"](OBJECTS[name]) if name in CLASSES else []
    found = [text for one in [name, *(f"{name}.{x}" for x in methods)] for text in faults(one)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("name", [name for name in OBJECTS if API["is_result"](name)])
def test_a_result_lists_its_attributes(name):
    assert "\nAttributes\n---" in inspect.getdoc(OBJECTS[name])


def examples_of_members():
    """`--doctest-modules` misses these, because `publish` gives their class another module."""
    names = {}
    for name, thing in CLASSES.items():
        for member in [*API["methods"](thing), *API["properties"](thing)]:
            if ">>>" in (text := inspect.getdoc(getattr(thing, member)) or ""):
                names.setdefault(text, f"{name}.{member}")
    return [pytest.param(name, text, id=name) for text, name in names.items()]


@pytest.mark.parametrize(("name", "text"), examples_of_members())
def test_the_example_of_a_method_or_property(name, text):
    test = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, name, None, 0)
    runner = doctest.DocTestRunner(
        False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    )
    report = []
    assert not runner.run(test, out=report.append).failed, "".join(report)


def test_the_reference_covers_every_package():
    packages = {path.parent.name for path in ROOT.glob("src/bootmix/[!_]*/__init__.py")}
    assert set(API["PACKAGES"]) == packages
    assert "bootmix.mcmc.moves.StretchMove" in OBJECTS


def test_inherited_methods_are_checked_unless_they_are_scikit_learns():
    methods = API["methods"](OBJECTS["bootmix.mixture.GaussianMixture"])
    assert {"fit", "predict", "bic"} <= set(methods)
    assert not {"get_params", "set_fit_request"} & set(methods)


def test_a_docstring_without_parameters_or_an_example_is_caught():
    codes = {text.split()[1] for text in faults("textwrap.fill")}
    assert {"PR01", "RT01", "EX01"} <= codes
