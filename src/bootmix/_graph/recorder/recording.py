"""The recording in progress: its graph, its conditions, and the real values at its point."""

from collections.abc import Callable
from contextvars import ContextVar
from types import CodeType
from typing import Any, NoReturn

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, Graph
from bootmix._graph.nodes import Node, Untraceable
from bootmix._graph.scheduling import Condition

MOST_GUARDS = 200


class Recording:
    """`value` gives a node's real value at the point that is being recorded.

    If `whole_rows` is False, each row will stand for any weight and not for a whole number of
    copies. Rules that round a count of rows then leave it as it is.
    """

    def __init__(self, graph: Graph, value: Callable[[Node], Any], whole_rows: bool = True) -> None:
        self.graph, self.value, self._whole_rows = graph, value, whole_rows
        self.typical_value = value  # the same at every point, so that all record a path alike
        self.conditions: dict[Node, Condition] = {}
        self.least: dict[Node, float] = {}  # what each length is already required to be
        self.n_guards, self.most_guards, self.refusal = 0, MOST_GUARDS, ""
        self.of_parameters = False  # whether the inputs are parameters, and not rows of the data
        self.counts_matter = False  # whether any rule asked about `whole_rows`
        self.has_python_truths = False
        self.users_code: list[CodeType] = []  # of each function that is copied, outermost first
        self.fitted: dict[int, Any] = {}  # by a model's id, what stands in for it since its fit
        self.rule_name = ""  # of the call in the user's code that a rule is recording
        # These tell how long the function itself takes.
        self.has_slow_calls = False  # of a library whose checks cost far more than NumPy's do
        self.n_nodes_before_rule, self.n_nodes_of_rules = 0, 0

    @property
    def n_users_nodes(self) -> int:
        """Those that the user's own operators made, and not a library's function."""
        made = self.n_nodes_before_rule if self.rule_name else len(self.graph.nodes)
        return made - self.n_nodes_of_rules


current: ContextVar[Recording] = ContextVar("recording")


def graph() -> Graph:
    return current.get().graph


def real_value(node: Node) -> Any:
    """At a typical point. A rule may use it only where any would do, as to choose a pivot."""
    return current.get().typical_value(node)


def whole_rows() -> bool:
    recording = current.get()
    recording.counts_matter = True
    return recording._whole_rows


def refuse(reason: str) -> NoReturn:
    """End the recording. The reason follows "because", as in "it sorts text"."""
    recording = current.get()
    if recording.rule_name and f"`{recording.rule_name}`" not in reason:
        reason = f"{reason}, in its call of `{recording.rule_name}`"
    recording.refusal = recording.refusal or reason
    raise Untraceable(reason)


def require(truth: Node, reason: str) -> None:
    """Leave to the function itself every point at which this is false.

    That is for what is rare, and for all that would raise an error. The `reason` says what is so
    at such a point, as in "a class is missing".
    """
    if not truth.constant:
        recording = current.get()
        reason += f", in its call of `{recording.rule_name}`" * bool(recording.rule_name)
        recording.conditions.setdefault(truth, Condition(truth, reason))
    elif not truth.value:
        refuse(reason)


def guard(node: Node) -> bool:
    """The real truth of a number. The program will hold only where it is the same."""
    recording = current.get()
    truth = recording.graph.cast(node, BOOL)
    if truth.constant:
        return bool(truth.value)
    holds = bool(recording.value(truth))
    kept = truth if holds else recording.graph.apply(np.logical_not, truth)
    if kept not in recording.conditions:
        recording.conditions[kept] = Condition(kept, None)
        recording.n_guards += 1
        if recording.n_guards > recording.most_guards:
            refuse(f"it branches over {recording.most_guards:,} times on computed values")
    return holds


def exact(node: Node) -> int:
    """The real value of a whole number. The program will hold only where it is the same."""
    if node.constant:
        return int(node.value)
    value = current.get().value(node)
    if value % 1 or not guard(graph().apply(np.equal, graph().cast(node, FLOAT), float(value))):
        refuse("it needs a whole number of rows")
    current.get().least[node] = value
    return int(value)


def require_rows(length: Node, least: float = 1) -> None:
    """Every sample has a row, and no count of rows is negative."""
    known = current.get().least
    if least > known.get(length, {ops.INPUT: 1, ops.SUM: 0}.get(length.op, -1)):
        reason = "an array is empty" if least == 1 else "an array is too short"
        require(graph().apply(np.less_equal, least, length), reason)
        known[length] = least
