"""The regressions against scikit-learn and glum: the whole `fit`, on 200,000 x 50 unless told."""

from functools import partial

import numpy as np
from glum import GeneralizedLinearRegressor
from harness import Case, Peer, on_one_thread, size, with_peers
from sklearn import linear_model as theirs

from bootmix import linear_model as ours

ACCURACY = 1e-6  # of logistic and Poisson coefficients, relative to the largest


def design(n=200_000, d=50, correlation=0.5):
    """Gaussian columns, each correlated with the last, and a signal of about unit size."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(size(n), d))
    for j in range(1, d):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X, X @ rng.normal(size=d) / np.sqrt(d), rng


def regression(name, estimator, target=None, peer=None, dtype=float, levels=0, **shape):
    """The first `levels` columns are dummies, which are collinear with the intercept."""
    X, signal, rng = design(**shape)
    X[:, :levels] = rng.integers(max(levels, 1), size=(len(X), 1)) == np.arange(levels)
    X, y, peer = (
        X.astype(dtype),
        (signal + rng.normal(size=len(X))).astype(dtype),
        peer or estimator,
    )
    mine, other = getattr(ours, estimator)(), getattr(theirs, peer)()
    return Case(
        name,
        partial(mine.fit, X, y),
        [Peer(f"scikit-learn {peer}", partial(other.fit, X, y), target)],
        X.nbytes,
    )


def prediction(name, **shape):
    X, y, _ = design(**shape)
    mine, other = (partial(side.Ridge().fit(X, y).predict, X) for side in (ours, theirs))
    return Case(name, mine, [Peer("scikit-learn Ridge", other, 1)])


def accurate(make, X, y, exact):
    """The fit at the loosest tolerance that reaches ACCURACY, or else at the tightest."""
    for tol in 10.0 ** -np.arange(2, 11):
        if np.abs(make(tol).fit(X, y).coef_ - exact).max() < ACCURACY * np.abs(exact).max():
            break
    return partial(make(tol).fit, X, y)


def logistic(name, target=None, n_classes=2, **shape):
    X, _, rng = design(**shape)
    utilities = X @ rng.normal(size=(X.shape[1], n_classes)) / np.sqrt(X.shape[1])
    y = (utilities + rng.gumbel(size=utilities.shape)).argmax(axis=1)
    mine = ours.LogisticRegression()
    if not with_peers():
        return Case(name, partial(mine.fit, X, y))
    exact = theirs.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y).coef_

    makers = {
        "lbfgs": lambda tol: theirs.LogisticRegression(tol=tol, max_iter=1000),
        "newton-cholesky": lambda tol: theirs.LogisticRegression(solver="newton-cholesky", tol=tol),
    }
    if n_classes == 2:
        makers["glum"] = lambda tol: GeneralizedLinearRegressor(
            family="binomial", alpha=1 / len(X), gradient_tol=tol
        )
    peers = [Peer(peer, accurate(make, X, y, exact), target) for peer, make in makers.items()]
    peers.append(
        Peer("lbfgs at its default, less accurate", partial(theirs.LogisticRegression().fit, X, y))
    )
    assert np.abs(mine.fit(X, y).coef_ - exact).max() < ACCURACY * np.abs(exact).max()
    return Case(name, partial(mine.fit, X, y), peers, X.nbytes)


def poisson(name, target=None, **shape):
    X, signal, rng = design(**shape)
    y, alpha = rng.poisson(np.exp(signal / 2)), 1 / len(X)
    mine = ours.PoissonRegressor(alpha=alpha)
    if not with_peers():
        return Case(name, partial(mine.fit, X, y))

    def make(solver, tol):
        return theirs.PoissonRegressor(alpha=alpha, solver=solver, tol=tol, max_iter=1000)

    exact = make("newton-cholesky", 1e-12).fit(X, y).coef_
    peers = [
        Peer(solver, accurate(partial(make, solver), X, y, exact), target)
        for solver in ("lbfgs", "newton-cholesky")
    ]
    peers.append(
        Peer("lbfgs at its default, less accurate", partial(make("lbfgs", 1e-4).fit, X, y))
    )
    assert np.abs(mine.fit(X, y).coef_ - exact).max() < ACCURACY * np.abs(exact).max()
    return Case(name, partial(mine.fit, X, y), peers, X.nbytes)


def pairs_bootstrap(name):
    X, signal, rng = design(1000, 7)
    y, with_ones = signal + rng.normal(size=len(X)), np.c_[X, np.ones(len(X))]

    def loop():
        return [
            np.linalg.lstsq(with_ones[rows], y[rows])[0]
            for rows in rng.integers(1000, size=(2000, 1000))
        ]

    call = partial(ours.bootstrap_regression, X, y, n_resamples=2000, rng=0)
    return Case(name, call, [Peer("a loop over lstsq", loop, 25)])


def scaling(name):
    X, signal, rng = design()
    call = partial(ours.LogisticRegression().fit, X, signal + rng.logistic(size=len(X)) > 0)
    return Case(name, call, [Peer("bootmix, one thread", on_one_thread(call))])


def cases():
    for estimator, target in [("BayesianRidge", 12), ("LinearRegression", 6), ("Ridge", 2)]:
        yield estimator, partial(regression, estimator=estimator, target=target)
    yield (
        "BayesianLinearRegression",
        partial(regression, estimator="BayesianLinearRegression", peer="BayesianRidge"),
    )
    yield (
        "LinearRegression, ill-conditioned",
        partial(regression, estimator="LinearRegression", correlation=0.99999),
    )
    for n, d in [(100, 5), (10_000, 1000), (300, 5000)]:
        for estimator in ("LinearRegression", "Ridge"):
            yield f"{estimator}, {n:,} x {d:,}", partial(regression, estimator=estimator, n=n, d=d)
    ridge = partial(regression, estimator="Ridge")
    yield "Ridge, 8,000 x 1,500", partial(ridge, target=1.2, n=8000, d=1500)
    yield "Ridge, 8,000 x 384, float32", partial(ridge, target=1, n=8000, d=384, dtype=np.float32)
    yield (
        "LinearRegression, 10,000 x 500 with dummies",
        partial(regression, estimator="LinearRegression", target=1, n=10_000, d=500, levels=20),
    )
    yield "Ridge, predict", prediction
    yield "LogisticRegression", partial(logistic, target=2)
    yield "LogisticRegression, 50,000 x 50, 5 classes", partial(logistic, n=50_000, n_classes=5)
    yield "LogisticRegression, 5,000 x 500", partial(logistic, n=5000, d=500)
    yield "PoissonRegressor", partial(poisson, target=3)
    yield "bootstrap_regression, pairs, 1,000 x 7, 2,000 resamples", pairs_bootstrap
    yield "threads: LogisticRegression", scaling
