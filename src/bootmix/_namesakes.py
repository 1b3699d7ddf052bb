"""Copy any object, with each bootmix estimator in it replaced by one of scikit-learn's."""

import inspect
import io
import pickle
import warnings
from collections.abc import Callable
from copy import copy
from types import FunctionType
from typing import Any

from sklearn import config_context, ensemble, linear_model, mixture
from sklearn.base import BaseEstimator, is_classifier
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.validation import check_is_fitted

import bootmix.ensemble
import bootmix.linear_model
import bootmix.mixture
from bootmix.ensemble import AveragingClassifier, AveragingRegressor, Bumping, LinearBMA
from bootmix.linear_model import BayesianLinearRegression

# The fitted attributes of each namesake. bootmix's own would go stale when the copy is refitted.
BAGGING = "estimator_ estimators_ estimators_features_ oob_score_"
FOREST = "estimator_ estimators_ n_outputs_ oob_score_ is_categorical_ _preprocessor"
MIXTURE = """weights_ means_ covariances_ precisions_ precisions_cholesky_ converged_ n_iter_
    lower_bound_ lower_bounds_"""
ATTRIBUTES = {
    linear_model.LinearRegression: "coef_ intercept_ rank_ singular_",
    linear_model.Ridge: "coef_ intercept_ n_iter_ solver_",
    linear_model.LogisticRegression: "coef_ intercept_ n_iter_ classes_",
    linear_model.PoissonRegressor: "coef_ intercept_ n_iter_ _base_loss",
    linear_model.BayesianRidge: """coef_ intercept_ n_iter_ alpha_ lambda_ sigma_ scores_
        X_offset_ X_scale_""",
    mixture.GaussianMixture: MIXTURE,
    mixture.BayesianGaussianMixture: f"""{MIXTURE} weight_concentration_prior_ weight_concentration_
        mean_precision_prior_ mean_precision_ mean_prior_ degrees_of_freedom_prior_
        degrees_of_freedom_ covariance_prior_""",
    ensemble.BaggingRegressor: f"{BAGGING} oob_prediction_",
    ensemble.BaggingClassifier: f"{BAGGING} oob_decision_function_ classes_ n_classes_",
    ensemble.RandomForestRegressor: f"{FOREST} oob_prediction_",
    ensemble.RandomForestClassifier: f"{FOREST} oob_decision_function_ classes_ n_classes_",
}
NAMESAKES = {
    getattr(package, theirs.__name__): theirs
    for package in (bootmix.ensemble, bootmix.linear_model, bootmix.mixture)
    for theirs in ATTRIBUTES
    if hasattr(package, theirs.__name__)
}
AVERAGES, LINES = (AveragingRegressor, AveragingClassifier), (LinearBMA, BayesianLinearRegression)
ROUTED_METHODS = ("fit", "predict", "predict_proba", "score")


def exported(estimator: Any) -> Any:
    if not hasattr(estimator, "fit") or isinstance(estimator, type):
        raise TypeError(f"`estimator` must be an estimator, not {estimator!r:.60}.")
    replaced: dict[int, tuple[Any, Any]] = {}  # by id, so that a part held twice stays one

    def replace(ours: Any) -> Any:
        if id(ours) not in replaced:
            if type(ours) in (Bumping, *AVERAGES, *LINES):
                check_is_fitted(estimator)  # inside a fitted whole, `ours` may be a mere template
            replaced[id(ours)] = ours, _copy(_equivalent(ours), replace)
        return replaced[id(ours)][1]

    result = _copy(estimator, replace)
    if any(getattr(ours, "missing", None) == "marginalize" for ours, _ in replaced.values()):
        warnings.warn(
            "scikit-learn's mixtures have no missing='marginalize', so the copy agrees on "
            "complete rows but cannot take NaN. If your rows will be complete, call "
            "set_params(missing='raise') on the fitted mixture before converting it.",
            stacklevel=3,
        )
    return result


def _copy(thing: Any, replace: Callable[[Any], Any]) -> Any:
    """A deep copy by pickle, which reaches every part of any container and lets us step in."""
    set_aside = []

    class Writer(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            is_code = isinstance(part, type | FunctionType)
            if _is_ours(part if is_code else type(part)):
                set_aside.append(replace(part))
            elif is_code:  # kept as it is, since pickle refuses a lambda
                set_aside.append(part)
            else:
                return None
            return len(set_aside) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return set_aside[number]

    Writer(stream := io.BytesIO()).dump(thing)
    stream.seek(0)
    return Reader(stream).load()


def _is_ours(kind: Any) -> bool:
    bases = getattr(kind, "__mro__", [kind])
    return any(str(base.__module__).partition(".")[0] == "bootmix" for base in bases)


def _equivalent(ours: Any) -> Any:
    """scikit-learn's estimator for `ours`. It shares its parts, which may still be bootmix's."""
    kind = type(ours)
    # scikit-learn counts votes only among members that give no probabilities.
    hard = kind in NAMESAKES and getattr(ours, "voting", None) == "hard"
    if hard and (ours.estimator is None or hasattr(ours.estimator, "predict_proba")):
        raise ValueError(
            "scikit-learn's BaggingClassifier averages probabilities, so it would predict "
            "differently from one with voting='hard'. To accept that, call "
            "set_params(voting='soft') on the fitted model before converting it."
        )
    if kind in NAMESAKES:
        theirs = NAMESAKES[kind]()
        for name in theirs.get_params(deep=False):
            setattr(theirs, name, getattr(ours, name))
        return _carry(ours, theirs, f"n_features_in_ {ATTRIBUTES[type(theirs)]}")
    if kind is Bumping:
        return getattr(ours, "best_estimator_", ours.estimator)
    if kind in AVERAGES:
        return _voting(ours)
    if kind in LINES:
        line = linear_model.LinearRegression(fit_intercept=getattr(ours, "fit_intercept", True))
        return _carry(ours, line, "n_features_in_ coef_ intercept_")
    name = getattr(ours, "__name__", kind.__name__)
    subclass = isinstance(ours, BaseEstimator) and not kind.__module__.startswith("bootmix.")
    cause = "its own methods would be lost" if subclass else "scikit-learn has nothing like it"
    raise TypeError(
        f"`estimator` cannot be converted, because of {name}: {cause}. Replace that part, or "
        "install bootmix where the model is used."
    )


def _carry(ours: Any, theirs: Any, attributes: str) -> Any:
    """Give `theirs` the fitted attributes and the metadata requests that it can use."""
    source = copy(ours)  # some attributes are cached when they are first read
    for name in ["feature_names_in_", *attributes.split()]:
        if hasattr(source, name):
            setattr(theirs, name, getattr(source, name))
    routing = BaseEstimator.get_metadata_routing(ours)
    for method in ROUTED_METHODS:
        requests = {k: v for k, v in getattr(routing, method).requests.items() if v is not None}
        if requests and (set_request := getattr(theirs, f"set_{method}_request", None)):
            known = requests.keys() & inspect.signature(set_request).parameters
            with config_context(enable_metadata_routing=True):
                set_request(**{name: requests[name] for name in known})
    return theirs


def _voting(ours: Any) -> Any:
    members = [(name, member) for name, member in ours.estimators if member != "drop"]
    if is_classifier(ours):  # skl2onnx refuses the default, flatten_transform=True
        theirs = ensemble.VotingClassifier(members, voting="soft", flatten_transform=False)
    else:
        theirs = ensemble.VotingRegressor(members)
    theirs.n_jobs = ours.n_jobs
    if hasattr(ours, "weights_"):
        theirs.weights = ours.weights_
        theirs.estimators_, theirs.named_estimators_ = ours.estimators_, ours.named_estimators_
        if is_classifier(ours):
            theirs.le_ = LabelEncoder().fit(ours.classes_)
    return _carry(ours, theirs, "classes_")
