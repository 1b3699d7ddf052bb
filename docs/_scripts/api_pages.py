"""Find the public functions, classes and methods, and write their pages for Sphinx."""

import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

from numpydoc.docscrape import NumpyDocString

PACKAGES = ["stats", "inference", "mixture", "linear_model", "mcmc", "ensemble", "plot"]


def public_modules():
    """The name of each package, and of each module that its `__all__` lists."""
    for name in ["bootmix", *(f"bootmix.{package}" for package in PACKAGES)]:
        yield name
        module = import_module(name)
        yield from (f"{name}.{x}" for x in module.__all__ if inspect.ismodule(getattr(module, x)))


def public_objects(module_name):
    """The functions and classes in a module's `__all__`, by their full names."""
    module = import_module(module_name)
    found = {f"{module_name}.{name}": getattr(module, name) for name in module.__all__}
    return {name: thing for name, thing in found.items() if callable(thing)}


def is_result(name):
    """Whether it is a class that only bootmix makes, so that its constructor is private."""
    return name.endswith(("Result", ".SavedDraws"))


def _members(cls):
    """Each public attribute of a class, with the name of the library that defines it."""
    for name in dir(cls):
        if not name.startswith("_"):
            owner = next(base for base in cls.__mro__ if name in vars(base))
            member = vars(owner)[name]
            is_sklearns = type(member).__name__ == "RequestMethod"  # it adds these to subclasses
            yield name, member, "sklearn" if is_sklearns else owner.__module__.partition(".")[0]


def methods(cls, library="bootmix"):
    """The names of a class's public methods that this library defines, inherited ones too."""
    return [
        name
        for name, _, source in _members(cls)
        if source == library and inspect.isroutine(found := getattr(cls, name)) and callable(found)
    ]


def properties(cls):
    """The names of a class's public properties that bootmix defines."""
    return [
        name
        for name, member, source in _members(cls)
        if source == "bootmix" and isinstance(member, property | cached_property)
    ]


def _unlisted_properties(cls):
    """Those that have a docstring, and that the class's own docstring does not describe."""
    sections = NumpyDocString(inspect.getdoc(cls) or "")
    entries = [*sections["Parameters"], *sections["Attributes"]]
    listed = {name.strip("` ") for entry in entries for name in entry.name.split(",")}
    return [name for name in properties(cls) if getattr(cls, name).__doc__ and name not in listed]


def _page(full_name, thing):
    module, _, name = full_name.rpartition(".")
    lines = [name, "=" * len(name), "", f".. currentmodule:: {module}", ""]
    if not inspect.isclass(thing):
        return [*lines, f".. autofunction:: {name}"]
    lines += [f".. autoclass:: {name}{'()' * is_result(full_name)}", ""]
    lines += [f"   .. autoproperty:: {one}\n" for one in _unlisted_properties(thing)]
    if own := methods(thing):
        lines += ["   .. rubric:: Methods", "", "   .. autosummary::", "      :nosignatures:", ""]
        lines += [*(f"      ~{name}.{one}" for one in own), ""]
    if inherited := methods(thing, "sklearn"):
        names = ", ".join(f"``{one}``" for one in inherited)
        lines += [f"   It inherits these methods from scikit-learn: {names}.", ""]
    return lines + [f"   .. automethod:: {one}\n" for one in own]


def _tables(module, objects):
    lines = [f".. currentmodule:: {module}", ""]
    for title, is_class in [("Functions", False), ("Classes", True)]:
        names = [name for name, thing in objects.items() if inspect.isclass(thing) == is_class]
        if names:
            lines += [f".. rubric:: {title}", "", ".. autosummary::"]
            lines += ["   :toctree: generated", "   :nosignatures:", ""]
            lines += [*(f"   {name.rpartition('.')[2]}" for name in names), ""]
    return lines


def write_pages(app):
    """Fill api/generated/ with a page for each object, and the tables that api/*.md include."""
    files = {}
    for module in public_modules():
        objects = public_objects(module)
        files[f"{module}.txt"] = _tables(module, objects)
        files |= {f"{name}.rst": _page(name, thing) for name, thing in objects.items()}
    folder = Path(app.srcdir) / "api/generated"
    folder.mkdir(exist_ok=True)
    for path in folder.iterdir():
        if path.name not in files:
            path.unlink()
    for name, lines in files.items():
        path, text = folder / name, "\n".join(lines) + "\n"
        if not path.exists() or path.read_text() != text:  # or Sphinx would read it again
            path.write_text(text)


def _unlink_properties(app, what, name, thing, options, lines):
    """numpydoc links an attribute that is a property to an entry that these pages do not have."""
    lines[:] = [re.sub(r":obj:`(\w+) <\1>`", r"**\1**", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", _unlink_properties, priority=600)  # after numpydoc
    app.connect("config-inited", lambda app, config: write_pages(app))
    return {"parallel_read_safe": True}
