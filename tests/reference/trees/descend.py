"""Predictions from the trees of grow.py, and their inner nodes' statistics."""

import numpy as np
from scipy.special import entr

from reference.trees.grow import preorder


def leaf_of(node, x):
    while "feature" in node:
        value = x[node["feature"]]
        goes_left = node["missing_left"] if np.isnan(value) else value <= node["threshold"]
        node = node["left"] if goes_left else node["right"]
    return node


def add_predictions(trees, X, votes, skipped):
    """What each tree adds to each row: its leaf's values, or a vote for the greatest of them."""
    values = np.array([[leaf_of(tree, x)["value"] for x in X] for tree in trees])
    if votes:
        values = np.eye(values.shape[2])[values.argmax(axis=2)]
    return np.where(skipped[..., None], 0, values)


def apply(trees, X):
    """The place of each row's leaf among its tree's nodes, in preorder."""
    places = [{id(node): i for i, node in enumerate(preorder(tree))} for tree in trees]
    pairs = zip(trees, places, strict=True)
    return np.array([[own[id(leaf_of(tree, x))] for x in X] for tree, own in pairs])


def impurity_decreases(tree, d, entropy):
    """For each feature, the weighted impurity of the nodes that it splits, less the children's."""

    def impurity(node):
        mean, weight, _, squares, _ = pool_leaves(node)
        return weight * entr(mean).sum() / np.log(2) if entropy else squares

    falls = np.zeros(d)
    for node in preorder(tree):
        if "feature" in node:
            falls[node["feature"]] += (
                impurity(node) - impurity(node["left"]) - impurity(node["right"])
            )
    return falls


def losses(trees, X, targets, weights, classes):
    """For each tree, the weight of the rows that it misclassifies, or its squared errors."""
    values = np.array([[leaf_of(tree, x)["value"] for x in X] for tree in trees])
    errors = values.argmax(axis=2)[..., None] != targets if classes else (values - targets) ** 2
    return weights @ errors


def pool_leaves(node):
    """The mean value, weight, count, sum of squares and depth of the leaves below a node."""

    def leaves(node, depth):
        if "feature" not in node:
            return [(node["value"], node["weight"], node["count"], node["squares"], depth)]
        return leaves(node["left"], depth + 1) + leaves(node["right"], depth + 1)

    values, weights, counts, squares, depths = map(np.array, zip(*leaves(node, 0), strict=True))
    mean = np.average(values, axis=0, weights=weights)
    between = np.sum(weights @ (values - mean) ** 2)
    return mean, weights.sum(), counts.sum(), squares.sum() + between, depths.max()
