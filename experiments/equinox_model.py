"""A GCN that is written in Equinox and trained through a `Learner`. An interrupted sweep goes on in out/equinox."""

from typing import Any

import equinox
import jax
import optax

import gcn_jax as gj
from experiments.reporting import result_path


class GCN(equinox.Module):
    weights: list[jax.Array]
    dropout: float

    def __init__(self, widths: tuple[int, int, int], dropout: float, key: jax.Array) -> None:
        glorot = jax.nn.initializers.glorot_uniform()
        first_key, second_key = jax.random.split(key)
        self.weights = [glorot(first_key, widths[:2]), glorot(second_key, widths[1:])]
        self.dropout = dropout

    def __call__(self, operator: gj.Operator, x: Any, key: jax.Array | None = None) -> jax.Array:
        for index, weight in enumerate(self.weights):
            if key is not None:
                x = gj.functional.dropout(jax.random.fold_in(key, index), x, self.dropout, relu=index > 0)
            elif index > 0:
                x = jax.nn.relu(x)
            x = gj.functional.gcn_conv(operator, x, weight)
        return x


def equinox_gcn(classes: int = 7, hidden: int = 16, dropout: float = 0.5) -> gj.training.Learner:
    optimizer = optax.adam(0.01)

    def init(key: jax.Array, batch: gj.training.Batch) -> Any:
        model = GCN((batch.x.shape[1], hidden, classes), dropout, key)
        return model, optimizer.init(equinox.filter(model, equinox.is_array))

    def step(state: Any, batch: gj.training.Batch, key: jax.Array) -> tuple[Any, jax.Array]:
        def loss(model: GCN) -> jax.Array:
            logits = model(batch.operators, batch.x, key)[batch.rows]
            penalty = 5e-4 / 2 * (model.weights[0] ** 2).sum()
            return optax.softmax_cross_entropy_with_integer_labels(logits, batch.targets).mean() + penalty

        model, optimizer_state = state
        value, gradients = equinox.filter_value_and_grad(loss)(model)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        return (equinox.apply_updates(model, updates), optimizer_state), value

    def apply(state: Any, batch: gj.training.Batch) -> jax.Array:
        return state[0](batch.operators, batch.x)

    return gj.training.Learner(init, step, apply)


def main() -> None:
    rows = [
        {"name": "built-in GCN"},
        *({"learner": equinox_gcn, "dropout": dropout} for dropout in (0.0, 0.5, 0.8)),
    ]
    table = gj.ablate("cora", rows=rows, recipe="paper", seeds=20, out="out/equinox")
    method = "`python -m experiments.equinox_model`. Every row has the paper's features, epochs and stopping rule."
    result_path("equinox_model.md").write_text(f"{table.to_markdown()}\n{method}\n", encoding="utf-8")
    print(table)


if __name__ == "__main__":
    gj.cache_compilations()
    main()
