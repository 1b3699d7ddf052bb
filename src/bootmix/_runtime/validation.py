"""Checks of an estimator's settings and sample weights, with scikit-learn's messages."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from bootmix._runtime.arrays import Array, numeric_array

Rule = tuple[str, Callable[[Any], bool]]  # what a value must be, and the test of it


class InvalidParameterError(ValueError, TypeError):
    """Of both kinds, as scikit-learn's is."""


def integer(least: int) -> Rule:
    return (
        f"an int in the range [{least}, inf)",
        lambda v: isinstance(v, Integral) and int(v) >= least,
    )


def equal_to(value: object) -> Rule:
    return repr(value), lambda v: np.ndim(v) == 0 and v == value


def optional(rule: Rule) -> Rule:
    return f"None or {rule[0]}", lambda v: v is None or rule[1](v)


def one_of(*options: str) -> Rule:
    return f"a str among {options}", lambda v: isinstance(v, str) and v in options


BOOLEAN: Rule = "a bool", lambda v: isinstance(v, bool | np.bool_)
NON_NEGATIVE: Rule = (
    "a float in the range [0.0, inf)",
    lambda v: isinstance(v, Real) and 0 <= float(v) < np.inf,
)
POSITIVE: Rule = "a float in the range (0.0, inf)", lambda v: NON_NEGATIVE[1](v) and v > 0
SEED: Rule = (
    "None, an int in the range [0, 2**32 - 1] or a RandomState",
    lambda v: v is None or isinstance(v, np.random.RandomState) or (integer(0)[1](v) and v < 2**32),
)
VERBOSITY: Rule = "a bool or a non-negative int", lambda v: BOOLEAN[1](v) or integer(0)[1](v)


def all_hold(estimator: object, rules: dict[str, Rule]) -> bool:
    return all(holds(getattr(estimator, name, None)) for name, (_, holds) in rules.items())


def check_settings(estimator: object, rules: dict[str, Rule]) -> None:
    for name, (description, holds) in rules.items():
        if not holds(value := getattr(estimator, name)):
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {description}. "
                f"Got {value!r} instead."
            )


def check_weights(sample_weight: Any, n_rows: int, shard: bool = False) -> Array | None:
    """One non-negative float64 for each row, or None. Only a `shard` may have no weight."""
    if sample_weight is None:
        return None
    weights = numeric_array(sample_weight, "`sample_weight`")
    if weights.shape not in [(), (n_rows,)]:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    weights = np.require(np.broadcast_to(weights, n_rows), np.float64, ["C", "A"])
    if not (weights.min(initial=0) >= 0 and weights.sum() < np.inf):
        raise ValueError("`sample_weight` must be finite and non-negative.")
    if not (shard or weights.max() > 0):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights
