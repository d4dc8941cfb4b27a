"""`gcn-jax datasets`, and how the other commands load one."""

import sys
from typing import Any

from gcn_jax.errors import printable


def datasets() -> int:
    """List the data sets that go by name, and where each one is."""
    from gcn_jax.datasets import files
    from gcn_jax.datasets.catalog import CATALOG

    name_width, summary_width = max(map(len, CATALOG)), max(len(entry.summary) for entry in CATALOG.values())
    for name, entry in CATALOG.items():
        place = files.find(entry.source) or "not downloaded" if entry.source else "built in"
        print(f"{name:{name_width}}  {entry.summary:{summary_width}}  {printable(place)}")
    return 0


def load_and_describe(name: str) -> Any:
    from gcn_jax.datasets import load

    data = load(name)
    size = f"{data.num_nodes:,} nodes, {len(data.graph.senders):,} directed edges, {data.num_classes} classes"
    print(printable("; ".join([f"{data.name}: {size}", *data.notes])), file=sys.stderr)
    return data
