"""What bagging and the random forests share: their members, their mean and its standard error."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.tree import BaseDecisionTree
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array
from bootmix._core.estimators import final_step
from bootmix._core.seeds import Seed, draw_seed
from bootmix._core.storage import Stored
from bootmix._validation import settings as check
from bootmix._validation.arrays import refuse_masked_or_nat
from bootmix._validation.estimators import FLOATS, validated
from bootmix._validation.limits import require_memory
from bootmix.ensemble._bagged import growth
from bootmix.ensemble._bagged.jackknife import Jackknife
from bootmix.ensemble._bagged.members import Members
from bootmix.ensemble._members.draws import MemberDraws
from bootmix.ensemble._members.engines import ReportsEngine

SETTINGS = {
    "n_estimators": check.integer(1),
    **dict.fromkeys(["bootstrap", "warm_start"], check.BOOLEAN),
    "n_jobs": check.optional(("a non-zero int", lambda v: isinstance(v, Integral) and v != 0)),
    "random_state": check.SEED,
    "verbose": check.VERBOSITY,
}
ROWS = {"accept_sparse": ["csr", "csc"], "dtype": None, "ensure_all_finite": False}


class BaggedEnsemble(Stored, ReportsEngine, BaseEstimator):  # type: ignore[misc]
    """A subclass lists this before its scikit-learn namesake."""

    _stored = "width members draws as_drawn"

    _members: Members
    _draws: list[tuple[MemberDraws, range]]  # of each `fit`, with the members that it added
    _as_drawn: bool  # whether each member is still the one fitted to its resample
    _width: int  # the number of targets or classes

    @property
    def engine_reason_(self) -> str | None:
        """The reason why `engine_` is "python", or None if the fit was compiled.

        Examples
        --------
        >>> from bootmix.ensemble import BaggingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> print(BaggingRegressor(random_state=0).fit(X, y).engine_reason_)
        None
        """
        check_is_fitted(self, "_members")
        return self._members.reason

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member drew, as a list of arrays.

        They are not stored, so each reading draws them again from the same seed.

        Examples
        --------
        >>> from bootmix.ensemble import BaggingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> BaggingRegressor(max_samples=20, random_state=0).fit(X, y).estimators_samples_[0].shape
        (20,)
        """
        check_is_fitted(self, "_members")
        n_bytes = 12 * sum(draws.n_draws * len(members) for draws, members in self._draws)
        require_memory(n_bytes, f"`estimators_samples_`, with `n_estimators={len(self)}`,")
        by_fit = (draws.rows(members) for draws, members in self._draws)
        return [self._as_samples(rows) for drawn in by_fit for rows in drawn]

    def __len__(self) -> int:
        return len(self._members)

    def _as_samples(self, rows: Array) -> Array:
        return rows.astype(np.int64)

    def _votes(self) -> bool:
        return False

    def _seed(self, warm: bool) -> Seed:
        if warm and self._draws:
            return self._draws[0][0].seed
        return draw_seed(None, self.random_state)

    def _count_draws(self, n: int, weights: Array | None, default: int) -> int:
        """The size of a resample. A fraction is of the total weight."""
        n_draws = self.max_samples or default
        if not isinstance(n_draws, Integral):
            n_draws = max(int(n_draws * (n if weights is None else weights.sum())), 1)
            if n_draws < max(10, default ** (1 / 3)):
                warnings.warn(
                    f"Using the fractional value max_samples={self.max_samples} results in a low "
                    f"number ({n_draws}) of bootstrap samples. Pass it as an integer instead.",
                    stacklevel=5,
                )
        return int(n_draws)

    def _keep(
        self, earlier: Members | None, members: Members, draws: MemberDraws, columns: list[Array]
    ) -> None:
        """Take `members` on, after any earlier ones. `columns` are those of them all."""
        new = range(len(earlier or []), len(columns))
        if earlier:
            members = growth.joined(earlier, members, columns, is_classifier(self))
        self._members = members
        self._draws = [*(self._draws if earlier else []), (draws, new)]
        self._as_drawn = not earlier or self._as_drawn

    def _new_rows(self, X: Any) -> Any:
        """X as an array or a sparse matrix. Its cells are for the members to check."""
        # scikit-learn's checks of a small frame of pandas would take most of the time.
        if hasattr(X, "iloc") and X.ndim == 2 and 0 < len(X) <= 1000:
            names = vars(self).get("feature_names_in_")
            named_alike = names is not None and X.columns.tolist() == names.tolist()
            if named_alike and (cells := X.to_numpy()).dtype in FLOATS:
                return cells
        if type(X) is not np.ndarray or X.dtype not in FLOATS:
            refuse_masked_or_nat(X, "X", readers=[self.estimator])
        return validated(self, X, reset=False, **ROWS)

    def _mean(
        self, members: Members, X: Any, return_std: bool, params: dict[str, Any]
    ) -> tuple[Array, Any]:
        """The members' mean and its standard error or None, each as (row, target or class)."""
        mean, size, votes = np.zeros((X.shape[0], self._width)), len(members), self._votes()
        members.add_predictions(range(size), X, mean[None], votes, **params)
        mean /= size
        if not return_std:
            return mean, None
        return mean, self._jackknife().standard_errors(members, X, self._width, votes, params)

    def _resampling(self) -> MemberDraws | None:
        """The draws of all the members, if they differ by chance alone."""
        if not self._as_drawn:
            return None
        draws = self._draws[0][0]
        same = len({(d.n_rows, d.n_draws, d.replace_rows) for d, _ in self._draws}) == 1
        same &= all(np.array_equal(d.chances, draws.chances) for d, _ in self._draws)  # type: ignore[arg-type]
        if draws.chances is not None:
            draws = draws.restricted_to(np.flatnonzero(draws.chances))
        differ = draws.n_rows > (1 if draws.replace_rows else draws.n_draws)
        return draws if same and differ else None

    def _jackknife(self) -> Jackknife:
        draws, size = self._resampling(), len(self)
        if size < 2 or draws is None:
            raise ValueError(
                "`return_std` needs two or more members, as `fit` made them from resamples of one "
                "set of rows and weights. Set bootstrap=True or, in bagging, a `max_samples` that "
                "leaves rows out."
            )
        last = final_step(self.estimator_, None)[0]
        jackknife = Jackknife(draws, size, trees=isinstance(last, BaseDecisionTree))
        if size < (needed := jackknife.members_needed()):
            warnings.warn(
                f"With n_estimators={size} the jackknife is lost in Monte Carlo noise, so these "
                "standard errors are rough: they rest mainly on the spread of the members. Use at "
                f"least {needed} estimators.",
                RuntimeWarning,
                stacklevel=6,
            )
        return jackknife
