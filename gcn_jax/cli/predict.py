"""`gcn-jax predict`."""

from pathlib import Path
from typing import Any

import tyro

from gcn_jax.cli.inputs import check_source, load_with_any_labels, show
from gcn_jax.cli.outputs import check_outputs
from gcn_jax.datasets.formats.tables.options import Reading
from gcn_jax.errors import InputError


def predict(
    model: tyro.conf.Positional[Path],
    out: Path | None = None,
    edges: Path | None = None,
    nodes: Path | None = None,
    dataset: str | None = None,
    pairs: Path | None = None,
    only: tuple[str, ...] = (),
    tables: Reading = Reading(),  # noqa: B008
    embeddings: Path | None = None,
    attention: Path | None = None,
    overwrite: bool = False,
) -> int:
    """Use a saved model on the same graph, a grown one or another one.

    Args:
        model: The folder that `gcn-jax train --out` wrote.
        out: The file for each node's, graph's or pair's prediction: CSV, or TSV or Parquet if it ends so.
        edges: The table of edges, or a graph file. For a grown graph, it must hold the old edges as well as the new.
        nodes: The table of nodes. Its columns are matched by name; it needs no labels.
        dataset: In place of tables, for a model that was trained with --dataset.
        pairs: For a model of links, a table of the pairs of nodes to score.
        only: The ids of the nodes to predict, if not all.
        tables: By default, columns have the names that they had in training.
        embeddings: A file for each node's input to the last layer.
        attention: A file for each edge's attention weights (gat, gatv2).
        overwrite: Replace those files if they exist.
    """
    check_source(dataset, edges, nodes, tables)
    asked = {"predictions": out, "embeddings": embeddings, "attention": attention}
    outputs: dict[Any, Path] = {what: path.expanduser() for what, path in asked.items() if path}

    if not outputs:
        raise InputError("Name a file to write, with --out, --embeddings or --attention.")

    import gcn_jax as gj
    from gcn_jax.datasets import catalog
    from gcn_jax.datasets.formats import mapped
    from gcn_jax.predict.model_file import MODEL_FILE
    from gcn_jax.predict.prediction import check_file

    inputs = [model, model / MODEL_FILE, edges, nodes, pairs, tables.feature_file]
    check_outputs(outputs.values(), inputs, [dataset])
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise InputError("--out, --embeddings and --attention each need a file of their own.")
    for path in outputs.values():
        check_file(path, overwrite)
    gj.cache_compilations()
    trained = gj.load_model(model)
    asking: dict[str, Any] = {"pairs": pairs, "attention": bool(attention), "only": only or None}
    own = Path(dataset).expanduser() if dataset and not catalog.is_named(dataset) else None  # It needs no labels.
    if own and own.exists() and trained.task.unit == "graph":
        prediction = trained.predict(own, **asking)
    elif own and mapped.holds(own):
        prediction = trained.predict(mapped.read_graph(own), **asking)
    elif dataset:
        prediction = trained.predict(load_with_any_labels(dataset, trained.settings.task), **asking)
    elif trained.task.unit == "graph":
        raise InputError("The model predicts for whole graphs; pass them with --dataset, in TU's or OGB's layout.")
    else:
        prediction = trained.predict(edges, nodes, **asking, **vars(tables))
    show(prediction.notes)
    for what in outputs:  # If the model lacks one of them, no file is replaced.
        prediction.table(what)
    for what, path in outputs.items():
        prediction.save(path, what, overwrite=overwrite)
        show([f"wrote the {what} to {path}"])
    return 0
