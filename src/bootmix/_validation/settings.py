"""Checks of settings. Those of estimators give scikit-learn's messages."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

Rule = tuple[str, Callable[[Any], bool]]  # what a value must be, and the test of it
ALTERNATIVES = ("two-sided", "less", "greater")


class InvalidParameterError(ValueError, TypeError):
    """Of both kinds, as scikit-learn's is."""


def integer(least: int) -> Rule:
    description = f"an int in the range [{least}, inf)"
    return description, lambda v: isinstance(v, Integral) and int(v) >= least


def equal_to(value: object) -> Rule:
    return repr(value), lambda v: v is value or (np.ndim(v) == 0 and v == value)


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


def first_unmet(estimator: object, rules: dict[str, Rule]) -> str | None:
    """The first setting that breaks its rule. One that the estimator lacks counts as None."""
    for name, (_, holds) in rules.items():
        if not holds(getattr(estimator, name, None)):
            return name
    return None


def choose_engine(estimator: Any, rules: dict[str, Rule], sparse: bool = False) -> bool:
    """Set `engine_` and `engine_reason_`, and say whether the compiled fit can run."""
    cause = "X is sparse" if sparse else None
    if name := first_unmet(estimator, rules):
        cause = f"`{name}={getattr(estimator, name, None)!r:.60}` is not compiled"
    estimator.engine_ = "python" if cause else "compiled"
    estimator.engine_reason_ = cause and f"{cause}, so scikit-learn made the fit."
    return not cause


def check_settings(estimator: object, rules: dict[str, Rule]) -> None:
    for name, (description, holds) in rules.items():
        if not holds(value := getattr(estimator, name)):
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {description}. "
                f"Got {value!r} instead."
            )


def whole_number(value: Any, least: float, message: str) -> int:
    """Return `value` as an int if it is one, as 1e4 is; otherwise raise with `message`."""
    try:
        if value == int(value) and value >= least:
            return int(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{message} Got {value!r}.")


def check_confidence_level(value: Any) -> float:
    try:
        level = float(value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"`confidence_level` must be a number: {error}") from None
    if not 0 < level < 1:
        raise ValueError(f"`confidence_level` must be between 0 and 1, such as 0.95, not {level}.")
    return level


def choice(value: Any, choices: tuple[str, ...], message: str) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"{message} {choices}. Got {value!r}.")
    return value.lower()


def engine_choice(engine: Any) -> str:
    return choice(engine, ("auto", "compiled", "python"), "`engine` must be one of")
