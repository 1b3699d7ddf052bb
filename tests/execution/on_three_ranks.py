"""Fits to shards. test_shards.py runs this under `mpiexec`; each check prints its name."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from bootmix.linear_model import BayesianLinearRegression, BayesianLogisticRegression
from bootmix.mixture import BayesianGaussianMixture, GaussianMixture

COMM = MPI.COMM_WORLD
RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 3)) + 6 * np.arange(3).repeat(300)[:, None]  # sorted by component
Y = X @ [1, -1, 0.2] + RNG.normal(size=900)
LABELS = np.where(Y - X[:, 0] > -5, "up", "down")  # the last shard has one class
WEIGHTS = RNG.integers(3, size=900) * (np.arange(900) >= 2)
EDGES = [[0, 300, 600, 900], [0, 0, 899, 900], [0, 2, 900, 900]]
MODELS = [
    (GaussianMixture(3), None),
    (BayesianLinearRegression(), Y),
    (BayesianLogisticRegression(), LABELS),
]


def own(values, edges=EDGES[0]):
    return None if values is None else values[edges[COMM.rank] : edges[COMM.rank + 1]]


def fitted(model):
    return {name: value for name, value in vars(model).items() if name[-1] == "_" != name[0]}


def assert_same_on_all(model):
    for other in COMM.allgather(fitted(model)):
        np.testing.assert_equal(other, fitted(model))


def compare(model, data, target, weights, edges):
    shard = own(data, edges), own(target, edges)
    ours = clone(model).fit(*shard, sample_weight=own(weights, edges), comm=COMM)
    assert_same_on_all(ours)
    for name, value in fitted(clone(model).fit(data, target, sample_weight=weights)).items():
        if name in ("classes_", "engine_", "engine_reason_"):
            np.testing.assert_array_equal(getattr(ours, name), value)
        else:
            assert_allclose(getattr(ours, name), value, 1e-9, 1e-11, err_msg=name)


def check_mixtures_equal_the_whole_fit():
    holes = np.where((RNG.random(X.shape) < 0.2) & (np.arange(900) > 700)[:, None], np.nan, X)
    for kind, edges in itertools.product(["full", "tied", "diag", "spherical"], EDGES):
        model = GaussianMixture(3, covariance_type=kind, n_init=2, random_state=0)
        compare(model, X, None, None, edges)
        compare(clone(model).set_params(init_params="k-means++"), X, None, WEIGHTS, edges)
        compare(model.set_params(missing="marginalize"), holes, None, WEIGHTS, edges)
        compare(BayesianGaussianMixture(n_components=3, random_state=0), X, None, None, edges)


def check_every_start_finds_sorted_components():
    for start, edges in itertools.product(["kmeans", "random_from_data", "random"], EDGES):
        model = GaussianMixture(3, init_params=start)
        model.set_params(random_state=None if start == "kmeans" else COMM.rank, n_init=10)
        labels = model.fit_predict(own(X, edges), comm=COMM)
        assert_same_on_all(model)
        assert len(labels) == len(own(X, edges))
        if start != "random":
            assert_allclose(np.sort(model.means_[:, 0]), [0, 6, 12], atol=0.3)


def check_repeated_rows_float32_and_a_warm_start():
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert_same_on_all(GaussianMixture(5).fit(own(np.round(X[:, :1] / 9)), comm=COMM))
    shard = own(X, EDGES[1]).astype(np.float32) if COMM.rank else np.empty((0, 3))
    model = GaussianMixture(3, warm_start=True).fit(shard, comm=COMM).fit(shard, comm=COMM)
    assert_same_on_all(model)
    assert model.means_.dtype == np.float32


def check_regressions_equal_the_whole_fit():
    for (model, target), edges, weights in itertools.product(MODELS[1:], EDGES, [None, WEIGHTS]):
        compare(model, X, target, weights, edges)
        compare(
            clone(model).set_params(fit_intercept=False, prior_cov=2), X, target, weights, edges
        )
    model = BayesianLinearRegression()
    for half in (slice(0, None, 2), slice(1, None, 2)):
        model.partial_fit(own(X)[half], own(Y)[half], comm=COMM)
    assert_allclose(model.coef_, BayesianLinearRegression().fit(X, Y).coef_, 1e-9)


def check_one_exchange_for_each_iteration():
    class Counted(MPI.Intracomm):
        calls = 0

        def allreduce(self, *args, **options):
            self.calls += 1
            return super().allreduce(*args, **options)

    counts = []
    for max_iter in (5, 15):
        comm, model = Counted(COMM), GaussianMixture(4, tol=0, max_iter=max_iter, random_state=0)
        with pytest.warns(ConvergenceWarning):
            model.fit(own(X), comm=comm)
        counts.append(comm.calls)
    assert counts[1] - counts[0] == 10


def check_bad_input_on_one_rank_raises_on_all():
    for (model, target), culprit in itertools.product(MODELS, range(3)):
        data, target, name = own(X), own(target), "tol" if target is None else "weight_precision"
        for spoilt, message in [
            ({"X": data * np.nan}, "NaN"),
            ({"X": data[:, :2]}, "number of features"),
            ({"X": pd.DataFrame(data, columns=list("abc"))}, "feature names"),
            ({"X": [["a", "b", "c"]] * 300}, "convert"),
            ({"sample_weight": -np.ones(300)}, "non-negative"),
            ({name: 0.5}, f"differ in `{name}`"),
            ({name: -1}, "must be"),
        ]:
            arguments = {"X": data, "y": target, **(spoilt if COMM.rank == culprit else {})}
            settings = {name: arguments.pop(name)} if name in arguments else {}
            with pytest.raises(ValueError, match=message):
                clone(model).set_params(**settings).fit(**arguments, comm=COMM)
        with pytest.raises(ValueError, match=r"n_samples|No rank"):
            clone(model).fit(data[:0], own(target, [0] * 4), comm=COMM)
    with pytest.raises(TypeError, match="intracommunicator"):
        GaussianMixture().fit(X, comm=MPI.COMM_NULL)


if __name__ == "__main__":
    warnings.simplefilter("error")
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check()
            if COMM.rank == 0:
                print(name)
