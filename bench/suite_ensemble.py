"""The ensembles against scikit-learn, oneDAL and NumPy. Bagging grows 50 trees, a forest 100."""

import os
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import combinations

import numpy as np
from harness import Case, Peer, on_one_thread, size, with_peers
from joblib import Parallel, delayed
from sklearn import ensemble as theirs
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bootmix import ensemble as ours
from bootmix import to_sklearn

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


def forest_data(kind, missing, n=20_000, seed=0):
    X, y = friedman(n, 50, seed=seed)
    X[np.random.default_rng(seed).random(X.shape) < missing] = np.nan
    return X, y > 14 if kind == "Classifier" else y


def forest(name, kind, missing=0.0, target=None):
    data, class_name = forest_data(kind, missing), f"RandomForest{kind}"
    mine = getattr(ours, class_name)(random_state=0)
    peer = getattr(theirs, class_name)(n_jobs=THREADS, random_state=0)
    peers = [Peer("scikit-learn", partial(peer.fit, *data), target)]
    if with_peers() and find_spec("sklearnex") and not missing:  # it leaves NaN to scikit-learn
        binned = getattr(import_module("sklearnex.ensemble"), class_name)(n_jobs=THREADS)
        peers.append(Peer("oneDAL, 256 bins", partial(binned.fit, *data), 1))
    return Case(name, partial(mine.fit, *data), peers)


def forest_prediction(name, kind, rows, missing=0.0, target=None):
    """scikit-learn predicts with the same trees. For one row it is quicker without threads."""
    mine = getattr(ours, f"RandomForest{kind}")(random_state=0).fit(*forest_data(kind, missing))
    new = forest_data(kind, missing, 100_000, seed=1)[0][:rows]
    if not with_peers():
        return Case(name, partial(mine.predict, new))
    peer = to_sklearn(mine).set_params(n_jobs=THREADS if rows > 100 else 1)
    peers = [Peer("scikit-learn", partial(peer.predict, new), target)]
    return Case(name, partial(mine.predict, new), peers)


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
    for kind, target in {"Regressor": 10, "Classifier": 6}.items():
        for missing, holes in {0.0: "", 0.05: ", 5% NaN"}.items():
            name, data = f"forest {kind.lower()}{holes}", {"kind": kind, "missing": missing}
            predicting = partial(forest_prediction, **data)
            yield f"{name}, 20,000 x 50", partial(forest, **data, target=target)
            yield f"{name}, predict 100,000 rows", partial(predicting, rows=100_000, target=5)
            yield f"{name}, predict 1 row", partial(predicting, rows=1, target=50)
    yield "bumping, 200 depth-4 trees", partial(bumping, target=20)
    yield "LinearBMA, 500 x 20", partial(subsets, target=50)
