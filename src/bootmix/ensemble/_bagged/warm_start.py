"""Add members to an ensemble that is already fitted."""

import warnings

from bootmix._core.arrays import Array
from bootmix.ensemble._bagged.members import EstimatorList, Members
from bootmix.ensemble._trees.forest import Forest


def members_to_add(earlier: Members | None, n_estimators: int) -> range:
    """The numbers of the members that are still to be fitted. It warns if there are none."""
    new = range(len(earlier or []), n_estimators)
    if new.start > new.stop:
        raise ValueError(
            f"n_estimators={new.stop} must be larger or equal to len(estimators_)={new.start} "
            "when warm_start==True"
        )
    if not new:
        message = "Warm-start fitting without increasing n_estimators does not fit new trees."
        warnings.warn(message, stacklevel=4)
    return new


def joined(earlier: Members, new: Members, columns: list[Array], classifies: bool) -> Members:
    """Both sets of members, with the `columns` of all. Trees stay compact if their settings do."""
    if (
        isinstance(earlier, Forest)
        and isinstance(new, Forest)
        and earlier.settings() == new.settings()
    ):
        return Forest(earlier.trees + new.trees, new.template)
    return EstimatorList([*earlier.estimators, *new.estimators], columns, classifies)
