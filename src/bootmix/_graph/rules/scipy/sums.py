"""SciPy's functions that are plain sums over an array: entropies, softmax and areas."""

import math
from typing import Any

import numpy as np
from scipy import special

from bootmix._graph import operations as ops
from bootmix._graph.recorder.calls import call, is_computed, rule
from bootmix._graph.recorder.node_arrays import elementwise
from bootmix._graph.recorder.recording import current, graph, require_rows
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype, choose, common_type
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import whole
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.terms import Term, centred, expect, floating


def _floats(a: Any) -> Any:
    return astype(a := numbers(a), floating(a), copy=False)


@rule("scipy.stats.entropy")
def _entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Any:
    p = _floats(pk)
    if p.node_array.long_axes:
        require_rows(whole(p.size))
    if qk is None:
        terms = special.entr(p / p.sum(axis, keepdims=p.ndim > 1))
    else:
        q = _floats(qk)
        p, q = (StandIn(elementwise(lambda x, _: x, a.value, b.value)) for a, b in [(p, q), (q, p)])
        terms = special.rel_entr(*(x / x.sum(axis, keepdims=x.ndim > 1) for x in (p, q)))
    return terms.sum(axis) if base is None else terms.sum(axis) / math.log(base)


def _shift(a: Any, axis: Any, keepdims: bool) -> Any:
    """The greatest value, less which no exponential overflows. It is never infinite."""
    most = np.finfo(a.dtype).max
    return _marked(np.minimum(np.maximum(a.max(axis, keepdims=keepdims), -most), most))


def _marked(shift: Any) -> Any:
    """The result does not depend on it, which saves a gradient most of its work."""
    if not (current.get().of_parameters and is_computed(shift)):
        return shift
    return StandIn(elementwise(lambda x: graph().make(ops.SHIFT, (x,), x.dtype), shift.value))


@rule("scipy.special.logsumexp")
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    a = _floats(a)
    if b is not None:
        b = lift(b)
        a = choose(b == 0, -np.inf, astype(a, common_type(a, b), copy=False))
    a = a if a.ndim else a[None]
    terms = np.exp(a - _shift(a, axis, a.ndim > 1))
    total = (terms if b is None else b * terms).sum(axis, keepdims=keepdims)
    found = np.log(abs(total) if return_sign else total) + _shift(a, axis, keepdims)
    return (found, np.sign(total)) if return_sign else found


@rule("scipy.special.softmax")
def _softmax(x: Any, axis: Any = None) -> Any:
    weights = np.exp((x := _floats(x)) - _marked(x.max(axis, keepdims=x.ndim > 1)))
    return weights / weights.sum(axis, keepdims=x.ndim > 1)


@rule("scipy.special.log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = (x := _floats(x)) - _shift(x, axis, x.ndim > 1)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=x.ndim > 1))


@rule("scipy.integrate.trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return call(np.trapezoid, (y, x, dx, axis), {})


@rule("scipy.stats.boxcox")
def _boxcox(x: Any, lmbda: float) -> Any:
    x = Term(numbers(x).node)
    expect((x > 0) & (x < np.inf), "a value is not positive")
    centred(x)  # which requires that it varies, as some versions of SciPy do
    return special.boxcox(StandIn(x.node), lmbda)


rule("scipy.linalg.norm")(
    lambda a, ord=None, axis=None: call(np.linalg.norm, (_finite(a), ord, axis), {})
)


def _finite(a: Any) -> Any:
    require_all(np.isfinite(a := numbers(a)), "a value is not finite")
    return a
