"""`to_sklearn`."""

from typing import Any


def to_sklearn(estimator: Any) -> Any:
    """Convert a model to one that needs only scikit-learn.

    Use it to export a model to ONNX, or to serve it where bootmix is not installed. Each bootmix
    estimator becomes the fitted scikit-learn estimator of the same name, whether it stands alone or
    is inside a pipeline, a search or an ensemble. The original is not changed.

    Some estimators have no namesake. `Bumping` becomes its best estimator, and an averaging
    estimator becomes a voting estimator with the same weights. `LinearBMA` and
    `BayesianLinearRegression` become a `LinearRegression` with their coefficients.

    Parameters
    ----------
    estimator : estimator object
        The model to convert. If it is not fitted, the result is its namesake with the same
        settings, also not fitted.

    Returns
    -------
    estimator object
        A copy that makes the same predictions. It lacks what bootmix adds, such as standard errors.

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
