"""A code for every item of every node, so that NumPy itself can rearrange computed items.

Whatever only moves items about, as indexing, assigning, reshaping and joining do, is done to an
array of codes. That makes no nodes. They are made when the result is used, and then few are needed.
"""

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph import operations as ops
from bootmix._graph.graph import Graph
from bootmix._graph.nodes import Node, value_of

ROWS = 2**32  # a code is a node's place in the catalogue times this, plus a row of the node
WIDE = 16  # repeats, from which copying is quicker than gathering


def code_of(g: Graph, node: Node) -> int:
    """Of a number, or of a column's first row."""
    if (found := g.codes.get(node)) is None:
        found = g.codes[node] = len(g.catalogue) * ROWS
        g.catalogue.append(node)
    return found


def row_codes(g: Graph, column: Node) -> Array:
    """Its length must be constant."""
    n = int(column.length.value)
    if column.op is ops.FULL:
        return np.full(n, code_of(g, column.inputs[0]), np.int64)
    return np.arange(start := code_of(g, column), start + n, dtype=np.int64)


def item_of(g: Graph, code: int) -> Node:
    node = g.catalogue[code // ROWS]
    return g.take(node, code % ROWS) if node.length else node


def column_of(g: Graph, codes: Array) -> Node:
    """The column that holds those items."""
    owners = codes // ROWS
    if (owners == owners[0]).all():
        return _rows(g, g.catalogue[owners[0]], codes % ROWS)
    starts = np.append(0, np.flatnonzero(codes[1:] - codes[:-1] != 1) + 1)
    distinct = dict.fromkeys(owners[starts].tolist())
    if len(starts) > 2 * len(distinct) + 1:
        return _interleaved(g, codes, list(distinct))
    firsts, ends = codes[starts].tolist(), [*starts[1:].tolist(), len(codes)]
    return g.concatenate(
        [
            item_of(g, code)
            if end == start + 1
            else g.slice(g.catalogue[code // ROWS], code % ROWS, g.constant(end - start))
            for code, start, end in zip(firsts, starts.tolist(), ends, strict=True)
        ]
    )


def _interleaved(g: Graph, codes: Array, owners: list[int]) -> Node:
    """Join the rows that are needed of each node, and then put them in order."""
    needed, places = np.unique(codes, return_inverse=True)
    bounds = needed.searchsorted(ROWS * np.add.outer(owners, [0, 1])).tolist()
    parts, moved, size = [], np.empty(len(needed), np.intp), 0
    for owner, (start, end) in zip(owners, bounds, strict=True):
        node = g.catalogue[owner]
        parts.append(_rows(g, node, needed[start:end] % ROWS) if node.length else node)
        moved[start:end] = range(size, size := size + end - start)
    return _rows(g, g.concatenate(parts), moved[places])


def _rows(g: Graph, node: Node, rows: Array) -> Node:
    length = g.constant(len(rows))
    if not node.length:
        return g.full(node, length)
    step = int(rows[1] - rows[0]) if len(rows) > 1 else 1
    if step and (rows[1:] - rows[:-1] == step).all():
        return g.slice(node, int(rows[0]), length, step)
    if node.op is ops.TAKE and node.inputs[1].constant and node.inputs[0].length.constant:
        source, earlier = node.inputs[0], value_of(node.inputs[1])[rows]
        return _rows(g, source, earlier.clip(0, source.length.value - 1).astype(np.intp))
    return _spread(g, node, rows) or g.take(node, g.column(rows.astype(np.intp)))


def _spread(g: Graph, node: Node, rows: Array) -> Node | None:
    """If each of some rows is repeated many times, or all of them are, that needs no gather."""
    is_first = rows == rows[0]
    width = int(is_first.argmin() if is_first[1] else is_first[1:].argmax() + 1)
    if width < WIDE or len(rows) % width:
        return None
    table, sizes = rows.reshape(-1, width), (g.constant(len(rows) // width), g.constant(width))
    if (table == table[:, :1]).all():
        return g.each_repeated(_rows(g, node, table[:, 0]), *sizes)
    return g.tiled(_rows(g, node, table[0]), *sizes) if (table == table[0]).all() else None
