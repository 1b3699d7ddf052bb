"""Lower a graph to a program: an instruction for each step, and a place for each value."""

import math
from collections import defaultdict
from functools import cache
from itertools import groupby, takewhile
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import Opcode, Space
from bootmix._graph import matrices
from bootmix._graph import operations as ops
from bootmix._graph.chains import IN_CHAINS, Link, Registers
from bootmix._graph.graph import FLOAT, Graph
from bootmix._graph.nodes import Node, Untraceable, in_order, value_of
from bootmix._graph.primitives import LARGEST_WHOLE, MOST_LAG, fits_double, primitives
from bootmix._graph.scheduling import INPUTS, LOOK_UPS, SCATTERS, Condition, Loop, Step, schedule

LINE = 8  # doubles in a cache line, on which every value starts
SPARE = 16  # doubles after each column, which the interpreter may read or write
# The size of a chain's vector of sums. No number has it, as one that took its place would be lost.
PARTIAL_SUM = 2 * LINE
ACCUMULATIONS = {np.add: "CUMSUM", np.multiply: "CUMPROD", np.minimum: "CUMMIN"}
LAST_LOGS = {"SUM_LOGS": "LOG", "SUM_LOG1PS": "LOG1P"}  # of the product that such a sum leaves
WITH_WORK_SPACE = ops.ARGSORT, ops.ORDER_STATISTIC, ops.INVERSIONS
NANOSECONDS_PER_ROW = {"SORT": 3, "ARGSORT": 8, "SEARCHSORTED": 10, "CALL": 2, "SUM_BY": 0.5}
NANOSECONDS_PER_ROW |= dict.fromkeys(["EXP", "EXPM1", "LOG", "LOG1P", "SIN", "COS", "GAMMALN"], 1)
NANOSECONDS_PER_ROW |= {"PSI": 1, "INVERSIONS": 4}
OPCODES, SPACES = ({one.name: int(one) for one in enum} for enum in (Opcode, Space))
CHAINED = {name: x for name, x in OPCODES.items() if Opcode.ADD <= x <= Opcode.SUBTRACT_PRODUCT}
MOST_IN_LANES = 2**16  # doubles in the whole columns of all lanes, so that they stay in the cache


class Program:
    """An output is a number, or a column of fixed length.

    `bounds` has the most that an input which is a length can be, or an input column's sum.
    Programs that are given the same dict of `columns` share their copies of constant columns.
    Of the `seconds` that one point takes, the `shared_seconds` serve all lanes at once.
    """

    @np.errstate(all="ignore")  # constants are folded over all rows, even those never used
    def __init__(
        self,
        graph: Graph,
        outputs: list[Node],
        conditions: list[Condition],
        bounds: dict[Node, int],
        columns: dict[Any, Array] | None = None,
        in_stages: bool = False,
    ) -> None:
        roots = primitives(graph, [one.node for one in conditions] + outputs)
        conditions = [one._replace(node=node) for one, node in zip(conditions, roots, strict=False)]
        outputs, columns = roots[len(conditions) :], {} if columns is None else columns
        assembler = _Assembler(schedule(outputs, conditions, in_stages), outputs, bounds, columns)
        self.offsets, self.rooms = assembler.input_offsets, assembler.rooms
        self.seconds, self.shared_seconds = assembler.seconds, assembler.shared_seconds
        self.kernel = assembler.kernel()

    def evaluate(self, inputs: list[Node], points: Array, threads: int = 1) -> tuple[Array, Array]:
        """The outputs as (point, output), and the verdicts. A point holds its inputs in a row."""
        widths = np.array([self.rooms[one] if one.length else 1 for one in inputs], np.int64)
        offsets = np.array([self.offsets[one] for one in inputs], np.int64)
        return kernels.interpreter.evaluate(self.kernel, offsets, widths, points, threads)


def _aligned(size: int, dtype: Any = np.float64) -> Array:
    """Zeros that start on a cache line."""
    memory = np.zeros(size + LINE, dtype)
    return memory[-memory.ctypes.data % (8 * LINE) // 8 :]


def _spaced(values: Array, dtype: Any) -> Array:
    """A copy, with the room after it that the interpreter may read."""
    column = _aligned((len(values) // LINE + 1) * LINE + SPARE, dtype)
    column[: len(values)] = values
    return column


@cache
def _link_codes() -> dict[str, int]:
    return {one.name.removeprefix("LINK_"): int(one) for one in kernels.interpreter.Link}


def _uses(step: Step) -> list[Node]:
    """The values that a step reads, with the lengths of the columns among them."""
    if isinstance(step, Condition):
        return [step.node]
    inputs = [x for node in (step.body if isinstance(step, Loop) else [step]) for x in node.inputs]
    return inputs + [one.length for one in inputs if one.length]


class _Assembler:
    """Turns steps into instructions. A place in the scratch is used again after its last use."""

    def __init__(
        self,
        steps: list[Step],
        outputs: list[Node],
        bounds: dict[Node, int],
        columns: dict[Any, Array],
    ) -> None:
        self.instructions: list[tuple[int, ...]] = []
        self.arrays: list[Array] = []  # whose addresses the instructions hold
        self.functions: list[Any] = []
        self.numbers: list[Any] = []
        self.columns = columns
        self.places: dict[Node, tuple[int, int]] = {}  # the offset and size of each in the scratch
        self.constant_offsets: dict[Node, int] = {}  # in bytes; of a column, its address
        self.input_offsets: dict[Node, int] = {}
        self.tiles: set[Node] = set()
        self.products: dict[Node, int] = {}  # the offsets of those of the loop's sums of logs
        self.views: set[Node] = set()  # the slices that are read where they lie
        self.rooms: dict[Node, int] = {}  # the most rows that each column can have
        self.bounds: dict[Node, float] = dict(bounds)
        self.free: defaultdict[int, list[int]] = defaultdict(list)
        self.scratch_size, self.size_of_columns, self.n_guards = LINE, 0, 0
        self.seconds = self.shared_seconds = 1e-8
        uses = list(map(_uses, steps))
        self.last_use = {node: number for number, nodes in enumerate(uses) for node in nodes}
        self.last_use |= dict.fromkeys(outputs, len(steps))
        for number, step in enumerate(steps):
            if isinstance(step, Loop):
                self._loop(step, number)
            elif isinstance(step, Condition):
                opcode = "CHECK" if step.reason else "GUARD"
                self._emit(opcode, 0, [self._whole(step.node)], None, self.n_guards)
                self.n_guards += not step.reason
                self.shared_seconds += 3e-9
            else:
                self._outside_loops(step)
            for node in uses[number]:
                if self.last_use[node] == number and node.op not in INPUTS:
                    self._release(node)
        self.outputs = [(self._whole(x), int(x.length.value) if x.length else 1) for x in outputs]

    def kernel(self) -> Any:
        numbers = _aligned(LINE * len(self.numbers))
        numbers[: LINE * len(self.numbers)] = np.repeat(np.array(self.numbers, float), LINE)
        if not self.instructions:
            self._emit("COPY", 0, [0])
        return kernels.interpreter.Program(
            np.array(self.instructions, np.int64),
            numbers,
            self.arrays,
            self.functions,
            np.array(self.outputs, np.int64),
            self.scratch_size,
            max(MOST_IN_LANES // (1 + self.size_of_columns), 1),
        )

    def _bound(self, node: Node) -> float:
        """A guess at the most that a length can be. A point that passes it is deferred."""
        for one in in_order([node], self.bounds):
            if one in self.bounds:
                continue
            given = [self.bounds.get(x, 0) for x in one.inputs if x.length or not one.length]
            if one.constant:
                found = abs(float(value_of(one.length or one)))
            elif one.op is ops.ADD and not one.length:
                found = sum(given)
            elif one.op is ops.MULTIPLY and not one.length:
                found = math.prod(given)
            elif one.op in (ops.DIVIDE, ops.SUBTRACT, ops.WHOLE) and not one.length:
                found = given[0]
            else:
                found = max([*given, self.bounds.get(one.length or one, 0)])
            self.bounds[one] = found
        return self.bounds[node]

    def _room(self, node: Node) -> int:
        if node not in self.rooms:
            assert node.length
            if node.op in (ops.COMPRESS, ops.SLICE) and not node.constant:
                room = self._room(node.inputs[0])
                if node.length.constant:
                    room = min(room, int(node.length.value))
                self.bounds.setdefault(node.length, room)
            elif node.op is ops.PUT:
                room = self._room(node.inputs[0])
            elif not (room := self._bound(node.length)) < 2**40:  # type: ignore[assignment]
                raise Untraceable("it makes an array whose length has no limit")
            self.rooms[node] = math.ceil(room)
        return self.rooms[node]

    def _allocate(self, size: int) -> int:
        if self.free[size]:
            return self.free[size].pop()
        self.scratch_size += size
        self.size_of_columns += size * (size not in (LINE, kernels.interpreter.TILE_ROWS + LINE))
        return self.scratch_size - size

    def _place(self, node: Node) -> int:
        if node in self.tiles:
            size = kernels.interpreter.TILE_ROWS + LINE
        else:
            size = (self._room(node) // LINE + 1) * LINE + SPARE if node.length else LINE
            # A sum that is held from one tile to the next must not take the place of a tile.
            size += LINE * (node.op in SCATTERS and size == kernels.interpreter.TILE_ROWS + LINE)
        self.places[node] = self._allocate(size), size
        return self.places[node][0]

    def _release(self, node: Node) -> None:
        if node in self.places:
            offset, size = self.places.pop(node)
            self.free[size].append(offset)

    def _constant(self, node: Node) -> int:
        if node in self.constant_offsets:
            return self.constant_offsets[node]
        if node.length:
            if node not in self.columns:
                self.columns[node] = _spaced(_as_doubles(node), np.float64)
            self.arrays.append(self.columns[node])
            offset = self.columns[node].ctypes.data
        else:
            offset = 8 * LINE * len(self.numbers)
            self.numbers.append(_as_doubles(node))
        self.constant_offsets[node] = offset
        return offset

    def _rows_taken(self, node: Node) -> int:
        """The address of the integers at which a `take` reads its table."""
        table, rows = node.inputs
        if (key := (rows, table.length)) not in self.columns:
            at = np.fmin(np.fmax(value_of(rows), 0, dtype=FLOAT), table.length.value - 1)
            self.columns[key] = _spaced(at, np.int64)
        self.arrays.append(self.columns[key])
        return self.columns[key].ctypes.data

    def _whole(self, node: Node, space: str = "BUFFER") -> int:
        """The operand for a number, or for a column from its start."""
        offset = self._constant(node) if node.constant else 8 * self.places[node][0]
        return offset + SPACES[space if node.length else "NUMBER"] + node.constant

    def _tile(self, node: Node) -> int:
        if node in self.views:
            return self._whole(node.inputs[0], "COLUMN") + 8 * int(node.inputs[1].value)
        return self._whole(node, "IN_TILE" if node in self.tiles else "COLUMN")

    def _emit(
        self, opcode: str, out: int, inputs: list[int], rows: Node | None = None, setting: int = 0
    ) -> None:
        """`rows` is the column whose length the instruction takes."""
        a, b, c, d = [*inputs, 0, 0, 0, 0][:4]
        length, size = (
            (self._whole(rows.length), self._room(rows)) if rows and rows.length else (0, 0)
        )
        self.instructions.append((OPCODES[opcode], out, a, b, c, d, length, size, setting))
        self.seconds += 3e-9

    def _function(self, function: Any) -> int:
        self.functions.append(function)
        return len(self.functions) - 1

    def _row_by_row(self, node: Node, freed: list[Node]) -> None:
        """For a number, or inside a loop. The result may take the place of a `freed` tile."""
        op, rows, setting = node.op, None, 0
        inputs = [] if _has_known_rows(node) else [self._tile(one) for one in node.inputs]
        if _has_known_rows(node):
            rows, setting = node.inputs[0], 1
            inputs = [self._whole(rows), self._rows_taken(node) + SPACES["CONSTANT_COLUMN"]]
        elif op in LOOK_UPS:
            inputs[0], rows = self._whole(node.inputs[0]), node.inputs[0]
            setting = node.parameter if op is ops.SLICE else node.parameter == "right"
        elif op in SCATTERS:
            rows = node
        elif op.opcode in LAST_LOGS:
            self.products[node] = product = self._allocate(LINE)
            inputs.append(8 * product)
        elif op.opcode == "CALL":
            setting = self._function(op.meaning)
        elif not node.length and op.opcode in CHAINED:
            before = self.instructions[-1] if self.instructions else (0, 0)
            if before[0] in CHAINED.values():  # so its result is still in a register
                setting = sum(1 << k for k, operand in enumerate(inputs) if operand == before[1])
        for tile in freed:
            self._release(tile)
        self._place(node)
        out = self._whole(node) if op in SCATTERS else self._tile(node)
        self._emit(op.opcode or "", out, inputs, rows, setting)

    def _loop(self, loop: Loop, number: int) -> None:
        last_in_loop = {x: node for node in loop.body for x in node.inputs}
        columns = [node for node in loop.body if node.length and node.op not in SCATTERS]
        self.tiles.update(node for node in columns if self.last_use[node] == number)
        for node in loop.body:
            columns += [x for x in node.inputs[node.op in LOOK_UPS :] if x.length]
        body = [node for node in loop.body if not (node in self.tiles and _is_fixed_run(node))]
        self.views.update(set(loop.body).difference(body))
        shortest = min(columns, key=self._room)
        inputs, size = self._whole(loop.length), self._room(shortest)
        first = len(self.instructions)
        for is_chain, nodes in groupby(body, lambda node: node.op.opcode in IN_CHAINS):
            freed = {
                node: [x for x in node.inputs if x in self.tiles and last_in_loop[x] is node]
                for node in nodes
            }
            for node in freed:
                self.seconds += 1e-9 * size * NANOSECONDS_PER_ROW.get(node.op.opcode or "", 0.05)
                if not is_chain:
                    self._row_by_row(node, freed[node])
            if is_chain:
                self._chain(freed)
        count = len(self.instructions) - first
        self.instructions.insert(first, (OPCODES["LOOP"], *[0] * 5, inputs, size, count))
        while self.products:
            node, product = self.products.popitem()
            self._emit(LAST_LOGS[node.op.opcode or ""], 8 * product, [8 * product])
            self._emit("ADD", self._whole(node), [self._whole(node), 8 * product])
            self.free[LINE].append(product)

    def _chain(self, freed: dict[Node, list[Node]]) -> None:
        """For these nodes, each with the tiles that it is the last to use."""
        registers, partial_sums, chain = Registers(), list[int](), list[tuple[int, ...]]()

        def add(links: list[Link]) -> None:
            for link in links:
                if link.name == "STORE":
                    self._place(link.operands[0])
                code = 4 * _link_codes()[link.name] + link.form
                chain.append((code, *map(self._tile, link.operands), 0, 0, 0)[:4])

        for node, tiles in freed.items():
            add(registers.links(node, tiles))
            if not node.length:
                partial_sums.append(self._allocate(PARTIAL_SUM))
                self._place(node)
                partial_sum = 8 * partial_sums[-1] + SPACES["IN_TILE"]
                chain[-1] = *chain[-1][:2], self._whole(node), partial_sum
            elif node not in self.tiles:
                add(registers.saved())
            for tile in tiles:
                self._release(tile)
        add([*registers.saved(), Link("END")])
        self.free[PARTIAL_SUM] += partial_sums
        self.arrays.append(np.array(chain, np.int64))
        self._emit("LOOP", 0, [self.arrays[-1].ctypes.data])

    def _outside_loops(self, node: Node) -> None:
        op = node.op
        if op in INPUTS:
            self.input_offsets[node] = self._place(node)
            return
        if op.length == "rows" or op in LOOK_UPS:
            self._row_by_row(node, [])
            self.shared_seconds += 3e-9 * (op.opcode != "CALL" and op not in LOOK_UPS)
            self.seconds += 2e-8 * (op.opcode == "CALL")
            return
        self._place(node)
        out, inputs, rows = self._whole(node), list(map(self._whole, node.inputs)), node.inputs[0]
        opcode, setting = op.opcode or "", self._room(node) if node.length else 0
        if op is ops.CONCATENATE:
            self._concatenate(out, node.inputs[:-1], setting)
            return
        if op is ops.PUT:
            self._concatenate(out, node.inputs[:1], setting)
            inputs, rows = inputs[1:], node.inputs[1]
        elif op is ops.ACCUMULATE:
            opcode = ACCUMULATIONS.get(node.parameter, "CUMMAX")
        elif opcode == "MATRIX":
            inputs = [*inputs[:2], self._whole(matrices.settings(node))]
            self.seconds += 1e-10 * matrices.multiplications(node)
        elif op is ops.SORT:
            setting = self._function(("sort", FLOAT, False))
        elif op is ops.ARGSORT:
            setting = self._function(("argsort", *_sort_type(*node.parameter)))
        # No column may be longer than the room in any that goes with it.
        same_length = [one for one in (*node.inputs, node) if one.length is rows.length]
        rows = min(same_length, key=self._room)
        if op in WITH_WORK_SPACE:
            size = 2 * (self._room(rows) // LINE + 10) * LINE
            inputs = [*[*inputs, 0, 0][:3], 8 * (work := self._allocate(size)) + SPACES["BUFFER"]]
            self.free[size].append(work)
        self._emit(opcode, out, inputs, rows, setting)
        self.seconds += 1e-9 * self._room(rows) * NANOSECONDS_PER_ROW.get(opcode, 0.6)

    def _concatenate(self, out: int, parts: tuple[Node, ...], room: int) -> None:
        row = 0
        for part in takewhile(lambda part: not part.length, parts):  # whose rows are known
            self._emit("STORE", out + 8 * row, [self._whole(part)])
            row += 1
        if not (parts := parts[row:]):
            return
        at, place = 8 * self._allocate(LINE), OPCODES["PLACE"]
        self._emit("COPY", at, [self._number(row)])
        for part in parts:
            length = self._whole(part.length) if part.length else self._number(1)
            size = self._room(part) if part.length else 1
            self.instructions.append((place, out, self._whole(part), at, 0, 0, length, size, room))
            self._emit("ADD", at, [at, length])
        self.free[LINE].append(at // 8)

    def _number(self, value: float) -> int:
        self.numbers.append(value)
        return 8 * LINE * (len(self.numbers) - 1) + SPACES["CONSTANT_NUMBER"]


def _as_doubles(node: Node) -> Array:
    """The value of a constant, if doubles can hold it."""
    value = np.asarray(value_of(node))
    if not fits_double(value.dtype):
        raise Untraceable(f"it computes with values of type {value.dtype}")
    is_wide = value.dtype.kind in "iu" and value.dtype.itemsize == 8 and value.size
    if is_wide and max(int(value.max()), -int(value.min())) > LARGEST_WHOLE:
        raise Untraceable("it computes with integers too large for float64")
    return value


def _has_known_rows(node: Node) -> bool:
    """Whether it takes rows that are data from a column whose length is fixed."""
    if node.op is not ops.TAKE or not node.length:
        return False
    table, rows = node.inputs
    return bool(rows.constant and table.length.constant and table.length.value)


def _is_fixed_run(node: Node) -> bool:
    """Whether it is a slice of consecutive rows that cannot reach past its column's place."""
    if node.op is not ops.SLICE or node.parameter != 1 or not node.inputs[1].constant:
        return False
    source, start, length = node.inputs
    if length.constant and source.length.constant:
        return bool(0 <= start.value <= source.length.value - length.value)
    return not source.constant and bool(0 <= start.value <= MOST_LAG)


def _sort_type(dtype: np.dtype[Any], kind: str | None) -> tuple[np.dtype[Any], bool]:
    if kind is None and dtype.str[1:] not in ("f8", "f4", "i8", "i4"):
        raise Untraceable(f"it takes the unstable `argsort` of values of type {dtype}")
    return (FLOAT, True) if kind else (dtype, False)
