"""Compile a function of a vector, and compare its graph and its programs with it at some points."""

import warnings
from contextlib import suppress

import numpy as np
from numpy.testing import assert_allclose

from bootmix._core import kernels
from bootmix._graph.functions.budget import Budget
from bootmix._graph.functions.compiled import CompiledFunction, NotCompiled
from bootmix._graph.functions.gradient import CompiledGradient
from bootmix._graph.functions.recording import Call, as_array
from bootmix._graph.nodes import evaluate


def whole_result(function, x):
    return as_array(function(x))


def compiled(function, x, args=(), kwargs=None):
    call = Call(function, args, kwargs or {}, whole_result)
    return CompiledFunction(call, np.atleast_1d(np.asarray(x, float)), Budget(np.inf))


def by_reference(recorder, path, x):
    """None if the point fails a condition."""
    values = recorder.values_at(x)
    with np.errstate(all="ignore"):
        if all(evaluate([one.node], values)[0] for one in path.conditions):
            return np.reshape(evaluate(path.outputs, values), path.shape)
    return None


def by_program(function, x):
    """None if the interpreter leaves the point to the function."""
    with (
        warnings.catch_warnings(action="ignore"),
        suppress(ArithmeticError, ValueError, LookupError),
    ):
        function.value(x)  # which records its path
    values, stops = kernels.function.follow_paths(function.paths, x[None].copy(), 1)
    return values.reshape(function.shape) if stops[0, 0] < 0 else None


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
    points, answered, reason = np.atleast_2d(np.asarray(points, float)), 0, ""
    ours = compiled(function, points[0], args, kwargs)
    first = ours.recorder.path_at(points[0])
    for x in points:
        path = ours.recorder.path_at(x) if first.has_guards else first
        reason = path.refusal or reason
        found = [] if path.refusal else [by_reference(ours.recorder, path, x), by_program(ours, x)]
        for value in (value for value in found if value is not None):
            with warnings.catch_warnings(action="ignore"):
                expected = np.asarray(ours.call.on(x.copy()), float)
            assert_allclose(value, expected, rtol, atol, strict=True)
            answered += 1
    assert answered >= least_share * 2 * len(points), f"{answered // 2} were answered. {reason}"
    return first


def density_refusal(function, x, args=(), kwargs=None):
    try:
        compiled(function, x, args, kwargs)
    except NotCompiled as refusal:
        return refusal.args[0]
    return ""


def with_gradient(function, x):
    return CompiledGradient(Call(function), np.array(x, float), Budget(np.inf))


def numerical_gradient(function, x, step=1e-5):
    def slopes(step):
        return np.array([function(x + h) - function(x - h) for h in step * np.eye(len(x))]) / step

    with warnings.catch_warnings(action="ignore"):
        return (4 * slopes(step) - slopes(2 * step)) / 6


def assert_gradient(function, x):
    x = np.array(x, float)
    value, slopes = with_gradient(function, x).value_and_gradient(x)
    assert_allclose(value, function(x), 1e-10)
    assert_allclose(slopes, numerical_gradient(function, x), 1e-6, 1e-9 * (abs(value) + 1))
