"""The kernels of logistic and Poisson regression against their twins, in both precisions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bootmix._core import kernels
from bootmix._execution.rows import Rows
from bootmix.linear_model._fitting.likelihood.descent import Descent, Goals
from bootmix.linear_model._fitting.likelihood.families import LogisticLikelihood, PoissonLikelihood
from reference.linear import gradient, logistic
from regression_cases import class_data, count_data

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
}
CASES = {
    "n": st.sampled_from([29, 256, 1101]),
    "d": st.integers(1, 11) | st.just(21),
    "k": st.sampled_from(["counts", "offsets", 2, 3, 5, 8, 9]),
    "weighted": st.booleans(),
    "dtype": st.sampled_from([np.float64, np.float32]),
    "layout": st.sampled_from(list(LAYOUTS)),
}


def three_threads(seconds):
    return 3


def case(n, d, k, weighted, dtype, layout):
    """The arguments of a kernel, and those of its twin."""
    rng, labels, counts = np.random.default_rng(2), None, None
    if isinstance(k, int):
        X, labels = class_data(n, d, k)
        labels = labels.astype(np.int32)
        labels[:k] = np.arange(k)
    else:
        X, y = count_data(n, d)
        counts = np.column_stack([y / 2, rng.normal(size=n)][: 1 + (k == "offsets")])
    X, weights = LAYOUTS[layout](X.astype(dtype)), rng.random(n) if weighted else np.ones(n)
    origin = 1 + np.arange(d) % 5 / 4
    table = rng.normal(size=(1 if labels is None else k - 1, d + 1)) / np.sqrt(d)
    rows = Rows(X, weights if weighted else None)
    return (rows, labels, counts, origin, table), (X - origin, labels, counts, weights, table)


def assert_near(found, expected, tolerance):
    for part, truth in zip(found, expected, strict=True):
        assert_allclose(part, truth, rtol=0, atol=tolerance * np.abs(truth).max())


@given(**CASES, single=st.booleans())
def test_derivatives(variant, single, n, d, k, weighted, dtype, layout):
    ours, twins = case(n, d, k, weighted, dtype, layout)
    found = kernels.logistic.derivatives(*ours, single, three_threads)
    assert_near(found, logistic.derivatives(*twins), 5e-6 if single else 1e-12)


def test_a_hessian_wider_than_the_cache(variant):
    ours, twins = case(70, 601, 2, True, np.float32, "C")
    for single in False, True:
        found = kernels.logistic.derivatives(*ours, single, three_threads)
        assert_near(found, logistic.derivatives(*twins), 5e-6 if single else 1e-12)


def test_far_predictors(variant):
    for k, level in (2, 300), (4, 300), ("counts", 30), ("counts", -30):
        ours, twins = case(300, 3, k, True, np.float64, "C")
        ours[-1][:] = ours[-1] + [0, 0, 0, level] if k == "counts" else ours[-1] * level
        for single in False, True:
            found = kernels.logistic.derivatives(*ours, single, three_threads)
            assert_near(found, logistic.derivatives(*twins), 1e-3 if single else 1e-10)


@given(**CASES, single=st.booleans())
def test_moments(variant, single, n, d, k, weighted, dtype, layout):
    ours, twins = case(n, d, k, weighted, dtype, layout)
    found = kernels.gradient.moments(*ours, single, three_threads)
    assert_near(found, gradient.moments(*twins), 2e-5 if single else 1e-12)


@given(
    **CASES | {"n": st.sampled_from([29, 300]), "d": st.sampled_from([1, 6])}, free=st.booleans()
)
def test_minimise(variant, free, n, d, k, weighted, dtype, layout):
    (rows, labels, counts, _, table), twins = case(n, d, k, weighted, dtype, layout)
    if labels is None:
        likelihood = PoissonLikelihood(rows, counts, free)
    else:
        likelihood = LogisticLikelihood(rows, labels, k, free)
    strengths = np.linspace(0.5, 2, d)
    found = Descent(likelihood, strengths, None).run(Goals(0), 500)
    X = rows.X - likelihood.origin
    assert_allclose(
        found.table, gradient.minimise(X, *twins[1:4], 0 * table, strengths, free), 0, 1e-9
    )


@given(d=st.sampled_from([3, 4, 37]), dtype=CASES["dtype"], single=st.booleans())
def test_every_layout_gives_the_same_bits(variant, d, dtype, single):
    results = [
        kernels.logistic.derivatives(
            *case(333, d, 3, True, dtype, layout)[0], single, three_threads
        )
        for layout in LAYOUTS
    ]
    for result in results[1:]:
        for part, first in zip(result, results[0], strict=True):
            assert_array_equal(part, first)


@given(
    n=st.sampled_from([1, 32, 333]),
    width=st.sampled_from([1, 3, 4, 17]),
    size=st.sampled_from([0, 1, 30, 1e30]),
    dtype=CASES["dtype"],
)
def test_probabilities_and_the_likeliest_class(variant, n, width, size, dtype):
    logits = (size * np.random.default_rng(n).normal(size=(n, width))).astype(dtype)
    chances, best = np.empty((n, max(width, 2)), dtype), np.empty(n, np.intp)
    kernels.logistic.probabilities(logits, chances, 3)
    kernels.logistic.likeliest(logits, best, 3)
    limits = np.finfo(dtype)
    assert_allclose(chances, logistic.probabilities(logits), 8 * limits.eps, 1e3 * limits.tiny)
    assert_array_equal(best, logistic.likeliest(logits))
