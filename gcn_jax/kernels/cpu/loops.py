"""The CPU form of each primitive. `portable.py` defines what they compute.

One thread owns each row and adds its entries in order, so results do not depend on the number of threads.
"""

from gcn_jax.kernels.cpu.vectors import Buffer, Code, Value, Variable
from gcn_jax.kernels.cpu.walk import Tile, Walk, over_rows
from gcn_jax.kernels.portable import mix


@over_rows
def neighbor_sum(walk: Walk, weights: Buffer, x: Buffer, out: Buffer) -> None:
    for row in walk.rows():
        for tile in walk.tiles(x):
            total = Variable(x.full(tile.lanes, 0.0))
            for entry, column in walk.entries(row, tile, by_column=[x], by_entry=[weights]):
                total.value += tile.load_heads(weights, entry) * tile.load(x, column)
            out.store(row, tile.start, total.value)


@over_rows
def edge_dot(walk: Walk, at_receivers: Buffer, at_senders: Buffer, out: Buffer) -> None:
    walk.clear_masked(out)
    for row in walk.rows():
        for tile in walk.tiles(at_senders):
            own = tile.load(at_receivers, row)
            for entry, column in walk.entries(row, tile, by_column=[at_senders]):
                _store_head_sums(out, entry, tile, own * tile.load(at_senders, column))


def _store_head_sums(out: Buffer, entry: Value, tile: Tile, terms: Value) -> None:
    total = terms.sum_groups(tile.width)
    if isinstance(tile.column, Value) or tile.column:  # A wide head's earlier tiles have left their sum.
        total += out.load(entry, tile.head, tile.heads).where(out.code.index(tile.column) > 0, 0.0)
    out.store(entry, tile.head, total)


def counting_sort(code: Code, chunk: Value, chunks: Value, keys: Buffer, order: Buffer, starts: Buffer) -> None:
    """`starts` has two more slots than there are keys; slot k + 1 is key k's cursor, and so ends as its end."""
    for key in code.range(0, starts.length):
        starts.store(key, 0, starts.full(1, 0))
    for position in code.range(0, keys.length):
        slot = keys.index(position) + 2
        starts.store(slot, 0, starts.load(slot) + 1)
    for key in code.range(1, starts.length):
        starts.store(key, 0, starts.load(key) + starts.load(key - 1))
    for position in code.range(0, keys.length):
        slot = keys.index(position) + 1
        order.store(starts.index(slot), 0, position.as_int32())
        starts.store(slot, 0, starts.load(slot) + 1)


def dropout(
    code: Code,
    chunk: Value,
    chunks: Value,
    x: Buffer,
    ids: Buffer,
    words: Buffer,
    scale: Buffer,
    out: Buffer,
    relu: bool,
) -> None:
    (width,) = x.row_shape
    first, second, threshold = (words.load(code.index(position)) for position in range(3))
    factor = scale.load(code.index(0))
    for row in code.range(x.length * chunk / chunks, x.length * (chunk + 1) / chunks):
        for start, lanes in code.pieces(width, 64):
            elements = (ids.load(row) * width + code.index(start).as_int32()).repeat(lanes).plus_lane()
            dropped = mix(elements, (first.repeat(lanes), second.repeat(lanes))) < threshold.repeat(lanes)
            values = x.load(row, start, lanes)
            zeros = values.like(0.0)
            values = zeros.where(values < 0.0, values) if relu else values
            out.store(row, start, zeros.where(dropped, values * factor.repeat(lanes)))
