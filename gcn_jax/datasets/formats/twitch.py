"""Four graphs of Twitch streamers that share their features (Rozemberczki et al. 2021), for inductive training."""

import json

import numpy as np
import scipy.sparse

from gcn_jax.datasets import files
from gcn_jax.datasets.checksums import SHA256
from gcn_jax.datasets.dataset import Dataset, from_arrays
from gcn_jax.datasets.labels import Split

PARTS = {"DE": "train", "ES": "train", "PTBR": "validation", "ENGB": "test"}
NAMES = ("edges/{}_edges.csv", "features/{}.json", "target/{}_target.csv")
SOURCE = files.Source(
    "https://github.com/benedekrozemberczki/MUSAE/raw/5f901232957b6c9985d750aac48cda39a4b24285/input",
    "musae",
    {(path := name.format(language)): SHA256[path] for language in PARTS for name in NAMES},
)
FEATURES = 3170


def load() -> Dataset:
    """Who streams mature content. The graphs lie side by side, and each belongs wholly to one part of the split."""
    folder, pairs, rows, labels, parts = files.fetch(SOURCE), [], [], [], list[str]()
    for language, part in PARTS.items():
        edges, features, target = (folder / name.format(language) for name in NAMES)
        mature, nodes = np.loadtxt(target, str, delimiter=",", skiprows=1, usecols=(2, 5), unpack=True)
        listed = json.loads(features.read_bytes())
        pairs.append(np.loadtxt(edges, np.int32, delimiter=",", skiprows=1) + len(parts))
        labels.append(mature[np.unique(nodes.astype(int), return_index=True)[1]] == "True")
        rows += [np.unique(listed[str(node)]) for node in range(len(listed))]
        parts += [part] * len(listed)
    starts = np.cumsum([0, *map(len, rows)])
    x = scipy.sparse.csr_array(
        (np.ones(starts[-1], np.float32), np.concatenate(rows).astype(np.int32), starts), (len(rows), FEATURES)
    )
    split = Split(*(np.array(parts) == name for name in Split._fields))
    senders, receivers = np.concatenate(pairs).T
    return from_arrays(senders, receivers, x, np.concatenate(labels), splits=split, name="twitch", metric="roc_auc")
