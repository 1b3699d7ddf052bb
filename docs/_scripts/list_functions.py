"""Write docs/functions.md from the graph's tables. Run it after you add a rule."""

import builtins
import collections
import math
import operator
import textwrap
from pathlib import Path

import numpy as np

from bootmix._graph import rules
from bootmix._graph.derivatives import partials
from bootmix._graph.operations import UFUNC_OPCODES
from bootmix._graph.recorder import calls
from bootmix._graph.rules import polars
from bootmix._graph.rules.scipy.distributions import methods as distributions

INTRODUCTION = """\
<!-- Written by docs/_scripts/list_functions.py. Run that script rather than edit this page. -->

# Functions that compile

Your statistic or log density may call the functions on this page and still run compiled. The page
is generated from the tables that bootmix itself uses.

- Only a call on values that depend on the resample or on the parameters needs to be listed. A call
  on fixed data is made once, by the library itself.
- A listed function may not compile with every argument, and some compile only in a log density.
  Your function then runs in Python, and the result's `engine_reason` names the call.
- Some of the classes must be built from fixed data, and can then be evaluated at computed points.

[What compiles](compiled.md) gives the other conditions for a statistic, and
[Compiled log densities](densities.md) gives those for a density."""

LIBRARIES = {
    "Python": ("builtins", "collections", "math", "statistics"),
    "NumPy": ("numpy",),
    "SciPy": ("scipy",),
    "scikit-learn": ("sklearn",),
    "pandas": ("pandas",),
    "bootmix": ("bootmix",),
}
# A function's `__module__` changes between releases, so look for it where users find it.
MODULES = {"builtins": builtins, "collections": collections, "math": math, "numpy": np}
MODULES |= {"numpy.linalg": np.linalg, "numpy.lib.stride_tricks": np.lib.stride_tricks}
# The page describes these in words.
SYNTAX = {operator, operator.getitem, operator.setitem, np.ufunc, type(np.r_), type(np.c_)}
DISTRIBUTIONS = ("scipy.stats.rv_", "scipy.stats.distributions.", "scipy.stats._")


def listed(names):
    """Public names as code, in alphabetical order."""
    names = sorted({name for name in names if name[0] != "_"}, key=lambda x: (x.lower(), x))
    return ", ".join(f"`{name}`" for name in names)


def functions_by_module():
    """The names that have a rule, and apart from them the methods of classes that have one."""
    functions, methods = collections.defaultdict(set), collections.defaultdict(set)
    for function in calls.RULES:
        if function in SYNTAX or function in np.sctypeDict.values():
            continue
        name = function.__name__
        if getattr(np.ufunc, name, None) is function:
            methods["numpy.ufunc"].add(name)
        else:
            home = next(key for key, one in MODULES.items() if vars(one).get(name) is function)
            functions[home].add(name)
    for name, owners in calls.NAMED_RULES.items():
        for owner in owners:
            if owner.startswith(DISTRIBUTIONS):
                continue
            module, _, last = owner.rpartition(".")
            if module == "scipy.sparse":
                methods[module].add(last)
            elif last[0].isupper() or last in ("poly1d", "interp1d"):
                functions[module].add(last + f".{name}" * (name == "fit"))
            elif module == "scipy.stats" and last not in ("contingency", "mstats"):
                functions[module].add(last + f".{name}" * (name != "__call__"))
            else:
                functions[owner].add(name)
    return functions, methods


def ufuncs(table, library):
    is_numpys = {ufunc: vars(np).get(ufunc.__name__) is ufunc for ufunc in table}
    return listed(x.__name__ for x in table if is_numpys[x] == (library == "numpy"))


def members(cls):
    return listed([*cls.METHODS, *cls.PROPERTIES])


def paragraphs():
    functions, methods = functions_by_module()
    yield "## Operators and ufuncs"
    yield (
        "Arithmetic, comparisons, indexing and assignment compile. So do the ufuncs of NumPy and "
        "of `scipy.special`, such as `np.exp` and `gammaln`, and these methods of ufuncs: "
        f"{listed(methods['numpy.ufunc'])}. You may also use `np.r_`, `np.c_`, and NumPy's types "
        "of numbers, such as `np.float32`."
    )
    yield (
        "Most ufuncs run in their library's own compiled loop. These are operations of bootmix's "
        f"interpreter instead: {ufuncs(UFUNC_OPCODES, 'numpy')}."
    )
    yield "## Methods and attributes of arrays"
    yield listed([*calls.METHODS, *calls.PROPERTIES, "shape", "size", "ndim", "dtype"])
    for title, packages in LIBRARIES.items():
        yield f"## {title}"
        for module in sorted(x for x in functions if x.partition(".")[0] in packages):
            yield f"**{module.replace('builtins', 'Built-in functions')}**: " + listed(
                functions.pop(module)
            )
        if title == "SciPy":
            yield f"**scipy.sparse**: products with a fixed {listed(methods['scipy.sparse'])}"
            yield "### Distributions"
            yield f"**Families in scipy.stats**, frozen or not: {listed(distributions.FAMILIES)}"
            yield f"**Their methods**: {listed(distributions.METHODS)}"
        if title == "pandas":
            yield f"**Series**: {members(rules.pandas.objects.Series)}"
            yield f"**DataFrame**: {members(rules.pandas.objects.DataFrame)}"
            yield f"**The result of groupby**: {members(rules.pandas.groups.GroupBy)}"
            yield "## Polars"
            yield f"**Series**: {listed(vars(polars.Series))}"
            yield f"**DataFrame**: {listed(vars(polars.DataFrame))}"
    assert not functions, f"LIBRARIES has no section for {list(functions)}."
    yield "## Derivatives of ufuncs"
    yield (
        "The gradient of a log density uses a formula for each of these ufuncs. For any other, and "
        "for an argument with no closed form, such as the shape in `gammainc`, it takes "
        "differences of that one function, which give about ten digits."
    )
    for library in ("numpy", "scipy.special"):
        yield f"**{library}**: {ufuncs(partials.TABLE, library)}"


def page():
    filled = [textwrap.fill(text, 100, break_on_hyphens=False) for text in paragraphs()]
    return "\n\n".join([INTRODUCTION, *filled]) + "\n"


if __name__ == "__main__":
    (Path(__file__).parents[1] / "functions.md").write_text(page())
