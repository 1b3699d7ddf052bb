"""How a point finds its path through a function."""

import numpy as np


def follow_paths(paths, points):
    """Each path is (guards, value, others): functions of a point, and the paths beyond its guards.

    Returns the values, and for each point the path and the guard that stopped it, or else -1.
    """
    values, stops = np.full(len(points), np.nan), np.full((len(points), 2), -1)
    for row, x in enumerate(points):
        number = 0
        while number is not None:
            guards, value, others = paths[number]
            failed = next((k for k, guard in enumerate(guards) if not guard(x)), None)
            if failed is None:
                values[row], stops[row] = value(x), -1
                break
            stops[row], number = (number, failed), others.get(failed)
    return values, stops
