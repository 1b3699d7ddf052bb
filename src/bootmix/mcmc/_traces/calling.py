"""Tell from a function's signature whether it takes a draw as named blocks or as one vector."""

import inspect
from collections.abc import Mapping
from typing import Any

from bootmix._core.warning import warn
from bootmix.mcmc._traces.names import Blocks


class UsersFunction:
    """A function of a draw, with its other arguments. `noun` names it in messages."""

    def __init__(self, function: Any, args: Any, kwargs: Any, noun: str) -> None:
        if not callable(function):
            raise TypeError(f"{noun} must be callable, not {function!r:.60}.")
        if not (kwargs is None or isinstance(kwargs, Mapping)):
            raise TypeError(f"`kwargs` must be a dict, not {kwargs!r:.60}.")
        self.function, self.noun, self.kwargs = function, noun, dict(kwargs or {})
        self.args = tuple(args) if isinstance(args, tuple | list) else (args,)
        try:
            self.signature = inspect.signature(function)
        except (TypeError, ValueError):  # some built-in functions have none
            self.signature = inspect.signature(lambda *args: None)

    def keywords(self, blocks: Blocks, is_named: bool | None, allow_vector: bool) -> Any:
        """The list of the blocks that it is to be given by name, or None if it takes the vector.

        `is_named` says how the density was called, if there was one and that is known.
        `allow_vector` lets it take the vector even if the density took names. For any other trace,
        a function that can take the vector alone then gets it, whatever its argument is called.
        """
        is_alone = allow_vector and not (self.args or self.kwargs) and self.takes_vector
        first = next(iter(self.signature.parameters), None)
        if is_alone and is_named is None and first in blocks and len(blocks) > 1:
            warn(
                f"{self.noun} is given the vector of all the parameters, though its argument is "
                f"called {first!r}. For that block alone, write `lambda *, {first}: ...`.",
                UserWarning,
            )
        if is_named is False or (is_alone and not is_named):
            return None
        named = self.blocks_taken(blocks)
        is_explicit = any(name in self.signature.parameters for name in named or ())
        prefers_names = bool(named) and (is_named or is_explicit)
        if self.takes_vector and (allow_vector or not is_named) and not prefers_names:
            return None
        if named is None:
            raise TypeError(
                f"{self.noun} takes {self.signature}, which does not suit the trace's parameters "
                f"{list(blocks)}. It is given `args` first, then the parameters that it names, and "
                "`kwargs`. Put the arguments that `args` fills before the parameters, or pass them "
                "by name in `kwargs`. Give any other argument a value there too."
            )
        if both := [name for name in named if name in self.kwargs]:
            raise ValueError(
                f"`kwargs` has {both}, which are also the names of parameters. Rename those "
                "arguments, or leave them out of `kwargs`."
            )
        return named

    def blocks_taken(self, blocks: Blocks) -> list[str] | None:
        """Those that it can take as keywords, or None if a call with them would not fit."""
        own = self.signature.parameters.values()
        positional = [x.name for x in own if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
        by_name = {x.name for x in own if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)}
        takes_all = any(x.kind == x.VAR_KEYWORD for x in own)
        names = [name for name in blocks if takes_all or name in by_name]
        names = [name for name in names if name not in positional[: len(self.args)]]
        return names if self._fits(self.args, dict.fromkeys(names) | self.kwargs) else None

    @property
    def takes_vector(self) -> bool:
        return self._fits((None, *self.args), self.kwargs)

    def _fits(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        try:
            self.signature.bind(*args, **kwargs)
        except TypeError:
            return False
        return True
