"""Every operation of the interpreter against NumPy and its definition, on every CPU variant."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bootmix._core import kernels
from bootmix._graph import matrices
from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, INTEGER, Graph
from bootmix._graph.lowering import Program
from bootmix._graph.nodes import evaluate, in_order
from bootmix._graph.primitives import UFUNCS
from bootmix._graph.scheduling import Condition
from reference.graph import interpreter

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
TILE = kernels.interpreter.TILE_ROWS
ROOM = 2 * TILE + 1
LENGTHS = [ROOM, 0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 65, TILE - 1, TILE, TILE + 1]
PASSED, OTHER_PATH, DEFERRED = range(3)

g = Graph()
n, number, rank = g.input("n"), g.input("number"), g.input("rank")
x, y, weights, codes = (g.input(name, n) for name in ["x", "y", "weights", "codes"])
INPUTS = [n, number, rank, x, y, weights, codes]
mask, table = g.apply(np.less, x, y), g.concatenate([x, number])
half = g.apply(np.floor, g.divide(n, 2))
lower = g.order_statistic(x, weights, rank)

CASES = {
    "where": g.where(mask, x, number),
    "to bool": g.cast(x, BOOL),
    "to integer": g.cast(g.divide(g.subtract(codes, 7), 3), INTEGER),
    "to float32": g.cast(x, np.dtype(np.float32)),
    "single": g.node(ops.SINGLE, (x,), FLOAT),
    "whole": g.node(ops.WHOLE, (codes, g.constant(0), g.constant(ROOM)), FLOAT),
    "approximate": g.node(ops.APPROXIMATE, (x,), FLOAT),
    "shift": g.node(ops.SHIFT, (x,), FLOAT),
    "sum by": g.node(ops.SUM_BY, (x, g.subtract(codes, 1), g.add(half, 1)), FLOAT),
    "sum by runs": g.node(ops.SUM_BY, (x, g.apply(np.floor, g.divide(g.arange(n), 20)), n), FLOAT),
    "sum each": g.node(ops.SUM_EACH, (g.tiled(x, g.constant(3), n), g.constant(3), n), FLOAT),
    "sum tiled": g.node(ops.SUM_TILED, (g.each_repeated(x, n, g.constant(3)), n, n), FLOAT),
    "full": g.full(number, n),
    "arange": g.arange(n),
    "take": g.take(x, g.subtract(g.multiply(codes, 2), 3)),
    "take one": g.take(table, rank),
    "slice": g.slice(x, g.subtract(n, half), half),
    "slice in steps": g.slice(x, 1, half, 2),
    "slice backward": g.slice(table, n, half, -1),
    "compress": g.compress(x, mask),
    "repeat": g.repeat(x, g.multiply(weights, g.cast(g.apply(np.less, codes, 9), FLOAT))),
    "each": g.each_repeated(x, n, g.constant(3)),
    "tiled": g.tiled(x, g.constant(3), n),
    "concatenate": g.concatenate([number, g.compress(x, mask), y]),
    "put": g.put(x, codes, y),
    "sum": g.sum(x),
    "sum of a tile": g.sum(g.multiply(g.add(x, number), y)),
    "dot": g.dot(weights, x),
    "min": g.min(x),
    "max": g.max(x),
    "bincount": g.bincount(g.subtract(codes, 1), x, half),
    "sums before": g.sums_before(x),
    "sort": g.sort(x),
    "argsort": g.argsort(x),
    "stable argsort": g.argsort(x, stable=True),
    "order statistic": lower,
    "upper neighbour": g.order_statistic(x, weights, g.add(rank, 1)),
    "successor": g.node(ops.SUCCESSOR, (x, weights, g.add(rank, 1), lower), FLOAT),
    "discordant": g.discordant(x, g.apply(np.fmax, y, -9), weights),  # NaN has no order in y
    "inversions": g.node(ops.INVERSIONS, (codes, weights), FLOAT),
    "cube": g.apply(np.power, x, 3),
}
for op in [ops.MULTIPLY_ADD, ops.MULTIPLY_SUBTRACT, ops.SUBTRACT_PRODUCT]:
    CASES[op.name] = g.node(op, (x, number, y), FLOAT)
    CASES[f"{op.name} of numbers"] = g.node(op, (n, number, rank), FLOAT)
for name, pair in {"columns": (x, y), "a number": (x, number), "into": (number, y)}.items():
    CASES[f"quotient of {name}"] = g.node(ops.QUOTIENT, pair, FLOAT)
exponent = g.multiply(x, 400)  # which reaches past both ends of the range of its exponential
CASES["log of exp"] = g.node(ops.LOG_OF_EXP, (g.apply(np.exp, exponent), exponent), FLOAT)
CASES["sum of products"] = g.node(ops.SUM_PRODUCTS, (x, y), FLOAT)
for name, column in {"any": x, "positive": g.add(g.apply(np.absolute, x), 0.25)}.items():
    CASES[f"sum of {name} logs"] = g.node(ops.SUM_LOGS, (column,), FLOAT)
    CASES[f"sum of {name} log1ps"] = g.node(ops.SUM_LOG1PS, (g.multiply(column, 0.3),), FLOAT)
# A matrix has a fixed size, so the number moves a known one. test_matrices.py varies the size.
shift = g.apply(np.tanh, g.apply(np.fmax, number, -1))
square = matrices.Flat(g, g.add(g.column(np.diag(np.arange(12.0, 21)).ravel()), shift), 9, 9)
CASES["matmul"], CASES["transpose"] = (square @ square).node, square.T.node
CASES["triangular solve"] = square.solve_triangular(square, is_lower=True).node
CASES["cholesky"], CASES["lu"] = square.cholesky().node, square.lu()[0].node.inputs[0]
CASES["cholesky adjoint"] = g.node(
    matrices.CHOLESKY_ADJOINT,
    (CASES["cholesky"], square.node, square.node.length),
    FLOAT,
    (9, True),
)
for side in ["left", "right"]:
    CASES[f"search {side}"] = g.node(ops.SEARCHSORTED, (g.sort(x), y), INTEGER, side)
    CASES[f"search {side} for one"] = g.node(ops.SEARCHSORTED, (g.sort(x), number), INTEGER, side)
    CASES[f"weight {side}"] = g.weight_below(x, weights, y, side)
for ufunc in [np.add, np.multiply, np.minimum, np.maximum]:
    CASES[f"running {ufunc.__name__}"] = g.accumulate(ufunc, x)
for ufunc in [*ops.UFUNC_OPCODES, *UFUNCS, np.exp, np.arctan2, np.sign]:
    CASES[ufunc.__name__] = g.apply(ufunc, *[x, y][: ufunc.nin])
    CASES[f"{ufunc.__name__} of a number"] = g.apply(ufunc, *[number, y][: ufunc.nin])


def point(rng, length, distinct, special):
    def values(size):
        found = rng.integers(-distinct, distinct + 1, size) / (2 if distinct < 9 else distinct / 3)
        found[rng.integers(size or 1, size=len(special) if size else 0)] = special[: size and 9]
        return found

    drawn = {n: np.float64(length), x: values(length), y: values(length), number: values(3)[0]}
    drawn[weights] = rng.choice([0.0, 0, 1, 2, 11], length)
    drawn[codes] = rng.integers(length or 1, size=length) * 1.0
    return drawn | {rank: np.float64(rng.integers(drawn[weights].sum() + 2))}


def run(program, points):
    """Beyond its length, a column holds NaN, which must not reach any result."""
    used = [one for one in INPUTS if one in program.offsets]
    rows = [
        np.hstack([np.r_[p[one], np.full(ROOM - int(p[n]), np.nan)] if one.length else p[one]
                   for one in used])
        for p in points
    ]  # fmt: skip
    return program.evaluate(used, np.array(rows), 2)


@cache
def program_for(name, variant):
    """Outputs are numbers, so a column is read one row at a time."""
    node = CASES[name]
    rows = range(3 * ROOM if node.op in (ops.CONCATENATE, ops.EACH, ops.TILED) else ROOM + 1)
    outputs = [g.node(ops.TAKE, (node, g.constant(k)), node.dtype) for k in rows if node.length]
    return Program(g, outputs or [node], [], {n: ROOM})


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=6)
@given(
    seed=st.integers(0, 2**32),
    distinct=st.sampled_from([5, 10**6, 1, 0]),
    special=st.lists(st.sampled_from([np.nan, np.inf, -np.inf, -0.0]), max_size=3),
)
def test_each_operation(name, variants, seed, distinct, special):
    node, rng, expected = CASES[name], np.random.default_rng(seed), []
    points = [point(rng, length, distinct, special) for length in LENGTHS]
    for own in points:
        *inputs, value = evaluate([*node.inputs, node], dict(own))
        parameter = [] if node.parameter is None else [node.parameter]
        expected.append(np.ravel(value).astype(float))
        defined = interpreter.evaluate(node.op.name, *inputs, *parameter).ravel()
        assert np.allclose(expected[-1], defined, 1e-12, 1e-11, equal_nan=True)
    for _ in variants():
        values, verdicts = run(program_for(name, kernels.variant), points)
        assert not verdicts.any()
        found = np.hstack([row[: len(one)] for row, one in zip(values, expected, strict=True)])
        assert_allclose(found, np.hstack(expected), 1e-12, 1e-11)


def test_the_cases_cover_the_table():
    named = [*vars(ops).values(), *vars(matrices).values()]
    table = {one for one in named if isinstance(one, ops.Operation)}
    assert table - {node.op for node in in_order(CASES.values())} == set()


@pytest.mark.usefixtures("variant")
def test_the_first_condition_that_fails_gives_the_verdict():
    guard = Condition(g.apply(np.less, 3, g.sum(g.full(1, n))), None)
    check = Condition(g.apply(np.less, 8, n), "it is short")
    points = [point(np.random.default_rng(0), length, 5, []) for length in [2, 5, 9]]
    for conditions, first in [([guard, check], OTHER_PATH), ([check, guard], DEFERRED)]:
        verdicts = run(Program(g, [g.sum(x)], conditions, {n: ROOM}), points)[1]
        assert_array_equal(verdicts, [first, DEFERRED, PASSED])


@pytest.mark.usefixtures("variant")
@pytest.mark.parametrize(
    "column",
    [
        g.cast(g.arange(n), np.dtype(np.uint8)),
        g.slice(g.column(np.linspace(0, 1, 256)), 0, n),
        g.repeat(x, g.full(g.where(g.apply(np.less, 256, n), 3, 1), n)),
    ],
    ids=["an integer overflows", "a slice passes the end", "a column outgrows its room"],
)
def test_what_cannot_be_done_is_deferred(column):
    points = [point(np.random.default_rng(0), length, 5, []) for length in [256, 257]]
    verdicts = run(Program(g, [g.sum(column)], [], {n: ROOM}), points)[1]
    assert_array_equal(verdicts, [PASSED, DEFERRED])


ROW_BY_ROW = [*map(ops.of_ufunc, ops.UFUNC_OPCODES), ops.WHERE, ops.of_ufunc(np.sign)]
ROW_BY_ROW += [ops.MULTIPLY_ADD, ops.MULTIPLY_SUBTRACT, ops.SUBTRACT_PRODUCT]


@settings(max_examples=60)
@given(seed=st.integers(0, 2**32))
def test_chains_of_any_shape_round_as_numpy_does(variants, seed):
    """Inputs are mostly recent, so that they may be in registers, stored, repeated or swapped."""
    rng, nodes, sums = np.random.default_rng(seed), [number, rank, x, y, weights], []
    for op in rng.choice(np.array(ROW_BY_ROW, object), 12):
        count = op.meaning.nin if isinstance(op.meaning, np.ufunc) else 3
        inputs = [nodes[-min(rng.geometric(0.4), len(nodes))] for _ in range(count)]
        inputs = [one if rng.random() < 0.8 else number for one in inputs]
        if count == 3 and op is not ops.WHERE and not (inputs[0].length or inputs[1].length):
            inputs[0] = x
        node = g.node(op, tuple(inputs), FLOAT)
        is_truth = op.meaning in (np.less, np.less_equal, np.equal, np.not_equal)
        nodes.append(g.cast(g.apply(op.meaning, *inputs), FLOAT) if is_truth else node)
        if nodes[-1].length and rng.random() < 0.3:
            sums += [g.sum(nodes[-1]), g.dot(weights, nodes[-1])]
    columns = [one for one in nodes if one.length][-2:]
    rows = [g.node(ops.TAKE, (one, g.constant(k)), FLOAT) for one in columns for k in (0, 100, 149)]
    points = [point(rng, length, 10**6, []) for length in (150, TILE + 9, ROOM)]
    expected = np.array([evaluate(sums + rows, dict(own)) for own in points])
    for _ in variants():
        values, _ = run(Program(g, sums + rows, [], {n: ROOM}), points)
        assert_array_equal(values[:, len(sums) :], expected[:, len(sums) :])
        assert_allclose(values, expected, 1e-7, 1e-9)


@pytest.mark.usefixtures("variant")
@pytest.mark.parametrize("size", [1, 16, 17, 32, 33, ROOM])
@pytest.mark.parametrize("step", [0, 0.3, 2.2, 2.4, -1, 37])
def test_take_from_a_small_table_or_at_rising_positions(size, step):
    own = point(np.random.default_rng(0), ROOM, 10**6, [])
    own[codes], values = np.floor(np.arange(ROOM) * step) % (size + 3) - 1, np.arange(size) ** 2.0
    taken = g.node(ops.TAKE, (g.column(values), codes), FLOAT)
    found, _ = run(Program(g, [g.dot(g.arange(n), taken)], [], {n: ROOM}), [own])
    assert found == np.arange(ROOM) @ values.take(own[codes].astype(int), mode="clip")
    # The same rows as data, which the program holds as integers.
    taken = g.node(ops.TAKE, (g.add(g.column(values), number), g.column(own[codes])), FLOAT)
    program = Program(g, [g.dot(g.column(np.arange(ROOM) * 1.0), taken)], [], {})
    assert run(program, [own | {number: np.float64(0)}])[0] == found


@pytest.mark.usefixtures("variant")
@pytest.mark.parametrize("op", [ops.SUM_LOGS, ops.SUM_LOG1PS], ids=str)
@pytest.mark.parametrize("size", [1e-300, 1e-39, 1e-20, 0.01, 1, 30, 1e9, 1e38, 1e300])
def test_sums_of_logs_of_any_size(op, size):
    rng = np.random.default_rng(0)
    points = [point(rng, k, 5, []) | {x: size * rng.uniform(0.5, 2, k)} for k in LENGTHS]
    found, _ = run(Program(g, [g.node(op, (x,), FLOAT)], [], {n: ROOM}), points)
    assert_allclose(found[:, 0], [op.meaning(own[x]) for own in points], 1e-13)
