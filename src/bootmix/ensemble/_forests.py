"""`RandomForestRegressor` and `RandomForestClassifier`."""

import warnings
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from bootmix._core.arrays import Array
from bootmix._core.results import ConfidenceInterval
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights, finite_array
from bootmix.ensemble._bagged.intervals import OutOfBagErrors
from bootmix.ensemble._forest_fit import SETTINGS, RandomForest, criterion_among, either
from bootmix.ensemble._members.scales import r_squared
from bootmix.linear_model._versions import documents_installed_settings


@documents_installed_settings
class RandomForestRegressor(RandomForest, ensemble.RandomForestRegressor):  # type: ignore[misc]
    """A random forest of exact trees. A drop-in for `sklearn.ensemble.RandomForestRegressor`.

    A compiled kernel grows the trees on all threads. It adds `predict_interval` and `return_std`.

    Parameters
    ----------
    n_estimators : int, default 100
        The number of trees.
    criterion : {"squared_error", "absolute_error", "poisson"}, default "squared_error"
        The loss that splits reduce. The default is compiled, and so is "poisson" for one target.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split : int or float, default 2
        The fewest distinct rows in a node that is split. A float is a fraction of the rows.
    min_samples_leaf : int or float, default 1
        The fewest distinct rows in a leaf. A float is a fraction of the rows.
    min_weight_fraction_leaf : float, default 0
        The least share of the total weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default 1.0
        How many columns are tried at each split. A float is a fraction, and None means all.
    max_leaf_nodes : int, optional
        Grow the best splits first, up to this many leaves.
    min_impurity_decrease : float, default 0
        The least fall in the tree's weighted impurity for which a node is split.
    bootstrap : bool, default True
        If False, every tree gets all the rows.
    oob_score : bool or callable, default False
        Score the out-of-bag predictions, by R² or by ``oob_score(y_true, y_pred)``.
    n_jobs : int, optional
        The most threads that grow trees. By default all are used.
    random_state : int or RandomState, optional
        The seed. It gives the same forest on any number of threads.
    verbose : int, default 0
        If positive, report on the fit.
    warm_start : bool, default False
        Keep the trees of the last fit, and add to them.
    ccp_alpha : float, default 0
        The cost of a leaf in cost-complexity pruning, which is not compiled.
    max_samples : int or float, optional
        The size of a resample, by default the number of rows. A float is a fraction.
    monotonic_cst : array_like of int, optional
        For each column, 1 or -1 if predictions must rise or fall with it, or else 0. Not compiled.
    categorical_features : array_like or "from_dtype", optional
        The categorical columns, as a mask, numbers or names (scikit-learn 1.10). Not compiled.

    Attributes
    ----------
    estimator_ : estimator
        An unfitted tree of scikit-learn's, with the forest's settings.
    estimators_ : list of estimators
        The fitted trees, which are scikit-learn's.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the fall in impurity.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        With `oob_score`, the out-of-bag predictions. A row that every tree drew is NaN.
    oob_score_ : float
        With `oob_score`, the score of those predictions that are not NaN.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    n_outputs_ : int
        The number of columns of y.
    engine_ : {"compiled", "python"}
        It is "python" if scikit-learn grew the trees.
    engine_reason_ : str or None
        The setting or the data for which scikit-learn grew them.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bootmix.ensemble import RandomForestRegressor
    >>> X, y = make_friedman1(3000, noise=1, random_state=0)
    >>> forest = RandomForestRegressor(random_state=0).fit(X[:2000], y[:2000])
    >>> low, high = forest.predict_interval(X[2000:], confidence_level=0.9)
    >>> print(forest.engine_, ((low < y[2000:]) & (y[2000:] < high)).mean().round(1))
    compiled 0.9
    """

    _stored = f"{RandomForest._stored} errors"
    _settings = SETTINGS | {
        "criterion": criterion_among("squared_error", "absolute_error", "friedman_mse", "poisson")
    }
    _errors: OutOfBagErrors | None

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict y by the mean of the trees' predictions.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        return_std : bool, default False
            Also give the mean's standard error, by the jackknife. That is the sampling error of
            the fitted function, without the noise or the bias. `predict_interval` covers those.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions.
        std : ndarray
            The standard errors, in the same shape, only with `return_std`.

        Examples
        --------
        >>> from bootmix.ensemble import RandomForestRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[0], [9]]).round(2)
        array([1., 5.])
        """
        mean, errors = self._predictions(X, return_std)
        if self._width == 1:
            return (mean[:, 0], errors[:, 0]) if return_std else mean[:, 0]
        return (mean, errors) if return_std else mean

    def predict_interval(self, X: Any, confidence_level: float = 0.9) -> ConfidenceInterval:
        """Compute intervals for new values of y, from quantiles of the out-of-bag errors.

        Every fit with ``bootstrap=True`` records those errors, with or without `oob_score`. The
        intervals all have one width, so they hold their level on average over rows like the
        training rows, and not for each row.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        confidence_level : float, default 0.9
            The chance that an interval holds its row's y. It misses as often below as above.

        Returns
        -------
        bootmix.ConfidenceInterval
            The named pair (low, high). Each has the shape of the predictions.

        Examples
        --------
        >>> from sklearn.datasets import make_friedman1
        >>> from bootmix.ensemble import RandomForestRegressor
        >>> X, y = make_friedman1(200, noise=1, random_state=0)
        >>> low, high = RandomForestRegressor(random_state=0).fit(X, y).predict_interval(X[:2])
        >>> low < high
        array([ True,  True])
        """
        level, mean = check.check_confidence_level(confidence_level), self.predict(X)
        if not self._as_drawn or self._errors is None:
            raise ValueError(
                "`predict_interval` needs out-of-bag errors, and so trees that `fit` grew on "
                "resamples of one set of rows. Fit again with bootstrap=True and warm_start=False."
            )
        low, high = self._errors.quantiles(level)
        return ConfidenceInterval(mean + low, mean + high)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the coefficient of determination, R², of the predictions.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.
        y : array_like
            Their true targets, in the shape of the predictions.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each row in the score.

        Returns
        -------
        float
            R², averaged over the outputs. Perfect predictions score 1, and the mean of y scores 0.

        Examples
        --------
        >>> from bootmix.ensemble import RandomForestRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> print(round(RandomForestRegressor(random_state=0).fit(X, y).score(X, y), 2))
        1.0
        """
        return r_squared(y, self.predict(X), sample_weight)

    def _targets(self, y: Array, warm: bool) -> Array:
        y = finite_array(y, "y")
        if self.criterion == "poisson" and y.min() < 0:
            raise ValueError(
                "Some value(s) of y are negative which is not allowed for Poisson regression. "
                "Choose another `criterion`."
            )
        if self.criterion == "poisson" and not y.any():
            raise ValueError(
                "Sum of y is not strictly positive which is necessary for Poisson regression. "
                "Every y is 0, so check y or choose another `criterion`."
            )
        self._width = self.n_outputs_
        return y

    def _weights(self, y: Array, weights: Array | None) -> Array | None:
        return weights

    def _record_errors(self, X: Any, y: Array) -> None:
        draws, new = self._draws[-1]
        errors = OutOfBagErrors(X, y, draws.chances) if self.bootstrap else None
        if errors and new.start:
            earlier = self._errors if self._as_drawn else None
            errors = earlier if earlier and earlier.checksum == errors.checksum else None
        self._errors = None  # until they are whole
        if errors:
            errors.extend(self._members, draws, new, X)
        self._errors = errors


@documents_installed_settings
class RandomForestClassifier(RandomForest, ensemble.RandomForestClassifier):  # type: ignore[misc]
    """A random forest of exact trees. A drop-in for `sklearn.ensemble.RandomForestClassifier`.

    The trees are grown by a compiled kernel on all threads. It adds `return_std` to `predict` and
    `predict_proba`.

    Parameters
    ----------
    n_estimators : int, default 100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default "gini"
        The impurity that splits reduce.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split : int or float, default 2
        The fewest distinct rows in a node that is split. A float is a fraction of the rows.
    min_samples_leaf : int or float, default 1
        The fewest distinct rows in a leaf. A float is a fraction of the rows.
    min_weight_fraction_leaf : float, default 0
        The least share of the total weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default "sqrt"
        How many columns are tried at each split. A float is a fraction, and None means all.
    max_leaf_nodes : int, optional
        Grow the best splits first, up to this many leaves.
    min_impurity_decrease : float, default 0
        The least fall in the tree's weighted impurity for which a node is split.
    bootstrap : bool, default True
        If False, every tree gets all the rows.
    oob_score : bool or callable, default False
        Score the out-of-bag predictions, by accuracy or by ``oob_score(y_true, y_pred)``.
    n_jobs : int, optional
        The most threads that grow trees. By default all are used.
    random_state : int or RandomState, optional
        The seed. It gives the same forest on any number of threads.
    verbose : int, default 0
        If positive, report on the fit.
    warm_start : bool, default False
        Keep the trees of the last fit, and add to them.
    class_weight : {"balanced", "balanced_subsample"}, dict or list of dicts, optional
        It multiplies `sample_weight`. "balanced" gives each class the same total weight, and
        "balanced_subsample" does so within each resample.
    ccp_alpha : float, default 0
        The cost of a leaf in cost-complexity pruning, which is not compiled.
    max_samples : int or float, optional
        The size of a resample, by default the number of rows. A float is a fraction.
    monotonic_cst : array_like of int, optional
        For each column, 1 or -1 if predictions must rise or fall with it, or else 0. Not compiled.
    categorical_features : array_like or "from_dtype", optional
        The categorical columns, as a mask, numbers or names (scikit-learn 1.10). Not compiled.

    Attributes
    ----------
    estimator_ : estimator
        An unfitted tree of scikit-learn's, with the forest's settings.
    estimators_ : list of estimators
        The fitted trees, which are scikit-learn's.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the fall in impurity.
    classes_ : ndarray of shape (n_classes,), or a list of them
        The labels, in order. With several outputs, there is an array for each.
    n_classes_ : int or list of int
        The number of classes of each output.
    oob_decision_function_ : ndarray
        With `oob_score`, the out-of-bag probabilities. A row that every tree drew is NaN.
    oob_score_ : float
        With `oob_score`, the score on the rows that are not NaN.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    n_outputs_ : int
        The number of columns of y.
    engine_ : {"compiled", "python"}
        It is "python" if scikit-learn grew the trees.
    engine_reason_ : str or None
        The setting or the data for which scikit-learn grew them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from bootmix.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> print(forest.predict(X[::50]), forest.oob_score_ > 0.9)
    [0 1 2] True
    """

    _settings = SETTINGS | {
        "criterion": criterion_among("gini", "entropy", "log_loss"),
        "class_weight": check.optional(
            either(
                check.one_of("balanced", "balanced_subsample"),
                ("a dict or a list", lambda v: isinstance(v, dict | list)),
            )
        ),
    }

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the class with the greatest mean probability.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to classify.
        return_std : bool, default False
            Also give the standard error of that class's probability.

        Returns
        -------
        labels : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The classes.
        std : ndarray
            The standard errors, in the same shape, only with `return_std`.

        Examples
        --------
        >>> from bootmix.ensemble import RandomForestClassifier
        >>> X, y = [[0], [1], [8], [9]] * 10, ["low", "low", "high", "high"] * 10
        >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[0], [9]]).tolist()
        ['low', 'high']
        """
        shares, errors = self._predictions(X, return_std)
        if self.n_outputs_ == 1:
            best = shares.argmax(axis=1)
            labels = self.classes_[best]
        else:
            best = shares.reshape(len(shares), self.n_outputs_, -1).argmax(axis=2)
            labels = np.column_stack([own[best[:, k]] for k, own in enumerate(self.classes_)])
        if not return_std:
            return labels
        errors = np.take_along_axis(errors.reshape(*best.shape, -1), best[..., None], axis=-1)
        return labels, errors[..., 0]

    def predict_proba(self, X: Any, return_std: bool = False) -> Any:
        """Compute each class's mean share of the leaves that a row reaches.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to classify.
        return_std : bool, default False
            Also give the standard errors, by the jackknife. They are sampling errors of the fitted
            probabilities, and leave out their bias.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            A column for each class in `classes_`. With several outputs, a list of such arrays.
        std : ndarray or list
            The standard errors, in the same shape, only with `return_std`.

        Examples
        --------
        >>> from bootmix.ensemble import RandomForestClassifier
        >>> X, y = [[0], [1], [8], [9]] * 10, ["low", "low", "high", "high"] * 10
        >>> RandomForestClassifier(random_state=0).fit(X, y).predict_proba([[9]])
        array([[1., 0.]])
        """
        shares, errors = self._predictions(X, return_std)
        if return_std:
            return self._by_output(shares), self._by_output(errors)
        return self._by_output(shares)

    def _by_output(self, values: Array) -> Any:
        """Each output has as many columns of `values` as the one with the most classes."""
        if self.n_outputs_ == 1:
            return values
        values = values.reshape(len(values), self.n_outputs_, -1)
        return [values[:, k, :count].copy() for k, count in enumerate(self.n_classes_)]

    def _targets(self, y: Array, warm: bool) -> Array:
        check_classification_targets(y)
        found = [np.unique(column, return_inverse=True) for column in y.reshape(len(y), -1).T]
        classes, counts = [own for own, _ in found], [len(own) for own, _ in found]
        if warm and not all(map(np.array_equal, classes, self._classes_by_output())):
            raise ValueError(
                f"A warm start needs the same classes, {self.classes_}. "
                "y has others, so set warm_start=False."
            )
        if self.oob_score and y.ndim == 2 and max(counts) > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several "
                "outputs, each may have only two classes. Set oob_score=False."
            )
        self.classes_: Any = classes if y.ndim == 2 else classes[0]
        self.n_classes_: Any = counts if y.ndim == 2 else counts[0]
        self._width = len(counts) * max(counts)
        return np.column_stack([labels for _, labels in found]).reshape(y.shape)

    def _classes_by_output(self) -> list[Array]:
        return self.classes_ if self.n_outputs_ > 1 else [self.classes_]

    def _weights(self, y: Array, weights: Array | None) -> Array | None:
        """The rows' weights times those of their classes, which y gives by number."""
        if self.class_weight is None:
            return weights
        columns, total = y.reshape(len(y), -1).T, np.ones(len(y)) if weights is None else weights
        if not isinstance(self.class_weight, str):
            labels = np.column_stack(list(map(np.take, self._classes_by_output(), columns)))
            return check_weights(total * compute_sample_weight(self.class_weight, labels), len(y))
        if self.warm_start:
            warnings.warn(
                'class_weight presets "balanced" or "balanced_subsample" are not recommended for '
                "warm_start, since each fit balances only its own rows. Pass a dict from "
                "`compute_class_weight` instead.",
                stacklevel=4,
            )
        if self.class_weight == "balanced_subsample" and self.bootstrap:
            return weights
        for column in columns:
            by_class = np.bincount(column, weights)
            even = by_class.sum() / np.count_nonzero(by_class)
            total = total * (even / np.where(by_class, by_class, np.inf))[column]
        return total
