"""Record one path through a function: its outputs, and the conditions under which they hold."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import bootmix._graph.rules  # noqa: F401  Importing the rules puts them in their tables.
from bootmix._core.muting import muted
from bootmix._graph.graph import FLOAT, Graph
from bootmix._graph.lowering import Condition
from bootmix._graph.nodes import Node, Untraceable
from bootmix._graph.recorder.node_arrays import shortened
from bootmix._graph.recorder.reach import Reach
from bootmix._graph.recorder.recording import Recording, current, refuse
from bootmix._graph.recorder.stand_in import lift
from bootmix._graph.recorder.trust import at_line

STORES = "it changes a list, dict or set that is not its own"


@dataclass
class Path:
    """If there is a `refusal`, the conditions lead to where the recording ended."""

    graph: Graph
    conditions: list[Condition]
    outputs: list[Node] = field(default_factory=list)  # in float64, from the flattened result
    shape: tuple[int, ...] = ()
    refusal: str = ""

    @property
    def roots(self) -> list[Node]:
        return [condition.node for condition in self.conditions] + self.outputs

    def with_roots(self, roots: list[Node]) -> "Path":
        """The same path, after a pass has rewritten its roots."""
        pairs = zip(roots, self.conditions, strict=False)
        conditions = [Condition(node, condition.reason) for node, condition in pairs]
        return Path(self.graph, conditions, roots[len(conditions) :], self.shape)

    @property
    def has_guards(self) -> bool:
        return any(condition.reason is None for condition in self.conditions)


def record(recording: Recording, function: Any, run: Callable[[Any], Any]) -> Path:
    """`run` takes a copy of the function, calls it on stand-ins, and returns its result."""
    path, token = Path(recording.graph, []), current.set(recording)
    reach = Reach()
    try:
        with np.errstate(all="ignore"), muted():
            result = lift(run(reach.rebound(function)))
            if result.dtype.kind not in "biuf":
                refuse("it does not return numbers")
            cells = shortened(result.node_array)
            path.outputs = [recording.graph.cast(node, FLOAT) for node in cells.nodes.flat]
            path.shape = cells.nodes.shape
    except (Exception, Untraceable) as error:
        own = (
            str(error) if isinstance(error, Untraceable) else f"recording it raised {error!r:.120}"
        )
        path.refusal = (recording.refusal or own) + _users_line(error, recording)
    finally:
        current.reset(token)
    # The function may have caught a refusal.
    path.refusal = STORES if reach.has_stored() else path.refusal or recording.refusal
    path.conditions = list(recording.conditions.values())
    reach.copies.clear(), reach.builtins.clear()  # type: ignore[func-returns-value]
    return path


def _users_line(error: BaseException, recording: Recording) -> str:
    """The innermost line of the user's own code that was running."""
    files = {code.co_filename for code in recording.users_code}
    frames = traceback.walk_tb(error.__traceback__)
    lines = [(frame.f_code.co_filename, line) for frame, line in frames]
    if not (lines := [line for line in lines if line[0] in files]):
        return ""
    return at_line(*lines[-1])
