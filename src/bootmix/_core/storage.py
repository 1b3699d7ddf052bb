"""The stored form of models and results: public classes, plain values and a format number.

The state of a public class holds its public attributes as they are, the format's number under
"bootmix_format", and the private attributes that it needs under "bootmix_workings". A private
object among those is stored as a dictionary, whose "bootmix_part" says what kind of thing it is.
So private classes and modules can be renamed freely. The names in `_stored` cannot: a class that
changes one translates the stored name in its own `__setstate__`.
"""

from functools import cached_property
from typing import Any, ClassVar

FORMAT = 1
PART_CLASSES: dict[str, type["StoredPart"]] = {}


class Stored:
    """The base of every public class that can be pickled."""

    _stored: ClassVar[str] = ""  # its private attributes, without their underscores

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if not _is_cache(self, name)}
        present = [name for name in self._stored.split() if f"_{name}" in state]
        workings = {name: _pack(state.pop(f"_{name}")) for name in present}
        return state | {"bootmix_format": FORMAT, "bootmix_workings": workings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A state without a number is from 0.1.0, and holds the attributes themselves."""
        state = dict(state)
        if (number := state.pop("bootmix_format", 0)) > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {number}, and this release of "
                f"bootmix reads formats up to {FORMAT}. Upgrade bootmix to open it."
            )
        workings = state.pop("bootmix_workings", {})
        vars(self).update(state, **{f"_{name}": _unpack(v) for name, v in workings.items()})


class StoredPart:
    """The base of a private class whose objects are stored inside a public one."""

    _kind: ClassVar[str]
    _stored: ClassVar[str]  # the attributes to store, where it has them

    def __init_subclass__(cls, kind: str) -> None:
        cls._kind, PART_CLASSES[kind] = kind, cls

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._stored.split() if name in vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def publish(namespace: dict[str, Any]) -> None:
    """Make pickles name what a package exports by that package, not by its private module."""
    for name in namespace["__all__"]:
        if callable(namespace.get(name)):
            namespace[name].__module__ = namespace["__name__"]


def _is_cache(owner: Stored, name: str) -> bool:
    return name.startswith("_") and isinstance(getattr(type(owner), name, None), cached_property)


def _pack(value: Any) -> Any:
    if isinstance(value, StoredPart):
        fields = {name: _pack(field) for name, field in value.__getstate__().items()}
        return {"bootmix_part": value._kind, **fields}
    return type(value)(map(_pack, value)) if _holds_parts(value) else value


def _unpack(value: Any) -> Any:
    if _is_packed(value):
        fields = {name: _unpack(field) for name, field in value.items()}
        part = object.__new__(PART_CLASSES[fields.pop("bootmix_part")])
        part.__setstate__(fields)
        return part
    return type(value)(map(_unpack, value)) if _holds_parts(value) else value


def _is_packed(value: Any) -> bool:
    return type(value) is dict and "bootmix_part" in value


def _holds_parts(value: Any) -> bool:
    """The first item decides, so that a user's long list of data is not walked."""
    first = value[0] if type(value) in (list, tuple) and value else None
    return first is not None and (
        isinstance(first, StoredPart) or _is_packed(first) or _holds_parts(first)
    )
