"""Predictions from the trees of grow.py, and their inner nodes' statistics."""

import numpy as np


def leaf_value(node, x):
    """A missing value goes to the child with more rows, or else to the right."""
    while "feature" in node:
        value, left, right = x[node["feature"]], node["left"], node["right"]
        goes_left = (
            left["count"] > right["count"] if np.isnan(value) else value <= node["threshold"]
        )
        node = left if goes_left else right
    return node["value"]


def add_predictions(trees, columns, X, votes, skipped):
    """What each tree adds to each row: its leaf's values, or a vote for the greatest of them."""
    pairs = zip(trees, columns, strict=True)
    values = np.array([[leaf_value(tree, x) for x in X[:, own]] for tree, own in pairs])
    if votes:
        values = np.eye(values.shape[2])[values.argmax(axis=2)]
    return np.where(skipped[..., None], 0, values)


def losses(trees, X, targets, weights, classes):
    """For each tree, the weight of the rows that it misclassifies, or its squared errors."""
    values = np.array([[leaf_value(tree, x) for x in X] for tree in trees])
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
