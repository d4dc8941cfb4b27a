"""The sampler's inner loops, in Numba. They check no bounds, so their callers check every index.

Each draw is a hash of the seed and of the node that makes it. A node thus draws alike in whichever batch it is.
"""

import numba
import numpy as np

from gcn_jax.kernels.host_loop import host_loop

Array = np.ndarray


@numba.njit
def _below(bound: int, seed: int, node: int, turn: int) -> int:
    """A number in [0, bound), by SplitMix64's finaliser."""
    bits = np.uint64(seed) + (np.uint64(node) << np.uint64(32) | np.uint64(turn)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53 * bound)


@host_loop
def choose(offsets: Array, nodes: Array, fanout: int, loops: Array, seed: int, most: int) -> tuple[Array, Array, Array]:
    """Up to `fanout` distinct edges into each node, by Floyd's algorithm, and -1 - node for an added loop.

    Returns where each node's edges start, the edges, and the inverse of each one's chance.
    """
    firsts, stops, looped = offsets[nodes], offsets[1:][nodes], loops[nodes]
    starts, edges, scales = np.empty(len(nodes) + 1, np.int32), np.empty(most, np.int64), np.ones(most, np.float32)
    count, taken = 0, np.zeros((stops - firsts).max() if len(nodes) else 0, np.bool_)
    for row, node in enumerate(nodes):
        starts[row], first, degree = count, firsts[row], stops[row] - firsts[row]
        if degree <= fanout:
            for place in range(degree):
                edges[count + place] = first + place
            count += degree
        elif fanout:
            for last in range(degree - fanout, degree):
                place = _below(last + 1, seed, node, last)
                place = last if taken[np.uint64(place)] else place
                taken[np.uint64(place)], edges[np.uint64(count)] = True, first + place
                count += 1
            for entry in range(count - fanout, count):
                taken[np.uint64(edges[entry] - first)], scales[entry] = False, degree / fanout
        if looped[row]:
            edges[count] = -1 - node
            count += 1
    starts[-1] = count
    return starts, edges[:count], scales[:count]


@host_loop
def follow(senders: Array, edges: Array, columns: Array) -> None:
    """A loop of its own, so that many of these reads, which all miss the cache, are under way at once."""
    for entry, edge in enumerate(edges):
        columns[entry] = senders[edge] if edge >= 0 else -1 - edge


@host_loop
def renumber(columns: Array, nodes: Array, count: int, places: Array) -> int:
    """Turns nodes into their places in `nodes`, to which new ones are appended. Returns its new length.

    `nodes` has a slot to spare.
    """
    for entry in range(len(columns)):
        node = np.uint32(columns[entry])
        place = places[node]
        new = place >> 31  # All ones or none, as a branch here would be a coin toss.
        place = count & new | place & ~new
        places[node], nodes[np.uint32(count)], columns[entry] = place, node, place
        count -= new
    return count


@host_loop
def index_by_sender(starts: Array, columns: Array, count: int) -> tuple[Array, Array, Array, Array, Array]:
    """Each entry's row; then the offsets, rows, columns and stored places of the transpose. Padding stays last."""
    real, size = starts[-1], len(columns)
    rows, offsets = np.full(size, len(starts) - 1, np.int32), np.zeros(count + 2, np.int32)
    senders, receivers, stored_at = np.full(size, count, np.int32), rows.copy(), np.arange(size, dtype=np.int32)
    for entry in range(real):
        offsets[columns[entry] + 2] += 1
    for column in range(count):
        offsets[column + 2] += offsets[column + 1]
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            column = columns[entry]
            place = offsets[column + 1]
            offsets[column + 1] += 1
            rows[entry], senders[place], receivers[place], stored_at[place] = row, column, row, entry
    return rows, offsets[:-1], senders, receivers, stored_at


@host_loop
def walk(offsets: Array, senders: Array, nodes: Array, steps: Array, seed: int) -> Array:
    """Where a uniform random walk of so many steps from each node ends. One that is stuck stays."""
    ends = nodes.copy()
    for row, start in enumerate(nodes):
        for step in range(steps[row]):
            first, degree = offsets[ends[row]], offsets[ends[row] + 1] - offsets[ends[row]]
            if degree:
                ends[row] = senders[first + _below(degree, seed, start, step)]
    return ends


@host_loop
def mark_senders(offsets: Array, senders: Array, nodes: Array, marks: Array) -> None:
    for node in nodes:
        for edge in range(offsets[node], offsets[node + 1]):
            marks[senders[edge]] = True


@host_loop
def count_into(counts: Array, keys: Array) -> bool:
    """Adds how often each key occurs. Returns whether they ascend."""
    ascending, last = True, 0
    for key in keys:
        counts[key] += 1
        ascending, last = ascending and key >= last, key
    return ascending


@host_loop
def distribute(cursors: Array, keys: Array, values: Array, out: Array) -> None:
    """A counting sort's second pass: each value goes to its key's cursor, which moves on."""
    for place, key in enumerate(keys):
        out[cursors[key]] = values[place]
        cursors[key] += 1


@host_loop
def breadth_first(offsets: Array, senders: Array, roots: Array) -> Array:
    """All nodes, in the order of a search against the edges that starts anew from the next root not yet reached."""
    order = np.empty(len(roots), np.int32)
    reached = np.zeros(len(roots), np.bool_)
    done = count = 0
    for root in roots:
        if reached[root]:
            continue
        order[count], reached[root] = root, True
        count += 1
        while done < count:
            for sender in senders[offsets[order[done]] : offsets[order[done] + 1]]:
                if not reached[sender]:
                    order[count], reached[sender] = sender, True
                    count += 1
            done += 1
    return order


@host_loop
def merge_repeats(offsets: Array, keys: Array, shift: int) -> Array:
    """Sorts each row, and moves to the front the least of its keys that are alike but for their last `shift` bits.

    Returns how many each row keeps.
    """
    kept = np.zeros(len(offsets) - 1, np.int64)
    count = 0
    for row in range(len(kept)):
        last = -1
        for key in np.sort(keys[offsets[row] : offsets[row + 1]]):
            if key >> shift != last:
                keys[count], last = key, key >> shift
                kept[row] += 1
                count += 1
    return kept


@host_loop
def degrees(offsets: Array, senders: Array, weights: Array, looped: Array) -> Array:
    """The weighted in- and out-degrees. Notes who has a loop. Without weights, each edge weighs 1."""
    sums = np.zeros((2, len(looped)))
    for node in range(len(looped)):
        for edge in range(offsets[node], offsets[node + 1]):
            sender, weight = senders[edge], weights[edge] if len(weights) else 1.0
            looped[node] |= sender == node
            sums[0, node] += weight
            sums[1, sender] += weight
    return sums
