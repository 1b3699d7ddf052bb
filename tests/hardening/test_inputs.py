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
    "NaN": (with_one(np.nan), "nan|finite|missing|whole|non-negative"),
    "infinite": (with_one(np.inf), "inf|finite|whole|non-negative|two classes"),
    "complex": (with_one(1j), "complex|real"),
    "text": (lambda a: np.where(a, "yes", "no"), "numeric|string|convert"),
    "mismatched": (
        lambda a: a[1:, 1:] if a.ndim > 1 else a[1:],
        "shape|length|dimensions|inconsistent|features|each (row )?of",
    ),
}
RESAMPLING = "bootstrap,.*|bootstrap|Block|Bayesian|Parametric|jackknife|Stratified|Clustered"
CLASSES = ".*Classifier|.*LogisticRegression|sample_logistic_regression"
# (entry points, faults, argument): what docs/runtime.md says is no error.
ACCEPTED = [
    (f"{RESAMPLING}|correlation|auc|ess|rhat|mcse|autocorr", "NaN|infinite", None),
    ("bootstrap|Block|Parametric|jackknife|bootstrap, (traced|Python)", "complex", None),
    ("Stratified|Clustered", "text|complex", 1),
    (CLASSES, "text", 1),
    ("Bagging.*|Bumping|mixture_.*", "NaN", None),
    ("expectation_maximization", "empty", None),
    ("maximum_likelihood", ".*", None),
]


def is_accepted(name, fault, argument):
    alone = len(ENTRY_POINTS[name][1]) == 1  # then there is nothing for it to match
    return (fault == "mismatched" and alone) or any(
        re.fullmatch(names, name) and re.fullmatch(faults, fault) and which in (None, argument)
        for names, faults, which in ACCEPTED
    )


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_bad_input_gets_a_named_error_or_the_documented_result(name, fault):
    (function, arrays), (spoil, words) = ENTRY_POINTS[name], FAULTS[fault]
    for argument, array in enumerate(arrays):
        given = [spoil(array) if i == argument else other for i, other in enumerate(arrays)]
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                result = function(*given)
            except (ValueError, TypeError) as error:
                assert re.search(words, str(error), re.IGNORECASE), (argument, str(error))
                continue
        assert is_accepted(name, fault, argument), (argument, result)
        assert not any(one.category is np.exceptions.ComplexWarning for one in caught)
        if fault == "NaN" and argument == 0 and re.fullmatch(ACCEPTED[0][0], name):
            assert np.isnan(result).any()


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
