"""Which columns of an edge table are the edges' ends. Names suggest, the cells confirm, and a tie is refused."""

import functools
import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from gcn_jax.datasets.formats.tables import names
from gcn_jax.datasets.formats.tables.cells import as_integer, header_key
from gcn_jax.datasets.formats.tables.id_column import Candidates
from gcn_jax.datasets.formats.tables.ids import id_set
from gcn_jax.datasets.formats.tables.options import Reading
from gcn_jax.datasets.formats.tables.table import Table
from gcn_jax.errors import InputError

Pair = tuple[int, int]
Values = Callable[[int], set[str]]
NUMBERINGS = {"1": "2", "0": "1", "a": "b"}
SHARED = 0.3  # Two columns with this share of their values in common name the same things.
_NO_ID = re.compile(r"-?[0-9]*[.,][0-9]+|[0-9]{4}-[0-9]{2}-[0-9]{2}([ T].*)?|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2,4}( .*)?")
_RELATED = frozenset(["friend", "follower", "followee", "neighbor", "neighbour", "parent", "child", "other", "node"])


def choose(
    table: Table, reading: Reading, earlier: Mapping[str, str], taken: Collection[int], nodes: Candidates | None
) -> Pair:
    """The source's column and the target's. `taken` holds the columns that have another role."""
    source = _given(table, "source", reading, earlier)
    target = _given(table, "target", reading, earlier)
    if source is None or target is None:
        given = {source, target} - {None}
        free = [place for place in range(len(table.columns)) if place in given or place not in taken]
        source, target = _guess(table, free, source, target, nodes)
    if source == target:
        raise InputError(
            f"{table.name}: {table.title(source)!r} is both source and target; pass --source and --target."
        )
    return source, target


def _given(table: Table, role: str, reading: Reading, earlier: Mapping[str, str]) -> int | None:
    if (asked := getattr(reading, role)) is not None:
        return table.column(asked, f"Name the right one with --{role}.")
    places = {end: table.named(earlier[end]) for end in ("source", "target") if end in earlier}
    return None if None in places.values() else places.get(role)


def _guess(table: Table, free: list[int], source: int | None, target: int | None, nodes: Candidates | None) -> Pair:
    given = [place for place in (source, target) if place is not None]
    free = [place for place in free if place in given or not names.is_nameless(table.columns[place])]
    if len(free) < 2:
        mend = "An edge needs two columns, apart by a comma, a semicolon, a tab or spaces; name them with --source and"
        raise table.lacks("target", f"{mend} --target.")
    if len(free) == 2:
        return _oriented(table, free, source, target)

    @functools.cache
    def values(column: int) -> set[str]:
        return id_set(table.distinct(column))

    wrong_side = (target is not None) - (source is not None)
    possible = [
        place
        for place in free
        if place in given or (_may_be_end(table, place, values) and _side(table.columns[place]) * wrong_side <= 0)
    ]
    if len(possible) < 2 and (usual := _usual_pairs(table, free)) and not given:
        return usual[0]  # Their ids look like fractions or dates, but there are no others.
    pairs = [pair for pair in _named_pairs(table, possible) if source in (None, pair[0]) and target in (None, pair[1])]
    if len(pairs) > 1 and nodes is not None:
        pairs = [pair for pair in pairs if all(_are_nodes(values(end), nodes) for end in pair)]
    if len(pairs) == 1:
        pair = pairs[0]
        if pair not in _usual_pairs(table, possible):
            # The names may be those of attributes, as from_bank and to_bank are beside payer and payee.
            least = min(len(values(end)) for end in pair) / 2
            others = _by_content(table, possible, [*pair], values, nodes)
            others = [place for place in others if place not in pair and len(values(place)) >= least]
            if len(others) > 1:
                raise _unclear(table, sorted([*pair, *others]))
    elif not table.headed:
        pair = _oriented(table, [*given, *(place for place in free if place not in given)][:2], source, target)
    else:
        left = _by_content(table, possible, given, values, nodes)
        if len(left) != 2:
            raise _unclear(table, left if len(left) > 2 else free)
        pair = _oriented(table, left, source, target)
        possible += [place for place in free if place not in possible and names.is_id(table.columns[place])]
    if rivals := [place for place in possible if place not in pair and _fits_better(place, pair, values)]:
        raise _unclear(table, sorted([*pair, *rivals]))
    return pair


def _unclear(table: Table, columns: Sequence[int]) -> InputError:
    return InputError(
        f"{table.name}: cannot tell which two of the columns {table.titles(columns)} are the ends of an edge. "
        "Name them with --source and --target."
    )


def _side(name: str) -> int:
    """-1 for the name of a source, 1 for that of a target, and else 0."""
    key = header_key(name)
    is_source = names.says(name, names.SOURCES) or key in map(header_key, names.USUAL["source"])
    is_target = names.says(name, names.TARGETS) or key in map(header_key, names.USUAL["target"])
    return is_target - is_source


def _oriented(table: Table, two: Sequence[int], source: int | None, target: int | None) -> Pair:
    first, second = two
    if source is None and target is None:
        is_reversed = _side(table.columns[first]) > _side(table.columns[second])
    else:
        is_reversed = second == source or first == target
    return (second, first) if is_reversed else (first, second)


def _may_be_end(table: Table, column: int, values: Values) -> bool:
    name = table.columns[column]
    words = set(names.words(name))
    is_own_key = bool(words) and words <= names.IDS | names.RECORDS | names.ROW_NUMBERS
    if is_own_key and words <= names.IDS:
        is_own_key = len(values(column)) == len(table)
    is_attribute = names.says(name, names.RELATIONS) or names.is_measure(name)
    if is_own_key or (is_attribute and not names.says(name, names.NODES)):
        return False
    return not any(_NO_ID.fullmatch(as_integer(row[column])) for row in table.head)


def _usual_pairs(table: Table, columns: Sequence[int]) -> list[Pair]:
    keys = {header_key(table.columns[column]): column for column in columns}
    usual = zip(map(header_key, names.USUAL["source"]), map(header_key, names.USUAL["target"]), strict=True)
    return [(keys[source], keys[target]) for source, target in usual if source in keys and target in keys]


def _named_pairs(table: Table, columns: Sequence[int]) -> list[Pair]:
    """Those that are named most plainly: source and target, then from_user and to_user, then user1 and user2."""
    if not table.headed:
        return []
    words = {column: names.words(table.columns[column]) for column in columns}
    sources = [column for column in columns if _side(table.columns[column]) < 0]
    targets = [column for column in columns if _side(table.columns[column]) > 0]
    matching = [
        (source, target)
        for source, target in itertools.product(sources, targets)
        if set(words[source]) - names.SOURCES == set(words[target]) - names.TARGETS
    ]
    by_words = {found: column for column, found in words.items()}
    numbered = [
        (column, by_words[partner])
        for column, found in words.items()
        if found and (partner := (*found[:-1], NUMBERINGS.get(found[-1], ""))) in by_words
    ]
    ranks = (
        _usual_pairs(table, columns),
        [pair for pair in matching if set(words[pair[0]]) <= names.SOURCES | names.IDS],
        matching,
        list(itertools.product(sources, targets)),
        numbered,
    )
    return next(filter(None, ranks), [])


def _by_content(
    table: Table, columns: list[int], given: list[int], values: Values, nodes: Candidates | None
) -> list[int]:
    """Leaves out the columns that name no nodes, and the keys of the rows, and flags beside two columns of like ids."""
    if len(columns) > 2 and nodes is not None:
        columns = [column for column in columns if column in given or _are_nodes(values(column), nodes)]
    if len(columns) <= 2:
        return columns

    def is_row_key(column: int) -> bool:
        others = (values(other) for other in columns if other != column)
        return len(values(column)) == len(table) and all(map(values(column).isdisjoint, others))

    columns = [column for column in columns if column in given or not is_row_key(column)]
    unflagged = [column for column in columns if column in given or not values(column) <= {"0", "1"}]
    return unflagged if len(unflagged) == 2 and _shared(*map(values, unflagged)) > SHARED else columns


def _are_nodes(values: set[str], nodes: Candidates) -> bool:
    return any(2 * len(values & ids) >= len(values) for ids in nodes.ids.values())


def _fits_better(column: int, pair: Pair, values: Values) -> bool:
    """Whether a column shares far more ids with one end than the other end does."""
    best = max(_shared(values(column), values(end)) for end in pair)
    return best > max(SHARED, 2 * _shared(*map(values, pair)))


def _shared(one: set[str], other: set[str]) -> float:
    return len(one & other) / max(len(one | other), 1)


def check_one_kind(table: Table, ends: Pair, senders: np.ndarray, receivers: np.ndarray, ids: np.ndarray) -> None:
    """Refuses two columns that seem to number different things, such as users and items, with the same numbers."""
    source, target = (table.columns[end] for end in ends)
    if _side(source) < 0 < _side(target) and not _are_named_apart(source, target):
        return
    sending, receiving = (np.bincount(end, minlength=len(ids)) > 0 for end in (senders, receivers))
    both = sending & receiving
    if not both.any():
        return
    # In one kind of node, loops are rare. Between two kinds, equal numbers meet by chance.
    is_mixed = (senders == receivers).any() and (senders < receivers).any() and (senders > receivers).any()
    counts = sorted([_counted(ids[sending]), _counted(ids[receiving])]) if is_mixed else [0, 0]
    are_counted_apart = counts[0] >= 10 and (counts[0] < 0.9 * counts[1] or _are_unrelated_ids(source, target))
    if _are_named_apart(source, target) or are_counted_apart:
        raise InputError(
            f"{table.name}: {source!r} and {target!r} may be two kinds of node, yet {both.sum():,} ids, such as "
            f"{ids[both.argmax()]!r}, are in both. Pass --node-kinds two if these are different nodes, as a user and "
            "an item are, or --node-kinds one if they are the same."
        )


def _are_named_apart(source: str, target: str) -> bool:
    kinds = [set(names.words(name)) & (names.PEOPLE | names.THINGS) for name in (source, target)]
    return all(kinds) and kinds[0].isdisjoint(kinds[1]) and not (kinds[0] | kinds[1]) <= names.PEOPLE


def _are_unrelated_ids(source: str, target: str) -> bool:
    stems = [{word[:3] for word in names.words(name) if word not in names.IDS} for name in (source, target)]
    is_relation = names.says(source, _RELATED) or names.says(target, _RELATED)
    return names.is_id(source) and names.is_id(target) and stems[0].isdisjoint(stems[1]) and not is_relation


def _counted(ids: np.ndarray) -> int:
    """How many ids there are, if they count up from 0 or 1 with few gaps; else 0."""
    if not all(id.isdecimal() and len(id) < 19 for id in ids):
        return 0
    return len(ids) if 0.8 * max(map(int, ids)) <= len(ids) else 0
