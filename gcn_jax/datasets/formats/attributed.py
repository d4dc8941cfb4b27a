"""A graph file as a data set: its nodes' attributes are the label and the features, as a table's columns are."""

from pathlib import Path
from typing import Any

from gcn_jax.datasets.formats.graph_files import read_graph_file
from gcn_jax.datasets.formats.tables.reading import read_tables
from gcn_jax.datasets.labels import NoLabelsError
from gcn_jax.errors import InputError

LABELS = ("label", "class", "y")


def read(path: Path, *, task: str | None = None) -> Any:
    graph = read_graph_file(path)
    if graph is None:
        raise InputError(
            f"{path} is no graph file or file of arrays. If it is a table of edges, pass it with --edges, or to "
            "read_tables."
        )
    if task == "link":
        return read_tables(path, task=task)
    attributes = [name for name in graph.nodes if name != "id"]
    labels = [name for name in attributes if name.lower() in LABELS]
    # Drawing programs keep each node's caption in "label".
    labels = [name for name in labels if task == "regression" or len(set(graph.nodes[name])) < len(graph.nodes[name])]
    if len(labels) == 1:
        return read_tables(path, label=labels[0], task=task)
    if attributes:
        mend = f"name one of its nodes' attributes ({', '.join(attributes[:20])}) with --label"
    else:
        mend = "a table of labels with --nodes and --label"
    raise NoLabelsError(
        f"{path} does not say what to predict. Pass it with --edges, and {mend}; or predict links with --task link."
    )
