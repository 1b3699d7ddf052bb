"""Random programs that index, write, rearrange and reduce the arrays of a density."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bootmix._graph.nodes import in_order
from density_harness import around, assert_density_compiles, density_refusal

SHAPES = [(5,), (40,), (3, 4), (30, 3), (2, 25), (18, 21), (10, 10), (17, 19, 2), (3, 20, 18)]
POINTS = around([0.3, 1.1], 0.3, 2)


def basic_key(rng, shape):
    key = []
    for size in shape:
        low, high = sorted(rng.integers(0, size + 1, 2).tolist())
        run = slice(low, high, int(rng.integers(1, 3)))
        choices = [int(rng.integers(-size, size)), slice(None), slice(None, None, -1), run]
        key.append(choices[rng.integers(4)])
    return tuple(key[: rng.integers(1, len(key) + 1)])


def any_key(rng, shape):
    if rng.random() < 0.6:
        return basic_key(rng, shape)
    if rng.random() < 0.3:
        return rng.random(shape) < 0.5
    key = list(basic_key(rng, shape))
    count = rng.choice([2, 30])
    for axis in rng.permutation(len(key))[: rng.integers(1, 3)]:
        key[axis] = rng.integers(-shape[axis], shape[axis], count)
    return tuple(key)


def spread(rng, shape):
    """Known values that broadcast to the shape."""
    return rng.normal(size=[size if rng.random() < 0.7 else 1 for size in shape])


def random_step(rng, arrays):
    """A function that changes one of the arrays, or adds one to them."""
    at = int(rng.integers(len(arrays)))
    shape = arrays[at].shape
    key, view, axis = any_key(rng, shape), basic_key(rng, shape), int(rng.integers(len(shape)))
    part, whole = spread(rng, arrays[at][key].shape), spread(rng, shape)
    line, field = rng.normal(size=shape[axis]), rng.normal(size=shape)
    before = (0,) * int(rng.integers(axis + 1))
    before += (slice(None),) * (axis - len(before))
    reduction = [np.sum, np.max, np.min, np.mean, np.prod][rng.integers(5)]

    def write(a, x):
        a[at][key] = x[0] * part

    def write_known(a, x):
        a[at][key] = part

    def update(a, x):
        a[at][view] += x[1]

    def scale(a, x):
        a[at] *= x[0] + whole

    def copy_within(a, x):
        a[at][view] = np.flip(a[at])[view]

    def masked(a, x):
        a[at][field > x[0]] -= x[1] * field[field > x[0]]

    def masked_line(a, x):
        a[at][(*before, line > x[0])] = x[1]

    def from_position(a, x):
        a[at][(*before, slice(int(2 * x[1]), None))] *= x[0]

    changes = [write, write, write_known, update, scale, copy_within, masked, masked_line]
    makers = [
        lambda a, x: a[at][key],
        lambda a, x: a[at][view],
        lambda a, x: a[at].T,
        lambda a, x: a[at].copy(),
        lambda a, x: np.sin(a[at] + whole * x[1]),
        lambda a, x: a[at].flatten().reshape(shape[::-1]),
        lambda a, x: np.concatenate([a[at], field], axis),
        lambda a, x: np.roll(a[at], 2, axis),
        lambda a, x: reduction(np.cos(a[at]), axis),
        lambda a, x: a[at][(*before, int(x[0] > 0.3) - 1)].copy(),
    ]
    if rng.random() < 0.5:
        return [*changes, from_position][rng.integers(len(changes) + 1)]
    make = makers[rng.integers(len(makers))]

    def add(a, x):
        found = make(a, x)
        a += [found] if found.ndim and 0 < found.size < 3000 else []

    return add


def random_program(seed, shape):
    rng = np.random.default_rng(seed)
    data, steps = rng.normal(size=shape), []

    def run(x, steps):
        arrays = [np.zeros(shape), data * x[0]]
        for step in steps:
            step(arrays, x)
        return arrays

    for _ in range(10):
        steps.append(random_step(rng, run(POINTS[0], steps)))
    weights = [rng.normal(size=one.shape) for one in run(POINTS[0], steps)]
    return lambda x: [(a * w).sum() for a, w in zip(run(x, steps), weights, strict=True)]


def size_of(function, x):
    return len(in_order(assert_density_compiles(function, around(x, 0.01, 1)).roots))


@given(st.integers(0, 2**32), st.sampled_from(SHAPES))
@settings(max_examples=80, deadline=None, derandomize=True)
def test_random_programs(seed, shape):
    # The steps change the list that they are given, which reading the code would not allow.
    with mock.patch("bootmix._graph.functions.compiled.hidden_behaviour", return_value=""):
        assert_density_compiles(random_program(seed, shape), POINTS, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("reduction", [np.sum, np.mean, np.max, np.min, np.prod, np.std])
@pytest.mark.parametrize("axis", [0, 1, 2, (0, 1), (1, 2), None])
def test_a_large_table_takes_few_nodes(reduction, axis):
    data = np.random.default_rng(0).normal(size=(201, 107, 3))

    def function(x):
        return np.sum(reduction(1 + 1e-3 * np.sin(x[0] * data + x[1]), axis=axis) ** 2)

    assert size_of(function, [0.3, 1.1]) < 200


@pytest.mark.parametrize("steps", [100, 400])
def test_a_series_becomes_one_column(steps):
    counts = np.arange(steps) % 7

    def function(x):
        table = np.zeros((steps, 2))
        level, trend = table.T
        level[0] = x[0]
        for t in range(steps - 1):
            level[t + 1] = level[t] * x[1]
            trend[t + 1] = trend[t] + x[0]
        return np.sum(counts * np.log(level + 1) - table[:, 1] ** 2)

    assert size_of(function, [0.3, 0.9]) < 2 * steps + 20


def test_one_write_leaves_a_long_column_whole():
    data = np.linspace(0, 1, 60_000)

    def function(x):
        model = x[0] * data
        model[0], model[-7] = x[1], 0
        return np.sum(model**2)

    assert size_of(function, [0.3, 0.9]) < 30


@pytest.mark.parametrize(
    "function",
    [
        lambda a, x: np.pad(a, [(1, 2), (0, 3)], constant_values=x),
        lambda a, x: np.pad(a, 2, "reflect"),
        lambda a, x: np.rot90(a, 3),
        lambda a, x: np.roll(a, (1, 2), (0, 1)),
        lambda a, x: np.tile(a[0], (20, 2)),
        lambda a, x: np.resize(a, (5, 7)),
        lambda a, x: np.block([[a, np.ones((18, 2))], [a[:1], x * np.ones((1, 2))]]),
        lambda a, x: np.dstack([a, a * x]),
        lambda a, x: np.subtract(*np.meshgrid(a[0], a[:, 1])),
        lambda a, x: np.broadcast_arrays(a[0], a)[0],
        lambda a, x: np.full((3, 20), a[0]),
        lambda a, x: np.logspace(x, 2, 20) + np.geomspace(x, 5, 20),
        lambda a, x: a[np.arange(3), (a[0, :3] > 0).astype(int)],
        lambda a, x: a[:0].sum() + (a[:, :0] * x).sum() + a[0, 0],
    ],
)
def test_functions_that_move_items(function):
    data = np.random.default_rng(0).normal(size=(18, 20))
    assert_density_compiles(lambda x: function(data * x[0], x[1]), POINTS)


def test_functions_that_store_items():
    data = np.random.default_rng(0).normal(size=(18, 18))

    def function(x):
        table, totals = data * x[0], np.ones(5)
        np.fill_diagonal(table, x[1])
        table[np.diag_indices_from(table)] += data[0]
        np.add.at(totals, np.arange(18) % 4, table[1])
        np.copyto(table, data, where=table > 1)
        np.putmask(table, table < -1, x)
        return np.append(table.sum(0), totals)

    assert_density_compiles(function, POINTS)


def test_the_data_cannot_be_written():
    data = np.zeros(30)

    def function(x, alias=data):
        view = alias[2:]
        view[0] = x[0]
        return view.sum()

    assert "not its own" in density_refusal(function, [1.0])
    assert not data.any()


def test_a_view_that_cannot_be_followed_is_refused():
    def function(x):
        flat = np.zeros(30)
        table = flat.reshape(5, 6)
        flat[3] = x[0]
        return table.sum()

    assert "has since changed" in density_refusal(function, [1.0])


def test_a_python_float_divided_by_zero_is_left_to_python():
    def function(x):
        return 1.0 / float(x[0]) + float(x[1]) / float(x[0])

    assert_density_compiles(function, [[1.0, 2.0], [0.0, 2.0]], least_share=0.5)
