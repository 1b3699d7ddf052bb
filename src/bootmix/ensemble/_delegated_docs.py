"""The docstrings of the methods that `Bumping` passes on to its best estimator."""

TEMPLATE = """Call `{name}` on the best estimator.

The method exists only if the estimator has it.

Parameters
----------
*args : tuple
    {arguments}
**options : dict
    Any keyword arguments of the estimator's `{name}`.

Returns
-------
{returns}

Examples
--------
>>> from bootmix.ensemble import Bumping
{example}
"""
CLASSIFIER = """\
>>> from bootmix.linear_model import LogisticRegression
>>> X, y = [[0], [1], [8], [9]] * 10, [0, 0, 1, 1] * 10
>>> model = Bumping(LogisticRegression(), 5, random_state=0).fit(X, y)
"""
TRANSFORMER = """\
>>> from sklearn.decomposition import PCA
>>> X = [[0, 1], [1, 3], [2, 4], [3, 8]] * 10
>>> model = Bumping(PCA(1), 5, random_state=0).fit(X)
"""
MIXTURE = """\
>>> from bootmix.mixture import GaussianMixture
>>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]] * 10
>>> model = Bumping(GaussianMixture(2), 5, random_state=0).fit(X)
"""
ROWS = "The rows X, of shape (n_samples, n_features)."
DATA = "The rows X and, for a regression or a classifier, their y."

# For each method: its positional arguments, the type and meaning of its result, and an example.
METHODS = {
    "predict": (
        ROWS,
        "ndarray\n    The prediction for each row.",
        CLASSIFIER + ">>> model.predict([[0], [9]])\narray([0, 1])",
    ),
    "predict_proba": (
        ROWS,
        "ndarray\n    The probabilities, with a column for each class or component.",
        CLASSIFIER + ">>> model.predict_proba([[9]]).round(1)\narray([[0., 1.]])",
    ),
    "predict_log_proba": (
        ROWS,
        "ndarray\n    The logs of the probabilities, with a column for each class.",
        CLASSIFIER + ">>> model.predict_log_proba([[4.5]]).round(1)\narray([[-0.7, -0.7]])",
    ),
    "decision_function": (
        ROWS,
        "ndarray\n    The scores of the classes, for each row.",
        CLASSIFIER + ">>> model.decision_function([[0], [9]]) > 0\narray([False,  True])",
    ),
    "transform": (
        ROWS,
        "array_like\n    The transformed rows.",
        TRANSFORMER + ">>> model.transform(X).shape\n(40, 1)",
    ),
    "inverse_transform": (
        "The transformed rows.",
        "array_like\n    The rows, in the columns of the original X.",
        TRANSFORMER + ">>> model.inverse_transform(model.transform(X)).shape\n(40, 2)",
    ),
    "get_feature_names_out": (
        "Optionally, the names of the columns of X.",
        "ndarray of str\n    The names of the columns that `transform` returns.",
        TRANSFORMER + ">>> model.get_feature_names_out().tolist()\n['pca0']",
    ),
    "score_samples": (
        ROWS,
        "ndarray\n    The score of each row, such as its log density.",
        MIXTURE + ">>> model.score_samples([[1.0], [5.0]]).round(1)\narray([ 0.2, -0.7])",
    ),
    "sample": (
        "For a mixture, the number of rows to draw.",
        "object\n    The draws. A mixture gives the rows and their components.",
        MIXTURE + ">>> rows, components = model.sample(100)\n>>> rows.shape\n(100, 1)",
    ),
    "bic": (
        DATA,
        "float\n    The Bayesian information criterion. Lower is better.",
        MIXTURE + ">>> round(model.bic(X))\n111",
    ),
    "aic": (
        DATA,
        "float\n    Akaike's information criterion. Lower is better.",
        MIXTURE + ">>> round(model.aic(X))\n101",
    ),
}


def delegated_doc(name: str) -> str:
    arguments, returns, example = METHODS[name]
    return TEMPLATE.format(name=name, arguments=arguments, returns=returns, example=example)
