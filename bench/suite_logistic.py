"""Logistic and Poisson regression against scikit-learn, with both at their defaults."""

from functools import partial

from harness import Case, Peer, on_one_thread, size
from sklearn import linear_model as theirs
from sweep import Shape, make_data

from bootmix import linear_model as ours


def case(name, shape, target=0.9, method="fit"):
    """A shape of one class stands for counts."""
    estimator = "LogisticRegression" if shape.k > 1 else "PoissonRegressor"
    X, y = make_data("classes" if shape.k > 1 else "counts", shape._replace(n=size(shape.n)))
    models = [getattr(library, estimator)() for library in (ours, theirs)]
    mine, other = (
        partial(model.fit, X, y)
        if method == "fit"
        else partial(getattr(model.fit(X, y), method), X)
        for model in models
    )
    peers = [
        Peer("scikit-learn", other, target),
        Peer("on one thread", on_one_thread(other), target),
    ]
    return Case(name, mine, peers, X.nbytes)


def cases():
    for name, shape, target in [
        ("logistic, 8,000 x 384, float32", (8000, 384, 2, "float32", "C"), 1),
        ("logistic, 8,000 x 384", (8000, 384, 2, "float64", "C"), 1),
        ("ten classes, 20,000 x 50", (20_000, 50, 10, "float64", "C"), 1),
        ("logistic, 300 x 8", (300, 8, 2, "float64", "C"), 3),
        ("logistic, 60 x 500", (60, 500, 2, "float64", "C"), 0.9),
        ("30 classes, 1,000 x 1,000, float32", (1000, 1000, 30, "float32", "C"), 0.9),
        ("Poisson, 20,000 x 500, float32", (20_000, 500, 1, "float32", "C"), 0.9),
        ("Poisson, 4,000 x 2,000, Fortran order", (4000, 2000, 1, "float64", "F"), 0.9),
    ]:
        yield name, partial(case, shape=Shape(*shape), target=target)
    for method in "predict", "predict_proba":
        shape = Shape(20_000, 50, 10, "float64", "C")
        yield f"{method}, ten classes, 20,000 x 50", partial(case, shape=shape, method=method)
