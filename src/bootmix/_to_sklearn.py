"""`to_sklearn`."""

from typing import Any


def to_sklearn(estimator: Any) -> Any:
    """A copy that needs only scikit-learn, for ONNX export or for a server without bootmix.

    Each bootmix estimator becomes its fitted namesake, wherever it is: alone, in a pipeline or a
    search, or among the members of an ensemble. `Bumping` becomes its best estimator, an averaging
    estimator a Voting one with its weights, and `LinearBMA` and `BayesianLinearRegression` a
    `LinearRegression` with their coefficients. The original is not changed.

    Parameters
    ----------
    estimator : object
        One that is not fitted gives its namesake, not fitted, with the same settings.

    Returns
    -------
    object
        It makes the same predictions, and lacks what bootmix adds, such as standard errors.

    Raises
    ------
    TypeError
        If nothing in scikit-learn predicts as some part of it does.
    ValueError
        For a `BaggingClassifier` with ``voting="hard"``.
    sklearn.exceptions.NotFittedError
        If it is not fitted and has no namesake.

    Warns
    -----
    UserWarning
        For a mixture with ``missing="marginalize"``, since the copy refuses NaN.

    Examples
    --------
    >>> import bootmix
    >>> from bootmix.linear_model import Ridge
    >>> model = bootmix.to_sklearn(Ridge(5).fit([[0], [1], [2], [3]], [1, 3, 4, 8]))
    >>> print(type(model).__module__.split(".")[0], model.coef_.round(2))
    sklearn [1.1]
    """
    from bootmix._namesakes import exported  # here, since it imports scikit-learn

    return exported(estimator)
