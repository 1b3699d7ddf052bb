"""Another M-step can share the E-step, the starts, the restarts and the loop."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bootmix
from bootmix.mixture import GaussianMixture
from bootmix.mixture._em import EM, MaximumLikelihood
from bootmix.mixture._observations import Observations
from bootmix.mixture._parameters import Parameters
from bootmix.mixture._starts.restarts import best_restart
from mixture_cases import blobs

X = blobs(300, 2, 2, separation=20)[np.r_[0:300:2, 1:100:2]]  # clusters of 150 and 50 rows


class DirichletPrior(MaximumLikelihood):
    """The weights' posterior mode, if each component has 100 more rows."""

    def __call__(self, parameters, moments, may_repeat):
        counts = moments.counts + 100
        fit, bound = super().__call__(parameters, moments, may_repeat)
        return Parameters(fit.kind, counts / counts.sum(), fit.means, fit.factors), bound


@pytest.mark.parametrize("how", ["quiet", "verbose", "executor"])
def test_a_penalised_m_step_is_taken_at_every_iteration(how):
    model = GaussianMixture(2, n_init=3, random_state=0, verbose=how == "verbose")
    em = EM(DirichletPrior(1e-6), tol=1e-6, max_iter=50)
    with (
        ThreadPoolExecutor(2) as pool,
        bootmix.use_executor(pool) if how == "executor" else nullcontext(),
    ):
        path = best_restart(model, Observations(X, None, False), em, warm=None)
    assert path.converged
    assert_allclose(np.sort(path.parameters.weights), [150 / 400, 250 / 400])
    assert_allclose(np.sort(model.fit(X).weights_), [50 / 200, 150 / 200])
