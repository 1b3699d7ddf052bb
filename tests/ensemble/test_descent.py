"""Sending rows down trees: the kernel against its twin, and against scikit-learn's trees."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from bootmix._core import kernels
from bootmix._core.kernels import descend
from bootmix.ensemble import BaggingRegressor, RandomForestRegressor
from bootmix.ensemble._trees import descent
from bootmix.ensemble._trees.descent import Descent
from bootmix.ensemble._trees.tree import NODE, view_of_estimator
from reference.trees import descend as twin
from reference.trees.grow import preorder

D = 5
LAYOUTS = {
    "C": np.array,
    "float32": np.float32,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.float32(X[::-1].repeat(2, axis=1))[::-1, ::2],
    "sparse": lambda X: csr_array(np.float32(X)),
}


def random_tree(rng, n_leaves, width):
    """Often lopsided, and with thresholds that rows hit exactly."""
    if n_leaves == 1:
        value = rng.dirichlet(np.ones(width + 1))[:width] * (rng.random(width) < 0.8)
        return {"value": value, "weight": rng.uniform(1, 9), "count": 1, "squares": 0.0}
    n_left = rng.choice([1, rng.integers(1, n_leaves), n_leaves - 1])
    return {
        "feature": rng.integers(D),
        "threshold": rng.choice([-2, -1, -0.5, 0, 1, 1.5, np.inf]),
        "missing_left": rng.random() < 0.5,
        "left": random_tree(rng, n_left, width),
        "right": random_tree(rng, n_leaves - n_left, width),
    }


def compact(tree):
    """Its nodes, and its leaves' values and weights."""
    listed, nodes, leaves = list(preorder(tree)), [], []
    places = {id(node): place for place, node in enumerate(listed)}
    for place, node in enumerate(listed):
        if "feature" in node:
            side = -1 if node["missing_left"] else -2
            nodes.append((node["feature"], node["threshold"], places[id(node["right"])], side))
        else:
            nodes.append((0, np.nan, place, len(leaves)))
            leaves.append(node)
    by_leaf = (np.array([leaf[name] for leaf in leaves]) for name in ("value", "weight"))
    return np.array(nodes, NODE), *by_leaf


def problem(seed, n, width, missing):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, size, width) for size in rng.permutation([1, 2, 9, 40, 40, 3, 5])]
    X = np.where(rng.random((n, D)) < missing, np.nan, rng.integers(-4, 5, (n, D)) / 2)
    return trees, [descend.TreeView(*compact(tree)[:2]) for tree in trees], X, rng


problems = st.builds(
    problem,
    seed=st.integers(0, 999),
    n=st.sampled_from([1, 2, 7, 40, 47, 48, 130, 300]),
    width=st.integers(1, 3),
    missing=st.sampled_from([0, 0.2]),
)


@given(
    problem=problems,
    layout=st.sampled_from(list(LAYOUTS)),
    first=st.integers(0, 5),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    tiles=st.tuples(st.integers(1, 3), st.sampled_from([1, 20, 300])),
)
def test_predictions_and_leaves_equal_their_twins(problem, layout, first, flags, tiles):
    (trees, views, X, rng), (votes, apart, skips) = problem, flags
    rows, scratch = LAYOUTS[layout](X), np.zeros((*tiles, D), np.float32)
    skipped = np.uint8(rng.random((len(trees), first + len(X))) < 0.6 * skips)
    out = np.ones((len(trees) if apart else 1, first + len(X), views[0].width))
    assert descend.add_predictions(
        views, rows, first, scratch, votes, skipped if skips else None, out
    )
    added = twin.add_predictions(trees, X, votes, skipped[:, first:])
    assert_allclose(out[:, first:], 1 + (added if apart else added.sum(axis=0)[None]))
    assert (out[:, :first] == 1).all()
    leaves = np.full(skipped.shape, -1)
    assert descend.apply(views, rows, first, scratch, leaves)
    assert_array_equal(leaves[:, first:], twin.apply(trees, X))


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("n", [256, 257, 700])
def test_crowns_of_any_shape_lead_to_the_same_leaves(variant, n, missing):
    trees, views, X, rng = problem(n, n, 2, missing)
    leaves, sums = twin.apply(trees, X), twin.add_predictions(trees, X, False, np.zeros((7, n)))
    for spread, n_threads in (0, 1), (3, 2), (30, 1):  # uneven counts make lopsided crowns
        crowned = [
            kernels.descend.TreeView(nodes, values, rng.lognormal(3, spread, len(values)))
            for nodes, values in 3 * [view.arrays for view in views]
        ]
        tiles = np.empty((n_threads, 600, D), np.float32)
        found, out = np.full((21, n), -1), np.zeros((21, n, 2))
        assert kernels.descend.apply(crowned, X, 0, tiles, found)
        assert kernels.descend.add_predictions(crowned, X, 0, tiles, False, None, out)
        assert_array_equal(found, np.tile(leaves, (3, 1)))
        assert_array_equal(out, np.tile(sums, (3, 1, 1)))
        assert kernels.descend.apply(crowned, X[:40], 0, tiles, found)  # too few for a panel
        assert_array_equal(found[:7], leaves)


@given(problem=problems, classes=st.booleans(), weighted=st.booleans())
def test_losses_equal_their_twins(problem, classes, weighted):
    trees, views, X, rng = problem
    y = 1.0 * rng.integers(views[0].width, size=(len(X), 1 if classes else views[0].width))
    weights = rng.random(len(X)) if weighted else np.ones(len(X))
    found = descend.losses(views, np.float32(X), y, weights if weighted else None, classes, 3)
    assert_allclose(found, twin.losses(trees, X, y, weights, classes))


@given(problem=problems, entropy=st.booleans())
def test_impurity_decreases_equal_their_twins(problem, entropy):
    for tree in problem[0][:3]:
        descend.impurity_decreases(*compact(tree), entropy, falls := np.zeros(D))
        assert_allclose(falls, twin.impurity_decreases(tree, D, entropy), atol=1e-11)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("bad", [np.inf, -np.inf, 1e39])
def test_an_infinite_cell_is_refused(layout, bad):
    _, views, X, _ = problem(0, 300, 1, 0.1)
    X[-1, -1] = bad
    with np.errstate(over="ignore"), pytest.raises(ValueError, match="infinity or a value too"):
        Descent(views).leaves(LAYOUTS[layout](X))


@pytest.mark.parametrize(
    "tree", [DecisionTreeRegressor(max_leaf_nodes=50), ExtraTreeRegressor(ccp_alpha=1e-4)]
)
def test_a_copy_of_a_tree_of_scikit_learn_predicts_as_it_does(tree):
    rng = np.random.default_rng(0)
    X = np.float32(1 + rng.integers(40, size=(900, 4)) * 2.0**-23)  # no midpoint is a float32
    X[rng.random(X.shape) < 0.1], columns = np.nan, np.array([3, 0, 2])
    tree.set_params(random_state=0).fit(X[:400, columns], rng.normal(size=(400, 2)))
    out = np.zeros((1, 900, 2))
    Descent([view_of_estimator(tree, columns)]).add_predictions(range(1), X, out, False)
    assert tree.get_n_leaves() > 20
    assert_array_equal(out[0], tree.predict(X[:, columns]))


@pytest.mark.parametrize("kind", [RandomForestRegressor, BaggingRegressor])
def test_predictions_do_not_depend_on_threads_batches_or_the_form_of_x(kind, use_threads):
    rng = np.random.default_rng(0)
    X = rng.integers(9, size=(100_000, 50)).astype(np.int8)
    model = kind(n_estimators=4, max_features=0.5, random_state=0).fit(X[:500], rng.random(500))
    with use_threads(1):
        expected = model.predict(np.float32(X))
    with use_threads(3):
        assert_array_equal(model.predict(X), expected)
        assert_array_equal(model.predict(np.asfortranarray(X, np.float64)), expected)
        assert_array_equal(model.predict(csr_array(X[:9000])), expected[:9000])
    unaligned = np.frombuffer(b"\0" + np.float64(X[:9]).tobytes(), offset=1).reshape(9, 50)
    assert_array_equal(model.predict(unaligned), expected[:9])
    assert model.predict(csr_array((2, 50)))[0] == model.predict(np.zeros((1, 50)))[0]


@pytest.mark.parametrize("layout", ["Fortran", "strided", "sparse"])
def test_wide_rows_are_narrowed_to_the_columns_in_use_and_checked_whole(layout):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((60, 400)) < 0.05, np.nan, rng.normal(size=(60, 400)))
    model = BaggingRegressor(DecisionTreeRegressor(max_depth=3), 3, random_state=0)
    expected = model.fit(X, rng.random(60)).predict(X)
    assert_array_equal(model.predict(LAYOUTS[layout](X)), expected)
    used = vars(model._members.descent)["_narrowed"][0]
    X[7, np.setdiff1d(range(400), used)[0]] = -np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(LAYOUTS[layout](X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_that_are_sorted_for_the_cache_keep_their_predictions(dtype, monkeypatch, use_threads):
    monkeypatch.setattr(descent, "TILE_CELLS", (100, 200))
    trees, views, X, _ = problem(1, 300, 2, 0.1)
    first = int(np.argmax([view.n_nodes for view in views]))
    views[0], views[first] = views[first], views[0]
    forest, out = Descent(5 * views), np.ones((1, 300, 2))
    assert forest._sorting_pays(len(forest.views), X, out)
    with use_threads(3):
        forest.add_predictions(range(len(forest.views)), X.astype(dtype), out, False)
    each = twin.add_predictions(trees, X, False, np.zeros((7, 300)))
    assert_allclose(out[0], 1 + 5 * each.sum(axis=0))
