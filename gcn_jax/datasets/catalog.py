"""The data sets that go by name."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gcn_jax.datasets import builtin, files
from gcn_jax.datasets.checksums import SHA256
from gcn_jax.datasets.formats import arrays, attributed, mapped, ogb, ogb_graphs, planetoid, tu, twitch
from gcn_jax.datasets.labels import DEFAULT_METRICS
from gcn_jax.errors import InputError

HETEROPHILOUS = (
    "https://github.com/yandex-research/heterophilous-graphs/raw/a431395582e929d88271309716bea4fe24ce6318/data"
)
OGB_MOLECULES = "https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download"
PHOTO = files.Source(
    "https://github.com/shchur/gnn-benchmark/raw/1e72912a0810cdf27ae54fd589a3b43358a2b161/data/npz",
    "npz",
    {"amazon_photo.npz": None},
    upstream_name="amazon_electronics_photo.npz",
)
PHOTO_SPLIT = files.Source(
    "https://github.com/LUOyk1999/tunedGNN/raw/23f9604e8b13a9a6d3faa2f691cd844006979153/medium_graph/data",
    "npz_splits",
    {"amazon-photo_split.npz": None},
)


@dataclass(frozen=True)
class Entry:
    summary: str
    load: Callable[[], Any]
    source: files.Source | None = None
    unpacked: files.Source | None = None


def _key(name: str) -> str:
    return name.lower().replace("-", "_").removeprefix("ogbg_")


def _planetoid(name: str, summary: str) -> Entry:
    source = planetoid.source(name)
    return Entry(summary, lambda: planetoid.read(files.fetch(source), name), source)


def _heterophilous(name: str, summary: str, **options: Any) -> Entry:
    source = files.Source(HETEROPHILOUS, "heterophilous", {f"{name}.npz": SHA256[f"{name}.npz"]})
    return Entry(summary, lambda: arrays.read(files.fetch(source) / f"{name}.npz", name=name, **options), source)


def _tu(name: str, summary: str) -> Entry:
    """As in the published protocols, the nodes' features are their labels alone."""
    source = files.Source("https://www.chrsmrrs.com/graphkerneldatasets", "tu", {f"{name}.zip": None})
    known = _key(name)
    return Entry(summary, lambda: tu.read(files.fetch(source) / f"{name}.zip", name=known, attributes=False), source)


def _molecules(name: str, archive: str, summary: str) -> Entry:
    """OGB's own folder, ogbg_NAME, serves as well as its zip."""
    source = files.Source(OGB_MOLECULES, "ogb", {f"{archive}.zip": None})
    unpacked = files.Source("", f"ogb/ogbg_{name}", {ogb_graphs.LABELS: None}, (f"ogbg_{name}",), at_top=False)

    def read() -> Any:
        return ogb_graphs.read(files.find(unpacked) or files.fetch(source) / f"{archive}.zip", name=name)

    return Entry(summary, read, source, unpacked)


def _amazon_photo() -> Any:
    split = arrays.read_split(files.fetch(PHOTO_SPLIT) / "amazon-photo_split.npz")
    return arrays.read(files.fetch(PHOTO) / "amazon_photo.npz", name="amazon_photo", splits=(split,))


CATALOG = {
    "cora": _planetoid("cora", "2,708 papers and their citations; 7 topics"),
    "citeseer": _planetoid("citeseer", "3,327 papers and their citations; 6 topics"),
    "pubmed": _planetoid("pubmed", "19,717 papers and their citations; 3 topics"),
    "amazon_photo": Entry("7,650 products that are bought together; 8 categories", _amazon_photo, PHOTO),
    "minesweeper": _heterophilous(
        "minesweeper", "10,000 cells of a grid, a fifth of them mines; 10 splits", metric="roc_auc"
    ),
    "tolokers": _heterophilous("tolokers", "11,758 crowd workers, some banned; 10 splits", metric="roc_auc"),
    "chameleon_filtered": _heterophilous("chameleon_filtered", "890 Wikipedia pages, by traffic; 10 splits"),
    "chameleon_directed": _heterophilous(
        "chameleon_directed", "2,277 Wikipedia pages and their one-way links; 10 splits", directed=True
    ),
    "squirrel_filtered": _heterophilous("squirrel_filtered", "2,223 Wikipedia pages, by traffic; 10 splits"),
    "twitch": Entry("23,184 streamers in four graphs, which the split keeps apart", twitch.load, twitch.SOURCE),
    "mutag": _tu("MUTAG", "188 molecules, mutagenic or not; 10 folds"),
    "proteins": _tu("PROTEINS", "1,113 proteins, enzymes or not; 10 folds"),
    "nci1": _tu("NCI1", "4,110 molecules, active against a cancer or not; 10 folds"),
    "imdb_binary": _tu("IMDB-BINARY", "1,000 networks of actors, from action or romance; 10 folds"),
    "molbace": _molecules("molbace", "bace", "1,513 molecules that inhibit an enzyme or not"),
    "molbbbp": _molecules("molbbbp", "bbbp", "2,039 molecules that pass into the brain or not"),
    "molclintox": _molecules("molclintox", "clintox", "1,477 drugs; 2 outcomes of clinical trials"),
    "molesol": _molecules("molesol", "esol", "1,128 molecules and their solubility in water"),
    "molfreesolv": _molecules("molfreesolv", "freesolv", "642 molecules and their free energy of hydration"),
    "molhiv": _molecules("molhiv", "hiv", "41,127 molecules that inhibit HIV or not"),
    "mollipo": _molecules("mollipo", "lipophilicity", "4,200 molecules and their lipophilicity"),
    "molmuv": _molecules("molmuv", "muv", "93,087 molecules; 17 assays"),
    "molpcba": _molecules("molpcba", "pcba", "437,929 molecules; 128 assays"),
    "molsider": _molecules("molsider", "sider", "1,427 drugs; 27 kinds of side effect"),
    "moltox21": _molecules("moltox21", "tox21", "7,831 molecules; 12 assays of toxicity"),
    "moltoxcast": _molecules("moltoxcast", "toxcast", "8,576 molecules; 617 assays of toxicity"),
    "karate": Entry("34 members of a club that split in two; no features", builtin.karate),
    "digits": Entry("1,797 handwritten digits, joined to their nearest neighbours", builtin.digits),
    "blocks": Entry("A generated block model; blocks:N has N nodes", builtin.block_model),
}


def is_named(name: str) -> bool:
    return _key(name) in CATALOG


def entry_named(name: str) -> Entry:
    return CATALOG[_key(name)]


def load(name: str | Path, *, task: str | None = None) -> Any:
    """A `Dataset` or `Graphs` by name, or from a file of arrays, a graph file, or a folder in TU's or OGB's layout.

    For a file of your own, `task` says what its labels are; see `Dataset`. With "link" it needs none, and the result
    is `Links`.
    """
    if isinstance(name, str) and is_named(name):
        return entry_named(name).load()
    if size := re.fullmatch(r"blocks:(\d{1,100})", str(name)):
        return builtin.block_model(int(size[1]))
    path = Path(name).expanduser()
    if not os.path.exists(path):  # Unlike Path.exists, it takes a name that is too long for a file.
        raise InputError(f"{str(name)!r} is neither a file nor a data set; give a path or one of {', '.join(CATALOG)}.")
    task = task if task in (*DEFAULT_METRICS, "link") else None
    layout: Any = next((layout for layout in (mapped, ogb_graphs, ogb, arrays, tu) if layout.holds(path)), attributed)
    return layout.read(path, task=task)
