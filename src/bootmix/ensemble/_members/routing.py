"""Take weights and other metadata to the members, scorer and splitter of a meta-estimator."""

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import metadata_routing
from sklearn.utils.validation import has_fit_parameter

from bootmix._core.arrays import Array


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def check_metadata(owner: Any, method: str, params: dict[str, Any]) -> None:
    """Refuse metadata while routing is off, or that nothing requests."""
    if params and not is_routing():
        raise ValueError(
            f"Passing extra keyword arguments to {type(owner).__name__}.{method} is only supported "
            f"if enable_metadata_routing=True. Extra parameters passed are: {set(params)}. "
            "Check their spelling, or call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    if params:
        metadata_routing.process_routing(owner, method, **params)


def mapping(pairs: Iterable[tuple[str, str]]) -> Any:
    """scikit-learn's mapping for these pairs of a calling method and a called one."""
    methods = metadata_routing.MethodMapping()
    for caller, callee in pairs:
        methods.add(caller=caller, callee=callee)
    return methods


def requests(child: Any, method: str, name: str) -> list[Any]:
    """What the estimators in `child` say of `name`: True, False, an alias, or None if unset."""

    def search(routing: Any, method: str) -> Iterator[Any]:
        if isinstance(routing, metadata_routing.MetadataRequest):
            for param, request in getattr(routing, method).requests.items():
                if name in (param, request):
                    yield request
            return
        for _, route in routing:
            for caller, callee in route.mapping:
                if caller == method:
                    yield from search(route.router, callee)

    return list(search(metadata_routing.get_routing_for_object(child), method))


def has_chosen(child: Any, method: str, name: str) -> bool:
    """Whether `child` requests or declines `name`."""
    return is_routing() and any(one is not None for one in requests(child, method, name))


def add_own_requests(router: Any, owner: Any, defaults: dict[tuple[str, str], Any]) -> Any:
    """`defaults` has a request for each (method, name), which holds unless the user has set one."""
    own = BaseEstimator.get_metadata_routing(owner)
    for (method, name), default in defaults.items():
        if getattr(own, method).requests.get(name, metadata_routing.UNUSED) is None:
            getattr(own, method).add_request(param=name, alias=default)
    return router.add_self_request(own)


def routed(child: Any, method: str, params: dict[str, Any], **named: Any) -> dict[str, Any]:
    """What `child` requests of `params` and `named`. It need not set a request for the latter."""
    params = params | {k: v for k, v in named.items() if has_chosen(child, method, k)}
    if not params:
        return {}
    router = metadata_routing.MetadataRouter(owner="the ensemble")
    router.add(child=child, method_mapping=mapping([(method, method)]))
    return dict(router.route_params(caller=method, params=params).child[method])


def fit_params(
    estimator: Any, weights: Array | None, params: dict[str, Any], **named: Any
) -> dict[str, Any]:
    """The keywords of a member's `fit`. It gets the weights unless it has chosen otherwise."""
    own = routed(estimator, "fit", params, sample_weight=weights, **named)
    if weights is None or has_chosen(estimator, "fit", "sample_weight"):
        return own
    if not is_routing():
        return weight_params(estimator, weights)
    if isinstance(estimator, Pipeline):
        takes = bool(requests(estimator, "fit", "sample_weight"))
    else:
        takes = _accepts_weights(estimator)
    return own | {"sample_weight": weights} if takes else own


def score_params(scorer: Any, weights: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The keywords of a scorer. It gets the weights unless it has chosen otherwise."""
    own = routed(scorer, "score", params, sample_weight=weights)
    if weights is None or has_chosen(scorer, "score", "sample_weight"):
        return own
    return own | {"sample_weight": weights}


def takes_weights(estimator: Any) -> bool:
    if is_routing():
        routing = metadata_routing.get_routing_for_object(estimator)
        return bool(routing.consumes("fit", ["sample_weight"]))
    return bool(has_fit_parameter(estimator, "sample_weight"))


def weight_params(estimator: Any, weights: Array) -> dict[str, Array]:
    """The keywords that take `weights` to the estimator's last step."""
    prefix = ""
    while isinstance(estimator, Pipeline) and not is_routing():
        prefix, estimator = f"{prefix}{estimator.steps[-1][0]}__", estimator[-1]
    if not _accepts_weights(estimator):
        raise TypeError(
            f"{type(estimator).__name__} does not support sample weights. "
            "Leave `sample_weight` out, or use an estimator whose `fit` takes it."
        )
    return {f"{prefix}sample_weight": weights}


def _accepts_weights(estimator: Any) -> bool:
    passes_on = inspect.getfullargspec(inspect.unwrap(estimator.fit)).varkw
    return bool(passes_on or has_fit_parameter(estimator, "sample_weight"))


def weights_in(params: dict[str, Any]) -> Any:
    """The weights among the keywords of a fit, or None."""
    return next((v for k, v in params.items() if k.split("__")[-1] == "sample_weight"), None)
