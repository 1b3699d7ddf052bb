"""A compiled statistic gives what Python gives, or else it runs in Python."""

import contextlib
import functools
import numbers
import operator
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from bootmix.stats import Bayesian, Clustered, bootstrap, jackknife

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# About one resample in fifty misses all four claims, which three trial resamples do not show.
CLAIMS = np.r_[np.zeros(96), 1, 2, 3, 4]
OPTIONS = {"paired": True, "method": "percentile", "n_resamples": 400, "rng": 0}


def engine_of(data, statistic, rtol=1e-9, **options):
    """The engine that is chosen, once its replicates are seen to be Python's."""
    chosen, python = (
        bootstrap(data, statistic, engine=engine, **OPTIONS | options)
        for engine in ("auto", "python")
    )
    assert_allclose(chosen.bootstrap_distribution, python.bootstrap_distribution, rtol, strict=True)
    return chosen.engine


def by_type(x):
    return 0.0 if type(x) is np.ndarray and not x.any() else 1 / x.mean()


def by_class(x):
    return 0.0 if x.__class__.__name__ == "ndarray" and not x.any() else 1 / x.mean()


def by_instance(x):
    return 0.0 if isinstance(x, np.ndarray) and not x.any() else 1 / x.mean()


def by_number(x):
    mean = x.mean()
    return 0.0 if isinstance(mean, numbers.Real) and mean == 0 else 1 / mean


def by_attribute(x):
    mean = x.mean()
    return 0.0 if hasattr(mean, "dtype") and mean == 0 else 1 / mean


def by_match(x):
    match x.mean():
        case float(0.0):
            return 0.0
        case mean:
            return 1 / mean


def by_identity(x):
    return 0.0 if (x.sum() > 0) is np.False_ else 1 / x.mean()


def by_handler(x):
    try:
        return 1 / float(x.mean())
    except ZeroDivisionError:
        return 0.0


def by_suppression(x):
    with contextlib.suppress(ZeroDivisionError):
        return 1 / float(x.mean())
    return 0.0


def by_local_import(x):
    import pandas

    ratio = x.std() / x.mean()
    return 0.0 if pandas.isna(ratio) else ratio


@functools.singledispatch
def inverse(value):
    return 1 / value


inverse.register(float, lambda value: 1 / value if value else 0.0)


@dataclass
class Report:
    rule: object

    def __call__(self, x):
        return self.apply(x)

    def apply(self, x):
        return self.rule(x)


RULES = {"safe": by_handler}
NOT_FOLLOWED = {
    "type": by_type,
    "__class__": by_class,
    "match": by_match,
    "is": by_identity,
    "except": by_handler,
    "suppress": by_suppression,
    "singledispatch": lambda x: inverse(x.mean()),
    "compiled pandas": lambda x: 0.0 if pd.api.types.is_float(m := x.mean()) and not m else 1 / m,
    "text": lambda x: 0.0 if str(x.mean()) == "0.0" else 1 / x.mean(),
    "a container": lambda x: RULES["safe"](x),
}
ANSWERED_AS_FOR_AN_ARRAY = {
    "isinstance": by_instance,
    "an abstract class": by_number,
    "hasattr": by_attribute,
    "an import": by_local_import,
    "isscalar": lambda x: 0.0 if np.isscalar(x.mean()) and not x.any() else 1 / x.mean(),
    "pandas": lambda x: 0.0 if pd.isna(x.std() / x.mean()) else x.std() / x.mean(),
    "nan_to_num": lambda x: np.nan_to_num([x.std() / x.mean(), x.mean()]),
    "values": lambda x: x.mean() / (1 + getattr(x, "values", x).max()),
}
each_wrapping = pytest.mark.parametrize(
    "wrap",
    [lambda f: f, lambda f: lambda x: f(x), Report, lambda f: Report(f).apply, functools.partial],
    ids=["itself", "helper", "object", "method", "partial"],
)


@each_wrapping
@pytest.mark.parametrize("name", NOT_FOLLOWED)
def test_what_can_tell_a_stand_in_from_an_array_runs_in_python(name, wrap):
    assert engine_of((CLAIMS,), wrap(NOT_FOLLOWED[name])) == "python"


@each_wrapping
@pytest.mark.parametrize("name", ANSWERED_AS_FOR_AN_ARRAY)
def test_other_probes_see_what_an_array_would_show(name, wrap):
    assert engine_of((CLAIMS,), wrap(ANSWERED_AS_FOR_AN_ARRAY[name])) == "compiled"


class MadeInside:
    def __init__(self, x):
        self.value = 0.0 if isinstance(x, np.ndarray) and not x.any() else 1 / x.mean()


class WithOperator(MadeInside):
    def __neg__(self):
        return -self.value


def test_a_probe_in_a_class_runs_in_python_unless_the_class_is_followed():
    assert engine_of((CLAIMS,), lambda x: MadeInside(x).value) == "compiled"
    assert engine_of((CLAIMS,), lambda x: -WithOperator(x)) == "python"


SEEN, TALLY, CALLS = [], np.zeros(1), 0


def rarely(effect):
    """The effect lies on a branch that the data does not take."""
    code = f"def statistic(x, own=[]):\n    if not x.any():\n        {effect}\n    return x.mean()"
    exec(code, names := dict(globals()))
    return names["statistic"]


@pytest.mark.parametrize(
    ("effect", "reason"),
    [
        ("global CALLS; CALLS += 1", "stores a value in `CALLS`"),
        ("SEEN.append(1)", "stores values in `SEEN`"),
        ("own.append(1)", "stores values in `own`"),
        ("TALLY[0] += 1", "stores values in `TALLY`"),
        ("TALLY[:1] = 1", "stores values in `TALLY`"),
        ("RULES['count'] = 1", "stores values in `RULES`"),
        ("rarely.count = 1", "stores a value in `.count`"),
        ("print(end='')", "`print`"),
        ("warnings.warn('none', RuntimeWarning)", "`warn`"),
        ("import time; time.time()", "`time`"),
        ("np.random.normal()", "random"),
        ("stats.norm.rvs()", "random"),
    ],
)
def test_an_effect_on_a_rare_branch_is_found_by_reading(effect, reason):
    found = bootstrap((CLAIMS,), rarely(effect), **OPTIONS).engine_reason
    assert reason in found and "line" in found


def unwrapping(x):
    x = np.array(x) if isinstance(x, list | float) else getattr(x, "values", x)
    return x.mean() if hasattr(x, "mean") else np.nan


def quiet_ratio(x, floor=None):
    with np.errstate(divide="ignore"):
        return 1 / (x.mean() if floor is None else np.maximum(x.mean(), floor))


@pytest.mark.parametrize(
    "statistic",
    [
        unwrapping,
        quiet_ratio,
        Report(quiet_ratio),
        lambda x: x.mean() + stats.norm.ppf(0.975) * x.std() / len(x) ** 0.5,
        lambda x: np.diff([x.mean(), x.std()]),
    ],
)
def test_harmless_code_stays_compiled(statistic):
    assert engine_of((CLAIMS,), statistic) == "compiled"


def test_the_reason_names_the_helper():
    def forgiving(x):
        try:
            return 1 / x.mean()
        except FloatingPointError:
            return 0.0

    result = bootstrap((CLAIMS,), lambda x: 2 * forgiving(x), **OPTIONS)
    assert "`forgiving` has a `try` statement" in result.engine_reason


def test_a_generator_that_a_helper_holds_is_found():
    rng = np.random.default_rng(0)
    jitter = Report(lambda x: x.mean() + (rng.random() < 1e-3))
    assert "random generator" in bootstrap((CLAIMS,), jitter, **OPTIONS).engine_reason


def test_a_bayesian_bootstrap_that_only_compiles_warns():
    with pytest.warns(RuntimeWarning, match="`try` statement.*`weights`"):
        assert bootstrap((CLAIMS,), by_handler, scheme=Bayesian(), **OPTIONS).engine == "compiled"


RARE, COMMON = np.repeat([0, 1], [96, 4]), np.arange(100) % 9 + 1
EARLY, LATE = np.arange(100) <= 13, np.arange(100) >= 13


@pytest.mark.parametrize(
    ("data", "statistic"),
    [
        ((COMMON, RARE), lambda a, b: a.sum() // b.sum()),
        ((COMMON, RARE), lambda a, b: a.sum() % b.sum()),
        ((COMMON, RARE), lambda a, b: len(a) // np.int64(np.count_nonzero(b))),
        ((COMMON, RARE), lambda a, b: a.sum() ** 8 & 255),
        ((COMMON, RARE), lambda a, b: len(a) ** 12 / (1 + b.mean())),
        ((COMMON, RARE), lambda a, b: (float(a.mean()) > 5) + (b.sum().item() > 3) + b.mean()),
        ((RARE.astype("u1"), COMMON.astype("u1")), lambda a, b: a.sum() - (b > 8).sum(dtype=float)),
        ((RARE.astype("u1"), RARE[::-1].astype("u1")), lambda a, b: (a.sum() + 5 - b.sum()) * 1.0),
        ((EARLY, LATE), lambda a, b: np.dot(a, b) * 1.0),
        ((EARLY, LATE), lambda a, b: (a @ b) * 1.0),
        (((COMMON > 6).astype("i1") * 2,) * 2, lambda a, b: a.dot(b) * 1.0),
        (
            ((RARE * 100 + 1).astype("i1"), COMMON.astype("i1")),
            lambda a, b: np.average(a, weights=b),
        ),
        ((RARE.astype("f4"),), lambda x: (x.mean() + 2**21) - 2**21),
        ((RARE.astype("f4"),), lambda x: np.exp(x.sum() * 11) / len(x)),
        ((RARE.astype("f4"),), lambda x: 1.0 * (x.mean() == 0.07) + x.sum()),
    ],
)
def test_arithmetic_on_reductions_follows_numpys_types(data, statistic):
    assert engine_of(data, statistic, 1e-6) == "compiled"


@pytest.mark.parametrize(
    ("sample", "statistic"),
    [
        (RARE * 2**60 + COMMON, lambda x: x.sum() % 1000),
        (RARE * 2**52 + COMMON, lambda x: x.sum() % 1000),
        (np.where(np.arange(100) < 42, -100, 100).astype("i1"), lambda x: np.quantile(x, 0.5)),
    ],
)
def test_integers_that_float64_cannot_follow_run_in_python(sample, statistic):
    assert engine_of((sample,), statistic) == "python"


@pytest.mark.parametrize(
    ("sample", "statistic"),
    [
        (RARE * 2**60, np.sum),
        (np.repeat([-100, 100], 50).astype("i1"), functools.partial(np.percentile, q=50)),
    ],
)
def test_a_bare_function_that_numpy_would_overflow_warns(sample, statistic):
    with pytest.warns(RuntimeWarning, match="Convert the sample to float"):
        assert engine_of((sample,), statistic) == "python"


SCALARS = ["a.sum()", "b.sum()", "np.dot(a, b)", "len(a)", "np.count_nonzero(b)", "3", "0.5"]
SCALARS += ["np.median(a)", "(a > b).sum()", "(b.sum() > 3)"]


@settings(max_examples=150)
@given(
    terms=st.lists(st.sampled_from(SCALARS), min_size=3, max_size=3),
    operators=st.lists(
        st.sampled_from(["+", "-", "*", "/", "//", "%", ">"]), min_size=2, max_size=2
    ),
    dtypes=st.lists(
        st.sampled_from(["?", "i1", "u1", "i4", "i8", "f4", "f8"]), min_size=2, max_size=2
    ),
    scheme=st.sampled_from([None, Clustered(np.arange(100) % 40)]),
)
def test_generated_arithmetic_in_every_type(terms, operators, dtypes, scheme):
    statistic = eval("lambda a, b: ({0} {3} {1}) {4} {2}".format(*terms, *operators))
    data = COMMON.astype(dtypes[0]), (RARE * 40).astype(dtypes[1])
    try:
        bootstrap(data, statistic, engine="python", **OPTIONS | {"scheme": scheme})
    except (TypeError, ArithmeticError):  # there is no answer to agree with
        return
    engine_of(data, statistic, 1e-5, scheme=scheme)


def test_the_jackknife_follows_the_same_rules():
    x = np.r_[np.zeros(9), 5]
    assert_allclose(jackknife((x,), by_handler).values, [9 / 5] * 9 + [0])
    counts = jackknife((COMMON[:10], x.astype(int)), lambda a, b: a.sum() // b.sum(), paired=True)
    assert counts.values[-1] == 0


def test_a_compiled_checkpoint_of_a_function_now_sent_to_python_resumes(tmp_path, monkeypatch):
    x, options = np.arange(1.0, 5000), OPTIONS | {"checkpoint": tmp_path / "saved"}
    with monkeypatch.context() as as_released:
        as_released.setattr("bootmix.stats._engines.choice.hidden_behaviour", lambda _: "")
        expected = bootstrap((x,), by_handler, **OPTIONS).bootstrap_distribution
        bootstrap((x,), by_handler, **options | {"n_resamples": 100})
    with warnings.catch_warnings(record=True, action="always") as caught:
        resumed = bootstrap((x,), by_handler, **options)
    assert_allclose(resumed.bootstrap_distribution, expected, 0)
    assert "Start a new run" in str(caught[0].message)


def floored(x):
    return np.maximum(x.mean(), 0.05)


@pytest.mark.parametrize(
    "is_array",
    [
        lambda x: f"{x!r}".startswith("array"),
        lambda x: operator.attrgetter("__class__")(x) == np.ndarray,
        lambda x: np.ndarray.__instancecheck__(x),
        lambda x: (float(x.mean()) < 0.01) is True,
    ],
)
def test_roundabout_type_tests_run_in_python(is_array):
    assert engine_of((CLAIMS,), lambda x: floored(x) if is_array(x) else x.mean()) == "python"


@pytest.mark.parametrize(
    "statistic",
    [
        lambda x, centred=True: x.mean() if centred is True else 0,
        lambda x, weights=None: x.mean() if None is weights else 0,
        lambda x: x.astype(CLAIMS.dtype).mean(),
    ],
)
def test_tests_of_settings_stay_compiled(statistic):
    assert engine_of((CLAIMS,), statistic) == "compiled"


def test_a_closure_with_a_name_never_bound():
    def make(capped):
        if capped:
            cap = 3
        return lambda x: np.minimum(x, cap).mean() if capped else x.mean()

    assert engine_of((CLAIMS,), make(False)) == "compiled"


def test_a_function_is_found_deep_in_a_table():
    table = {row: (row, [by_type]) for row in range(3)}
    assert engine_of((CLAIMS,), lambda x: table[1][1][0](x)) == "python"


def test_asking_for_the_compiled_engine_warns_where_it_might_differ():
    with pytest.warns(RuntimeWarning, match="runs in Python, since .* `by_type`"):
        result = bootstrap((CLAIMS,), by_type, engine="compiled", **OPTIONS)
    assert np.isfinite(result.bootstrap_distribution).all()


@pytest.mark.parametrize("engine", ["python", "compiled"])
def test_a_result_is_extended_in_the_engine_that_began_it(engine):
    # With this many rows the two engines draw different resamples from one seed.
    data, options = (np.arange(3000.0),), {"method": "percentile", "rng": 0}
    whole = bootstrap(data, np.mean, n_resamples=30, engine=engine, **options)
    start = bootstrap(data, np.mean, n_resamples=20, engine=engine, **options)
    extended = bootstrap(data, np.mean, n_resamples=10, bootstrap_result=start, **options)
    assert extended.engine == engine
    assert_allclose(extended.bootstrap_distribution, whole.bootstrap_distribution, 0)
