"""Predicting something about each of many signals on one graph."""

from dataclasses import dataclass
from typing import Any

import jax

from gcn_jax.arrays import float_dtype, to_device
from gcn_jax.datasets import Signals
from gcn_jax.loaders.examples import ExampleLoader
from gcn_jax.loaders.features import FeatureForm, feature_forms
from gcn_jax.storage.digest import digest
from gcn_jax.tasks.task import Inputs, Task
from gcn_jax.training.devices import Spread
from gcn_jax.training.loader import Loaders
from gcn_jax.trees import freeze


@dataclass(frozen=True)
class SignalTask(Task):
    batch_size: int | None = None

    name = "signals"
    unit = "signal"
    subject = "Signals"
    default_model = None

    @classmethod
    def adopt(cls, source: Any, goal: str | None) -> Any:
        return source if isinstance(source, Signals) and goal in (None, source.task) else None

    def defaults(self, data: Any, family: str | None, has_model: bool) -> dict[str, Any]:
        return {"batch_size": 64}

    def unused_settings(self, has_model: bool) -> dict[str, str]:
        return dict.fromkeys(("edge_dropout", "both_directions"), "Signals, whose operators are given")

    def feature_forms(self, data: Any) -> tuple[FeatureForm, ...]:
        return tuple(form for form in feature_forms(data.x, False) if form != "sparse")

    def loaders(self, data: Any, split: int, inputs: Inputs, spread: Spread | None = None) -> Loaders:
        x = data.x.astype(
            "int32" if inputs.features == "integer" else self.precision or float_dtype(data.x), copy=False
        )
        operators = freeze(data.operators)

        def loader(rows: Any) -> ExampleLoader:
            return ExampleLoader(operators, to_device(x[rows]), to_device(data.labels[rows]), self.batch_size or 1)

        train, validation, _ = data.splits[split]
        scored = to_device(self.scored_parts(data, split))
        return Loaders(loader(train), loader(validation) if len(validation) else None, loader(slice(None)), scored)

    def fingerprint(self, data: Any) -> str:
        return digest(jax.tree.leaves(((data.operators, data.x), data.labels, data.splits)))
