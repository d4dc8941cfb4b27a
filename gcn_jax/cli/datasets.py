"""`gcn-jax datasets`."""

from gcn_jax.errors import printable


def datasets() -> int:
    """List the data sets that go by name, and where each one is."""
    from gcn_jax.datasets import files
    from gcn_jax.datasets.catalog import CATALOG

    name_width, summary_width = max(map(len, CATALOG)), max(len(entry.summary) for entry in CATALOG.values())
    for name, entry in CATALOG.items():
        found = [files.find(source) for source in (entry.unpacked, entry.source) if source]
        place = next(filter(None, found), "not downloaded") if found else "built in"
        print(f"{name:{name_width}}  {entry.summary:{summary_width}}  {printable(place)}")
    return 0
