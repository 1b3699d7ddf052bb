"""The folds of stacking: groups are held out whole, and rows of zero weight are absent."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn import model_selection as splitters
from sklearn.utils.metadata_routing import get_routing_for_object

from bootmix._core.arrays import Array
from bootmix._validation.labels import number_labels
from bootmix.ensemble._members.fitting import take_params, take_rows

# Training rows of None are all the other rows. Leave-one-out would otherwise hold n^2 of them.
Fold = tuple[Array | None, Array]
BY_GROUP = {
    splitters.KFold: splitters.GroupKFold,
    splitters.StratifiedKFold: splitters.StratifiedGroupKFold,
}


def has_grouped_form(cv: Any) -> bool:
    """Whether `cv` knows no groups, but it is plain how it should hold them out."""
    named = cv is None or isinstance(cv, str | int | np.integer)
    return named or type(cv) in (*BY_GROUP, splitters.LeaveOneOut)


def make_folds(
    cv: Any, X: Any, y: Array, classifies: bool, kept: Array | None, params: dict[str, Any]
) -> list[Fold]:
    """The folds of the rows `kept`, numbered among those. `params` go to the splitter."""
    cv = splitters.LeaveOneOut() if isinstance(cv, str) and cv == "loo" else cv
    is_splitter = hasattr(cv, "split") or has_grouped_form(cv)
    cv = splitters.check_cv(cv, y, classifier=classifies)
    is_standard = is_splitter and type(cv).__module__.startswith("sklearn.")
    folds = None
    if kept is not None and is_standard and not isinstance(cv, splitters.PredefinedSplit):
        with suppress(ValueError):  # too few rows are left for this many folds
            folds = _split(cv, take_rows(X, kept), y[kept], take_params(params, kept, len(y)), True)
    if folds is None:
        folds = _split(cv, X, y, params, is_standard)
        if not folds:
            raise ValueError(
                "`cv` gave no splits. A generator of them can be used only once. "
                "Pass a list of splits, or a splitter."
            )
        folds = folds if kept is None else _restricted(folds, kept, len(y))
    folds = [(train, test) for train, test in folds if len(test)]
    if not folds:
        raise ValueError(
            "`cv` tests no row that has any `sample_weight`. "
            "Put rows of positive weight in its test sets."
        )
    if params.get("groups") is not None and not _requests_groups(cv):
        labels = y if kept is None else y[kept]
        if classifies and has_grouped_form(cv) and (lost := _untrained_classes(folds, labels)):
            plain = folds
            with suppress(ValueError):  # there are too few rows for the ungrouped folds
                plain = make_folds(cv, X, y, classifies, kept, params | {"groups": None})
            if lost := lost - _untrained_classes(plain, labels):
                warnings.warn(
                    "`groups` is ignored: holding groups out whole would leave the classes "
                    f"{sorted(lost)} out of a training set. The folds divide groups instead, which "
                    "favours members that memorise. Gather each class from more groups, or pass "
                    "a splitter such as GroupKFold as `cv` to hold them out regardless.",
                    stacklevel=4,
                )
                return plain
        groups = number_labels(params["groups"], "`groups`", len(y), allow_missing=True)
        _warn_of_divided_groups(folds, groups if kept is None else groups[kept])
    return folds


def _untrained_classes(folds: list[Fold], y: Array) -> set[Any]:
    """The classes that some fold has no training row of."""
    classes, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    lost = np.zeros(len(classes), bool)
    for train, test in folds:
        counts = np.bincount(codes[test if train is None else train], minlength=len(classes))
        lost |= counts == (sizes if train is None else 0)
    return set(classes[lost].tolist())


def _requests_groups(cv: Any) -> bool:
    return "groups" in get_routing_for_object(cv).split.requests


def _split(cv: Any, X: Any, y: Array, params: dict[str, Any], is_standard: bool) -> list[Fold]:
    rows, params = np.arange(len(y)), dict(params)
    groups = params.pop("groups", None)
    if groups is not None and has_grouped_form(cv):
        try:
            numbers = number_labels(groups, "`groups`", len(y))
        except ValueError:  # the splitters refuse missing labels too
            groups = numbers = number_labels(groups, "`groups`", len(y), allow_missing=True)
        if 1 < (n_groups := numbers.max() + 1) < len(y):
            if type(cv) is splitters.LeaveOneOut:
                return [(None, np.flatnonzero(numbers == group)) for group in range(n_groups)]
            order = {"shuffle": cv.shuffle, "random_state": cv.random_state}
            cv = BY_GROUP[type(cv)](min(cv.n_splits, n_groups), **order)
    if type(cv) is splitters.LeaveOneOut:
        return [(None, test) for test in rows[:, None]]
    if is_standard and not _requests_groups(cv):
        groups = None
    return [(rows[train], rows[test]) for train, test in cv.split(X, y, groups, **params)]


def _restricted(folds: list[Fold], kept: Array, n: int) -> list[Fold]:
    places = np.full(n, -1)
    places[kept] = np.arange(len(kept))

    def among_kept(rows: Array) -> Array:
        return places[rows][places[rows] >= 0]

    return [(None if a is None else among_kept(a), among_kept(b)) for a, b in folds]


def _warn_of_divided_groups(folds: list[Fold], groups: Array) -> None:
    sizes = np.bincount(groups)
    for train, test in folds:
        tested = groups[test]
        if sizes[tested[0]] > len(test) if train is None else np.isin(tested, groups[train]).any():
            warnings.warn(
                "`cv` does not hold `groups` out whole: it tests rows of a group that it trains "
                "on, which favours members that memorise. Pass two or more groups, with an "
                "integer, 'loo' or a splitter such as GroupKFold.",
                stacklevel=5,
            )
            return
