"""What the two bagging estimators share: their settings, their fit, and asking their members."""

import warnings
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data

from bootmix._runtime import validation as check
from bootmix._runtime.arrays import Array, finite_array, refuse_masked, require_memory
from bootmix._runtime.executors import current_pool
from bootmix._runtime.jobs import collect
from bootmix._runtime.seeds import draw_seed
from bootmix._runtime.threads import thread_count
from bootmix.ensemble._draws import Draws, OneByOne, fit_on_rows
from bootmix.ensemble._forest import Committee, Forest, jackknife_variance, out_of_bag, template_of
from bootmix.ensemble._grower import Grower, Growing, compiled_rows

SHARE: check.Rule = (
    "an int in the range [1, inf) or a float in the range (0.0, 1.0]",
    lambda v: isinstance(v, Real) and 0 < float(v) <= (np.inf if isinstance(v, Integral) else 1),
)
JOBS = check.optional(("a non-zero int", lambda v: isinstance(v, Integral) and v != 0))
SETTINGS = {
    "estimator": check.optional(
        (
            "an object with 'fit' and 'predict'",
            lambda v: hasattr(v, "fit") and hasattr(v, "predict"),
        )
    ),
    "n_estimators": check.integer(1),
    "max_samples": check.optional(SHARE),
    "max_features": SHARE,
    **dict.fromkeys(["bootstrap", "bootstrap_features", "oob_score", "warm_start"], check.BOOLEAN),
    "n_jobs": JOBS,
    "random_state": check.SEED,
    "verbose": check.VERBOSITY,
}
ROWS = {"accept_sparse": ["csr", "csc"], "dtype": None, "ensure_all_finite": False}


class Bagging:
    """Comes before scikit-learn's class, which holds the settings."""

    estimator: Any
    n_estimators: int
    max_samples: Any
    max_features: Any
    bootstrap: bool
    bootstrap_features: bool
    oob_score: bool
    warm_start: bool
    n_jobs: int | None
    random_state: Any
    verbose: int
    _members: Forest | Committee
    _as_drawn: bool  # whether each member is still the one fitted to its resample
    _width: int  # the number of targets or classes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit each member to a resample. `sample_weight` gives the rows' chances of being drawn."""
        check.check_settings(self, SETTINGS)
        if fit_params and not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"Passing extra keyword arguments to {type(self).__name__}.fit is only supported "
                f"if enable_metadata_routing=True. Extra parameters passed are: {set(fit_params)}"
            )
        if fit_params:
            fit_params = dict(process_routing(self, "fit", **fit_params).estimator.fit)
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if self.oob_score and self.warm_start:
            raise ValueError("Out of bag estimate only available if warm_start=False")
        earlier = self._members if self.warm_start and hasattr(self, "_members") else None
        refuse_masked(X, "X")
        refuse_masked(y, "y")
        X, y = validate_data(self, X, y, multi_output=True, reset=not earlier, **ROWS)
        y = self._targets(y, again=bool(earlier))
        draws = self._plan(X.shape[0], X.shape[1], sample_weight, again=bool(earlier))
        require_memory(1000 * self.n_estimators, f"`n_estimators={self.n_estimators}`")
        new = range(len(earlier or []), self.n_estimators)
        if new.start > new.stop:
            raise ValueError(
                f"n_estimators={new.stop} must be larger or equal to len(estimators_)={new.start} "
                "when warm_start==True"
            )
        if not new:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=2)
            return self

        default = DecisionTreeClassifier() if is_classifier(self) else DecisionTreeRegressor()
        self.estimator_ = default if self.estimator is None else self.estimator
        columns = (self.estimators_features_ if earlier else []) + list(draws.columns(new))
        self._members = self._extended(earlier, draws, new, X, y, columns, fit_params)
        self.estimators_features_: list[Array] = [own.astype(np.int64) for own in columns]
        self._draws: list[tuple[Draws, range]] = [*(self._draws if earlier else []), (draws, new)]
        self._as_drawn = not earlier or self._as_drawn
        for name in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
            vars(self).pop(name, None)
        if self.oob_score:
            means = out_of_bag(self._members, draws, X, self._width, self._votes())
            scored = ~np.isnan(means[:, 0])
            if not scored.all():
                warnings.warn(
                    f"Some inputs do not have OOB scores: {np.sum(~scored)} rows were in every "
                    "resample. They are NaN, and `oob_score_` leaves them out. Add estimators.",
                    stacklevel=2,
                )
            self._score_out_of_bag(means, y, scored)
        return self

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members. Assign a list to change them; editing one in place has no effect."""
        check_is_fitted(self, "_members")
        return self._members.estimators

    @estimators_.setter
    def estimators_(self, estimators: list[Any]) -> None:
        self._members, self._as_drawn = Committee(estimators, [], is_classifier(self)), False

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member drew. They are drawn again at each call."""
        return [
            rows.astype(np.int64) for draws, members in self._draws for rows in draws.rows(members)
        ]

    def __len__(self) -> int:
        return len(self._members)

    def _targets(self, y: Array, again: bool) -> Array:
        raise NotImplementedError

    def _score_out_of_bag(self, means: Array, y: Array, scored: Array) -> None:
        raise NotImplementedError

    def _votes(self) -> bool:
        return False

    def _plan(self, n: int, d: int, sample_weight: Any, again: bool) -> Draws:
        weights, n_draws = check.check_weights(sample_weight, n), self.max_samples or n
        if not isinstance(n_draws, Integral):
            n_draws = max(int(n_draws * (n if weights is None else weights.sum())), 1)
            if n_draws < max(10, n ** (1 / 3)):
                warnings.warn(
                    f"Using the fractional value max_samples={self.max_samples} results in a low "
                    f"number ({n_draws}) of bootstrap samples. Pass it as an integer instead.",
                    stacklevel=3,
                )
        n_draws = int(n_draws)
        available = n if weights is None else np.count_nonzero(weights)
        if n_draws > (2**31 - 1 if self.bootstrap else available):
            raise ValueError(
                f"Effective max_samples={n_draws} must be below 2**31, and <= n_samples="
                f"{available} to be able to sample without replacement."
            )
        if weights is not None and not self.bootstrap:
            warnings.warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True, got False.",
                stacklevel=3,
            )
        k = self.max_features * (1 if isinstance(self.max_features, Integral) else d)
        if int(k) > d:
            raise ValueError("max_features must be <= n_features")
        seed = self._draws[0][0].seed if again else draw_seed(None, self.random_state)
        chances = None if weights is None else weights / weights.sum()
        shape = n, n_draws, d, max(1, int(k))
        return Draws(seed, *shape, bool(self.bootstrap), bool(self.bootstrap_features), chances)

    def _extended(
        self,
        earlier: Forest | Committee | None,
        draws: Draws,
        new: range,
        X: Any,
        y: Array,
        columns: list[Array],
        params: dict[str, Any],
    ) -> Forest | Committee:
        estimator, classifies = self.estimator_, is_classifier(self)
        rows = (
            None
            if params or is_classifier(estimator) != classifies
            else compiled_rows(estimator, X, y)
        )
        if rows is not None:
            if not classifies:
                y = finite_array(y, "y")
            template = template_of(estimator, draws.n_features, self._width)
            forest = Forest([], template)
            most = self.n_jobs if self.n_jobs and self.n_jobs > 0 else np.inf
            forest.trees += collect(Growing(Grower(template, rows, y), draws, most), new)
            if None in forest.trees:
                raise ValueError("A resample drew only rows of zero weight. Leave those rows out.")
            if self.verbose:
                print(f"Grew {len(new)} trees.")
            if not earlier:
                return forest
            if (
                isinstance(earlier, Forest)
                and earlier.template.get_params() == template.get_params()
            ):
                return Forest(earlier.trees + forest.trees, template)
            fitted = forest.estimators
        elif current_pool():
            fitted = collect(OneByOne(partial(_fit_member, estimator, draws, X, y, params)), new)
        else:
            # Some estimators share a global generator, so only trees are given threads unasked.
            is_tree = isinstance(estimator, DecisionTreeClassifier | DecisionTreeRegressor)
            jobs = thread_count() if is_tree and self.n_jobs is None else self.n_jobs
            fitted = Parallel(jobs, prefer="threads" if is_tree else None, verbose=self.verbose)(
                delayed(_fit_member)(estimator, draws, X, y, params, member) for member in new
            )
        return Committee([*(earlier.estimators if earlier else []), *fitted], columns, classifies)

    def _asked(self, X: Any) -> tuple[Forest | Committee, Any]:
        check_is_fitted(self, "_members")
        refuse_masked(X, "X")
        if isinstance(self._members, Committee):
            self._members.columns = self.estimators_features_
        return self._members, validate_data(self, X, reset=False, **ROWS)

    def _mean(self, X: Any) -> Array:
        members, X = self._asked(X)
        totals = np.zeros((X.shape[0], self._width))
        members.add(range(len(members)), X, totals, self._votes())
        return totals / len(members)

    def _std(self, X: Any) -> Array:
        (members, X), draws = self._asked(X), self._draws[0][0]
        plans = {(d.n_rows, d.n_draws, d.replace_rows) for d, _ in self._draws}
        if len(members) < 2 or len(plans) > 1 or not (draws.count_variance() and self._as_drawn):
            raise ValueError(
                "`return_std` needs two or more members, as `fit` made them from resamples of one "
                "set of rows."
            )
        variances = jackknife_variance(members, draws, X, self._width, self._votes())
        if n_lost := np.sum((variances < 0).any(axis=1)):
            warnings.warn(
                f"For {n_lost} of {len(variances)} rows the jackknife is lost in Monte Carlo "
                f"noise, and gives 0. It needs about {draws.n_rows} estimators.",
                RuntimeWarning,
                stacklevel=3,
            )
        return np.sqrt(np.maximum(variances, 0))


def _fit_member(estimator: Any, draws: Draws, X: Any, y: Array, params: Any, member: int) -> Any:
    one = range(member, member + 1)
    if draws.replace_columns or draws.n_features < draws.n_columns:
        X = X[:, draws.columns(one)[0]]
    return fit_on_rows(draws.seeded(estimator, member), X, y, draws.rows(one)[0], params)
