"""An ensemble's `engine_`, which follows from its members'."""

from typing import Any

from bootmix._core.estimators import final_step


class ReportsEngine:
    """A subclass supplies `engine_reason_`."""

    @property
    def engine_reason_(self) -> str | None:
        raise NotImplementedError

    @property
    def engine_(self) -> str:
        """Either "compiled" or, if some of the fit was left to other code, "python".

        Examples
        --------
        >>> from bootmix.ensemble import BaggingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> BaggingRegressor(random_state=0).fit(X, y).engine_
        'compiled'
        """
        return "compiled" if self.engine_reason_ is None else "python"


def why_python(member: Any) -> str | None:
    """Why a fitted member, or the last step of its pipeline, was not compiled, if it was not."""
    model = final_step(member, None)[0]
    if hasattr(model, "engine_reason_"):
        return model.engine_reason_
    return f"A member is fitted by {type(model).__name__}, which is not compiled."
