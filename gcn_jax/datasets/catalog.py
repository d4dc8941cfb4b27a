"""The data sets that go by name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gcn_jax.datasets import builtin, files, npz, planetoid
from gcn_jax.datasets.dataset import Dataset
from gcn_jax.errors import InputError


@dataclass(frozen=True)
class Entry:
    summary: str
    load: Callable[[], Dataset]
    source: files.Source | None = None


def _planetoid(name: str, summary: str) -> Entry:
    source = planetoid.source(name)
    return Entry(summary, lambda: planetoid.read(files.fetch(source), name), source)


CATALOG = {
    "cora": _planetoid("cora", "2,708 papers and their citations; 7 topics"),
    "citeseer": _planetoid("citeseer", "3,327 papers and their citations; 6 topics"),
    "pubmed": _planetoid("pubmed", "19,717 papers and their citations; 3 topics"),
    "karate": Entry("34 members of a club that split in two; no features", builtin.karate),
    "digits": Entry("1,797 handwritten digits, joined to their nearest neighbours", builtin.digits),
    "blocks": Entry("A generated block model; blocks:N has N nodes", builtin.block_model),
}


def load(name: str | Path) -> Dataset:
    """A data set by name, or from the path of a `.npz` file."""
    if isinstance(name, str) and name.lower() in CATALOG:
        return CATALOG[name.lower()].load()
    if size := re.fullmatch(r"blocks:(\d+)", str(name)):
        return builtin.block_model(int(size[1]))
    path = Path(name).expanduser()
    if not path.is_file():
        raise InputError(
            f"{str(name)!r} is neither a file nor a data set; give a .npz file or one of {', '.join(CATALOG)}."
        )
    return npz.read(path)
