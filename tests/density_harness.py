"""Record a function of a vector, and compare its graph and its program with it at some points."""

import warnings

import numpy as np
from numpy.testing import assert_allclose

from bootmix._graph.functions.recording import Call, PointRecorder
from bootmix._graph.lowering import Program
from bootmix._graph.nodes import evaluate
from bootmix._graph.recorder.trust import hidden_behaviour


def by_function(call, x):
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(call.on(x.copy()), float)


def by_reference(recorder, path, x):
    """None if the point fails a condition."""
    values = recorder._values(x)
    with np.errstate(all="ignore"):
        if all(evaluate([one.node], values)[0] for one in path.conditions):
            return np.reshape(evaluate(path.outputs, values), path.shape)
    return None


def by_program(recorder, path, x):
    """None if the interpreter leaves the point to the function."""
    program = Program(recorder.graph, path.outputs, path.conditions, {})
    inputs = {node: v for node, v in recorder._values(x).items() if node in program.offsets}
    values, verdicts = program.evaluate(list(inputs), np.hstack([*inputs.values(), [0.0]])[None])
    return None if verdicts[0] else values.reshape(path.shape)


def around(x, scale=0.1, count=6):
    """The point, and some near it."""
    x = np.atleast_1d(np.asarray(x, float))
    return np.vstack([x, x + scale * np.random.default_rng(0).normal(size=(count, len(x)))])


def assert_density_compiles(
    function, points, args=(), kwargs=None, rtol=1e-10, atol=1e-11, least_share=1.0
):
    """At each point, the graph and the program give what `function(x, *args, **kwargs)` gives.

    The result may be an array. Either may instead leave a point to the function, and must do so
    where that raises an error, but they must answer for `least_share` of the points.
    """
    call, points = Call(function, args, kwargs or {}), np.atleast_2d(np.asarray(points, float))
    recorder, answered = PointRecorder(call, points[0]), 0
    first = recorder.path_at(points[0])
    assert not (reason := hidden_behaviour(call.parts) or first.refusal), reason
    for x in points:
        path = recorder.path_at(x) if first.has_guards else first
        reason = path.refusal or reason
        for by in () if path.refusal else (by_reference, by_program):
            if (value := by(recorder, path, x)) is not None:
                assert_allclose(value, by_function(call, x), rtol, atol, strict=True)
                answered += 1
    assert answered >= least_share * 2 * len(points), f"{answered // 2} were answered. {reason}"
    return first


def density_refusal(function, x, args=(), kwargs=None):
    call, x = Call(function, args, kwargs or {}), np.asarray(x, float)
    return hidden_behaviour(call.parts) or PointRecorder(call, x).path_at(x).refusal
