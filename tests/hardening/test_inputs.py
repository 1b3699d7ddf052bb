"""Every entry point, on input as users hold it and on bad input."""

import re
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from bootmix.ensemble import AveragingRegressor, Bumping
from bootmix.linear_model import LinearRegression
from bootmix.stats import jackknife
from entry_points import ENTRY_POINTS, X, Y


def in_pandas(dtype):
    return lambda a, _: (pd.Series if a.ndim == 1 else pd.DataFrame)(
        a, range(len(a), 0, -1)
    ).astype(dtype)


def read_only(a, _):
    return np.lib.stride_tricks.as_strided(a, writeable=False)


def mapped(a, path):
    np.save(path, a)
    return np.load(path, mmap_mode="r")


def unaligned(a, _):
    return np.frombuffer(b"\0" + a.tobytes(), offset=1).reshape(a.shape)


FORMS = {
    "list": lambda a, _: a.tolist(),
    **{f"pandas {dtype}": in_pandas(dtype) for dtype in ("float64", "Float64", "Int64", "boolean")},
    **{
        dtype: lambda a, _, dtype=dtype: a.astype(dtype) for dtype in ("i8", "u1", "?", "f4", ">f8")
    },
    "Fortran order": lambda a, _: np.asfortranarray(a),
    "strided": lambda a, _: a[::-1].repeat(2, axis=-1)[::-1][..., ::2],
    "read-only": read_only,
    "memory-mapped": mapped,
    "unaligned": unaligned,
}


@cache
def clean(name):
    function, arrays = ENTRY_POINTS[name]
    return function(*arrays)


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_any_form_gives_the_clean_arrays_result(name, tmp_path):
    function, arrays = ENTRY_POINTS[name]
    assert np.isfinite(clean(name)).all()
    for form, convert in FORMS.items():
        held = [convert(a.copy(), tmp_path / f"{i}.npy") for i, a in enumerate(arrays)]
        tolerance = 1e-4 if form == "f4" else 1e-9
        assert_allclose(function(*held), clean(name), tolerance, tolerance, err_msg=form)
        for after, before in zip(held, arrays, strict=True):
            assert_array_equal(np.array(after, float), before, err_msg=f"{form} was changed")


def with_one(value):
    def spoil(a):
        spoilt = a.astype(type(value))
        spoilt.flat[1] = value
        return spoilt

    return spoil


# How to spoil an array, and the words of which an error must have some.
FAULTS = {
    "empty": (lambda a: a[:0], r"empty|0 sample|\(0,|\[0, |, 0\]|length|two or more"),
    "NaN": (with_one(np.nan), r"\bnans?\b|finite|missing|whole|non-negative"),
    "infinite": (with_one(np.inf), r"\binf\b|finit|whole|non-negative|two classes"),
    "complex": (with_one(1j), r"complex|\breal\b"),
    "text": (lambda a: np.where(a, "yes", "no"), "numeric|string|convert"),
    "mismatched": (
        lambda a: a[1:, 1:] if a.ndim > 1 else a[1:],
        "shape|length|dimensions|inconsistent|features|each (row )?of",
    ),
}
# What docs/runtime.md says is no error: (fault, which argument, entry points). Each must be so.
PASS_NAN_ON = [
    *("bootstrap", "bootstrap, quantiles", "Block", "Parametric", "Stratified", "Clustered"),
    *("Bayesian", "Counted", "jackknife", "ess", "rhat", "mcse", "autocorr"),
]
OF_TWO_SAMPLES = ["bootstrap, traced", "bootstrap, Python", "correlation", "permutation_test"]
LABELLED = ["Stratified", "Clustered"]
CLASSIFIERS = [
    *("LogisticRegression", "BayesianLogisticRegression", "sample_logistic_regression"),
    *("BaggingClassifier", "AveragingClassifier", "RandomForestClassifier"),
]
OF_TREES = [
    *("BaggingRegressor", "BaggingClassifier", "Bumping"),
    *("RandomForestRegressor", "RandomForestClassifier"),
]
ACCEPTED = [
    ("NaN", 0, [*PASS_NAN_ON, *OF_TWO_SAMPLES, "auc"]),
    ("NaN", 1, [*OF_TWO_SAMPLES, "auc"]),
    ("infinite", 0, [*PASS_NAN_ON, *OF_TWO_SAMPLES]),
    ("infinite", 1, [*OF_TWO_SAMPLES, "auc", *LABELLED]),
    ("NaN", 0, [*OF_TREES, "mixture_density", "mixture_ellipses"]),  # a missing cell
    ("NaN", 2, OF_TREES),
    ("complex", 0, ["bootstrap", "jackknife"]),  # these three statistics are real all the same
    ("complex", 1, ["bootstrap, traced", *LABELLED]),
    ("text", 1, [*LABELLED, *CLASSIFIERS]),
    # The user's own functions read these arrays.
    ("empty", 0, ["expectation_maximization"]),
    *((fault, 0, ["maximum_likelihood"]) for fault in ("NaN", "infinite", "complex", "text")),
    # These take one array, whose size has nothing to match.
    ("mismatched", 0, ["bootstrap", "bootstrap, quantiles", "Block", "Bayesian", "Parametric"]),
    ("mismatched", 0, ["jackknife", "ess", "rhat", "mcse", "autocorr", "sample_mixture"]),
    ("mismatched", 0, ["sequential_monte_carlo"]),
    ("mismatched", 0, ["maximum_likelihood", "laplace_approximation", "expectation_maximization"]),
]
ACCEPTED_CASES = {(name, fault, which) for fault, which, names in ACCEPTED for name in names}


def check_bad_input(name, fault, function, arrays):
    spoil, words = FAULTS[fault]
    for argument, array in enumerate(arrays):
        given = [spoil(array) if i == argument else other for i, other in enumerate(arrays)]
        accepted = (name, fault, argument) in ACCEPTED_CASES
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                result = function(*given)
            except (ValueError, TypeError) as error:
                assert not accepted, f"Argument {argument} was refused: {error}"
                named = re.search(words, str(error), re.IGNORECASE)
                assert named, f"The error for argument {argument} names no cause: {error}"
                continue
        assert accepted, f"Argument {argument} was accepted, and gave {result}"
        assert not any(one.category is np.exceptions.ComplexWarning for one in caught)
        if fault == "NaN" and name in [*PASS_NAN_ON, *OF_TWO_SAMPLES, "auc"]:
            assert np.isnan(result).any(), "The NaN was lost"
        elif fault != "infinite":
            assert np.isfinite(result).all(), "The result is not finite"


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_bad_input_gets_a_named_error_or_the_documented_result(name, fault):
    check_bad_input(name, fault, *ENTRY_POINTS[name])


def test_every_accepted_case_is_tried():
    for name, fault, argument in ACCEPTED_CASES:
        assert fault in FAULTS and argument < len(ENTRY_POINTS[name][1])


def refusing(message):
    def function(x):
        raise ValueError(message)

    return function


@pytest.mark.parametrize(
    ("name", "fault", "function", "complaint"),
    [
        ("maximum_likelihood", "empty", np.sum, "was accepted"),
        ("maximum_likelihood", "NaN", refusing("It has NaN."), "was refused"),
        ("maximum_likelihood", "NaN", np.sum, "not finite"),
        ("jackknife", "NaN", np.nansum, "was lost"),
        ("Ridge", "infinite", refusing("There is no more information."), "names no cause"),
    ],
)
def test_the_check_of_bad_input_can_fail(name, fault, function, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_bad_input(name, fault, function, [Y])


def test_pandas_missing_values_are_nan():
    frame = pd.DataFrame({"a": [1, 2, None, 6], "b": [True, None, False, True]}).convert_dtypes()
    assert_allclose(jackknife((frame,), np.nanmean).estimate, [3, 2 / 3])
    assert_allclose(jackknife((frame["b"],), np.nanmean).estimate, 2 / 3)


def with_missing_duration(a):
    durations = a.astype(int).astype("m8[s]")
    durations.flat[1] = np.timedelta64("NaT", "s")
    return durations


@pytest.mark.parametrize("hold", [np.array, list, lambda a: in_pandas(a.dtype)(a, None)])
@pytest.mark.parametrize("name", sorted(ENTRY_POINTS.keys() - {"maximum_likelihood"}))
def test_a_missing_duration_is_never_taken_for_a_number(name, hold):
    function, arrays = ENTRY_POINTS[name]
    for argument, array in enumerate(arrays):
        given = [*arrays[:argument], hold(with_missing_duration(array)), *arrays[argument + 1 :]]
        with pytest.raises((ValueError, TypeError), match=r"NaT|numeric|missing"):
            function(*given)


@pytest.mark.parametrize(
    "wrap", [lambda m: Bumping(m, 3), lambda m: AveragingRegressor([("only", m)], cv=2)]
)
def test_a_pipeline_may_deal_with_missing_dates_itself(wrap):
    frame = pd.DataFrame({"x": X[:, 0], "wait": with_missing_duration(Y)})
    member = make_pipeline(make_column_transformer(("passthrough", ["x"])), LinearRegression())
    assert_allclose(wrap(member).fit(frame, Y).predict(frame), member.fit(frame, Y).predict(frame))
