"""How the commands load their graph: by name, or from tables."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gcn_jax.datasets.formats.tables.options import WARNING, Reading, TableOptions
from gcn_jax.errors import InputError, printable


def check_source(dataset: object, edges: Path | None, nodes: Path | None, options: Reading) -> None:
    if not dataset and edges is None:
        lack = "--nodes needs --edges too" if nodes else "Name the data"
        raise InputError(f"{lack}: pass --dataset NAME, or your own tables with --edges and --nodes.")
    given = {"edges": edges, "nodes": nodes, **vars(options)}
    flags = [name.replace("_", "-") for name, value in given.items() if value]
    if dataset and flags:
        raise InputError(f"--{flags[0]} is for your own tables, and has no effect with --dataset.")


def load_and_describe(name: str, task: str | None = None) -> Any:
    from gcn_jax.datasets import load

    data = load(name, task=task)
    print(printable("; ".join([_size(data), *data.notes])), file=sys.stderr)
    return data


def load_with_any_labels(name: str, task: str | None = None) -> Any:
    from gcn_jax.datasets.labels import NoLabelsError

    try:
        return load_and_describe(name, task)
    except NoLabelsError:
        return load_and_describe(name, "link")


def read_and_describe(edges: Path | None, nodes: Path | None, options: TableOptions, task: str | None) -> Any:
    from gcn_jax.datasets.formats.tables.reading import read_tables

    data = read_tables(edges, nodes, task=task, **vars(options))
    show([*data.notes, _size(data)])
    return data


def show(notes: Sequence[str]) -> None:
    for note in notes:
        if not note.startswith(WARNING):  # The command has printed the warning itself.
            print(printable(note), file=sys.stderr)


def _size(data: Any) -> str:
    graph = data.graph
    outputs = {"classification": "classes", "multilabel": "labels", "regression": "targets"}
    sizes = [f"{len(graph.n_node):,} graphs"] if len(graph.n_node) > 1 else []
    sizes += [f"{sum(graph.n_node.tolist()):,} nodes", f"{len(graph.senders):,} directed edges"]
    sizes += [f"{data.num_classes} {outputs[data.task]}"] if data.task in outputs else []
    return f"{data.name}: {', '.join(sizes)}"
