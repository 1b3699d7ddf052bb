"""The stored form of models and results: public names, plain values and a format number.

The state of a public class holds its public attributes as they are, the format's number under
"bootmix_format", and the private attributes that it needs under "bootmix_workings". An object of a
private class is stored as a call of `restore_part`, which says what kind of thing it is. So private
classes and modules can be renamed freely. The names in `_stored` cannot: a class that changes one
translates the stored name in its own `__setstate__`.
"""

from functools import cached_property, lru_cache
from importlib import import_module
from inspect import ismemberdescriptor, signature
from typing import Any, ClassVar

FORMAT = 1
PART_CLASSES: dict[str, type["StoredPart"]] = {}


class Stored:
    """The base of every public class that can be pickled."""

    _stored: ClassVar[str] = ""  # its private attributes, without their underscores

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if not _is_cache(self, name)}
        if isinstance(default := object.__getstate__(self), tuple):  # a subclass has slots
            state |= default[1]
        if not _is_ours(type(self).__setstate__):  # a subclass's expects the attributes themselves
            return state
        present = [name for name in self._stored.split() if f"_{name}" in state]
        workings = {name: state.pop(f"_{name}") for name in present}
        return state | {"bootmix_format": FORMAT, "bootmix_workings": workings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A state without a number, as in 0.1.0, holds the attributes themselves."""
        state = dict(state)
        _check_format(state.pop("bootmix_format", 0), type(self).__name__)
        state |= {f"_{name}": value for name, value in state.pop("bootmix_workings", {}).items()}
        for name in [n for n in state if ismemberdescriptor(getattr(type(self), n, None))]:
            object.__setattr__(self, name, state.pop(name))
        vars(self).update(state)
        if hasattr(type(self), "get_params"):
            _add_missing_settings(self, set())


class StoredPart:
    """The base of a private class whose objects are stored inside a public one."""

    _kind: ClassVar[str]
    _stored: ClassVar[str]  # the attributes to store, where it has them

    def __init_subclass__(cls, kind: str) -> None:
        cls._kind, PART_CLASSES[kind] = kind, cls

    def __reduce__(self) -> tuple[Any, ...]:
        package = self.__module__.split(".")[1]
        return restore_part, (package, self._kind, FORMAT), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._stored.split() if name in vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def restore_part(package: str, kind: str, number: int) -> Any:
    """Make an empty inner part of a model, such as a tree, for `pickle` to fill in.

    Pickles name this function so that they need not name bootmix's private classes. You do not need
    to call it, but a loader that admits only listed names must admit this one.

    Parameters
    ----------
    package : str
        The subpackage of bootmix that defines the part, such as "ensemble".
    kind : str
        The name under which that kind of part is stored.
    number : int
        The number of the format in which it was stored.

    Returns
    -------
    object
        The part, with no attributes set.

    Raises
    ------
    ValueError
        If the format is newer than this release of bootmix can read.

    Examples
    --------
    >>> import pickle
    >>> from bootmix.inference import laplace_approximation
    >>> stored = pickle.dumps(laplace_approximation(lambda x: -x @ x, [1.0]))
    >>> b"restore_part" in stored, pickle.loads(stored).names
    (True, ['x[0]'])
    """
    _check_format(number, kind)
    import_module(f"bootmix.{package}")
    return object.__new__(PART_CLASSES[kind])


def publish(namespace: dict[str, Any]) -> None:
    """Make pickles name what a package exports by that package, not by its private module."""
    for name in namespace["__all__"]:
        if callable(namespace.get(name)):
            namespace[name].__module__ = namespace["__name__"]
            # Python 3.13.0 keeps this, and `inspect` would show that line of the package's file.
            if "__firstlineno__" in getattr(namespace[name], "__dict__", ()):
                del namespace[name].__firstlineno__


def _add_missing_settings(thing: Any, seen: set[int]) -> None:
    """Give their defaults to the settings that scikit-learn has gained since a pickle was made.

    This reaches the estimators of scikit-learn's that `thing` holds, such as an unfitted tree.
    """
    if id(thing) in seen:
        return
    seen.add(id(thing))
    if isinstance(thing, list | tuple):
        parts = thing
    else:
        for name, default in _defaults(type(thing)):  # type: ignore[arg-type]
            vars(thing).setdefault(name, default)
        parts = list(vars(thing).values())
    for part in parts:
        kind = type(part)
        is_theirs = hasattr(kind, "get_params") and kind.__module__.startswith("sklearn.")
        if is_theirs or kind in (list, tuple):
            _add_missing_settings(part, seen)


@lru_cache(64)
def _defaults(kind: type) -> list[tuple[str, Any]]:
    settings = signature(kind.__init__).parameters.values()  # type: ignore[misc]
    optional = (one for one in settings if one.default is not one.empty)
    return [(one.name, one.default) for one in optional if not hasattr(kind, one.name)]


def _check_format(number: int, what: str) -> None:
    if number > FORMAT:
        raise ValueError(
            f"This {what} was stored in format {number}, and this release of bootmix reads "
            f"formats up to {FORMAT}. Upgrade bootmix to open it."
        )


def _is_cache(owner: Stored, name: str) -> bool:
    found = getattr(type(owner), name, None) if name.startswith("_") else None
    return isinstance(found, cached_property) and _is_ours(found.func)


def _is_ours(function: Any) -> bool:
    return function.__module__.startswith("bootmix.")
