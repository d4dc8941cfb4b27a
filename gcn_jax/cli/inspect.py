"""`gcn-jax inspect`."""

import json as json_format
from pathlib import Path

from gcn_jax.cli.inputs import check_source, load_with_any_labels, show
from gcn_jax.cli.outputs import check_outputs
from gcn_jax.datasets.formats.tables.options import TableOptions
from gcn_jax.errors import InputError


def inspect(
    dataset: str | None = None,
    edges: Path | None = None,
    nodes: Path | None = None,
    tables: TableOptions = TableOptions(),  # noqa: B008
    out: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> int:
    """Describe a graph: size, degrees, components, loops, repeats, class balance and homophily.

    Args:
        dataset: A name from `gcn-jax datasets`, or the path of a graph file or a file of arrays.
        edges: In place of that, your own table of edges.
        nodes: The table of nodes, if there is one.
        tables: How to read them.
        out: A picture to draw, such as graph.png.
        overwrite: Replace that file if it exists.
        json: Print the figures as one JSON object.
    """
    check_source(dataset, edges, nodes, tables)
    if out and out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--out is {out}; name a picture that ends in .png, .svg or .pdf.")

    from gcn_jax.datasets.formats.tables.reading import read_contents
    from gcn_jax.predict.prediction import check_file
    from gcn_jax.reports import inspection
    from gcn_jax.storage.atomic import atomically

    if out:
        out = out.expanduser()
        check_outputs([out], [edges, nodes, tables.feature_file], [dataset])
        check_file(out, overwrite)
    if dataset:
        found = inspection.inspect(load_with_any_labels(dataset))
    else:
        read = read_contents(edges, nodes, tables)
        show(read.notes)
        found = inspection.measure(read.name, read.graph, read.repeats, read.labels, read.classes or ())
    print(json_format.dumps(found.to_json()) if json else found)
    if out:
        with atomically(out) as path:
            found.draw(path)
    return 0
