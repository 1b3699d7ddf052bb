"""Generated indexing, assignment, arithmetic and reductions are NumPy's, or else are refused."""

import warnings

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bootmix._graph.nodes import Untraceable
from graph_harness import Recorded, resamples

RNG = np.random.default_rng(0)
N = 20
X, TABLE, CODES = RNG.normal(size=N), RNG.normal(size=(N, 3)), RNG.integers(3, size=N)
CUBE = RNG.integers(9, size=(N, 3, 2))


def one_of(text):
    return st.sampled_from(text.split("; "))


def assert_right_or_refused(*lines):
    """The lines leave an array in `r`. Its type, its shape and its items in order are compared."""
    summary = "r = np.asarray(r); v = r.ravel() * 1.0"
    result = "[r.dtype.num, *r.shape, v.sum(), (v * np.arange(1, v.size + 1)).sum(), x[0]]"
    body = "\n    ".join([*lines, summary, f"return {result}"])
    exec(f"def function(x, t, k, c):\n    {body}", names := {"np": np, "TABLE": TABLE})
    function, samples = names["function"], (X, TABLE, CODES, CUBE)
    for rows in resamples([N], 2):
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = np.array(function(*(x[rows[0]] for x in samples)), float)
            own = Recorded(function, samples, rows=rows)
        except (IndexError, TypeError, ValueError, ArithmeticError, Untraceable):
            return
        for found in [] if own.refusal else [own.by_reference(rows), own.by_program(rows)]:
            if found is not None:
                assert_allclose(found, expected, 2e-4, 2e-4, err_msg=body)


ARRAYS = one_of(
    "x; t; t.T; c; k; x[x > 0]; t[:3]; t.mean(0); TABLE.copy(); np.arange(6.0).reshape(2, 3); "
    "np.zeros((len(x), 3)); np.sort(x); x[:, None]; c.sum(0); t[x > 1.2]"
)
BOUNDS = one_of("; ; ; 0; 1; 2; -1; -2; 5; -7; 99; -99; k[0]; -k[1]; len(x) // 2; len(x)")
SLICES = st.builds("{}:{}:{}".format, BOUNDS, BOUNDS, one_of("; ; ; 2; -1; -3"))
ITEMS = SLICES | one_of(
    ":; :; 0; 1; -1; k[0]; -k[2]; None; ...; [0, 1]; [1, 1, -1]; [1]; []; k; k - 1; k[:2]; x > 0; "
    "x > 9; [True, False, True]; t.mean(0) > 0; np.argsort(x); t > 0; [[0], [1]]; c[:, :, 0] % 2"
)
KEYS = st.lists(ITEMS, min_size=1, max_size=3).map(", ".join)
generated = settings(max_examples=150, deadline=None)


@generated
@given(ARRAYS, KEYS)
def test_indexing(array, key):
    assert_right_or_refused(f"r = ({array})[{key}]")


@generated
@given(
    ARRAYS,
    KEYS,
    one_of("=; +=; *="),
    one_of("2; 2.5; x.mean(); x; t; t[0]; x[:, None]; [1, 2]; [7]; r[KEY] * 2; r[KEY][::-1]"),
)
def test_assignment(array, key, operator, value):
    assert_right_or_refused(f"r = {array}", f"r[{key}] {operator} {value.replace('KEY', key)}")


@generated
@given(
    ARRAYS,
    KEYS.map("a[{}]".format)
    | one_of("a.T; a.ravel(); a[::2].ravel(); a.reshape(-1); a.copy(); np.asarray(a); +a"),
    st.lists(one_of("a += 1; b *= 2; a[0] = x[1]; b[-1] = 5; a *= k[3]; b[...] = 3"), max_size=3),
    one_of("a; b"),
)
def test_views(array, view, changes, result):
    assert_right_or_refused(f"a = {array}", f"b = {view}", *changes, f"r = {result}")


TYPES = one_of("bool; 'u1'; 'i1'; 'u8'; int; 'f4'; float")
OPERANDS = one_of("2; -1; 0.5; True; 300; len(x); float(x[0]); [1, 2, 3]; (2,); bool(k[0])") | (
    st.builds(
        "({}).astype({})".format,
        one_of("k; k * 60; k.max(); k[:, None]; c[:, :, 0]; c[0, :, 0]; np.int8(3); np.arange(3)"),
        TYPES,
    )
)
OPERATORS = one_of("+; -; *; /; //; %; **; <; ==; &; |; ^; >>").map("{{}} {} {{}}".format)
FUNCTIONS = one_of(
    "np.maximum({}, {}); np.where(k[0], {}, {}); np.array([{}, {}]); np.add({}, {}, dtype='f4'); "
    "np.less({}, {}, dtype=bool); -({}) + abs({}); divmod({}, {})[1]; ~({}) * {}"
)


@generated
@given(OPERATORS | FUNCTIONS, OPERANDS, OPERANDS)
def test_promotion_and_broadcasting(form, a, b):
    assert_right_or_refused("r = " + form.format(f"({a})", f"({b})"))


@generated
@given(
    one_of("sum; mean; var; std; min; max; any; all; ptp; nansum; nanmean; nanvar; nanmax"),
    ARRAYS | one_of("np.where(t > 0, t, np.nan); t > 0; c.astype('u1') * 30; t.astype('f4'); x[0]"),
    one_of("None; 0; 1; -1; (0, 1); (0, 2); (1, 2); ()"),
    st.sets(
        one_of(
            "keepdims=True; where=a > 0; where=[True, False, True]; where=False; dtype='f4'; "
            "initial=1; ddof=1; correction=1; dtype='u1'; dtype=bool; out=None"
        ),
        max_size=2,
    ).map(lambda options: {one.split("=")[0]: one for one in sorted(options)}.values()),
)
def test_reductions(name, array, axis, options):
    assert_right_or_refused(f"a = {array}", f"r = np.{name}(a, {axis}, {', '.join(options)})")
