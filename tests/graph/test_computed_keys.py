"""Indexing and assigning by keys that depend on parameters, in every layout."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bootmix._graph import operations as ops
from bootmix._graph.nodes import in_order
from bootmix._graph.recorder.calls import RULES, rule
from density_harness import around, assert_density_compiles

SHAPES = [(7,), (40,), (3, 4), (30, 3), (2, 25), (18, 21), (4, 5, 3), (17, 19, 2), (3, 20, 18)]
POINTS = np.array([[0.3, 1.1], [0.55, 0.9], [0.1, 1.3]])
GRID = np.random.default_rng(0).random((30, 24))
TIMES = np.linspace(0, 2, 50)


def random_item(rng, size, count, may_vary):
    """A function of the parameters that gives one item of a key, and whether its length varies."""
    rows, order = rng.random(count), rng.permutation(size) / size
    choices = [
        lambda x: slice(None),
        lambda x: slice(None, None, -2),
        lambda x: size // 2,
        lambda x: int(x[0] * size) - size,
        lambda x: slice(int(x[0] * size), int(x[0] * size) + 2),
        lambda x: (rows * size).astype(int),
        lambda x: (rows * x[0] * size).astype(int),
        lambda x: (rows[:, None] * x[0] * size).astype(int) - 1,
        lambda x: slice(int(x[0] * size), None),
        lambda x: slice(int(x[0] * size), None, -1),
    ]
    if may_vary and size > 10 and rng.random() < 0.2:  # as a mask of one row would broadcast
        return (lambda x: order < x[0]), True
    choice = rng.integers(len(choices) - 2 * (not may_vary))
    return choices[choice], choice >= len(choices) - 2


def random_density(seed, shape):
    rng = np.random.default_rng(seed)
    data, weights, count = rng.normal(size=shape), rng.normal(size=shape), rng.choice([2, 20])
    items, n_varying = [], 0
    for size in shape[: rng.integers(1, len(shape) + 2)]:
        item, varies = random_item(rng, size, count, n_varying < 2)
        items.append(item)
        n_varying += varies
    if rng.random() < 0.2:
        items.insert(rng.integers(len(items) + 1), lambda x: None)
    is_known = bool(rng.random() < 0.3)

    def density(x):
        key = tuple([item(x) for item in items])
        a = data.copy() if is_known else data * x[1]
        part = a[key]
        sizes = np.sum(np.sin(part) * weights[key]) + sum(part.shape * np.arange(part.ndim))
        a[key] = np.cos(part) * x[1]
        return sizes, np.sum(a * weights)

    return density


def is_valid(density):
    try:
        return [density(x) for x in POINTS]
    except IndexError:
        return False


@given(st.integers(0, 2**32), st.sampled_from(SHAPES))
@settings(max_examples=60, deadline=None, derandomize=True)
def test_random_keys(seed, shape):
    if is_valid(density := random_density(seed, shape)):
        assert_density_compiles(density, POINTS)


def annuli(x):
    edges, flux = np.linspace(0.1, 1, 20), np.ones_like(TIMES)
    near = x[1] > TIMES
    if near.any():
        r, z = np.broadcast_arrays(edges, TIMES[near, None])
        area = np.zeros(r.shape)
        area[z < r - x[0]] = r[z < r - x[0]] ** 2
        edge = abs(z - r) < x[0]
        area[edge] = np.arccos((z[edge] - r[edge]) / x[0])
        flux[near] -= np.diff(area, axis=1) @ edges[1:]
    return flux


def mask_across_cut_rows(x):
    table = np.outer([1.0, 2.0, 3.0], TIMES[x[0] < TIMES])
    large = table > x[1]
    table[large] = np.cumsum(table[large])
    return np.sum(table**2, axis=1)


def positions_of_a_mask(x):
    rows, columns = np.where(x[0] < GRID)
    table = np.zeros_like(GRID)
    table[rows, columns] = np.hypot(rows - x[1], columns)
    return table[np.unravel_index(np.argmax(table * GRID), table.shape)] + table.sum(0)


def stamp(x):
    image, row, column = GRID * x[1], int(30 * x[0]), int(10 * x[1])
    image[row : row + 2, column - 1 : column + 2] += np.outer(x, [1, 2, 3])
    return image.sum(0)


def flat_items(x):
    table = GRID * x[0]
    table.flat[::25] += x[1]
    np.put(table, [3, int(x[1] * 50), -1], x)
    np.add.at(table, (np.arange(9) % 4, (GRID[0, :9] * x[0] * 9).astype(int)), x[1])
    return table.sum(1) + table.flat[50]


def assigned_by_a_list(x):
    series = TIMES * x[0]
    series[[3, int(x[1] * 9), -1]] = x[0], x[1], 5
    return series


CASES = {
    function.__name__: function
    for function in (annuli, mask_across_cut_rows, positions_of_a_mask, stamp, flat_items)
} | {
    "mask of two of three axes": lambda x: (GRID.reshape(5, 6, 24) * x[1])[GRID[:5, :6] > x[0]].sum(
        0
    ),
    "rows and columns": lambda x: GRID[np.ix_(GRID[:, 0] > x[0], GRID[0] < x[1] / 2)].sum(),
    "positions in a list": assigned_by_a_list,
    "median": lambda x: np.median(GRID * x[0], axis=1),
    "accumulate": lambda x: np.logaddexp.accumulate(GRID * x[0], axis=1),
    "by columns": lambda x: (GRID * x[0]).reshape(8, -1, order="F").ravel("F") @ np.arange(720),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(GRID * x[0], (2, 3))[::9, ::7],
    "linspace": lambda x: np.linspace(GRID[0] * x[0], x[1], 5),
    "argwhere": lambda x: np.argwhere(x[0] < GRID).sum(0),
    "meshgrid": lambda x: np.subtract(*np.meshgrid(TIMES[x[0] < TIMES], GRID[0])).sum(1),
    "take_along_axis": lambda x: np.take_along_axis(GRID * x[0], GRID.argsort(1)[:, :3], 1),
    "apply_along_axis": lambda x: np.apply_along_axis(lambda v: v @ v, 1, GRID * x[0]),
    "choose": lambda x: np.choose((GRID[0] * 2.9 * x[0]).astype(int), [x[0], GRID[1], 3]),
    "splits": lambda x: np.hsplit(GRID * x[0], 2)[1][:15] + np.vsplit(GRID * x[1], 2)[0][:, :12],
}


@pytest.mark.parametrize("name", CASES)
def test_cases(name):
    assert_density_compiles(CASES[name], POINTS)


def test_a_window_that_passes_the_edge_is_cut_short():
    def function(x):
        row = int(x[0])
        return (GRID * x[1])[row : row + 3, row - 20 : row - 18].sum()

    assert_density_compiles(function, [[22.0, 1.0], [28.0, 1.0], [31.0, 1.0], [19.0, 1.0]])


def test_a_position_out_of_range_is_left_to_python():
    def function(x):
        return (GRID * x[1])[int(x[0]), int(x[1])]

    assert_density_compiles(function, [[2.0, 3.0], [2.0, 24.0]], least_share=0.5)


def operations(function):
    return {x.op for x in in_order(assert_density_compiles(function, around([1.0])).roots)}


@pytest.mark.parametrize("axis", [0, 1])
def test_a_sum_along_a_table_is_a_product(axis):
    assert ops.BINCOUNT not in operations(
        lambda x: np.trapezoid(GRID ** x[0], axis=axis) @ GRID[0, :1].repeat(GRID.shape[1 - axis])
    )


def test_repeats_and_double_transposes_gather_nothing():
    def function(x):
        table = np.tile(TIMES * x[0], (20, 1)) * np.repeat(TIMES[:20] + x[0], 50).reshape(20, 50)
        return np.sum(np.sin(table.T.T))

    assert ops.TAKE not in operations(function)


def test_a_function_has_one_rule():
    held = RULES[np.pad]
    with pytest.raises(RuntimeError, match="two rules"):
        rule(np.pad)(lambda array: array)
    assert RULES[np.pad] is held
