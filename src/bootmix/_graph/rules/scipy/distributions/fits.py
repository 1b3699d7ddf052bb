"""The fits of SciPy's distributions that have a closed form."""

from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import lift
from bootmix._graph.rules.arrays.arithmetic import python_number
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import asarray
from bootmix._graph.rules.arrays.reductions import numbers


def _fitted(data: Any) -> Any:
    if (x := numbers(data)).dtype.itemsize < 8:
        refuse(f"it fits values of type {x.dtype}")
    require_all(np.isfinite(x), "a value is not finite")
    return asarray(x, FLOAT)


@rule("scipy.stats.norm.fit")
def _fit_normal(data: Any, *, floc: Any = None) -> tuple[Any, ...]:
    x = _fitted(data)
    loc = x.mean() if floc is None else floc
    return loc, np.sqrt(((x - loc) ** 2).mean())


@rule("scipy.stats.expon.fit")
def _fit_exponential(data: Any, *, floc: Any = None) -> tuple[Any, ...]:
    x = _fitted(data)
    if floc is not None:
        require_all(x >= floc, "a value is below the support")
    loc = x.min() if floc is None else floc
    return tuple(python_number(lift(one).node, float) for one in (loc, x.mean() - loc))


@rule("scipy.stats.lognorm.fit")
def _fit_lognormal(data: Any, *, floc: Any) -> tuple[Any, ...]:
    mean, spread = _fit_normal(np.log(_fitted(data) - floc))
    return spread, floc, np.exp(mean)
