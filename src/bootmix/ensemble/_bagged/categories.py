"""A random forest's categorical columns, which scikit-learn offers from version 1.10.

They are found and numbered by scikit-learn's own code, so that the methods which a forest inherits,
and its copy by `to_sklearn`, read them as the forest does.
"""

from typing import Any

from scipy.sparse import issparse
from sklearn.utils import validation

from bootmix._core.arrays import Array


def mask_of(forest: Any) -> Array | None:
    """Which columns were categorical in the forest's fit, if any were."""
    return vars(forest).get("is_categorical_")


def find(forest: Any, X: Any, warm: bool) -> bool:
    """Set `is_categorical_`, if the installed scikit-learn has it. Tell whether any column is."""
    if not hasattr(forest, "_preprocess_X"):
        return False
    setting = getattr(forest, "categorical_features", None)
    mask = None if setting is None else validation._check_categorical_features(X, setting)
    if warm and not (mask is None and mask_of(forest) is None):
        raise ValueError(
            "warm_start is not supported with categorical features, since the categories would be "
            "numbered anew. Set warm_start=False."
        )
    forest.is_categorical_ = mask
    vars(forest).pop("_preprocessor", None)
    return mask is not None


def numbered(forest: Any, X: Any, reset: bool) -> Array:
    """X in float32, with a number for each category, and NaN for one that `fit` did not see."""
    if issparse(X):
        raise NotImplementedError(
            "Categorical features not supported with sparse inputs. Pass `X.toarray()`."
        )
    validation.validate_data(forest, X, reset=reset, skip_check_array=True)
    X = forest._preprocess_X(X, reset=reset)
    for unused in ("_categorical_encoder", "_categorical_counts"):
        vars(forest).pop(unused, None)
    return X
