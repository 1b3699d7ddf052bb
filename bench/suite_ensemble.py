"""The ensembles against scikit-learn, oneDAL and NumPy. Bagging grows 50 full-depth trees."""

import os
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import combinations

import numpy as np
from harness import Case, Peer, on_one_thread, size, with_peers
from joblib import Parallel, delayed
from sklearn import ensemble as theirs
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bootmix import ensemble as ours

THREADS = int(os.environ["OMP_NUM_THREADS"])


def friedman(n=20_000, d=10, binary=False, seed=0):
    X, y = make_friedman1(size(n), d, noise=1, random_state=seed)
    return ((X > 0.5) * 1.0 if binary else X), y


def regression(name, trees=50, targets=(None, None), **shape):
    data, test = friedman(**shape), friedman(**shape | {"n": 20_000, "seed": 1})
    models = {
        "bootmix": ours.BaggingRegressor(n_estimators=trees, random_state=0),
        "scikit-learn": theirs.BaggingRegressor(n_estimators=trees, n_jobs=THREADS, random_state=0),
    }
    if not with_peers():
        return Case(name, partial(models["bootmix"].fit, *data))
    if find_spec("sklearnex"):
        from sklearnex.ensemble import RandomForestRegressor

        models["oneDAL, 256 bins"] = RandomForestRegressor(trees, n_jobs=THREADS, random_state=0)
    (score, call), *peers = (
        (f"{label}, R² {model.fit(*data).score(*test):.3f}", partial(model.fit, *data))
        for label, model in models.items()
    )
    peers = [Peer(*peer, target) for peer, target in zip(peers, targets, strict=False)]
    alone = [Peer("bootmix, 1 thread", on_one_thread(call))] if targets[0] else []
    peers = [replace(peer, name=f"{peer.name} (ours {score.split()[-1]})") for peer in peers]
    return Case(name, call, peers + alone)


def classification(name, n_classes=2, criterion="gini", target=None):
    X, y = friedman()
    y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    tree = DecisionTreeClassifier(criterion=criterion)
    mine, peer = (
        ours.BaggingClassifier(tree, 50),
        theirs.BaggingClassifier(tree, 50, n_jobs=THREADS),
    )
    return Case(
        name, partial(mine.fit, X, y), [Peer("scikit-learn", partial(peer.fit, X, y), target)]
    )


def prediction(name, rows=20_000, target=None):
    data, new = friedman(), friedman(rows, seed=1)[0]
    mine = ours.BaggingRegressor(n_estimators=50).fit(*data)
    peer = theirs.RandomForestRegressor(50, n_jobs=THREADS if rows > 100 else 1)
    if with_peers():
        peer.fit(*data)
    return Case(
        name,
        partial(mine.predict, new),
        [Peer("RandomForestRegressor", partial(peer.predict, new), target)],
    )


def bumping(name, n=20_000, target=None):
    (X, y), tree = friedman(n), DecisionTreeRegressor(max_depth=4)
    rows = np.float32(X)

    def candidate(seed):
        counts = np.bincount(np.random.default_rng(seed).integers(n, size=n), minlength=n)
        return DecisionTreeRegressor(max_depth=4).fit(rows, y, counts).score(rows, y)

    def loop():
        return max(Parallel(THREADS, prefer="threads")(map(delayed(candidate), range(200))))

    mine = partial(ours.Bumping(tree, 200).fit, X, y)
    return Case(name, mine, [Peer("a threaded loop over scikit-learn trees", loop, target)])


def subsets(name, p=20, target=None):
    X, y = friedman(500, p)
    gram = np.corrcoef(np.c_[X, y].T)

    def score(chosen):
        """One Cholesky factor gives a subset's residuals; the peer finds no coefficients."""
        chosen = np.c_[chosen, np.full(len(chosen), p)]
        root = np.linalg.cholesky(gram[chosen[:, :, None], chosen[:, None]])[:, -1, -1]
        return -500 * np.log(root) - chosen.shape[1] / 2 * np.log(500)

    by_size = (np.array(list(combinations(range(p), k))) for k in range(1, p + 1))
    batches = [part for same in by_size for part in np.array_split(same, len(same) // 2048 + 1)]

    def batched():
        return Parallel(THREADS, prefer="threads")(map(delayed(score), batches))

    return Case(
        name, partial(ours.LinearBMA().fit, X, y), [Peer("batched numpy.linalg", batched, target)]
    )


def cases():
    yield "bagging, 20,000 x 10", partial(regression, targets=(9, 3))
    yield "bagging, 200,000 x 10, 6 trees", partial(regression, n=200_000, trees=6)
    yield "bagging, 20,000 x 200, 4 trees", partial(regression, d=200, trees=4)
    yield "bagging, 20,000 x 50 of 0/1, 10 trees", partial(regression, d=50, binary=True, trees=10)
    yield "bagging, 2 classes", partial(classification, target=6)
    yield "bagging, 5 classes", partial(classification, n_classes=5, target=6)
    yield "bagging, 5 classes, entropy", partial(classification, n_classes=5, criterion="entropy")
    yield "predict, 20,000 rows", partial(prediction, target=3)
    yield "predict, 1 row", partial(prediction, rows=1)
    yield "bumping, 200 depth-4 trees", partial(bumping, target=20)
    yield "LinearBMA, 500 x 20", partial(subsets, target=50)
