"""The formats that are not read, so that each is refused by its name and none is taken for a table."""

import re
from pathlib import Path
from typing import NamedTuple

from gcn_jax.errors import InputError

AS_CSV = "Save the edges as CSV."
AS_GRAPHML = "Convert it to GraphML, or save the edges as CSV."
UNPACK = "Unpack it first."


class Unread(NamedTuple):
    """A format, known by the end of a file's name or by a pattern that its first bytes match."""

    name: str
    suffixes: tuple[str, ...]
    start: bytes | None
    mend: str


UNREAD = (
    Unread(
        "a PyTorch file",
        (".pt", ".pth"),
        rb"(?s)PK\x03\x04.{26}[^/]*/data\.pkl",
        "Loading one can run code. Load it with torch, and save edge_index, x and y with numpy.savez.",
    ),
    Unread(
        "a pickle",
        (".pkl", ".pickle", ".gpickle", ".joblib"),
        rb"\x80[\x02-\x05]",
        "Loading one can run code. Load it in Python, and save its arrays with numpy.savez or its tables as CSV.",
    ),
    Unread("a spreadsheet", (".xlsx", ".xlsm", ".xlsb", ".ods"), rb"\xd0\xcf\x11\xe0", "Save the sheet as CSV."),
    Unread("a MATLAB 7.3 file", (), rb"MATLAB 7\.3", "Save it again in MATLAB with save(name, '-v7')."),
    Unread("an HDF5 file", (".h5", ".hdf5", ".h5ad"), rb"\x89HDF", "Save its arrays with numpy.savez."),
    Unread("an Arrow or Feather file", (".arrow", ".feather"), rb"ARROW1", "Save it as Parquet."),
    Unread("an SQLite database", (".sqlite", ".sqlite3"), rb"SQLite format 3", AS_CSV),
    Unread("a file of R's", (".rds", ".rdata", ".rda"), None, "Save the edges with write.csv."),
    Unread("a DGL file", (".dgl",), rb"\x3f\xa1\xb4\x96\xf0\x4f\x2e\xdd", "Save its arrays with numpy.savez."),
    Unread("a Graphviz DOT file", (".dot", ".gv"), rb'\s*(strict\s+)?(di)?graph\s*("[^"]*"|\w+)?\s*\{', AS_GRAPHML),
    Unread("a graph6 or sparse6 file", (".g6", ".s6", ".d6"), rb">>(di)?(graph|sparse)6<<", AS_GRAPHML),
    Unread("a DIMACS file", (".dimacs",), rb"(c\b.*\n)*p\s+[a-z]+\s+\d+\s+\d+\s*\n(c\b.*\n)*[aen]\s", AS_CSV),
    Unread("a METIS file", (".metis",), None, AS_CSV),
    Unread("a UCINET DL file", (".dl",), rb"(?i)\s*dl[\s,]+n[rc]?\s*=", AS_GRAPHML),
    Unread("a LEDA file", (".gw", ".lgr", ".leda"), rb"(#.*\n)*LEDA\.GRAPH", AS_GRAPHML),
    Unread("a GDF file", (".gdf",), rb"nodedef>", AS_GRAPHML),
    Unread("a Trivial Graph Format file", (".tgf",), None, AS_GRAPHML),
    Unread("an LGL file", (".lgl",), None, AS_GRAPHML),
    Unread("a Cytoscape file", (".sif", ".cys", ".xgmml"), None, AS_GRAPHML),
    Unread("a Gephi project", (".gephi",), None, AS_GRAPHML),
    Unread("a graph-tool file", (".gt",), None, AS_GRAPHML),
    Unread("a Harwell-Boeing file", (".hb", ".rb", ".rua", ".rsa"), None, "Convert it to MatrixMarket."),
    Unread("an RDF file", (".ttl", ".nt", ".rdf", ".owl"), None, AS_CSV),
    Unread("an archive", (".tar", ".tgz", ".7z", ".rar", ".bz2", ".xz"), rb"BZh\d1AY|\xfd7zXZ", UNPACK),
)
"""These come before the formats that are read."""

UNREAD_OTHERWISE = (
    Unread("a zip archive", (".zip",), rb"PK\x03\x04", UNPACK),
    Unread("XML, but neither GraphML nor GEXF", (".xml",), rb"\s*<\?xml", AS_GRAPHML),
)
"""These come after them, since .npz is a zip archive and GraphML is XML."""


def refuse(path: Path, suffix: str, start: bytes, formats: tuple[Unread, ...] = UNREAD) -> None:
    for form in formats:
        if suffix in form.suffixes or (form.start and re.match(form.start, start)):
            raise InputError(f"{path} is {form.name}, which is not read. {form.mend}")
