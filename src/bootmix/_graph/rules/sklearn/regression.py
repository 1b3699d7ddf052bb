"""scikit-learn's metrics of regression."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.recording import graph, refuse, require, whole_rows
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import python_number
from bootmix._graph.rules.sklearn.inputs import (
    LARGEST,
    Rows,
    flag,
    is_whole,
    known,
    metric,
    one_of,
    only,
    real,
    total,
    vector,
    within,
)

ABOVE_MINUS_ONE, ABOVE_ZERO = np.nextafter(-1, 0), np.nextafter(0, 1)


class _Targets(Rows):
    """`pairs` has each output's true and predicted values, rounded to `dtype`, in float64."""

    def __init__(
        self, y_true: Any, y_pred: Any, weights: Any, lows: tuple[Any, Any] = (-LARGEST, -LARGEST)
    ) -> None:
        super().__init__(y_true, y_pred, weights)
        g, types = graph(), [self.true[0].dtype, self.pred[0].dtype, self.weight_type]
        self.dtype = max((one for one in types if one.kind == "f"), default=FLOAT)
        true, pred = (
            [g.cast(g.cast(within(x, low), self.dtype), FLOAT) for x in columns]
            for columns, low in zip((self.true, self.pred), lows, strict=True)
        )
        self.pairs = list(zip(true, pred, strict=True))


def _combined(scores: list[Node], multioutput: Any, dtype: np.dtype[Any]) -> StandIn:
    g, multioutput = graph(), known(multioutput)
    if isinstance(multioutput, str):
        if one_of(multioutput, "raw_values", "uniform_average") == "raw_values":
            return vector([g.cast(score, dtype) for score in scores])
        mean = g.divide(total(scores), len(scores)) if len(scores) > 1 else scores[0]
        return python_number(g.cast(mean, dtype), float)
    weights = list(map(real, multioutput))
    if len(weights) != len(scores) or len(scores) == 1 or not sum(weights):
        refuse("its weights do not suit its outputs")
    return python_number(g.divide(total(map(g.multiply, scores, weights)), sum(weights)), float)


def _absolute(true: Node, pred: Node) -> Node:
    return graph().apply(np.absolute, graph().subtract(true, pred))


def _squared(true: Node, pred: Node) -> Node:
    error = graph().subtract(true, pred)
    return graph().multiply(error, error)


def _squared_log(true: Node, pred: Node) -> Node:
    return _squared(graph().apply(np.log1p, true), graph().apply(np.log1p, pred))


def _relative(true: Node, pred: Node) -> Node:
    g = graph()
    size = g.apply(np.maximum, g.apply(np.absolute, true), np.finfo(np.float64).eps)
    return g.divide(_absolute(true, pred), size)


def _mean_loss(
    loss: Callable[[Node, Node], Node],
    is_root: bool,
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
) -> StandIn:
    low = ABOVE_MINUS_ONE if loss is _squared_log else -LARGEST
    targets = _Targets(y_true, y_pred, sample_weight, (low, low))
    means = [targets.mean(loss(*pair)) for pair in targets.pairs]
    scores = [graph().apply(np.sqrt, mean) for mean in means] if is_root else means
    return _combined(scores, multioutput, targets.dtype)


metric("mean_absolute_error")(partial(_mean_loss, _absolute, False))
metric("mean_absolute_percentage_error")(partial(_mean_loss, _relative, False))
metric("mean_squared_error")(partial(_mean_loss, _squared, False))
metric("root_mean_squared_error")(partial(_mean_loss, _squared, True))
metric("mean_squared_log_error")(partial(_mean_loss, _squared_log, False))
metric("root_mean_squared_log_error")(partial(_mean_loss, _squared_log, True))


@metric("mean_pinball_loss")
def _pinball(*args: Any, alpha: Any = 0.5, **options: Any) -> StandIn:
    g, alpha = graph(), real(alpha, 0, 1)

    def loss(true: Node, pred: Node) -> Node:
        error = g.subtract(true, pred)
        return g.apply(np.maximum, g.multiply(alpha, error), g.multiply(alpha - 1, error))

    return _mean_loss(loss, False, *args, **options)


def _half_deviance(y: Node, mean: Node, power: float) -> Node:
    g = graph()
    if power == 1:
        log = g.apply(np.log, g.where(g.apply(np.less, 0, y), g.divide(y, mean), 1))
        return g.add(g.subtract(g.multiply(y, log), y), mean)
    if power == 2:
        return g.subtract(g.add(g.apply(np.log, g.divide(mean, y)), g.divide(y, mean)), 1)
    one, two = 1 - power, 2 - power
    saturated = g.divide(g.apply(np.power, g.apply(np.maximum, y, 0), two), one * two)
    linear = g.divide(g.multiply(y, g.apply(np.power, mean, one)), one)
    return g.add(g.subtract(saturated, linear), g.divide(g.apply(np.power, mean, two), two))


def _deviance(power: float, y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> StandIn:
    if 0 < power < 1:
        refuse("no Tweedie distribution has that power")
    lowest_true = ABOVE_ZERO if power >= 2 else 0 if power >= 1 else -LARGEST
    lows = lowest_true, ABOVE_ZERO if power else -LARGEST
    g, targets = graph(), _Targets(y_true, y_pred, sample_weight, lows)
    only(targets.true)
    true, pred = targets.pairs[0]
    loss = g.multiply(2, _half_deviance(true, pred, power)) if power else _squared(true, pred)
    return python_number(g.cast(targets.mean(loss), targets.dtype), float)


metric("mean_poisson_deviance")(partial(_deviance, 1))
metric("mean_gamma_deviance")(partial(_deviance, 2))


@metric("mean_tweedie_deviance")
def _tweedie(*args: Any, power: Any = 0, **options: Any) -> StandIn:
    return _deviance(real(power), *args, **options)


def _explained(
    is_centred: bool,
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: Any = True,
) -> StandIn:
    """`force_finite` matters only for a constant target, where rounding decides the result."""
    g, targets = graph(), _Targets(y_true, y_pred, sample_weight)
    flag(force_finite)
    residuals, spreads = [], []
    for true, pred in targets.pairs:
        error, centre = g.subtract(true, pred), targets.mean(true)
        squares = _squared(error, targets.mean(error)) if is_centred else _squared(true, pred)
        residuals.append(targets.sum(squares))
        spreads.append(targets.sum(_squared(true, centre)))
        noise = g.multiply(centre, 1024 * float(np.finfo(targets.dtype).eps))
        least = g.multiply(g.multiply(noise, noise), targets.total)
        require(g.apply(np.less, least, spreads[-1]), "the true values are constant")
    if isinstance(multioutput, str) and multioutput == "variance_weighted":
        residuals, spreads, multioutput = [total(residuals)], [total(spreads)], "uniform_average"
    scores = [g.subtract(1, share) for share in map(g.divide, residuals, spreads)]
    return _combined(scores, multioutput, targets.dtype)


metric("r2_score")(partial(_explained, False))
metric("explained_variance_score")(partial(_explained, True))


@metric("max_error")
def _max_error(y_true: Any, y_pred: Any) -> StandIn:
    """It subtracts in the arguments' own types, as the median does too."""
    rows = Rows(y_true, y_pred)
    errors = _absolute(within(only(rows.true)), within(only(rows.pred)))
    return python_number(graph().max(errors), float)


def _weighted_median(x: Node, rows: Rows) -> Node:
    """Where exactly half of the weight lies at or below a value, it goes halfway to the next."""
    g, half = graph(), graph().multiply(rows.total, 0.5)
    if x.dtype.kind == "f" and x.dtype != FLOAT:
        refuse("it takes a weighted median in single precision")
    x = g.cast(x, FLOAT)
    if not whole_rows():
        return g.order_statistic(x, rows.weights, half)
    assert rows.weights
    is_exact = is_whole(rows.weights)
    margin = 0.25 if is_exact else g.add(g.multiply(half, 1e-10), 1e-15)
    low, high = (g.order_statistic(x, rows.weights, f(half, margin)) for f in (g.subtract, g.add))
    if not is_exact:
        require(g.apply(np.equal, low, high), "rounding decides a weighted median")
    return g.multiply(g.add(low, high), 0.5)


@metric("median_absolute_error")
def _median_absolute_error(
    y_true: Any, y_pred: Any, *, multioutput: Any = "uniform_average", sample_weight: Any = None
) -> StandIn:
    rows = Rows(y_true, y_pred, sample_weight)
    errors = [_absolute(within(p), within(t)) for t, p in zip(rows.true, rows.pred, strict=True)]
    medians = [
        _weighted_median(x, rows) if rows.weights else np.median(StandIn(x)).node for x in errors
    ]
    return _combined(medians, multioutput, medians[0].dtype)
