"""Record one path through a function: its outputs, and the conditions under which they hold."""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import bootmix._graph.rules  # noqa: F401  Importing the rules puts them in their tables.
from bootmix._core.muting import muted
from bootmix._graph.graph import BOOL, FLOAT, Graph
from bootmix._graph.nodes import Node, Untraceable
from bootmix._graph.recorder.node_arrays import shortened
from bootmix._graph.recorder.reach import Reach
from bootmix._graph.recorder.recording import Recording, current, refuse
from bootmix._graph.recorder.stand_in import lift
from bootmix._graph.recorder.trust import at_line
from bootmix._graph.scheduling import Condition

STORES = "it changes a list, dict or set that is not its own"


@dataclass
class Path:
    """If there is a `refusal`, the conditions lead to where the recording ended.

    The outputs are numbers, or for a function of parameters they may be one column.
    """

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
    def guards(self) -> list[Node]:
        return [condition.node for condition in self.conditions if condition.reason is None]

    @property
    def has_guards(self) -> bool:
        return bool(self.guards)

    def deferring(self) -> Iterator["Path"]:
        """Paths that leave to the function every point that comes this way, the narrowest first.

        Its last conditions may be what does not compile, so each has one fewer than the one before.
        """
        g = self.graph
        never = Condition(g.constant(False, BOOL), "it does not compile")
        for count in range(len(self.conditions), -1, -1):
            yield Path(g, [*self.conditions[:count], never], [g.constant(np.nan)])


def record(recording: Recording, function: Any, run: Callable[[Any], Any]) -> Path:
    """`run` takes a copy of the function, calls it on stand-ins, and returns its result."""
    path, token = Path(recording.graph, []), current.set(recording)
    reach = Reach()
    try:
        with np.errstate(all="ignore"), muted():
            result = lift(run(reach.rebound(function)))
            if result.dtype.kind not in "biuf":
                refuse("it does not return numbers")
            node_array = result.node_array
            length = node_array.lengths[0] if node_array.ndim == 1 else None
            if not (recording.of_parameters and length and length.constant):
                node_array, length = shortened(node_array), None
            path.outputs = [recording.graph.cast(node, FLOAT) for node in node_array.nodes.flat]
            path.shape = (int(length.value),) if length else node_array.nodes.shape
    except (Exception, Untraceable) as error:
        path.refusal = (recording.refusal or _reason(error)) + _users_line(recording, error)
    else:
        if recording.refusal:  # the function caught it
            path.refusal = recording.refusal + _users_line(recording)
    finally:
        # Comparing a stand-in that was stored would add a condition, so these are taken first.
        path.conditions = list(recording.conditions.values())
        if reach.has_stored():
            path.refusal = STORES + _users_line(recording)
        reach.release()
        current.reset(token)
    return path


def _reason(error: BaseException) -> str:
    text = str(error)
    if isinstance(error, Untraceable):
        return text
    if isinstance(error, TypeError) and "unhashable type: 'StandIn'" in text:
        return "it uses a computed value as a key of a dict or a member of a set"
    if isinstance(error, ValueError) and "read-only" in text:
        return "it changes an array that is not its own"
    return f"recording it raised {error!r:.120}"


def _users_line(recording: Recording, error: BaseException | None = None) -> str:
    """The innermost line of the user's own code that was running, or else the function's first."""
    files = {code.co_filename for code in recording.users_code}
    lines = [(code.co_filename, code.co_firstlineno) for code in recording.users_code[:1]]
    for frame, line in traceback.walk_tb(error.__traceback__ if error else None):
        if frame.f_code.co_filename in files:
            lines.append((frame.f_code.co_filename, line))
    return at_line(*lines[-1]) if lines else ""
