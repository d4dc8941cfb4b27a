"""The counting sort that builds every operator."""

from typing import Any

import jax
import numpy as np

from gcn_jax.kernels.cpu import bridge, host
from gcn_jax.kernels.native.vectors import Buffer, Code, Value, Variable, safe
from gcn_jax.threads import cores

KEYS_PER_THREAD = 2**16
AHEAD = 16


def run(keys: Any, first: Any, second: Any, count: int) -> list[Any]:
    """See `sorting.sort_by`. NumPy arrays are sorted at once, and traced ones by an XLA operation."""
    # Each part counts every key for itself, so there are no more parts than that repays.
    parts = max(min(cores(), len(keys) // max(KEYS_PER_THREAD, count // 2), 8), 1)
    sizes = count + 2, *[len(keys)] * 3, parts * (count + 1)
    call: Any = host.call if isinstance(keys, np.ndarray) else bridge.call
    outputs = [jax.ShapeDtypeStruct((size,), np.int32) for size in sizes]
    offsets, *arrays, _ = call(counting_sort, [keys, first, second], outputs, threads=parts, phases=3)
    return [offsets[:-1], *arrays]


def counting_sort(code: Code, chunk: Value, chunks: Value, *buffers: Buffer) -> None:
    keys, first, second, offsets, sorted_keys, sorted_first, sorted_second, cursors = buffers
    size = offsets.length - 1
    parts, phase, share = cursors.length / size, chunk / chunks, chunk % chunks

    with code.when(chunk.equals(chunks)):  # Between counting and moving, counts become places.
        total = Variable(offsets.full(1, 0))
        for key in code.range(0, size):
            offsets.store(safe(key), 0, total.value)
            for part in code.range(0, parts):
                counted = cursors.load(slot := safe(part * size + key))
                cursors.store(slot, 0, total.value)
                total.value += counted
        offsets.store(size, 0, total.value)

    for part in code.range(parts * share / chunks, parts * (share + 1) / chunks):

        def own(length: Value, part: Value = part) -> Any:
            return map(safe, code.range(length * part / parts, length * (part + 1) / parts))

        def cursor(position: Value, part: Value = part) -> Any:
            return safe(part * size + keys.index(safe(position.minimum(keys.length - 1))).minimum(size - 1))

        with code.when(phase.equals(0)):
            for slot in own(cursors.length):
                cursors.store(slot, 0, cursors.full(1, 0))
            for position in own(keys.length):
                cursors.store(slot := cursor(position), 0, cursors.load(slot) + 1)
        with code.when(phase.equals(2)):
            for position in own(keys.length):
                cursors.prefetch(cursor(position + 2 * AHEAD), 0, 1)
                place, later = cursors.index(slot := cursor(position)), cursors.index(cursor(position + AHEAD))
                cursors.store(slot, 0, (place + 1).as_int32())
                for source, target in ((first, sorted_first), (second, sorted_second)):
                    target.prefetch(later, 0, 1)
                    target.store(place, 0, source.load(position))
            for key in own(size):
                for place in code.range(offsets.index(key), offsets.index(key + 1)):
                    sorted_keys.store(safe(place), 0, key.as_int32())
