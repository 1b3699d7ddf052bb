"""Both mixtures against scikit-learn and oneDAL, mostly for 20 iterations from a given start."""

import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
from harness import Case, Peer, on_one_thread, size
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning

from bootmix.mixture import BayesianGaussianMixture, GaussianMixture

ITERATIONS = 20
warnings.simplefilter("ignore", ConvergenceWarning)


def blobs(n, d, k, spread=2.0):
    """Unit Gaussians that overlap, so that EM is still at work after 20 iterations."""
    rng, n = np.random.default_rng(0), size(n)
    centres = rng.normal(size=(k, d)) * spread * min(1, np.sqrt(4 / d))
    return centres[rng.integers(k, size=n)] + rng.normal(size=(n, d))


def given_start(X, k, kind):
    d = X.shape[1]
    unit = {
        "full": [np.eye(d)] * k,
        "tied": np.eye(d),
        "diag": np.ones((k, d)),
        "spherical": np.ones(k),
    }
    return {
        "n_components": k,
        "covariance_type": kind,
        "weights_init": np.full(k, 1 / k),
        "means_init": X[:k].astype(float),
        "precisions_init": np.array(unit[kind]),
        "max_iter": ITERATIONS,
        "tol": 0,
    }


def fit(estimator, X, **settings):
    return lambda: estimator(**settings).fit(X)


def onedal(X, k, target):
    if not find_spec("daal4py"):  # x86-64 only
        return []
    import daal4py

    from bootmix._core.threads import thread_count

    daal4py.daalinit(thread_count())
    start = (X, np.full((1, k), 1 / k), X[:k].copy(), [np.eye(X.shape[1]) for _ in range(k)])

    def call():
        result = daal4py.em_gmm(k, maxIterations=ITERATIONS, accuracyThreshold=0.0).compute(*start)
        assert result.nIterations.item() == ITERATIONS

    return [Peer("oneDAL", call, target)]


def from_start(name, n, d, k, kind, onedal_target=None, sklearn_target=None, dtype=float):
    X = blobs(n, d, k).astype(dtype)
    settings = given_start(X, k, kind)
    peers = [Peer("scikit-learn", fit(mixture.GaussianMixture, X, **settings), sklearn_target)]
    if onedal_target:
        peers += onedal(X, k, onedal_target)
    # The fitted covariances, precisions and factors can outweigh a wide X.
    parameters = 3 * settings["precisions_init"].nbytes / X.nbytes
    memory_target = None if X.nbytes < 1e6 else 0.25 if parameters < 0.1 else 1 + parameters
    return Case(name, fit(GaussianMixture, X, **settings), peers, X.nbytes, memory_target)


def default_call(name, n, d, k, target=None, dtype=float, spread=2.0, **settings):
    X = blobs(n, d, k, spread).astype(dtype)
    call = partial(fit, X=X, n_components=k, random_state=0, **settings)
    return Case(
        name, call(GaussianMixture), [Peer("scikit-learn", call(mixture.GaussianMixture), target)]
    )


def variational(name, n, d, k, target=None, **settings):
    call = partial(fit, X=blobs(n, d, k), n_components=k, random_state=0, **settings)
    peer = Peer("scikit-learn", call(mixture.BayesianGaussianMixture), target)
    return Case(name, call(BayesianGaussianMixture), [peer])


def ten_million_rows(name):
    X = blobs(10_000_000, 2, 3).astype(np.float32)
    return Case(name, fit(GaussianMixture, X, **given_start(X, 3, "full")), [], X.nbytes, 0.25)


def with_missing_cells(name):
    X = blobs(200_000, 8, 8)
    settings = given_start(X, 8, "full")
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    return Case(name, fit(GaussianMixture, X, missing="marginalize", **settings))


def scaling(name, n, d, k):
    X = blobs(n, d, k)
    ours = fit(GaussianMixture, X, **given_start(X, k, "full"))
    return Case(name, ours, [Peer("bootmix, one thread", on_one_thread(ours), 1.8)])


def cases():
    for n, d, k, kind, targets in [
        (1_000_000, 1, 2, "full", {"onedal_target": 2}),
        (200_000, 2, 5, "full", {"onedal_target": 2}),
        (200_000, 8, 8, "full", {"onedal_target": 2.5}),
        (50_000, 64, 8, "full", {"onedal_target": 1.3}),
        (4_000, 400, 3, "full", {}),
        (200_000, 16, 16, "diag", {"sklearn_target": 25}),
        (200_000, 16, 16, "tied", {}),
        (200_000, 16, 16, "spherical", {}),
        (272, 2, 2, "full", {"sklearn_target": 15}),
    ]:
        yield (
            f"{n:,} x {d}, k = {k}, {kind}",
            partial(from_start, n=n, d=d, k=k, kind=kind, **targets),
        )
    shape = {"n": 200_000, "d": 8, "k": 8}
    yield "200,000 x 8, k = 8, full, float32", partial(from_start, kind="full", dtype="f4", **shape)
    yield "200,000 x 8, k = 8, full, a tenth of the cells missing", with_missing_cells
    yield "10 million x 2, k = 3, full, float32", ten_million_rows
    yield "default call, 200,000 x 8, k = 8", partial(default_call, target=6, **shape)
    yield (
        "default call, 2,000 x 4, k = 4, n_init = 20",
        partial(default_call, n=2000, d=4, k=4, n_init=20),
    )
    embeddings = {"n": 8000, "d": 384, "k": 32, "dtype": "f4", "covariance_type": "diag"}
    yield (
        "default call, 8,000 x 384, k = 32, diag, float32",
        partial(default_call, target=3, **embeddings),
    )
    yield (
        "default call, 8,000 x 200, k = 10, far apart",
        partial(default_call, n=8000, d=200, k=10, spread=20),
    )
    yield (
        "variational, 200,000 x 8, k = 8",
        partial(variational, target=25, max_iter=ITERATIONS, **shape),
    )
    yield "variational, default call, 272 x 2, k = 5", partial(variational, n=272, d=2, k=5)
    yield "threads: 200,000 x 8, k = 8", partial(scaling, **shape)
    yield "threads: 50,000 x 64, k = 8", partial(scaling, n=50_000, d=64, k=8)
