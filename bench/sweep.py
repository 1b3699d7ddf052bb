"""Time `fit` and `predict` of every drop-in beside scikit-learn's, on shapes drawn at random.

Both sides are at their defaults. Rows, columns and classes are uniform on a log scale. A shape is
drawn again if X would take over 1 GB, or if scikit-learn's fit would take over about `--seconds`.
Its pools of threads can get in each other's way, so it is given one thread where that is quicker.
"""

import argparse
import json
import os
import time
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from harness import on_one_thread, seconds
from run import THREAD_VARIABLES, duration

ROWS, COLUMNS, CLASSES, MOST_BYTES = (50, 2_000_000), (1, 2000), (2, 50), 1e9
WORST_TARGET = 0.9


class Shape(NamedTuple):
    n: int
    d: int
    k: int
    dtype: str
    order: str

    def __str__(self):
        return ",".join(map(str, self))


class Estimator(NamedTuple):
    package: str
    data: str
    nanoseconds: object  # a rough guess at scikit-learn's fit, from (n, d, k)
    target: float = 4  # for the geometric mean of the ratios for `fit`


def squares(n, d, k):
    return n * d * (20 + min(n, d) / 5)


def em(n, d, k):
    return 10 * k * (n * (100 + 10 * d + d * d / 10) + d**3 / 10)


def trees(n, d, k):
    return n * n.bit_length() ** 1.5 * (d + k / 4) * 50


ESTIMATORS = {
    "LinearRegression": Estimator("linear_model", "values", squares),
    "Ridge": Estimator("linear_model", "values", lambda *shape: squares(*shape) / 5, 2),
    "BayesianRidge": Estimator("linear_model", "values", lambda *shape: 3 * squares(*shape)),
    "LogisticRegression": Estimator(
        "linear_model", "classes", lambda n, d, k: 30 * n * (d * (2 + k / 10) + 20 * k)
    ),
    "PoissonRegressor": Estimator("linear_model", "counts", lambda n, d, k: 30 * n * (d + 20)),
    "GaussianMixture": Estimator("mixture", "clusters", em),
    "BayesianGaussianMixture": Estimator("mixture", "clusters", lambda *shape: 4 * em(*shape)),
    "BaggingRegressor": Estimator("ensemble", "values", lambda n, d, k: trees(n, d, 4)),
    "BaggingClassifier": Estimator("ensemble", "classes", trees),
    "RandomForestRegressor": Estimator("ensemble", "values", lambda n, d, k: 10 * trees(n, d, 4)),
    "RandomForestClassifier": Estimator(
        "ensemble", "classes", lambda n, d, k: 10 * trees(n, d**0.5, k)
    ),
}


def random_shape(rng, estimator, most_seconds):
    while True:
        n, d, k = (
            round(low * (high / low) ** rng.random()) for low, high in (ROWS, COLUMNS, CLASSES)
        )
        dtype, order = rng.choice(["float32", "float64"]), rng.choice(["C", "F"])
        fits = n * d * int(dtype[-2:]) / 8 < MOST_BYTES and 5 * k <= n
        if fits and estimator.nanoseconds(n, d, k) < 1e9 * most_seconds:
            return Shape(n, d, k, str(dtype), str(order))


def make_data(kind, shape):
    """Columns that share a few factors and differ in scale, and a target that depends on them."""
    import numpy as np

    (n, d, k, dtype, order), rng = shape, np.random.default_rng(shape[:3])
    X = rng.standard_normal((n, d), np.float32)
    X += rng.standard_normal((n, 3), np.float32) @ rng.normal(0, 0.4, (3, d)).astype(np.float32)
    if kind == "clusters":
        y = None
        X += rng.normal(0, 3, (k, d)).astype(np.float32)[np.arange(n) % k]
    else:
        signal = X @ rng.normal(0, d**-0.5, (d, k if kind == "classes" else 1)).astype(np.float32)
        if kind == "classes":
            y = (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
            y[:k] = np.arange(k)
        elif kind == "counts":
            y = rng.poisson(np.exp(0.4 * signal[:, 0])).astype(dtype)
        else:
            y = (signal[:, 0] + np.sin(2 * X[:, 0]) + rng.normal(size=n)).astype(dtype)
    X *= rng.lognormal(0, 0.3, d).astype(np.float32)
    return np.asarray(X, dtype, order), y


def best_times(calls):
    """They take turns. A slow call runs once, and a quick one many times."""
    times = [[] for _ in calls]
    for _ in range(2):
        for call, seen in zip(calls, times, strict=True):
            if sum(seen) < 0.5:
                time.sleep(0.12)  # let the other library's threads stop spinning
                stop = time.perf_counter() + 0.04
                while time.perf_counter() < stop:
                    seen.append(seconds(call))
    return [min(seen) for seen in times]


def measure(name, shape):
    estimator = ESTIMATORS[name]
    X, y = make_data(estimator.data, shape)
    settings = {"n_components": shape.k} if estimator.data == "clusters" else {}
    settings |= {} if estimator.package == "linear_model" else {"random_state": 0}
    models = [
        getattr(import_module(f"{library}.{estimator.package}"), name)(**settings)
        for library in ("bootmix", "sklearn")
    ]
    result = {"estimator": name, "shape": shape._asdict()}
    for method, data in {"fit": (X, y), "predict": (X,)}.items():
        calls = [partial(getattr(model, method), *data) for model in models]
        if estimator.package != "ensemble":
            calls.append(on_one_thread(calls[1]))
        ours, *theirs = best_times(calls)
        result[method] = ours, min(theirs)
    return result


def ratios(results, method):
    return [one[method][1] / one[method][0] for one in results]


def summary_cells(name, results, marks_misses=True):
    cells = [name, str(len(results))]
    for method in "fit", "predict":
        found, target = ratios(results, method), ESTIMATORS[name].target * (method == "fit")
        for value, least in (min(found), WORST_TARGET), (geometric_mean(found), target):
            cells.append(f"{value:.3g}x" + " **missed**" * (marks_misses and value < least))
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", type=int, default=20, help="for each estimator (default: 20)")
    parser.add_argument("--seconds", type=float, default=30, help="(default: 30)")
    parser.add_argument("--estimator", choices=ESTIMATORS, action="append", help="default: all")
    parser.add_argument("--shape", action="append", help="time this one, as 8000,384,2,float32,C")
    parser.add_argument("--threads", type=int, default=2, help="for every library (default: 2)")
    parser.add_argument("--json", type=Path, default=Path(__file__).parent / "results/sweep.json")
    options = parser.parse_args()
    for library in THREAD_VARIABLES:  # each is read when its library loads
        os.environ[f"{library}_NUM_THREADS"] = str(options.threads)

    import numpy as np

    warnings.simplefilter("ignore")
    given = [one.split(",") for one in options.shape or ()]
    given = [Shape(*map(int, one[:3]), *one[3:]) for one in given]
    results = {name: [] for name in options.estimator or ESTIMATORS}
    options.json.parent.mkdir(parents=True, exist_ok=True)
    for name, own in results.items():
        rng = np.random.default_rng([options.seed, *name.encode()])
        drawn = (
            random_shape(rng, ESTIMATORS[name], options.seconds) for _ in range(options.shapes)
        )
        for shape in given or drawn:
            try:
                own.append(result := measure(name, shape))
            except ValueError as error:  # as when a mixture's components collapse
                print(f"{name} {shape}: {error!s:.100}", flush=True)
                continue
            shown = [
                f"{method} {duration(result[method][0])} {ratios([result], method)[0]:.3g}x"
                for method in ("fit", "predict")
            ]
            print(f"{name} {shape}: {', '.join(shown)}", flush=True)
            options.json.write_text(json.dumps(results, indent=1))
    print("\n| Estimator | Shapes | Worst fit | Mean fit | Worst predict | Mean predict |")
    print("|---" * 6 + "|")
    for name, own in results.items():
        if own:
            print("| " + " | ".join(summary_cells(name, own)) + " |")


if __name__ == "__main__":
    main()
