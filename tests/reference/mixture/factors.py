"""Work on stacks of triangular factors."""

import numpy as np


def precisions(factors):
    return factors @ factors.mT


def are_upper(factors):
    return not np.tril(factors, -1).any()
