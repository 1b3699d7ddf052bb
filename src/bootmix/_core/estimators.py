"""Looking inside estimators that follow scikit-learn's conventions."""

from typing import Any

from sklearn.pipeline import Pipeline


def final_step(model: Any, X: Any) -> tuple[Any, Any]:
    """The estimator at the end of any pipelines, and X as it sees it."""
    while isinstance(model, Pipeline):
        model, X = model[-1], X if X is None or len(model) == 1 else model[:-1].transform(X)
    return model, X


def feature_names(model: Any, d: int) -> list[str]:
    return [str(name) for name in getattr(model, "feature_names_in_", [f"x{j}" for j in range(d)])]
