"""Saves a trained model, and loads it without running any code from the file."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from gcn_jax.datasets.formats.tables.schema import Schema
from gcn_jax.errors import InputError
from gcn_jax.graph.build import from_edges
from gcn_jax.runs.features import DEGREES
from gcn_jax.runs.home import Home
from gcn_jax.runs.networks import build_model
from gcn_jax.runs.own_models import as_model, checked_fields
from gcn_jax.runs.result import environment
from gcn_jax.runs.settings import Settings
from gcn_jax.runs.trained import TrainedModel
from gcn_jax.spectral import FourierBasis
from gcn_jax.storage.checkpoint import read_checkpoint, write_checkpoint

MODEL_FILE = "model.safetensors"
PLAIN_FIELDS = ("classes", "width", "edge_width", "threshold", "columns")


def write_model(model: TrainedModel, path: Path) -> None:
    record = {
        "own_model": model.is_own,
        "settings": model.settings.given(),
        "fields": model.fields,
        **{name: getattr(model, name) for name in PLAIN_FIELDS},
        "schema": model.schema and dataclasses.asdict(model.schema),
        "home": model.home and {"ids": model.home.ids, "edges": model.home.edges},
        "versions": environment()["versions"],
    }
    basis = model.home.basis._asdict() if model.home and model.home.basis else {}
    write_checkpoint(path, record, {"variables": model.variables, "basis": basis})


def load_model(path: str | Path, *, model: Any = None) -> TrainedModel:
    """The model in a folder that `save` or `gcn-jax train --out` wrote.

    Args:
        path: The folder, or its model.safetensors.
        model: What you passed to `train`, if that was your own, since a checkpoint holds no code.
    """
    path = Path(path).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There is no {path}; name a folder that gcn-jax train --out wrote.")
    record, arrays = read_checkpoint(path)
    try:
        settings = Settings().updated(**record["settings"])
        kind = None if model is None and record["own_model"] else as_model(settings.model if model is None else model)
        basis = FourierBasis(**arrays["basis"]) if "basis" in arrays else None
        fields: dict[str, Any] = {name: record[name] for name in PLAIN_FIELDS} | {
            "variables": jax.device_put(arrays["variables"]),
            "schema": record["schema"] and Schema.from_json(record["schema"]),
            "home": record["home"] and Home(**record["home"], basis=basis),
        }
    except (InputError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or from a newer gcn_jax; upgrade, or train again. ({error})") from None
    if kind is None:
        raise InputError(f"{path} holds the weights of your own {settings.model}; call load_model(path, model=...).")
    body = build_model(kind, settings, len(record["classes"]), checked_fields(kind, record.get("fields", {})))
    trained = TrainedModel(body, settings=settings, **fields)
    if not record["own_model"]:
        _check_weights(trained, path)
    return trained


def _check_weights(trained: TrainedModel, path: Path) -> None:
    home = trained.home
    rows = len(home.ids) if home and home.basis else 2
    x = jax.ShapeDtypeStruct((rows, trained.width or (len(home.ids) if home else DEGREES)), np.float32)
    edges = np.ones((2, trained.edge_width) if trained.edge_width else 2, np.float32)
    graph = home.basis if home and home.basis else from_edges([0, 1], [1, 0])._replace(edges=edges)
    expected = jax.eval_shape(lambda *inputs: trained.module.init(jax.random.key(0), *inputs), graph, x)
    needed, held = (
        {name: array.shape for name, array in traverse_util.flatten_dict(tree, sep="/").items()}
        for tree in (expected, {name: tree for name, tree in trained.variables.items() if name != "probe"})
    )
    for name in (name for name in needed | held if needed.get(name) != held.get(name)):
        raise InputError(
            f"{path} does not fit its model: {name} has shape {held.get(name)}, not {needed.get(name)}. Train again."
        )
