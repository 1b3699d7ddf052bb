"""Linear interpolation among scattered points, by trying every simplex of their triangulation."""

from functools import reduce
from typing import Any

import numpy as np

from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.curves.grids import coordinates
from bootmix._graph.rules.curves.tables import (
    Interpolator,
    Table,
    as_result,
    known_methods,
    read_only,
)

MOST_POINTS, MOST_TRIALS = 16, 20_000  # beyond which SciPy's own search is quicker


class Triangulation(Interpolator):
    """For a known `LinearNDInterpolator`."""

    def __init__(self, known: Any) -> None:
        if known.scale is not None or known.values.dtype != float:
            refuse("it rescales scattered points, or their values are complex")
        has_volume = np.isfinite(known.tri.transform).all((1, 2))
        self._transforms = known.tri.transform[has_volume]
        values = known.values.reshape(-1, *known.values_shape)
        self._corners = [Table(read_only(values[x])) for x in known.tri.simplices[has_volume].T]
        self._fill = known.fill_value

    def _at(self, point: list[Any]) -> Any:
        *rows, origins = np.moveaxis(self._transforms, 0, -1)
        offsets = [x - origin for x, origin in zip(point, origins, strict=True)]
        shares = [reduce(np.add, map(np.multiply, offsets, row)) for row in rows]
        shares.append(1 - reduce(np.add, shares))
        depths = reduce(np.minimum, shares)  # which is positive only in the point's own simplex
        simplex, depth = np.argmax(depths), depths.max()
        require_all((depth > 1e-12) | (depth < -1e-7), "a point lies on the face of a simplex")
        pairs = zip(shares, self._corners, strict=True)
        found = reduce(np.add, [Table(share)[simplex] * one[simplex] for share, one in pairs])
        return np.where(depth > 0, found, self._fill)

    def __call__(self, *args: Any) -> StandIn:
        given = coordinates(args, self._transforms.shape[-1])
        shape = np.broadcast_shapes(*(x.shape for x in given))
        if (count := np.prod(shape)) > MOST_POINTS or count * len(self._transforms) > MOST_TRIALS:
            refuse("it searches a large triangulation, or for many points")
        given = [np.broadcast_to(x, shape) if shape else x for x in given]
        found = lift([self._at([x[at] for x in given]) for at in np.ndindex(shape)])
        return as_result(found.reshape((*shape, *found.shape[1:])))


known_methods("LinearNDInterpolator", Triangulation, "__call__")
