"""The text formats that networkx reads."""

import io
import json
import re
from typing import Any

from gcn_jax import memory
from gcn_jax.datasets import sizes
from gcn_jax.datasets.formats.graph_columns import GraphFile, of_networkx
from gcn_jax.errors import InputError

NODE_BYTES = 1500  # In networkx's dicts.


def read_graphml(content: bytes) -> GraphFile:
    import networkx

    if len(re.findall(rb"<graph[\s>]", content)) > 1:
        raise InputError("it holds several graphs; save each in a file of its own.")
    return of_networkx(networkx.read_graphml(io.BytesIO(content)))


def read_gexf(content: bytes) -> GraphFile:
    import networkx

    graph = networkx.read_gexf(io.BytesIO(content))
    for _, _, values in graph.edges(data=True):
        values.pop("id", None)
    if all(str(label) == str(node) for node, label in graph.nodes(data="label")):
        _drop_attribute(graph, "label")
    return of_networkx(graph)


def read_gml(content: bytes) -> GraphFile:
    """Nodes go by their labels if those are distinct, and otherwise by their numbers."""
    import networkx

    text = _text(content)
    if not re.search(r"\bmultigraph\s+1", text):  # Many files repeat edges without saying so.
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", re.sub(r"\bmultigraph\s+0", "", text), count=1)
    graph = networkx.parse_gml(text, label=None)
    labels = {node: str(label) for node, label in graph.nodes(data="label") if label is not None}
    if len(set(labels.values())) == len(graph):
        _drop_attribute(graph, "label")
        graph = networkx.relabel_nodes(graph, labels)
    return of_networkx(graph)


def read_pajek(content: bytes) -> GraphFile:
    """Nodes go by their labels if those are distinct, and otherwise by their numbers."""
    import networkx

    # networkx takes all that follows the first heading of edges for more of them, so it gets one section at a time.
    lines = [line.strip() for line in _text(content).splitlines()]
    text = "\n".join(line for line in lines if line and not line.startswith("%"))
    sections = [section.splitlines() for section in re.split(r"(?m)^(?=\*)", text) if section]
    vertices, *others = (section for section in sections if not section[0].lower().startswith("*network"))
    count = int(vertices[0].split()[1])
    sizes.check_unlisted(count, len(text.split()))
    memory.require(NODE_BYTES * count, f"with {count:,} vertices, it")
    numbered = [f"*vertices {count}", *(f"{number} {number}" for number in range(1, count + 1))]
    graph = networkx.MultiDiGraph()
    graph.add_nodes_from(networkx.parse_pajek(numbered))
    for heading, *rows in others:
        kind = heading.split()[0].lower()
        if kind in ("*edgeslist", "*arcslist"):
            part = networkx.parse_adjlist(rows, create_using=networkx.Graph if "edges" in kind else networkx.DiGraph)
        elif kind in ("*edges", "*arcs", "*matrix"):
            part = networkx.parse_pajek([*numbered, kind, *rows])
        else:
            raise InputError(f"its section {heading!r} is not read; save the network alone, as a .net file.")
        for source, target, weight in part.to_directed().edges(data="weight"):
            graph.add_edge(source, target, **({} if weight is None else {"weight": weight}))
    if len(graph) != count:
        raise InputError(f"its edges must join vertices that are numbered from 1 to {count}.")
    if len(vertices) == count + 1 and all(len(row.split()) > 1 for row in vertices[1:]):
        named = networkx.parse_pajek([numbered[0], *vertices[1:]])
        if len(named) == count:
            graph = networkx.relabel_nodes(graph, {number: label for label, number in named.nodes(data="id")})
    return of_networkx(graph)


def read_edge_list(content: bytes) -> GraphFile:
    """What `networkx.write_edgelist` writes: two ids, and a dict of attributes."""
    import networkx

    lines = _lines(content)
    found = re.search(r"([ \t,;|])\{", lines[0])
    delimiter = found[1] if found and found[1] != " " else None
    for line in lines:
        if len(line.partition("{")[0].rstrip(" \t,;|").split(delimiter)) != 2:
            raise InputError(f"the line {line[:60]!r} must hold two ids, without the separator in them, and a dict.")
    return of_networkx(networkx.parse_edgelist(lines, None, delimiter, networkx.MultiDiGraph))


def read_multiline_adjacency_list(content: bytes) -> GraphFile:
    import networkx

    lines = iter(_lines(content))
    return of_networkx(networkx.parse_multiline_adjlist(lines, "\0", create_using=networkx.MultiDiGraph))


def read_json(content: bytes) -> GraphFile:
    """networkx's node-link and adjacency layouts, or an object that lists each node's neighbours."""
    import networkx

    data = json.loads(content)
    keys = set(data) if isinstance(data, dict) else set()
    if "nodes" in keys and keys & {"links", "edges"}:
        graph = networkx.node_link_graph(data | {"multigraph": True}, edges="links" if "links" in keys else "edges")
        if len(graph) != len(data["nodes"]):
            raise InputError('the "source" and "target" of each edge must be the "id" of a node, and ids must differ.')
        return of_networkx(graph)
    if {"nodes", "adjacency"} <= keys:
        return of_networkx(networkx.adjacency_graph(data))
    if keys and all(isinstance(value, list) for value in data.values()):
        lists = {node: [str(other) for other in others] for node, others in data.items()}
        if all(keys.issuperset(others) for others in lists.values()):
            return of_networkx(networkx.from_dict_of_lists(lists, networkx.MultiDiGraph))
    raise InputError(
        'it must hold "nodes" and "edges", as networkx.node_link_data gives them, or a list of neighbours for '
        "every node. Save other edges as CSV."
    )


def _drop_attribute(graph: Any, name: str) -> None:
    for _, values in graph.nodes(data=True):
        values.pop(name, None)


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig")


def _lines(content: bytes) -> list[str]:
    """Without comments and blank lines. networkx itself would cut an id such as C# short."""
    lines = (line.strip() for line in _text(content).splitlines())
    return [line for line in lines if line and not line.startswith("#")]
