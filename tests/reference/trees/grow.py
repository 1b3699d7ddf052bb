"""CART: split each node where the least impurity is left (Breiman and others 1984).

A node is a dictionary. It has the mean `value`, `weight`, `count` and `squares` of its rows and,
unless it is a leaf, a `feature`, a `threshold`, and the nodes `left` and `right`.
"""

import numpy as np
from scipy.special import entr

from reference.streams import Stream


def impurity(targets, weights, criterion):
    """Times the weight. Classes come as columns of indicators, whose variance is Gini's index."""
    mean = np.average(targets, axis=0, weights=weights)
    if criterion == "entropy":
        return weights.sum() * entr(mean).sum()
    return np.sum(weights @ (targets - mean) ** 2)


def splits(X, targets, weights, criterion, min_leaf):
    """The impurity that each allowed (feature, greatest value on the left) leaves."""
    return {
        (j, value): sum(impurity(targets[side], weights[side], criterion) for side in (left, ~left))
        for j, column in enumerate(X.T)
        for value in np.unique(column)
        if min_leaf <= (left := column <= value).sum() <= len(X) - min_leaf
    }


def grow_trees(X, targets, weights, criterion, limits, draws, columns, seed, first_unit):
    """A tree for each row of `draws` and of `columns`. A row's weight multiplies its count."""
    trees = []
    for unit, (rows, own) in enumerate(zip(draws, columns, strict=True), first_unit):
        drawn = np.bincount(rows, minlength=len(X)) * weights
        data = X[drawn > 0][:, own], targets[drawn > 0], drawn[drawn > 0]
        trees.append(grow_tree(*data, criterion, Stream(seed, unit, 1), **limits))
    return trees


def grow_tree(X, targets, weights, criterion, stream, max_depth, min_split, min_leaf, max_features):
    order = list(range(X.shape[1]))

    def features_to_try(X):
        """Shuffle on until `max_features` are drawn and one of them varies."""
        varying = []
        for i in range(len(order)):
            if varying and (i >= max_features or len(X) == 2):  # any split of two rows is perfect
                break
            j = i + stream.below(len(order) - i)
            order[i], order[j] = order[j], order[i]
            if np.ptp(X[:, order[i]]):
                varying.append(order[i])
        return varying

    def grow(X, targets, weights, depth):
        node = {
            "value": np.average(targets, axis=0, weights=weights),
            "weight": weights.sum(),
            "count": len(X),
            "squares": impurity(targets, weights, "squared_error"),
        }
        if depth == max_depth or len(X) < min_split or not np.ptp(targets, axis=0).any():
            return node
        features = features_to_try(X)
        if not (options := splits(X[:, features], targets, weights, criterion, min_leaf)):
            return node
        j, value = min(options, key=options.get)
        column = X[:, features[j]].astype(float)
        node |= {"feature": features[j], "threshold": (value + column[column > value].min()) / 2}
        for side, rows in ("left", column <= value), ("right", column > value):
            node[side] = grow(X[rows], targets[rows], weights[rows], depth + 1)
        return node

    return grow(X, targets, weights, 0)


def preorder(node):
    yield node
    if "feature" in node:
        yield from preorder(node["left"])
        yield from preorder(node["right"])
