"""CART: split each node where the least impurity is left (Breiman and others 1984).

A node is a dictionary. It has the mean `value`, `weight`, `count` and `squares` of its rows and,
unless it is a leaf, a `feature`, a `threshold`, `missing_left`, and the nodes `left` and `right`.
"""

import numpy as np
from scipy.special import entr, xlogy

from reference.streams import Stream


def impurity(targets, weights, criterion):
    """Times the weight. Classes come as columns of indicators, whose variance is Gini's index."""
    mean = np.average(targets, axis=0, weights=weights)
    if criterion == "entropy":
        return weights.sum() * entr(mean).sum()
    if criterion == "poisson":  # a side may not predict 0
        return np.sum(weights @ xlogy(targets, targets / mean)) if mean.all() else np.inf
    return np.sum(weights @ (targets - mean) ** 2)


def goes_left(column, value, missing_left):
    return np.where(np.isnan(column), missing_left, column <= value)


def splits(X, targets, weights, criterion, min_leaf, min_weight=0):
    """The impurity left by each allowed (feature, greatest value on the left, missing_left)."""
    options = {}
    for j, column in enumerate(X.T):
        for missing_left in range(1 + np.isnan(column).any()):
            for value in np.unique(column[~np.isnan(column)]):
                sides = (left := goes_left(column, value, bool(missing_left))), ~left
                if all(s.sum() >= min_leaf and weights[s].sum() >= min_weight for s in sides):
                    parts = [impurity(targets[s], weights[s], criterion) for s in sides]
                    options[j, value, bool(missing_left)] = sum(parts)
    return {split: left for split, left in options.items() if left < np.inf}


def grow_trees(X, targets, weights, criterion, limits, draws, columns, seed, first_unit):
    """A tree for each row of `draws` and of `columns`. A row's weight multiplies its count."""
    trees = []
    for unit, (rows, own) in enumerate(zip(draws, columns, strict=True), first_unit):
        drawn = np.bincount(rows, minlength=len(X)) * weights
        data = X[drawn > 0][:, own], targets[drawn > 0], drawn[drawn > 0]
        trees.append(grow_tree(*data, criterion, Stream(seed, unit, 1), **limits))
    return trees


def grow_tree(
    X, targets, weights, criterion, stream, max_depth, min_split, min_leaf, max_features,
    max_leaves=0, min_weight_fraction=0, min_decrease=0,
):  # fmt: skip
    order, total = list(range(X.shape[1])), weights.sum()
    min_weight = min_weight_fraction * total
    unit = np.log(2) if criterion == "entropy" else 1 if criterion == "gini" else targets.shape[1]
    of_leaves = "poisson" if criterion == "poisson" else "squared_error"

    def features_to_try(X):
        """Shuffle on until `max_features` are drawn and one of them varies."""
        varying = []
        for i in range(len(order)):
            if varying and (i >= max_features or len(X) == 2):  # any split of two rows is perfect
                break
            j = i + stream.below(len(order) - i)
            order[i], order[j] = order[j], order[i]
            if len(np.unique(X[:, order[i]])) > 1:
                varying.append(order[i])
        return varying

    def leaf(rows):
        return {
            "value": np.average(targets[rows], axis=0, weights=weights[rows]),
            "weight": weights[rows].sum(),
            "count": len(rows),
            "squares": impurity(targets[rows], weights[rows], of_leaves),
        }

    def best_split(rows, depth):
        """Its decrease, its description and the rows of its sides, or None."""
        too_small = len(rows) < min_split or weights[rows].sum() < 2 * min_weight
        if depth == max_depth or too_small or not np.ptp(targets[rows], axis=0).any():
            return None
        features, data = features_to_try(X[rows]), (targets[rows], weights[rows], criterion)
        if not (options := splits(X[rows][:, features], *data, min_leaf, min_weight)):
            return None
        j, value, missing_left = best = min(options, key=options.get)
        decrease = (impurity(*data) - options[best]) / unit / total
        if min_decrease and decrease < min_decrease:
            return None
        column = X[rows, features[j]].astype(float)
        left, above = goes_left(column, value, missing_left), column[column > value]
        split = {
            "feature": features[j],
            "threshold": (value + above.min(initial=np.inf)) / 2,
            "missing_left": missing_left if np.isnan(column).any() else left.mean() > 0.5,
        }
        return decrease, split, (rows[left], rows[~left])

    def divide(node, split, sides):
        node |= split | {"left": leaf(sides[0]), "right": leaf(sides[1])}
        return zip([node["left"], node["right"]], sides, strict=True)

    def depth_first(node, rows, depth):
        if found := best_split(rows, depth):
            for child, own in divide(node, *found[1:]):
                depth_first(child, own, depth + 1)

    def best_first(node, rows, depth):
        new, waiting = [(node, rows)], []
        for _ in range(max_leaves - 1):
            waiting += [(f, child, depth) for child, own in new if (f := best_split(own, depth))]
            if not waiting:
                return
            found, node, depth = waiting.pop(np.argmax([f[0] for f, _, _ in waiting]))
            new, depth = divide(node, *found[1:]), depth + 1

    root = leaf(np.arange(len(X)))
    (best_first if max_leaves else depth_first)(root, np.arange(len(X)), 0)
    return root


def preorder(node):
    yield node
    if "feature" in node:
        yield from preorder(node["left"])
        yield from preorder(node["right"])
