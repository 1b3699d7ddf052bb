"""The kernels for trees and for subsets, each against its twin."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bootmix._core import kernels
from bootmix._core.kernels import descend
from bootmix.ensemble._members.draws import MemberDraws
from bootmix.ensemble._subsets import search, standardised
from bootmix.ensemble._trees.forest import template_of
from bootmix.ensemble._trees.grower import TreeGrower
from reference.subsets import enumeration, subset_gibbs
from reference.trees import descend as descend_twin
from reference.trees import grow as grow_twin

SEED = {"low": 12, "high": 34}
RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(151, 9)).astype(np.float32), RNG.uniform(0.5, 2, 151)
X[:, 1], X[:, 2] = X[:, 1].round(), 1
Y = X[:, :2] + X[:, 3:5] ** 2 + RNG.normal(size=(151, 2))
LIMITS = {"max_depth": 3, "min_samples_leaf": 7}
TREES = {
    "one target": (DecisionTreeRegressor(**LIMITS), Y[:, :1]),
    "two targets": (DecisionTreeRegressor(max_features=3, **LIMITS), Y),
    "two classes": (DecisionTreeClassifier(max_features=1, **LIMITS), np.digitize(Y[:, 0], [1])),
    "gini": (DecisionTreeClassifier(max_features=6, **LIMITS), np.digitize(Y[:, 0], [0, 2])),
    "entropy": (
        DecisionTreeClassifier(criterion="entropy", **LIMITS),
        np.digitize(Y[:, 0], [0, 2]),
    ),
}


def grower_of(case, n_features):
    """And the targets as the twin takes them, with a column for each class."""
    estimator, y = TREES[case]
    targets = y if y.ndim == 2 else np.eye(y.max() + 1)[y]
    template = template_of(estimator, n_features, targets.shape[1])
    grower = TreeGrower(template, X, y, MemberDraws(SEED, 151, 151, 9, n_features), WEIGHTS)
    grower.seconds = 1  # so that it takes every thread
    return grower, template, targets


@cache
def twin_trees(case, n_features):
    grower, template, targets = grower_of(case, n_features)
    draws, columns = grower.draws.rows(range(2, 5)), grower.draws.columns(range(2, 5))
    criterion, limits = template.criterion, grower.limits
    return grow_twin.grow_trees(X, targets, WEIGHTS, criterion, limits, draws, columns, SEED, 2)


@pytest.mark.parametrize("n_features", [7, 9])
@pytest.mark.parametrize("case", TREES)
def test_trees_are_grown_and_pooled_as_their_twins_are(variant, use_threads, case, n_features):
    with use_threads(3):
        trees = grower_of(case, n_features)[0].compute(2, 5)
    for tree, twin in zip(trees, twin_trees(case, n_features), strict=True):
        nodes, inner = list(grow_twin.preorder(twin)), tree.nodes["leaf"] < 0
        assert_array_equal(inner, ["feature" in node for node in nodes])
        for name in ("feature", "threshold"):
            assert_allclose(tree.nodes[name][inner], [n[name] for n in nodes if name in n], 2e-7)
        by_leaf = tree.values, tree.weights, tree.counts, tree.squares
        found = [array[tree.nodes["leaf"].clip(0)] for array in by_leaf]
        depth = descend.pool_leaves(tree.nodes, *found)
        *expected, depths = zip(*map(descend_twin.pool_leaves, nodes), strict=True)
        assert depth == depths[0]
        for ours, theirs in zip(found[: 4 if "target" in case else 3], expected, strict=False):
            assert_allclose(ours, theirs, atol=1e-12)


def model_space(n, p, g, factored, monkeypatch):
    """And the twins' terms of the score, and the matrix from their moments to the kernels'."""
    rng = np.random.default_rng(p)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    X[:, -1] = 2 * X[:, 0]
    monkeypatch.setattr(standardised, "WEAK", 2 if factored else 0)
    data = standardised.StandardisedData(X, X[:, ::2].sum(axis=1) / 3 + rng.normal(size=n))
    assert bool(data.factor) == factored
    space = search.ModelSpace(data, g, beta_binomial=bool(g))
    terms = {name: space.score_terms[name] for name in ("by_size", "scales", "power", "offset")}
    return space, terms, data.factor.from_coefficients if factored else np.eye(p + 1)


each_space = pytest.mark.parametrize(("n", "p", "g"), [(40, 2, None), (40, 9, None), (9, 9, 5.0)])


@each_space
@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("n_free", [3, 5])  # which give several blocks, with and without leaves
def test_enumeration_equals_its_twin(variants, use_threads, monkeypatch, n, p, g, factored, n_free):
    space, terms, to_z = model_space(n, p, g, factored, monkeypatch)
    space.n_free, peak = min(space.n_free, n_free), space.ceiling
    scores, moments, inclusions, variance = enumeration.visit_subsets(space.gram, peak, **terms)
    for _ in variants():
        job = search._EnumerationJob(space, 3, peak)
        job.seconds = 1
        with use_threads(3):
            (best, subsets), sums = job.compute(0, max(1, 2 ** (p - space.n_free) // 8))
        assert_allclose(best, np.sort(scores)[::-1][:3], atol=1e-9)
        assert_allclose(best, scores[subsets], atol=1e-9)
        expected = (to_z @ moments @ to_z.T)[np.tril_indices(p + 1)], inclusions, variance
        for ours, theirs in zip(sums, expected, strict=True):
            assert_allclose(ours.sum(axis=0), theirs, atol=1e-9 * moments[0, 0])


@pytest.mark.parametrize("error", [-50, 2000])
def test_enumeration_recovers_from_a_poor_ceiling(monkeypatch, error):
    space = model_space(40, 9, None, False, monkeypatch)[0]
    expected = search.enumerate_subsets(space, 5)
    space.ceiling += error
    for name, value in vars(search.enumerate_subsets(space, 5)).items():
        assert_allclose(value, getattr(expected, name), atol=1e-12, err_msg=name)


@each_space
@pytest.mark.parametrize("factored", [False, True])
def test_chains_of_subsets_equal_their_twins(variants, use_threads, monkeypatch, n, p, g, factored):
    space, terms, to_z = model_space(n, p, g, factored, monkeypatch)
    job = search._GibbsJob(space, 5, 40, SEED)
    job.seconds, job.largest_model = 1, np.packbits(np.arange(p) < p // 2, bitorder="little")
    starts = {1: list(range(1, p // 2 + 1)), 2: []}
    twins = [
        subset_gibbs.run_sweeps(space.gram, starts[c], 40, 5, SEED, c, **terms) for c in starts
    ]
    assert kernels.subset_gibbs.SEGMENT_SWEEPS < 40
    for _ in variants():
        with use_threads(2):
            chains = job.compute(1, 3)
        for (subsets, scores, moments, inclusions, variance), twin in zip(
            chains, twins, strict=True
        ):
            assert_array_equal(np.unpackbits(subsets[1:], 1, p, "little"), twin[0])
            assert_allclose(scores[1:], twin[1], atol=1e-9)
            assert_allclose(np.tril(moments), np.tril(to_z @ twin[2] @ to_z.T), atol=1e-8)
            assert_allclose([*inclusions[:p], variance], [*twin[3], twin[4]], atol=1e-9)
