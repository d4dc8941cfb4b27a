"""Saves a trained model, and loads it without running any code from the file."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import linen, traverse_util

from gcn_jax.datasets.formats.tables.schema import Schema
from gcn_jax.errors import InputError, check_choice
from gcn_jax.experiment.blueprints import Blueprint, learner_blueprint, model_blueprint, model_settings
from gcn_jax.experiment.result import environment
from gcn_jax.experiment.settings import Settings
from gcn_jax.graph.build import from_edges, to_undirected
from gcn_jax.loaders.features import DEGREES
from gcn_jax.nn.model import declaration_of
from gcn_jax.nn.nnx import NNXModel
from gcn_jax.predict.trained import TrainedModel
from gcn_jax.predict.training_graph import TrainingGraph
from gcn_jax.spectral import FourierBasis
from gcn_jax.storage.checkpoint import read_checkpoint, write_checkpoint
from gcn_jax.tasks.catalog import task_named

MODEL_FILE = "model.safetensors"
PLAIN_FIELDS = ("classes", "width", "edge_width", "threshold", "columns")
TRIAL_NODES = 8


def write_model(model: TrainedModel, path: Path) -> None:
    tied = model.training_graph
    fields = _fields_of(model)
    record = {
        "own_model": model.is_own,
        "task": model.task.name,
        "settings": model.settings.given(),
        "fields": {name: value for name, value in fields.items() if _is_plain(value)},
        "unsaved_fields": [name for name, value in model.fields.items() if not _is_plain(value)],
        "features": model.features,
        **{name: getattr(model, name) for name in PLAIN_FIELDS},
        "schema": model.schema and dataclasses.asdict(model.schema),
        "home": tied and {"ids": tied.ids, "edges": tied.edges},
        "node_order": model.node_order,
        "trial": _trial_outputs(model) if model.is_own else None,
        "versions": environment()["versions"],
    }
    basis = tied.basis._asdict() if tied and tied.basis else {}
    write_checkpoint(path, record, {"variables": model.variables, "basis": basis})


def load_model(path: str | Path, *, model: Any = None, learner: Any = None, **fields: Any) -> TrainedModel:
    """Returns the model in a folder that `save` or `gcn-jax train --out` wrote.

    Args:
        path: The folder, or its model.safetensors.
        model: What you passed to `train`, if that was your own, since the file holds no code. If that code no longer
            gives the outputs that it gave when it was saved, it is refused.
        learner: The same for your own learner.
        **fields: Those of its fields that the file cannot hold, such as functions and arrays.
    """
    path = Path(path).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There is no {path}; name a folder that gcn-jax train --out wrote.")
    record, arrays = read_checkpoint(path)
    try:
        settings = Settings().updated(**record["settings"])
        task = task_named(record.get("task") or _task_of_settings(settings), settings.task, settings.given())
        named = None if record["own_model"] else model_blueprint(settings.model)
        basis = FourierBasis(**arrays["basis"]) if "basis" in arrays else None
        saved: dict[str, Any] = {name: record[name] for name in PLAIN_FIELDS} | {
            "variables": jax.device_put(arrays.get("variables", {})),
            "schema": record["schema"] and Schema.from_json(record["schema"]),
            "training_graph": record["home"] and TrainingGraph(**record["home"], basis=basis),
        }
    except (InputError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or from a newer gcn_jax; upgrade, or train again. ({error})") from None
    blueprint = named if model is None else model_blueprint(model)
    if learner is not None:
        blueprint = learner_blueprint(learner)
    if blueprint is None:
        raise InputError(
            f"{path} holds the weights of your own {settings.model}; call load_model(path, model=...), or learner=... ."
        )
    fields = _saved_fields(record, blueprint, fields)
    if blueprint.family == "poly" and settings.basis is None:  # The first release had only powers of L.
        settings = settings.updated(basis="laplacian")
    width = task.body_width(len(record["classes"]), settings.hidden, settings.heads)
    trained = TrainedModel(
        body=blueprint.build(width, settings.given(), fields),
        task=task,
        settings=settings,
        is_own=record["own_model"] or model is not None,
        fields=fields,
        features=record.get("features"),
        column_is_weights="task" in record,  # Before the task was recorded, such a column was ignored.
        node_order=record.get("node_order"),
        head_norm=_head_norm(saved["variables"]),
        **saved,
    )
    if not trained.is_own:
        _check_weights(trained, path)
    elif record.get("trial") is not None:
        _check_trial(trained, record["trial"], path)
    return trained


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if type(value) is tuple else isinstance(value, int | float | str | None)


def _from_json(value: Any) -> Any:
    return tuple(map(_from_json, value)) if isinstance(value, list) else value


def _fields_of(model: TrainedModel) -> dict[str, Any]:
    """A module's defaults are saved too, so that editing one does not change the saved model."""
    kind = type(model.body)
    if not isinstance(model.body, linen.Module) or isinstance(model.body, NNXModel):
        return model.fields
    names = {one.name for one in dataclasses.fields(kind)} - {"classes", "parent", "name"}
    return {name: getattr(model.body, name) for name in sorted(names) if not declaration_of(kind, name).is_setting}


def _saved_fields(record: dict[str, Any], blueprint: Blueprint, given: dict[str, Any]) -> dict[str, Any]:
    for name in given:
        check_choice("The field", name, blueprint.fields)
    missing = [name for name in record.get("unsaved_fields", ()) if name in blueprint.fields and name not in given]
    if missing:
        raise InputError(f"The file cannot hold the field {missing[0]}; pass {missing[0]}=... as you did to train.")
    # The first release recorded a field among the settings if it had the name of one.
    among_settings = {name: record["settings"][name] for name in model_settings() & record["settings"].keys()}
    among_settings = {name: None if value == "none" else value for name, value in among_settings.items()}
    saved = among_settings | {name: _from_json(value) for name, value in record.get("fields", {}).items()}
    return {name: value for name, value in saved.items() if name in blueprint.fields} | given


def _task_of_settings(settings: Settings) -> str:
    """The first release did not record the task's name."""
    if settings.readout:
        return "graphs"
    return {"link": "links", "unsupervised": "unsupervised"}.get(str(settings.task), "nodes")


def _head_norm(variables: Any) -> Any:
    if "head_norm" not in variables.get("params", {}):
        return None
    return "batch" if "head_norm" in variables.get("batch_stats", {}) else "layer"


def _check_weights(trained: TrainedModel, path: Path) -> None:
    tied = trained.training_graph
    rows = len(tied.ids) if tied and tied.basis else 2
    x = jax.ShapeDtypeStruct((rows, trained.width or (len(tied.ids) if tied else DEGREES)), np.float32)
    edges = np.ones((2, trained.edge_width) if trained.edge_width else 2, np.float32)
    graph = tied.basis if tied and tied.basis else from_edges([0, 1], [1, 0])._replace(edges=edges)
    needed = _shapes(jax.eval_shape(lambda *inputs: trained.module.init(jax.random.key(0), *inputs), graph, x))
    held = _shapes({name: collection for name, collection in trained.variables.items() if name != "probe"})
    different = [name for name in needed | held if needed.get(name) != held.get(name)]
    if different:
        name = different[0]
        raise InputError(
            f"{path} does not fit its model: {name} has shape {held.get(name)}, not {needed.get(name)}. Train again."
        )


def _shapes(variables: Any) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in traverse_util.flatten_dict(variables, sep="/").items()}


def _trial_outputs(model: TrainedModel) -> list[float] | None:
    """Returns the outputs on a small fixed graph, or None for code that runs only on its own data."""
    try:
        return _run_trial(model).tolist()
    except Exception:  # Whatever the user's code raises there, the model is saved.
        return None


def _check_trial(model: TrainedModel, saved: list[float], path: Path) -> None:
    advice = "Pass the code, with the values that it uses, as it was in training."
    try:
        outputs = _run_trial(model)
    except Exception as error:
        raise InputError(f"The weights in {path} do not fit this code ({error}). {advice}") from error
    tolerance = (3e-2 if model.settings.precision == "bfloat16" else 1e-3) * np.nanmax(np.abs(saved), initial=0)
    if len(outputs) != len(saved) or not np.allclose(outputs, saved, 0, tolerance, equal_nan=True):
        raise InputError(f"With the weights in {path}, this code gives other outputs than it gave when saved. {advice}")


def _run_trial(model: TrainedModel) -> np.ndarray:
    tied = model.training_graph
    count = len(tied.ids) if tied else TRIAL_NODES
    ring = np.arange(min(count, TRIAL_NODES))
    x = (np.arange(count * model.width).reshape(count, -1) % 3 == 0).astype(np.float32)
    graph = to_undirected(from_edges(ring, ring // 2, num_nodes=count, nodes=x))
    if model.edge_width:
        graph = graph._replace(edges=np.arange(len(graph.senders) * model.edge_width).reshape(-1, model.edge_width) % 2)
    with jax.default_matmul_precision("highest"):
        if model.task.unit == "graph":
            outputs = model.evaluator.on_graphs(graph).outputs
        else:
            outputs = model.evaluator.on_nodes(graph, operators=tied and tied.basis).outputs
    return np.ravel(outputs[:TRIAL_NODES]).astype(float)
