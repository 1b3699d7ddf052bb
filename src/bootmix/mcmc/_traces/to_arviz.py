"""Hand a trace's arrays to ArviZ 0.x or 1.x."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

from bootmix._core.arrays import Array
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._traces.names import Labels


def pointwise_terms(terms: Any, n_draws: tuple[int, ...]) -> dict[str, Array]:
    """The group "log_likelihood". Terms that have no name are those of "y"."""
    named = terms if isinstance(terms, Mapping) else {"y": terms}
    group = {name: numeric_array(values, "`log_likelihood`") for name, values in named.items()}
    for values in group.values():
        if values.shape[:2] != n_draws:
            raise ValueError(
                f"`log_likelihood` must be a function, or an array whose shape begins with the "
                f"trace's chains and draws, {n_draws}. Got shape {values.shape}."
            )
        if values.ndim == 2:
            raise ValueError(
                "`log_likelihood` must give a term for each observation, not one number for each "
                "draw. Leave out its sum."
            )
    return {name: values.astype(float, copy=False) for name, values in group.items()}


def inference_data(groups: dict[str, dict[str, Array]], labels: Labels | None) -> Any:
    import arviz

    # ArviZ would drop a variable that has the name of one of its dimensions.
    groups = {
        kind: {name + "_" * (name in ("chain", "draw")): x for name, x in group.items()}
        for kind, group in groups.items()
        if group
    }
    is_before_1 = "posterior" in signature(arviz.from_dict).parameters
    data = arviz.from_dict(**groups) if is_before_1 else arviz.from_dict(groups)
    for block, own in (labels or {}).items():
        # The `summary` of ArviZ 1.x fails if a block's dimension has a second coordinate.
        name = f"{block}_label"
        dimension = data["posterior"][block].dims[-1] if is_before_1 else name
        data["posterior"].coords[name] = dimension, own
    return data
