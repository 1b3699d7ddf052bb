"""`regression_band` for a `PoissonRegressor`."""

import numpy as np
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from bootmix import plot
from bootmix.linear_model import PoissonRegressor


def test_the_curve_has_the_wald_band_of_the_log_and_new_counts_are_whole():
    x, y = np.array([[0], [0], [1], [1]]), [1, 1, 3, 5]
    ax = plot.regression_band(PoissonRegressor(alpha=0).fit(x, y), x, ax=Figure().subplots())
    counts, curve = (band.get_paths()[0].vertices for band in ax.collections)
    ends = curve[curve[:, 0] == 0, 1]
    assert_allclose(np.log([ends.min(), ends.max()]), [-1.386, 1.386], atol=1e-3)
    assert counts[:, 1].min() == 0 and not (counts[:, 1] % 1).any()
    assert counts[:, 1].max() > curve[:, 1].max()
