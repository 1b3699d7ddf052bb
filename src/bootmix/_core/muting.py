"""Silence the warnings of one thread, and leave those of the others alone.

`warnings.catch_warnings` swaps the filters of the whole process, so threads that overlap in it can
leave one another's filters in force for good. The filter used here matches nothing outside a
`muted` block, so it does no harm even if another library's `catch_warnings` keeps a copy of it.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_silenced: ContextVar[list[type] | None] = ContextVar("silenced", default=None)


class _MatchesWhileMuted(type):
    def __subclasscheck__(cls, category: type) -> bool:
        if (silenced := _silenced.get()) is not None:
            silenced.append(category)
        return silenced is not None


class _MutedWarning(Warning, metaclass=_MatchesWhileMuted):
    """A filter applies to the subclasses of its category, and the metaclass decides on those."""


@contextmanager
def muted(beginning: str = "") -> Iterator[list[type]]:
    """Ignore this thread's warnings, or only those whose message has this `beginning`.

    The list that it gives collects the categories of the warnings raised meanwhile.
    """
    filters: Any = warnings.filters
    pattern = re.compile(re.escape(beginning)) if beginning else None
    entry = ("ignore", pattern, _MutedWarning, None, 0)
    silenced: list[type] = []
    token = _silenced.set(silenced)
    filters.insert(0, entry)
    try:
        yield silenced
    finally:
        _silenced.reset(token)
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(entry)
