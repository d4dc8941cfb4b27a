"""The settings that follow from the kinds of features that the data has."""

from typing import Any

import numpy as np

from gcn_jax.errors import InputError
from gcn_jax.experiment.blueprints import Blueprint
from gcn_jax.nn.categories import MOST_CATEGORIES, category_counts
from gcn_jax.tasks.task import Task


def defaults_for_inputs(data: Any, task: Task, blueprint: Blueprint, asked: dict[str, Any]) -> dict[str, Any]:
    """A named model reads the edge features that there are, and embeds integer codes."""
    if not blueprint.is_built_in:
        return {}
    defaults: dict[str, Any] = {}
    if _has_edge_features(data) and "use_edge_features" in blueprint.settings:
        defaults["use_edge_features"] = True
    reads_edges = blueprint.traits.reads_edge_features or (defaults | asked).get("use_edge_features")
    if reads_edges and np.ndim(data.graph.edges) == 2 and _are_codes(data.graph.edges):
        defaults["edge_categories"] = "auto"
    if task.unit == "graph" and not asked.get("normalize_features") and _are_codes(data.graph.nodes):
        defaults["node_categories"] = "auto"
    if (defaults | asked).get("node_categories", "none") != "none":
        defaults["input_layer"] = True
    return defaults


def counted_categories(data: Any, blueprint: Blueprint, values: dict[str, Any]) -> dict[str, Any]:
    """Returns the counts in the place of "auto", and refuses what the data has nothing for."""
    if not values.keys() & {"use_edge_features", "node_categories", "edge_categories"}:
        return {}
    has_matrix = np.ndim(data.graph.edges) == 2
    if values.get("use_edge_features") and not has_matrix:
        raise InputError(f"use_edge_features has no effect, because {data.name} has no edge features.")
    reads_edges = has_matrix and (blueprint.traits.reads_edge_features or values.get("use_edge_features"))
    if values.get("edge_categories", "none") != "none" and not reads_edges:
        raise InputError(f"edge_categories has no effect, because {blueprint.name} gets no edge features here.")
    if values.get("node_categories", "none") != "none" and values.get("normalize_features"):
        raise InputError("Codes cannot be normalised; leave out normalize_features or node_categories.")
    counted = {}
    for name, codes in (("node_categories", data.graph.nodes), ("edge_categories", data.graph.edges)):
        if values.get(name, "none") == "none":
            continue
        counts = category_counts(codes)
        if counts is None:
            raise InputError(
                f"{name} needs a dense array of integers from 0, with at most {MOST_CATEGORIES:,} values in all its "
                "columns together."
            )
        counted[name] = counts if values[name] == "auto" else values[name]
    return counted


def _has_edge_features(data: Any) -> bool:
    """A single column without a name holds weights."""
    edges = data.graph.edges
    is_named = getattr(getattr(data, "schema", None), "edge_features", None)
    is_named = is_named or (getattr(data, "columns", None) or {}).get("edges")
    return np.ndim(edges) == 2 and (np.shape(edges)[1] > 1 or bool(is_named))


def _are_codes(features: Any) -> bool:
    """Columns of 0 and 1 are encoded already."""
    return category_counts(features) is not None and np.max(features) > 1
