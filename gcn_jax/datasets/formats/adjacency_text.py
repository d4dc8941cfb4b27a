"""Adjacency matrices and adjacency lists in text, which only their content tells from a table of edges."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TextIO

import numpy as np

from gcn_jax.datasets.formats.graph_columns import GraphFile, of_matrix, of_networkx
from gcn_jax.errors import InputError

Row = list[str]
HEAD_ROWS = 100  # Most tables of edges are known by this many rows, and are read no further.
WIDEST_EDGE_LIST = 10  # A larger square of numbers is a matrix, whatever the numbers are.
COMMENT = re.compile(r"\s*([#%]+(\s|$)|[#%][#%]|```)")
END_NAME = re.compile(r"(?i)(source|target|src|dst|from|to|sender|receiver)([_ .]?(node)?[_ .]?id)?")
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
WORD_VALUES = {"": 0.0, "-": 0.0, "false": 0.0, "true": 1.0}
AS_EDGES = "if each row is one edge, pass --source 1 --target 2, or the columns that hold its ends."


def recognise(file: TextIO) -> GraphFile | None:
    """The graph of a matrix or of adjacency lists, or None for a table of edges."""
    head = list(itertools.islice(_rows(file), HEAD_ROWS))
    if len(head) < 2 or _names_its_ends(head):
        return None
    if (lists := _adjacency_lists(file, head)) is not None:
        return replace(_of_lists(lists), notes=("read as adjacency lists",))
    if (matrix := _matrix(file, head)) is not None:
        return replace(matrix, notes=("read as an adjacency matrix",))
    is_numbers = all(cell.isdecimal() for row in head for cell in _filled(row))
    if is_numbers and len({len(row) for row in head[1:]}) > 2:
        raise InputError(
            "its rows differ in length, as in a METIS file or a list of hyperedges, which are not read. If each row is "
            f"a node and then its neighbours, give the file a name that ends in .adjlist; {AS_EDGES}"
        )
    return None


def read_lists(file: TextIO) -> GraphFile:
    """Each row is a node and then its neighbours."""
    lists = [_filled(row) for row in _rows(file)]
    neighbours = {cell for row in lists for cell in row[1:]}
    lists = [row for row in lists if not row[0].startswith("#") or row[0] in neighbours]  # #tag may be an id.
    below = list(itertools.dropwhile(lambda row: not row[0].isdecimal(), lists))
    is_numbered = bool(below) and all(cell.isdecimal() for row in below for cell in row)
    # Words above numbered nodes are a title or a header, unless they have neighbours among those nodes.
    above = {cell for row in lists[: len(lists) - len(below)] for cell in row[1:]}
    return _of_lists(below if is_numbered and above.isdisjoint(row[0] for row in below) else lists)


def _names_its_ends(head: list[Row]) -> bool:
    """In a graph of words, "from" and "to" are nodes, as the other cells of their row are."""
    nodes = {row[0] for row in head[1:]}
    headers = (row for row in head[:5] if sum(bool(END_NAME.fullmatch(cell)) for cell in row) == 2)
    return any(len(nodes.intersection(row)) < 3 for row in headers)


def _of_lists(lists: Iterable[Row]) -> GraphFile:
    import networkx

    lines = ("\x1f".join(row) for row in lists)
    return of_networkx(networkx.parse_adjlist(lines, "\0", "\x1f", networkx.MultiDiGraph))


def _rows(file: TextIO) -> Iterator[Row]:
    """The cells of every row that is no comment and is not empty, from the start of the file."""

    def lines() -> Iterator[str]:
        file.seek(0)
        return (line for line in file if line.strip() and not COMMENT.match(line))

    head = list(itertools.islice(lines(), HEAD_ROWS))
    separator = next((mark for mark in "\t;,|" if 2 * sum(mark in line for line in head) >= len(head)), " ")
    if all(re.match(r"\s*[^\s:,;]+\s*:(\s|$)", line) for line in head):  # As in "1: 2, 3".
        rows: Iterable[Row] = (re.split(r"[\s,;\[\]]+", line.strip().replace(":", " ", 1)) for line in lines())
    elif separator == " ":
        rows = csv.reader(map(str.strip, lines()), delimiter=" ", skipinitialspace=True)
    else:
        rows = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    return ([cell.strip() for cell in row] for row in rows if any(map(str.strip, row)))


def _filled(row: Row) -> Row:
    return [cell for cell in row if cell]


def _adjacency_lists(file: TextIO, head: list[Row]) -> list[Row] | None:
    if len({row[0] for row in head}) < len(head):
        return None
    if all(len(row) <= 2 for row in head):
        return _lists_in_cells(file, head)
    head = [_filled(row) for row in head]
    kinds = {_kind(cell) for row in head[1:] for cell in row}
    if max(map(len, head)) < 3 or kinds not in ({"integer"}, {"word"}):
        return None
    if 2 * sum(len(set(row)) < len(row) for row in head) >= len(head):
        return None
    lists = _with_distinct_nodes(map(_filled, _rows(file)))
    if lists is None:
        return None
    nodes = {row[0] for row in lists}
    first, *below = lists
    has_header = len(first) > 1 and nodes.isdisjoint(first[1:]) and not any(first[0] in row for row in below)
    if has_header:
        lists = below
    widths = {len(row) for row in lists}
    further = [cell for row in lists for cell in row[2:]]
    is_closed = bool(further) and all(nodes.issuperset(row) for row in lists)
    if is_closed and (len(widths) > 2 or 1 in widths or _is_symmetric(lists)):
        return lists
    if len(widths - {1}) > 1:
        ends = {cell for row in lists for cell in row[:2]}
        may_be_lists = len(widths) > 2 or 2 * sum(cell in ends for cell in further) > len(further)
    else:
        may_be_lists = is_closed and not has_header and all(len(set(row)) == len(row) for row in lists)
    if may_be_lists:
        raise InputError(
            "its rows may be adjacency lists or edges. If each row is a node and then its neighbours, give the file "
            f"no header and a name that ends in .adjlist; {AS_EDGES}"
        )
    return None


def _lists_in_cells(file: TextIO, head: list[Row]) -> list[Row] | None:
    """The rows of a table whose second column lists each node's neighbours."""
    marks = r",;|\[\](){}'\"" if any(" " in row[0] for row in head[1:]) else r",;|\[\](){}'\"\s"

    def spread(row: Row) -> Row:
        return [row[0], *_filled([cell.strip() for cell in re.split(f"[{marks}]", "".join(row[1:]))])]

    if all(len(spread(row)) < 3 for row in head):
        return None
    lists = _with_distinct_nodes(map(spread, _rows(file)))
    if lists is None:
        return None
    nodes = {row[0] for row in lists}
    if not nodes.issuperset(lists[0]):
        lists = lists[1:]  # A header.
    further = [cell for row in lists for cell in row[2:]]
    if further and all(nodes.issuperset(row) for row in lists):
        return lists
    if 2 * sum(cell in nodes for cell in further) > len(further):
        raise InputError(
            "its second column seems to list neighbours, but some of them have no row. Add a row for every node; "
            f"{AS_EDGES}"
        )
    return None


def _with_distinct_nodes(rows: Iterable[Row]) -> list[Row] | None:
    """The rows, unless two of them start alike."""
    by_node: dict[str, Row] = {}
    for row in rows:
        if by_node.setdefault(row[0], row) is not row:
            return None
    return list(by_node.values())


def _is_symmetric(lists: list[Row]) -> bool:
    pairs = {(row[0], other) for row in lists for other in row[1:]}
    return all((target, source) in pairs for source, target in pairs)


def _kind(cell: str) -> str:
    if cell.isdecimal():
        return "integer"
    return "number" if NUMBER.fullmatch(cell) else "word"


def _matrix(file: TextIO, head: list[Row]) -> GraphFile | None:
    width = max(map(len, head[len(head) // 2 :]))
    if width < 3:
        return None
    rows = list(itertools.islice(_rows(file), width + HEAD_ROWS))
    rows = list(itertools.dropwhile(lambda row: _is_title(row, width), rows))
    while width > len(rows) > 0 and not any(any(row[width - 1 :]) for row in rows):  # Separators at the rows' ends.
        width -= 1
    rows = [row[:width] if not any(row[width:]) else row for row in rows]
    if len(rows) < 3:
        return None
    if (named := _named_matrix(rows)) is not None:
        return named
    for has_header, has_names in itertools.product((False, True), repeat=2):
        body = rows[has_header:]
        if len(body) < 3 or any(len(row) != len(body) + has_names for row in body):
            continue
        values = _numbers([row[has_names:] for row in body])
        if not _is_mostly_numbers(values) or not _is_adjacency(np.nan_to_num(values)):
            continue
        if np.isnan(values[0, 1:]).all() or np.isnan(values[1:, 0]).all():  # These are names.
            continue
        _check_cells(values)
        if has_header and has_names:
            return _of_matrix_with_other_names(values, rows)
        names = rows[0] if has_header else [row[0] for row in body] if has_names else None
        if names is None or _are_names(names, values):
            return of_matrix(values, names)
    if _has_names_on_both_sides(rows) or _has_values_for_ends(rows[1:]):
        raise InputError(
            "it looks like a matrix, but not one with a row for each column and nothing else, as an adjacency matrix "
            "is. Remove any totals and other rows or columns. For two kinds of node, list the edges in a table, with "
            f"ids that differ between the kinds. Otherwise, {AS_EDGES}"
        )
    return None


def _are_names(cells: Row, values: np.ndarray) -> bool:
    """A row or a column of integers beside a few others may be part of an edge list."""
    kinds = set(map(_kind, cells))
    if "number" in kinds or not len(set(cells)) == len(cells) == len(values):
        return False
    is_telling = len(values) > WIDEST_EDGE_LIST or np.array_equal(values, values.T) or not values.diagonal().any()
    return "word" in kinds or is_telling


def _is_title(row: Row, width: int) -> bool:
    filled = _filled(row)
    return len(filled) == 1 or (len(row) < width - 1 and "word" in map(_kind, filled))


def _named_matrix(rows: list[Row]) -> GraphFile | None:
    """A matrix whose header lists the names that its rows start with, in any order."""
    header, *body = rows
    names = [row[0] for row in body]
    columns = header[-len(names) :]
    if len(header) - len(names) not in (0, 1) or len(set(names)) < len(names) or set(columns) != set(names):
        return None
    if len(names) < 3 and len(header) > len(names) and _kind(header[0]) != "word":
        return None
    if max(map(len, body)) != len(names) + 1:
        return None
    values = _numbers([row[1:] + [""] * (len(names) + 1 - len(row)) for row in body])
    _check_cells(values)
    places = {name: place for place, name in enumerate(columns)}
    return of_matrix(values[:, [places[name] for name in names]], names)


def _of_matrix_with_other_names(values: np.ndarray, rows: list[Row]) -> GraphFile:
    """R and pandas number the rows of a matrix that has names only for its columns."""
    columns = rows[0][-len(values) :]
    names = [row[0] for row in rows[1:]]
    counts = [[str(first + place) for place in range(len(values))] for first in (0, 1)]
    if names in counts and len(set(columns)) == len(values):
        is_made_up = columns in ([f"{letter}{number}" for number in names] for letter in "VX")
        return of_matrix(values, names if is_made_up else columns)
    if columns in counts and len(set(names)) == len(values):
        return of_matrix(values, names)
    raise InputError(
        f"it is a matrix whose rows and columns have different names. Name them alike if they are the same nodes; "
        f"{AS_EDGES}"
    )


def _is_adjacency(values: np.ndarray) -> bool:
    """Whether a square of numbers is a matrix, and not a few edges with as many columns."""
    return bool(
        len(values) > WIDEST_EDGE_LIST
        or np.array_equal(values, values.T)
        or not values.diagonal().any()
        or np.isin(values, (0, 1)).all()
        or (values[:, 0] != np.round(values[:, 0])).any()
    )


def _has_names_on_both_sides(rows: list[Row]) -> bool:
    """Whether one of the first rows names the columns as the first or the last column names the rows."""
    for place, header in enumerate(rows[:2]):
        if all(_kind(cell) != "word" for cell in header):
            continue
        for side in (0, -1):
            names = [row[side] for row in rows[place + 1 :]]
            shared = set(names) & set(_filled(header))
            are_words = all(_kind(name) == "word" for name in shared)
            enough = len(header) / 2 if are_words else max(len(header), len(names)) - 2
            if len(set(names)) == len(names) and len(shared) >= max(4, enough):
                return True
    return False


def _has_values_for_ends(body: list[Row]) -> bool:
    """As edges, a matrix that is not square would join the nodes 0 and 1, or nodes that are fractions."""
    if len(body) < 3 or len({len(row) for row in body}) > 1:
        return False
    has_names = len({row[0] for row in body}) == len(body)
    values = _numbers([row[has_names:] for row in body])
    if values.shape[1] < 3 or not _is_mostly_numbers(values) or np.isnan(values[:, :2]).all(axis=0).any():
        return False
    values = np.nan_to_num(values)
    ends = values[:, :2]
    is_sparse = values.shape[1] > 4 and np.mean(ends == 0) > 0.6
    return bool(is_sparse or np.isin(values, (0, 1)).all() or (ends != np.round(ends)).any(axis=0).all())


def _is_mostly_numbers(values: np.ndarray) -> bool:
    return bool(np.isnan(values).mean() < 0.2)


def _check_cells(values: np.ndarray) -> None:
    if np.isnan(values).any():
        row, column = np.argwhere(np.isnan(values))[0] + 1
        raise InputError(
            f"it is an adjacency matrix, but the cell of its node {row} and its node {column} is not a clear number. "
            "Write 0 where there is no edge, and no marks between thousands."
        )


def _numbers(rows: list[Row]) -> np.ndarray:
    """The cells' values: 0 for an empty one, and NaN for one that is no number."""
    cells = set(itertools.chain.from_iterable(rows))
    with_commas = [cell for cell in cells if "," in cell]
    may_be_thousands = all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in with_commas)
    values = {}
    for cell in cells:
        if NUMBER.fullmatch(cell) and not (may_be_thousands and "," in cell):
            values[cell] = float(cell.replace(",", "."))
        else:
            values[cell] = WORD_VALUES.get(cell.lower(), np.nan)
    return np.array([[values[cell] for cell in row] for row in rows])
