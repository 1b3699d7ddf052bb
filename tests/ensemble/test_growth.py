"""The kernels that rank columns and grow trees, against their twins and against each other."""

import hashlib
import signal
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.class_weight import compute_sample_weight

from bootmix._core import kernels
from bootmix.ensemble._members.draws import MemberDraws
from bootmix.ensemble._trees import ranks
from bootmix.ensemble._trees.forest import template_of
from bootmix.ensemble._trees.grower import TreeGrower, why_not_compiled
from reference.trees import grow as grow_twin
from reference.trees import sorting as sorting_twin

SEED = {"low": 12, "high": 34}
METHODS = {
    "lists": {"fewest_listed": 3, "most_by_network": 2},
    "network": {"fewest_listed": ranks.NEVER, "most_by_network": 2**13},
    "radix": {"fewest_listed": ranks.NEVER, "most_by_network": 2},
    "all three": {"fewest_listed": 100, "most_by_network": 16},
}
CRITERIA = {
    "one target": (DecisionTreeRegressor, "squared_error", 1),
    "two targets": (DecisionTreeRegressor, "squared_error", 2),
    "poisson target": (DecisionTreeRegressor, "poisson", 1),
    "two classes": (DecisionTreeClassifier, "gini", 2),
    "gini": (DecisionTreeClassifier, "gini", 4),
    "entropy": (DecisionTreeClassifier, "entropy", 3),
}


def mixed_data(case, n, d, missing, seed):
    """Continuous, tied, binary and constant columns. The last result is y as the twin takes it."""
    rng, (kind, _, width) = np.random.default_rng(seed), CRITERIA[case]
    levels = np.resize([2**20, 2, 5, 2**20, 2, 40, 1], d)
    X = np.float32(rng.integers(levels, size=(n, d)) / levels)
    y = 2 * X[:, :3].sum(axis=1, keepdims=True) + rng.random((n, width))
    X[(rng.random((n, d)) < missing) & (np.arange(d) % 3 != 1)] = np.nan
    if case == "poisson target":
        y = (y - 2.5).clip(0)
    if kind is DecisionTreeRegressor:
        return X, y, y
    labels = (y[:, 0] * 1.5).astype(int) % width
    return X, labels, np.eye(width)[labels]


def grower_of(case, X, y, weights=None, n_features=None, balanced=False, **settings):
    (kind, criterion, width), (n, d) = CRITERIA[case], X.shape
    template = template_of(kind(criterion=criterion, **settings), n_features or d, width)
    draws = MemberDraws(SEED, n, n, d, n_features or d)
    return TreeGrower(template, X, y, draws, weights, balanced)


def bits_of(trees):
    parts = "nodes", "values", "weights", "counts", "squares"
    return [getattr(tree, part).tobytes() for tree in trees for part in parts]


@given(n=st.integers(1, 300), d=st.integers(1, 5), threads=st.integers(1, 3))
def test_ranks_equal_their_twins(variant, n, d, threads):
    rng = np.random.default_rng(n)
    special = [0.0, -0.0, np.nan, -np.nan, 1e-45, -1e-45, 3e38, -3e38]
    X = np.float32(rng.choice([*special, *rng.normal(size=n // 2)], (n, d)))
    lists, found = np.empty((d, n), np.uint64), np.empty((n, d), np.uint32)
    levels = kernels.sorting.rank_columns(X, lists, found, threads)
    ours = np.stack(np.divmod(lists, 2**32), axis=-1), found, levels
    for part, expected in zip(ours, sorting_twin.rank_columns(X), strict=True):
        assert_array_equal(part, expected)


SETTINGS = {
    "depth": {"max_depth": 3, "min_samples_leaf": 9, "max_features": 5},
    "leaves": {"max_leaf_nodes": 5, "min_weight_fraction_leaf": 0.1, "max_features": 3},
}


@cache
def twin_case(case, settings, missing):
    X, y, targets = mixed_data(case, 160, 11, missing, 0)
    weights = np.random.default_rng(1).uniform(0.5, 2, 160)
    grower = grower_of(case, X, y, weights, 9, **SETTINGS[settings])
    draws = grower.draws.rows(range(2, 4)), grower.draws.columns(range(2, 4)), SEED, 2
    twins = grow_twin.grow_trees(X, targets, weights, CRITERIA[case][1], grower.limits, *draws)
    return grower, twins


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("case", CRITERIA)
def test_trees_equal_their_twins(variant, case, settings, missing):
    grower, twins = twin_case(case, settings, missing)
    for tree, twin in zip(grower.compute(2, 4), twins, strict=True):
        nodes, inner = list(grow_twin.preorder(twin)), tree.nodes["leaf"] < 0
        assert_array_equal(inner, ["feature" in node for node in nodes])
        splits = {name: tree.nodes[name][inner] for name in ("feature", "threshold")}
        splits["missing_left"] = tree.nodes["leaf"][inner] == -1
        for name, found in splits.items():
            assert_allclose(found, [node[name] for node in nodes if name in node], 2e-7)
        leaves = {"value": tree.values, "weight": tree.weights, "count": tree.counts}
        for name, found in (
            leaves | ({"squares": tree.squares} if "target" in case else {})
        ).items():
            expected = [node[name] for node in nodes if "feature" not in node]
            assert_allclose(found, expected, atol=1e-12)


@given(
    case=st.sampled_from(list(CRITERIA)),
    n=st.integers(2, 1500),
    d=st.integers(1, 20),
    missing=st.sampled_from([0, 0.05, 0.7]),
    max_features=st.sampled_from([None, "sqrt", 1]),
    leaves=st.sampled_from([None, None, 30]),
    weighted=st.booleans(),
)
def test_no_method_or_cpu_changes_a_bit(
    variants, case, n, d, missing, max_features, leaves, weighted
):
    X, y, _ = mixed_data(case, n, d, missing, n)
    weights, found = np.linspace(0.1, 3, n) if weighted else None, []
    for methods in METHODS.values():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ranks, "choose_methods", lambda *_, methods=methods, **__: methods)
            grower = grower_of(
                case, X, y, weights, max_features=max_features, max_leaf_nodes=leaves
            )
        found += [bits_of(grower.compute(0, 1)) for _ in variants()]
    grower.ranked = ranks.rank_columns(X, ranks.Workload(n, n, 1, d, d, n_trees=0))
    assert grower.ranked.ranks is None  # so binary columns are sorted too
    found += [bits_of(grower.compute(0, 1)) for _ in variants()]
    assert all(bits == found[0] for bits in found)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("seed", range(4))
def test_bounds_on_blocks_lose_no_split_of_a_large_node(variant, missing, seed):
    X = mixed_data("one target", 3000, 9, missing, seed)[0]
    y = np.random.default_rng(seed).standard_t(3, 3000)  # noise, so that many splits come close
    grower = grower_of("one target", X, y, max_depth=2, min_samples_leaf=1 + 20 * seed)
    counts = np.bincount(grower.draws.rows_of(0), minlength=3000)
    peer = DecisionTreeRegressor(max_depth=2, min_samples_leaf=1 + 20 * seed).fit(X, y, counts)
    squares = (peer.tree_.impurity * peer.tree_.weighted_n_node_samples)[peer.tree_.feature < 0]
    assert_allclose(grower.compute(0, 1)[0].squares.sum(), squares.sum(), 1e-12)


@pytest.mark.parametrize("case", ["one target", "entropy"])
def test_threads_change_no_bit(use_threads, case):
    X, y, _ = mixed_data(case, 20_000, 12, 0.05, 0)
    found = []
    for threads in 1, 3:
        with use_threads(threads):
            found.append(bits_of(grower_of(case, X, y, max_features=4).compute(0, 4)))
    assert found[0] == found[1]


def test_a_signal_stops_the_kernel_within_a_tree():
    X, y, _ = mixed_data("one target", 40_000, 200, 0, 0)
    grower = grower_of("one target", X, y)

    def arm(*sizes):
        scratch = TreeGrower._scratch_of(grower, *sizes)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        return scratch

    def interrupt(*_):
        raise KeyboardInterrupt

    grower._scratch_of, earlier = arm, signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            grower.compute(0, 1)
    finally:
        signal.signal(signal.SIGVTALRM, earlier)
    assert any("grow_trees" in entry.name for entry in caught.traceback)


@pytest.mark.parametrize("case", ["two classes", "gini", "entropy"])
def test_balanced_resamples_weigh_as_scikit_learn_does(case):
    X, y, _ = mixed_data(case, 200, 5, 0, 0)
    y[y == 1], y[:1] = 0, 1  # a class that some resamples lack
    balanced = grower_of(case, X, y, balanced=True)
    for member, tree in enumerate(balanced.compute(0, 6)):
        weights = compute_sample_weight("balanced", y, indices=balanced.draws.rows_of(member))
        assert bits_of([tree]) == bits_of(
            grower_of(case, X, y, weights).compute(member, member + 1)
        )


@pytest.mark.parametrize(
    ("case", "digest"),
    [
        ("one target", "5d8f92814886"),
        ("two targets", "5c7845c3a028"),
        ("two classes", "ce73a6d62394"),
        ("gini", "e194aad0b41a"),
        ("entropy", "fb173b560383"),
    ],
)
def test_a_seed_gives_the_released_trees(variant, case, digest):
    X, y, _ = mixed_data(case, 2000, 12, 0, 0)
    trees = [grower_of(case, X, y, max_features=m).compute(0, 1)[0] for m in (None, 3)]
    splits = [tree.nodes[tree.nodes["leaf"] < 0].tobytes() for tree in trees]
    assert hashlib.sha256(b"".join(splits)).hexdigest()[:12] == digest


@pytest.mark.parametrize(
    ("estimator", "X", "y", "cause"),
    [
        (Ridge(), [[1]], [1], "Ridge"),
        (DecisionTreeRegressor(ccp_alpha=0.1), [[1]], [1], "`ccp_alpha=0.1`"),
        (DecisionTreeRegressor(monotonic_cst=[1]), [[1]], [1], "`monotonic_cst`"),
        (DecisionTreeRegressor(), csr_array([[1]]), [1], "sparse X"),
        (DecisionTreeClassifier(), [[1]], [[1, 0]], "several columns"),
    ],
)
def test_the_reason_names_what_is_not_compiled(estimator, X, y, cause):
    assert cause in why_not_compiled(estimator, X, y)
    assert why_not_compiled(DecisionTreeRegressor(max_leaf_nodes=3), [[np.nan]], [1]) is None
