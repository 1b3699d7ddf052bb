"""Find the model inside pipelines and searches, and the data as it sees them."""

from dataclasses import dataclass
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from bootmix._core.estimators import feature_names


@dataclass(frozen=True)
class Unwrapped:
    """A model, and the transformers that its data goes through."""

    model: Any
    transformers: list[Any]

    def transform(self, X: Any) -> Any:
        if self.transformers:
            check_is_fitted(self.model)
        for transformer in self.transformers if X is not None else []:
            X = transformer.transform(X)
        return X

    def feature_names(self, d: int) -> list[str]:
        """The names of the model's features, from the transformers where they can give them."""
        names = None
        for transformer in [] if hasattr(self.model, "feature_names_in_") else self.transformers:
            given = getattr(transformer, "feature_names_in_", names)
            try:
                names = transformer.get_feature_names_out(given)
            except AttributeError:  # which a ColumnTransformer raises for any of its parts
                names = None
        return feature_names(self.model, d) if names is None else [str(name) for name in names]

    def as_frame(self, x: Any) -> Any:
        """A Series as a DataFrame, if the outermost estimator was fitted to named columns."""
        named = hasattr([*self.transformers, self.model][0], "feature_names_in_")
        return x.to_frame() if named and hasattr(x, "to_frame") else x


def unwrap(model: Any) -> Unwrapped:
    """Look inside any nesting of pipelines, `Bumping`, fitted searches and frozen estimators."""
    transformers = []
    while True:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            transformers += [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
            model = model[-1]
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        else:
            return Unwrapped(model, transformers)
