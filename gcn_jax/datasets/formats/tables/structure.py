"""The nodes and the edges of a pair of tables."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets.formats.tables import ends, feature_file, id_column, ids, names
from gcn_jax.datasets.formats.tables.amounts import read_amounts
from gcn_jax.datasets.formats.tables.cells import name_key
from gcn_jax.datasets.formats.tables.database import connect
from gcn_jax.datasets.formats.tables.layout import Hints
from gcn_jax.datasets.formats.tables.opening import open_table
from gcn_jax.datasets.formats.tables.options import Reading
from gcn_jax.datasets.formats.tables.sources import END_ROLES, names_among, open_tables
from gcn_jax.datasets.formats.tables.table import Table, has_suffix, listed
from gcn_jax.errors import InputError
from gcn_jax.graph.build import from_edges


@dataclass(frozen=True)
class Rules:
    """How to read the structure, beyond the user's `Reading`.

    Attributes:
        edge_features: The columns of the edge table that are features.
        node_kinds: See `TableOptions`.
        ids_as_typed: Whether 5 and 5.0 are two ids, as they are for a model that was trained that way.
        decimals: The decimal mark of "nodes" and of "edges", for a table that shows none.
    """

    edge_features: Sequence[object] = ()
    node_kinds: str | None = None
    ids_as_typed: bool = False
    decimals: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Structure:
    """What the tables say before any feature or label is read.

    Attributes:
        graph: The edges as they are listed, without features.
        ids: Each node's text, in the order of the node table, or else in `id_order`.
        id_order: The nodes by the length and then the text of their ids, which no order of rows changes.
        nodes: The node table, if there is one.
        id_column: The place of the ids in it.
        listed_features: The table of the feature file, with a row for each node.
        edges: The edge table.
        edge_rows: Its rows that are edges of `graph`.
        edge_features: The places of its columns that are features.
        columns: The name of the column that served as the "id", "source", "target" and "weight". With two kinds of
            node, also the "source_prefix" and "target_prefix" of their ids.
    """

    graph: GraphsTuple
    ids: np.ndarray
    id_order: np.ndarray
    nodes: Table | None
    id_column: int | None
    listed_features: Table | None
    edges: Table
    edge_rows: np.ndarray | slice
    edge_features: list[int]
    columns: dict[str, str]
    notes: tuple[str, ...]


@contextlib.contextmanager
def open_structure(
    edges: Any,
    nodes: Any,
    reading: Reading,
    node_columns: Sequence[object] = (),
    earlier: dict[str, str] | None = None,
    rules: Rules = Rules(),
) -> Iterator[Structure]:
    """The tables can be read until the context ends.

    Args:
        edges: A path or a data frame. The path may be that of a graph file, such as GraphML.
        nodes: The same, or None.
        reading: The columns that the user named.
        node_columns: Other columns that the node table should have, by which its header is known.
        earlier: The `Structure.columns` of an earlier reading, which come before the usual names.
        rules: The other rules.
    """
    with connect() as database:
        node_table, candidates, edge_table = open_tables(
            database, edges, nodes, reading, node_columns, earlier or {}, rules.decimals, rules.node_kinds == "two"
        )
        features = [edge_table.column(name, "Check --edge-features.") for name in rules.edge_features]
        weight = _weight_column(edge_table, reading, earlier or {})
        taken = [*features, *([] if weight is None else [weight])]
        if has_suffix(edges, ".cites") and reading.source is None and reading.target is None:
            reading = replace(reading, source="2", target="1")  # LINQS lists the cited paper first.
        pair = ends.choose(edge_table, reading, earlier or {}, taken, candidates)
        _check_spare_column(edge_table, reading, pair, features)
        columns = {role: edge_table.columns[place] for role, place in zip(END_ROLES, pair, strict=True)}
        if weight is not None and features:
            features = _with_weight(edge_table, reading, features, weight)
            weight = None
        if weight is not None:
            columns["weight"] = edge_table.columns[weight]
        unused = [name for place, name in enumerate(edge_table.columns) if name and place not in {*pair, *taken}]
        notes = [_summary(edge_table, columns, unused)]
        columns |= _prefixes(columns, earlier or {}, rules)
        source = ids.End(edge_table, pair[0], columns.get("source_prefix", ""))
        target = ids.End(edge_table, pair[1], columns.get("target_prefix", ""))

        id_place = None
        if node_table is None or candidates is None:
            node_ids = ids.of_edges(source, target, rules.ids_as_typed)
            order = np.arange(len(node_ids))
        else:
            id_place = id_column.choose(candidates, edge_table, pair)
            node_ids, order = ids.of_nodes(node_table, id_place, rules.ids_as_typed)
            columns["id"] = node_table.columns[id_place] if reading.id is None else node_table.title(id_place)
            notes.append(_summary(node_table, {"id": node_table.title(id_place)}))
        if not len(node_ids):
            raise InputError(f"{(edge_table if node_table is None else node_table).name} has no rows below its header.")

        senders, receivers, rows = _joined(source, target, node_table, node_ids, reading, is_new=earlier is None)
        if dropped := len(edge_table) - len(senders):
            notes.append(f"dropped {dropped:,} edges with unknown ids")
        if node_table is not None and id_place is not None:
            _refuse_totals(node_table, id_place, node_ids, max(senders.max(initial=-1), receivers.max(initial=-1)))
        if earlier is None and rules.node_kinds is None:
            ends.check_one_kind(edge_table, pair, senders, receivers, node_ids)
        weights = None if weight is None else _weights(edge_table, weight)[rows]
        graph = from_edges(senders, receivers, num_nodes=len(node_ids), weights=weights)
        lists = None
        if reading.feature_file is not None:
            lists = open_table(database, "lists", feature_file.aligned(reading.feature_file, node_ids), Hints(()), None)
            lists = replace(lists, name="--feature-file")
        yield Structure(
            graph, node_ids, order, node_table, id_place, lists, edge_table, rows, features, columns, tuple(notes)
        )


def _summary(table: Table, columns: dict[str, str], unused: Sequence[str] = ()) -> str:
    parts = [f"{table.name}: {len(table):,} rows", *table.notes]
    parts += [f"{role} {name!r}" for role, name in columns.items()]
    if unused:
        parts.append(f"ignored {listed(unused)}")
    return ", ".join(parts)


def _prefixes(columns: dict[str, str], earlier: dict[str, str], rules: Rules) -> dict[str, str]:
    if rules.node_kinds != "two":
        return {role: prefix for role, prefix in earlier.items() if role.endswith("_prefix")}
    kinds = {role: columns[role] if names_among([columns[role]]) else role for role in END_ROLES}
    return {f"{role}_prefix": f"{kind}:" for role, kind in kinds.items()}


def _weight_column(table: Table, reading: Reading, earlier: dict[str, str]) -> int | None:
    if reading.weight is not None:
        return None if reading.weight == "none" else table.column(reading.weight, "Name the weights with --weight.")
    return table.named(*names_among([earlier.get("weight"), *names.USUAL["weight"]]))


def _check_spare_column(table: Table, reading: Reading, pair: ends.Pair, features: list[int]) -> None:
    spare = [place + 1 for place in range(len(table.columns)) if place not in (*pair, *features)]
    if spare and not table.headed and reading.weight is None:
        raise InputError(
            f"{table.name} has no header, so column {spare[0]} may hold weights or something else, such as times; "
            f"pass --weight {spare[0]} or --weight none."
        )


def _with_weight(table: Table, reading: Reading, features: list[int], weight: int) -> list[int]:
    """A graph's edges hold weights or features, so a column of weights joins the features."""
    if reading.weight is not None:
        raise InputError(
            f"Edges have either weights or features. Leave out --weight, and name {table.title(weight)!r} in "
            "--edge-features."
        )
    return features if weight in features else [*features, weight]


def _weights(table: Table, column: int) -> np.ndarray:
    values = read_amounts(table, column, "Correct it, or pass --weight none.")
    if not (valid := (values >= 0) & (values < 1e30)).all():
        raise table.fault(
            int(valid.argmin()), column, "{} is no weight; give a number from 0 to 1e30, or --weight none."
        )
    return values.astype(np.float32)


def _joined(
    source: ids.End, target: ids.End, nodes: Table | None, node_ids: np.ndarray, reading: Reading, is_new: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | slice]:
    """The senders and the receivers, and the rows that they come from."""
    senders = ids.node_numbers(source, node_ids)
    receivers = ids.node_numbers(target, node_ids)
    known = (senders >= 0) & (receivers >= 0)
    if known.all():
        return senders, receivers, slice(None)
    if reading.drop_unknown and known.any():
        return senders[known], receivers[known], known
    end, numbers = (source, senders) if senders.min() < 0 else (target, receivers)
    mend = "Add the node" if is_new else "A model does not keep its graph, so list old and new nodes alike"
    raise ids.unknown_id(end, numbers, nodes, node_ids, mend)


def _refuse_totals(table: Table, column: int, node_ids: np.ndarray, last_joined: int) -> None:
    last = len(node_ids) - 1
    if name_key(node_ids[last]) in ("total", "totals", "grandtotal", "sum") and last_joined < last:
        raise table.fault(last, column, "{} looks like a row of totals; delete it, or move it up if it is a node.")
