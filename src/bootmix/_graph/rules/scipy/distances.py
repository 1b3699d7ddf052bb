"""SciPy's distances between vectors."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.slices import Slices
from bootmix._graph.rules.arrays.terms import centred, clipped, expect, where


def _cosine(u: Any, v: Any) -> Any:
    squares = (u * u).sum() * (v * v).sum()
    expect((squares > 0) & (squares < np.inf), "a vector has no direction")
    return clipped(1 - (u * v).sum() / np.sqrt(squares), 0, 2)


def _jaccard(u: Any, v: Any) -> Any:
    expect((u.equals(0) | u.equals(1)) & (v.equals(0) | v.equals(1)), "a value is not 0 or 1")
    either = (u + v > 0).sum()
    return where(either > 0, (~u.equals(v)).sum() / either, 0)


def _jensen_shannon(p: Any, q: Any, base: Any = None) -> Any:
    p, q = p / p.sum(), q / q.sum()
    both = special.rel_entr(p, (p + q) / 2) + special.rel_entr(q, (p + q) / 2)
    return np.sqrt(both.sum() / (2 if base is None else 2 * math.log(base)))


def _canberra(u: Any, v: Any) -> Any:
    terms = abs(u - v) / (abs(u) + abs(v))
    return where(np.isnan(terms), 0, terms).sum()


def _minkowski(u: Any, v: Any, p: float = 2) -> Any:
    if not 0 < p < np.inf:
        refuse("its power is not supported")
    expect(np.isfinite(u - v), "a difference is not finite")
    return np.power(((u - v) ** 2 if p == 2 else np.power(abs(u - v), p)).sum(), 1 / p)


DISTANCES = {
    "cosine": _cosine,
    "correlation": lambda u, v: _cosine(centred(u)[1], centred(v)[1]),
    "euclidean": lambda u, v: _minkowski(u, v),
    "minkowski": _minkowski,
    "sqeuclidean": lambda u, v: ((u - v) ** 2).sum(),
    "cityblock": lambda u, v: abs(u - v).sum(),
    "chebyshev": lambda u, v: abs(u - v).max(),
    "braycurtis": lambda u, v: abs(u - v).sum() / abs(u + v).sum(),
    "canberra": _canberra,
    "jensenshannon": _jensen_shannon,
    "hamming": lambda u, v: (~u.equals(v)).mean(),
    "jaccard": _jaccard,
}


def _distance(name: str, u: Any, v: Any, *args: Any, **options: Any) -> Any:
    """Integers that are narrow or have no sign would wrap round."""
    slices = Slices([u, v], 0, are_paired=True)
    types = [numbers(x).dtype for x in (u, v)]
    only_compares = name in ("hamming", "jaccard")
    if slices.shape or not (only_compares or all(x.char in "fdlq" for x in types)):
        refuse("its vectors are not supported")
    if name == "chebyshev":
        require_all(np.isfinite(numbers(u) - numbers(v)), "a difference is not finite")
    dtype = FLOAT if only_compares or name in ("braycurtis", "canberra") else slices.dtype
    formula: Any = DISTANCES[name]
    return slices.each(lambda u, v: formula(u.astype(), v.astype(), *args, **options), dtype)


for _name in DISTANCES:
    rule(f"scipy.spatial.distance.{_name}")(partial(_distance, _name))


@rule("scipy.spatial.distance.mahalanobis")
def _mahalanobis(u: Any, v: Any, VI: Any) -> Any:
    gap = numbers(u) - numbers(v)
    return np.sqrt(gap @ numbers(VI) @ gap)


@rule("scipy.spatial.distance.cdist")
def _cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Any:
    a, b = (numbers(x).astype(FLOAT, copy=False) for x in (XA, XB))
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        refuse("its arguments are not tables of points with the same coordinates")
    if metric not in ("euclidean", "sqeuclidean", "cityblock"):
        refuse(f"it takes all distances by the metric {metric!r}")
    gaps = (a[:, None, k] - b[None, :, k] for k in range(a.shape[1]))
    total = reduce(np.add, (abs(x) if metric == "cityblock" else x * x for x in gaps))
    return np.sqrt(total) if metric == "euclidean" else total


rule("scipy.spatial.distance_matrix")(lambda x, y: _cdist(x, y))


@rule("scipy.spatial.distance.pdist")
def _pdist(X: Any, metric: str = "euclidean") -> Any:
    return _cdist(X, X, metric)[np.triu_indices(len(numbers(X)), 1)]


@rule("scipy.spatial.distance.squareform")
def _squareform(X: Any) -> Any:
    from scipy.spatial.distance import squareform

    if (x := numbers(X)).ndim != 1:
        refuse("it condenses a computed matrix")
    return np.append(x.dtype.type(0), x)[squareform(np.arange(1, len(x) + 1))]
