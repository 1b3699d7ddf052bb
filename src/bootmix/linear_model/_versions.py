"""Docstrings for the drop-ins whose settings vary with the version of scikit-learn."""

import inspect
import re
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def documents_installed_settings(cls: Class) -> Class:
    """Drop from a docstring's Parameters the settings that the installed scikit-learn lacks."""
    if cls.__doc__ is None:  # under `python -OO`
        return cls
    start, heading, rest = inspect.cleandoc(cls.__doc__).partition("Parameters\n----------\n")
    listed, blank, end = rest.partition("\n\n")
    entries = {entry.split()[0]: entry for entry in re.split(r"\n(?=\S)", listed)}
    kept = [entries[name] for name in inspect.signature(cls).parameters if name in entries]
    cls.__doc__ = start + heading + "\n".join(kept) + blank + end
    return cls
