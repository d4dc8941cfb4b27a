"""Tells a graph file's format, and reads it as columns. SciPy and networkx do the parsing."""

import codecs
import csv
import io
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gcn_jax.datasets import sizes
from gcn_jax.datasets.files import DAMAGE
from gcn_jax.datasets.formats import adjacency_text, archives, arrays, networks, unpacking, unread
from gcn_jax.datasets.formats.graph_columns import GraphFile, check_square, of_matrix
from gcn_jax.errors import InputError, explained

START_BYTES = 2**14
TABLE_SUFFIXES = (".parquet", ".pq", ".cites", ".content")


class Format(NamedTuple):
    """A format, known by a pattern that a file's first bytes match, or else by the end of its name."""

    name: str
    suffixes: tuple[str, ...]
    start: bytes | None
    read: Callable[[bytes], GraphFile]


def _read_matrix_market(content: bytes) -> GraphFile:
    import scipy.io

    # The Network Repository's files start with a single %.
    content = re.sub(rb"(?i)\A\s*%+MatrixMarket", b"%%MatrixMarket", content.removeprefix(codecs.BOM_UTF8))
    content = content.rstrip() + b"\n"
    rows, columns, entries = scipy.io.mminfo(io.BytesIO(content))[:3]
    check_square((rows, columns))
    # An entry takes two bytes or more, and a dense symmetric matrix lists half of its entries.
    if not 0 <= entries <= len(content):
        raise InputError(f"it declares {entries:,} entries, but has only {len(content):,} bytes.")
    sizes.check_unlisted(rows, entries)
    return of_matrix(scipy.io.mmread(io.BytesIO(content), spmatrix=False), first=1)


def _read_adjacency_lists(content: bytes) -> GraphFile:
    return adjacency_text.read_lists(io.StringIO(content.decode("utf-8-sig"), newline=None))


_COMMENTS = rb"(\s*[#%].*\n)*+\s*"
FORMATS = (
    Format("MatrixMarket", (".mtx", ".mm"), rb"(?i)\s*%+MatrixMarket", _read_matrix_market),
    Format("GraphML", (".graphml",), rb"(?s)\s*(<[?!].*)?<graphml[\s>]", networks.read_graphml),
    Format("GEXF", (".gexf",), rb"(?s)\s*(<[?!].*)?<gexf[\s>]", networks.read_gexf),
    Format("GML", (".gml",), _COMMENTS + rb"((Creator|Version)\b.*+\s++)*+graph\s*\[", networks.read_gml),
    Format("Pajek", (".pajek", ".paj"), rb"(?i)" + _COMMENTS + rb"\*(vertices|network)\b", networks.read_pajek),
    Format("JSON", (".json", ".jsonl", ".ndjson"), rb'\s*(\{\s*"[^"]*"\s*:|\[\s*[\[{])', networks.read_json),
    Format(
        "multi-line adjacency lists",
        (".multiline_adjlist",),
        _COMMENTS + rb"(\S+ \d+\s*\n)+\S+ \{",
        networks.read_multiline_adjacency_list,
    ),
    Format("a networkx edge list", (), _COMMENTS + rb"[^{\n]+[ \t,;|]\{(\}|'.*\})\s*(\n|$)", networks.read_edge_list),
    Format("adjacency lists", (".adjlist",), rb"#.*\n# GMT ", _read_adjacency_lists),
)


def read_graph_file(path: str | Path, *, ends_named: bool = False) -> GraphFile | None:
    """The graph in a file, or None for an ordinary table or edge list. A format that is not read is refused.

    Args:
        path: The file, which may be packed with gzip.
        ends_named: Whether the user passed --source and --target. Plain text is then a table, even if it looks like
            an adjacency matrix or adjacency lists; the errors about files that may be either advise those flags.
    """
    path = Path(path).expanduser()
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not path.is_file() or suffix in TABLE_SUFFIXES:
        return None
    with explained(f"Cannot read {path}", *DAMAGE), unpacking.open_text(path) as file:
        start = file.read(START_BYTES).removeprefix(codecs.BOM_UTF8)
    unread.refuse(path, suffix, start)
    if archives.holds(path):
        return arrays.read_edges(path)
    by_content = (form for form in FORMATS if form.start and re.match(form.start, start))
    by_name = (form for form in FORMATS if suffix in form.suffixes)
    if form := next(by_content, None) or next(by_name, None):
        return _read(path, form)
    unread.refuse(path, suffix, start, unread.UNREAD_OTHERWISE)
    if ends_named:
        return None
    try:
        with explained(str(path), InputError), io.TextIOWrapper(unpacking.open_text(path), "utf-8-sig") as text:
            return adjacency_text.recognise(text)
    except InputError:
        raise
    except (*DAMAGE, csv.Error):
        return None  # The reader of tables says what is wrong with such text.


def _read(path: Path, form: Format) -> GraphFile:
    # The parsers have no common kind of error: a damaged file raises anything from KeyError to StopIteration.
    with explained(f"Cannot read {path} as {form.name}", Exception):
        read = form.read(unpacking.read_text(path))
        if not len(read.nodes["id"]):
            raise InputError("it holds no nodes.")
    return replace(read, notes=(f"read as {form.name}", *read.notes))
